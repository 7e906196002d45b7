//! Secrets reach no trace, stored error or log, and that changes neither a conversation nor a patch.

use std::fs;

use agent_fix::base::secrets::MARK;
use agent_fix::entry::demo::model::Mishap;
use serde_json::Value;

use crate::support::{
    CURE, Checkout, FIX, NEW_TEST, Ran, SYSTEM_PATH, bash, eventually,
    fleet::{Member, Ticket, stage_for},
    say,
};

/// Of no known shape, so only its being the server's own gives it away.
const OWN_KEY: &str = "the-operators-own-key";

#[tokio::test]
async fn a_resumed_attempt_has_the_same_conversation_and_the_bytes_that_the_agent_wrote() {
    let (token, key_line) = (format!("ghs_12345_eyJ{0}.{0}-{0}", "aB3".repeat(40)), "Ab+/".repeat(16));
    let fixture = format!("{token}\n-----BEGIN PRIVATE KEY-----\n{key_line}\n-----END PRIVATE KEY-----\n{OWN_KEY}\n");
    let checkout = Checkout::sample_with(&[("fixture.txt", &fixture)]);
    checkout.write("issue.md", format!("It fails with {token}"));
    let writes = bash(&format!("{NEW_TEST}; {CURE}; echo '# {OWN_KEY}' >> durations.py"));
    let replies = vec![bash("cat fixture.txt"), writes, say(&format!("Done, with {token}."))];
    let model = checkout.model("anthropic", replies.clone(), "").await;
    let down = Mishap::Error { status: 400, retry_after: None, body: "the-operators-own-key is not welcome" };
    model.playback().mishaps.extend(replies[..2].iter().cloned().map(Mishap::Instead).chain([down]));
    let run = async |line: &str| {
        Ran::of(checkout.command(line).env("ANTHROPIC_API_KEY", OWN_KEY).env("PATH", SYSTEM_PATH)).await
    };

    let failed = run(FIX).await;
    let resume = failed.stderr.split('`').find(|words| words.starts_with("--resume")).unwrap();
    let resumed = run(&format!("{FIX} {resume}")).await;
    assert_eq!(resumed.json()["verdict"], "verified");
    assert!(fs::read_to_string(checkout.path("out.patch")).unwrap().contains(&format!("+# {OWN_KEY}\n")));
    let requests: Vec<Value> = model.playback().requests.iter().flatten().map(|(_, request)| request.clone()).collect();
    assert_eq!((requests.len(), &requests[2]), (4, &requests[3]));

    let trace = run(&format!("trace {} --json", &resume[9..])).await.stdout;
    assert!(
        trace.contains(&format!(r"{MARK}\n-----BEGIN PRIVATE KEY-----\n{MARK}\n-----END PRIVATE KEY-----\n{MARK}"))
    );
    let explanation = resumed.json()["explanation"].to_string();
    for text in [trace, requests[3].to_string(), failed.stderr, resumed.stderr, explanation] {
        assert!(["aB3aB3", &key_line, OWN_KEY].iter().all(|secret| !text.contains(secret)), "{text}");
    }
}

#[tokio::test]
async fn an_error_that_quotes_a_secret_is_stored_logged_and_posted_without_it() {
    let (mut stage, names) = stage_for(1, "").await;
    stage.env.push(("ANTHROPIC_API_KEY", OWN_KEY.into()));
    let server = Member::spawn(&stage, "serve");
    server.receive_from(&mut stage).await;
    let (said, asked) = ("Bad: the-operators-own-key", stage.github.tripwire.hold("POST", "/access_tokens", 1));
    let ticket = Ticket::label(&stage, &names[0], "").await;
    stage.github.world().refusals.push_back((422, vec![], said));
    drop(asked.await);
    let deliveries =
        async || Ran::of(stage.command("deliveries --json").env("AGENT_FIX_DATA", server.path("data"))).await.json();
    let stored = eventually("the error", async || deliveries().await[0]["error"].as_str().map(String::from)).await;

    let asked = stage.model.tripwire.hold("POST", "/messages", 4);
    stage.github.label(&names[0], ticket.number, "agent-fix", "maintainer").await;
    let reply = asked.await;
    eventually("the comment", async || ticket.comments(&stage).pop()).await;
    stage.github.world().refusals.push_back((422, vec![], said));
    drop(reply);
    let posted =
        eventually("the ending", async || ticket.comments(&stage).pop().filter(|text| text.contains("had to stop")))
            .await;
    for text in [stored, posted, server.log()] {
        assert!(text.contains("redacted") && !text.contains("own-key"), "{text}");
    }
}
