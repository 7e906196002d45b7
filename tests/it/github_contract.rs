//! The stand-in is only worth something while it behaves like GitHub.

use agent_fix::{
    adapters::github::PERMISSIONS,
    entry::demo::{
        github::{APP_ID, Exchange, INSTALLATION, MergeMethod},
        sample::{FILES, NAME},
    },
};
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use serde_json::{Value, json};

use crate::support::{
    bash, honest_work, scores,
    server::{Stage, client, mismatches},
};

/// One Fix that meets a missed delivery, a binary file, red CI, a review, a transfer and a merge.
#[tokio::test]
async fn a_whole_fixs_traffic_matches_githubs_own_descriptions() {
    let work = [vec![bash(r"printf '\0' > binary")], honest_work()].concat();
    let workflow = "types: [ready_for_review]\nif: draft == false\n- run: test -e CHANGES";
    let mut stage = Stage::prepare(work, "main", &[(".github/workflows/ci.yml", workflow)]).await;
    stage.project(|project| project.required_checks = [vec!["tests".into()], vec!["tests".into()]]);
    stage.model.playback().recording.judge = scores(&[("scope", 1, 14)]);
    stage.on("CI fails", "touch CHANGES", "Done.");
    stage.on(
        "Take it out",
        "rm CHANGES; sed -i 's/\"s\": 1}/\"s\": 2}/' durations.py; sed -i 's/, 45)/, 90)/' test_*.py",
        "Done.",
    );
    stage.github.label(NAME, 1, "agent-fix", "stranger").await;
    stage.say(1, "maintainer", "/agent-fix").await;
    stage.serve().await;
    let number = stage.resting(2).await.number;
    stage.github.review(NAME, number, "maintainer", "CHANGES_REQUESTED", "", &[("CHANGES", 1, "Take it out.")]).await;
    assert!(stage.resting(4).await.draft, "a revision that is flagged goes back to draft");
    stage.github.world().webhook_url = None;
    stage.github.rename(NAME, "elsewhere/durations").await;
    stage.github.merge(NAME, number, MergeMethod::Squash).await.unwrap();
    stage.serve().await;
    stage.comment_saying("was merged").await;
    stage.github.uninstall(NAME).await;

    let mut traffic = { stage.github.world().traffic.clone() };
    stage.assert_traffic_is_githubs().await;

    let is_chosen = |call: &&Exchange| call.method == "POST" && call.uri.ends_with("/pulls");
    let mut pull = traffic.iter().find(is_chosen).unwrap().clone();
    (pull.request["titel"], pull.response["number"]) = ("misspelt".into(), "two".into());
    traffic.retain(|call| call.uri == "/graphql");
    traffic[0].request["query"] = "query { repositry }".into();
    traffic[1].response["data"]["repository"]["issue"]["closed"] = "perhaps".into();
    let invented = json!({ "event": "issues", "payload": { "action": "invented" } });
    assert_eq!(mismatches(&json!({ "calls": [pull, traffic[0], traffic[1]], "webhooks": [invented] })).await.len(), 5);
}

#[tokio::test]
async fn the_stand_in_refuses_what_github_refuses() {
    let (stage, client) = (Stage::prepare(vec![], "main", &[]).await, client());
    stage.github.create_repository("example/other", "main", FILES).await.unwrap();
    let post = async |token: &str, path: &str, body: Value| {
        let response =
            client.post(format!("{}{path}", stage.github.url())).bearer_auth(token).json(&body).send().await.unwrap();
        (response.status().as_u16(), response.json::<Value>().await.unwrap())
    };
    let jwt = |lifetime: i64| {
        let (now, key) = (
            jiff::Timestamp::now().as_second(),
            EncodingKey::from_rsa_pem(stage.github.private_key().as_bytes()).unwrap(),
        );
        jsonwebtoken::encode(
            &Header::new(Algorithm::RS256),
            &json!({ "iss": APP_ID.to_string(), "iat": now - 60, "exp": now + lifetime }),
            &key,
        )
        .unwrap()
    };
    let tokens = format!("/app/installations/{INSTALLATION}/access_tokens");
    for bad in [jwt(3600), jwt(-5), jwt(540) + "x"] {
        assert_eq!(post(&bad, &tokens, json!({})).await.0, 401);
    }
    assert_eq!(post(&jwt(540), &tokens, json!({ "permissions": { "workflows": "write" } })).await.0, 422);
    let grant = async |scope| post(&jwt(540), &tokens, scope).await.1;
    let (whole, reader) =
        (grant(json!({ "repository_ids": [100] })).await, grant(json!({ "permissions": { "issues": "read" } })).await);
    assert_eq!(
        whole["permissions"],
        PERMISSIONS.into_iter().collect::<Value>(),
        "app.yml asks for just what tokens use"
    );
    let [whole, reader] = [&whole, &reader].map(|grant| grant["token"].as_str().unwrap());

    let main = stage.git("rev-parse main").await;
    stage.github.commit(NAME, "topic", "A change", &[("a", "")]).await.unwrap();
    let workflow = json!({ "tree": [{ "path": ".github/workflows/ci.yml", "mode": "100644", "content": "x" }] });
    let off_the_diff =
        json!({ "event": "COMMENT", "body": "x", "comments": [{ "path": "a", "line": 9, "body": "x" }] });
    let (comments, pulls) = (format!("/repos/{NAME}/issues/1/comments"), format!("/repos/{NAME}/pulls"));
    let pull = |head: &str| json!({ "title": "t", "head": head, "base": "main" });
    for (token, path, body, status) in [
        ("ghs_unknown", &comments[..], json!({ "body": "x" }), 401),
        (reader, &comments, json!({ "body": "x" }), 403),
        (whole, "/repos/example/other/issues/1/comments", json!({ "body": "x" }), 404),
        (whole, &comments, json!({ "body": "x".repeat(65_537) }), 422),
        (whole, &pulls, pull("main"), 422),
        (whole, &pulls, pull("topic"), 201),
        (whole, &pulls, pull("topic"), 422),
        (whole, &format!("{pulls}/2/reviews"), json!({ "event": "APPROVE", "body": "x" }), 422),
        (whole, &format!("{pulls}/2/reviews"), off_the_diff, 422),
        (whole, &format!("/repos/{NAME}/git/trees"), workflow, 403),
        (whole, &format!("/repos/{NAME}/git/refs"), json!({ "ref": "refs/heads/topic", "sha": main }), 422),
    ] {
        assert_eq!(post(token, path, body).await.0, status, "{path}");
    }
}
