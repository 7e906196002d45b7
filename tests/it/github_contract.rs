//! The stand-in is only worth something while it behaves like GitHub.

use agent_fix::{
    demo::{
        github::{APP_ID, INSTALLATION, MergeMethod},
        sample::{FILES, NAME},
    },
    github::PERMISSIONS,
};
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use serde_json::{Value, json};
use tokio::process::Command;

use crate::support::{
    Checkout, Ran, honest_work, scratch,
    server::{Stage, client},
};

async fn mismatches(traffic: &Value) -> Vec<String> {
    let folder = scratch();
    std::fs::write(folder.path().join("traffic.json"), traffic.to_string()).unwrap();
    let mut node = Command::new("node");
    let ran = Ran::of(
        node.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/openapi/validate.cjs"))
            .arg(folder.path().join("traffic.json")),
    )
    .await;
    assert_eq!(ran.code, 0, "`make test` installs the description: {}", ran.stderr);
    ran.stdout.lines().map(String::from).collect()
}

#[tokio::test]
async fn a_whole_fixs_traffic_matches_githubs_openapi_description() {
    let stage = Stage::start(honest_work()).await;
    stage.github.label(NAME, 1, "agent-fix", "stranger").await;
    stage.label().await;
    let pull = stage.reviewed().await;
    stage.github.merge(NAME, pull.number, MergeMethod::Squash).await.unwrap();
    stage.comment_saying("was merged").await;

    let mut traffic = { stage.github.world().traffic.clone() };
    let webhooks = stage.github.world().webhooks.clone();
    assert!(traffic.len() > 20 && webhooks.len() > 3);
    assert_eq!(mismatches(&json!({ "calls": traffic, "webhooks": webhooks })).await, [""; 0]);

    traffic.retain(|call| call.method == "POST" && call.uri.ends_with("/pulls"));
    traffic[0].request["titel"] = "misspelt".into();
    traffic[0].response["number"] = "two".into();
    assert_eq!(
        mismatches(&json!({ "calls": traffic, "webhooks": [["issues", { "action": "invented" }]] })).await.len(),
        3
    );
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

    let (checkout, remote) =
        (Checkout::new(&[("a", "")]), stage.github.url().replace("://", &format!("://x-access-token:{whole}@")));
    checkout.shell(&format!("git remote add origin {remote}/git/{NAME}.git"));
    let push = |file: &str| {
        format!(
            "git fetch -q origin main && git reset -q --hard FETCH_HEAD && echo >> {file} && git commit -qam x && git push origin HEAD:refs/heads/topic"
        )
    };
    let shell = async |script: String| {
        Ran::of(Command::new("sh").args(["-c", &script]).current_dir(checkout.path("repo")).envs(IDENTITY)).await
    };
    assert!(shell(push(".github/workflows/ci.yml")).await.stderr.contains("refusing to allow a GitHub App"));
    assert_eq!(shell(push("durations.py")).await.code, 0);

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
    ] {
        assert_eq!(post(token, path, body).await.0, status, "{path}");
    }
}

const IDENTITY: [(&str, &str); 4] =
    [("GIT_AUTHOR_NAME", "t"), ("GIT_AUTHOR_EMAIL", "t"), ("GIT_COMMITTER_NAME", "t"), ("GIT_COMMITTER_EMAIL", "t")];
