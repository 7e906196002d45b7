use serde_json::json;

use crate::support::{
    Ran,
    server::{Stage, client},
};

#[tokio::test]
async fn only_signed_json_is_stored_and_only_once() {
    let (stage, client) = (Stage::start(vec![]).await, client());
    let status = async |request: reqwest::RequestBuilder| request.send().await.unwrap().status().as_u16();
    let padded = |bytes: usize| format!("{{}}{}", " ".repeat(bytes - 2));

    assert_eq!(status(stage.webhook(&client, "forged", "ping", "{}").body("[]")).await, 401);
    assert_eq!(status(client.post(format!("{}/webhook", stage.url)).body("{}")).await, 401);
    assert_eq!(status(stage.webhook(&client, "broken", "issues", "{oops")).await, 400);
    assert_eq!(status(stage.webhook(&client, "", "ping", "{}")).await, 400);
    assert_eq!(status(stage.webhook(&client, "huge", "push", padded((25 << 20) + 1))).await, 413);
    for (id, event, body) in [
        ("twice", "ping", "{}".into()),
        ("twice", "ping", "{}".into()),
        ("large", "push", padded(3 << 20)),
        ("new event", "invented", "[1]".into()),
        ("new action", "issues", json!({ "action": "typed", "issue": 5 }).to_string()),
        ("form", "ping", "payload=%7B%22zen%22%3A+1%7D".into()),
    ] {
        assert_eq!(status(stage.webhook(&client, id, event, body)).await, 202, "{id}");
    }

    let stored = stage.ask("deliveries").await;
    let rows: Vec<_> =
        stored.as_array().unwrap().iter().map(|row| json!([row["id"], row["event"], row["state"]])).collect();
    let expected =
        [("form", "ping"), ("new action", "issues"), ("new event", "invented"), ("large", "push"), ("twice", "ping")];
    assert_eq!(rows, expected.map(|(id, event)| json!([id, event, "ignored"])));
    assert_eq!(stage.ask("deliveries --payload form").await, json!({ "zen": 1 }));
    assert_eq!(stage.ask("deliveries --limit 2").await.as_array().unwrap().len(), 2);
    assert_eq!(status(client.get(format!("{}/healthz", stage.url))).await, 200);
}

#[tokio::test]
async fn a_label_is_kept_while_github_is_unreachable_and_acted_on_afterwards() {
    let mut stage = Stage::prepare(vec![], "main", &[]).await;
    let closed_port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    stage.env.push(("AGENT_FIX_GITHUB_URL", format!("http://{closed_port}")));
    stage.serve().await;
    stage.label().await;
    let told = async || stage.ask("deliveries").await[0]["error"].as_str().map(String::from);
    assert!(crate::support::eventually("a failed try", told).await.starts_with("GitHub could not be reached"));
    let metrics = client().get(format!("{}/metrics", stage.url)).send().await.unwrap().text().await.unwrap();
    assert!(metrics.contains(r#"agent_fix_webhooks_total{status="202"} 1"#), "{metrics}");

    stage.env.pop();
    stage.serve().await;
    stage.comment_saying("No pull request was opened").await;
}

#[tokio::test]
async fn settings_that_cannot_work_stop_the_server_with_their_cure() {
    let stage = Stage::prepare(vec![], "main", &[]).await;
    for (name, value, words) in [
        ("AGENT_FIX_PRIVATE_KEY_FILE", "agent.toml", &["agent.toml is not an RSA private key", "generate one"][..]),
        ("AGENT_FIX_APP_ID", "my-app", &["correct AGENT_FIX_APP_ID"]),
        ("AGENT_FIX_DATABASE_URL", "mysql://db", &["postgres://"]),
        ("AGENT_FIX_LISTEN", stage.github.url().trim_start_matches("http://"), &["cannot listen", "AGENT_FIX_LISTEN"]),
    ] {
        Ran::of(stage.command("serve").env(name, value)).await.complains_of(words);
    }
}
