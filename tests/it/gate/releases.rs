use agent_fix::entry::demo::sample::{NAME, issue};
use serde_json::{Value, json};

use super::bug_tasks;
use crate::support::{
    Checkout, NEW_TEST, Ran, SPECIAL_CASE, SYSTEM_PATH, bash, eventually, honest_work, say,
    server::{Stage, client},
};

/// A workflow's checkout, which knows of the server only its address and token.
struct Workflow<'a>(&'a Stage, Checkout);

impl Workflow<'_> {
    async fn run(&self, line: &str) -> Ran {
        Ran::of(self.1.command(line).env("AGENT_FIX_SERVER", &self.0.url).env("AGENT_FIX_API_TOKEN", "a-token")).await
    }

    async fn releases(&self) -> Value {
        self.run("release list --json").await.json()
    }

    /// Has the bot work on one more issue, and returns the system prompt that it used.
    async fn live_fix(&self) -> String {
        let (stage, before) = (self.0, self.0.requests().len());
        let number = stage.github.open_issue(NAME, "maintainer", issue().0, issue().1).await;
        stage.github.label(NAME, number, "agent-fix", "maintainer").await;
        let has_ended =
            |(on, comment): &(i64, Value)| *on == number && comment["body"].as_str().unwrap().contains("1 attempt");
        eventually("the Fix", async || stage.project(|project| project.comments.iter().any(has_ended)).then_some(()))
            .await;
        stage.idle().await;
        stage.requests()[before]["system"][0]["text"].as_str().unwrap().into()
    }

    async fn until_alarms(&self, count: usize) -> Value {
        for _ in 0..15 {
            self.live_fix().await;
            let releases = self.releases().await;
            if releases["alarms"].as_array().unwrap().len() >= count {
                return releases;
            }
        }
        panic!("no alarm");
    }
}

#[tokio::test]
async fn a_worse_prompt_is_blocked_a_better_one_ships_and_a_live_regression_is_rolled_back() {
    let shallow = vec![bash(&format!("{NEW_TEST}; {SPECIAL_CASE}")), say("Done.")];
    let held = [(".github/agent-fix.toml", "test = 'python3 run_tests.py $AGENT_FIX_REPORT'\nhold_pushes = 'always'")];
    let stage = Stage::start_with(shallow, &held, &[("AGENT_FIX_API_TOKEN", "a-token"), ("PATH", SYSTEM_PATH)]).await;
    stage.model.playback().recording.agent_on =
        vec![("Find the cause.".into(), honest_work()), ("Be quick.".into(), vec![say("No idea.")])];
    let workflow = Workflow(&stage, Checkout::sample());
    let checkout = &workflow.1;
    checkout.write_lines("tasks.jsonl", &bug_tasks(checkout, 3));
    let import = format!(
        "dataset import d {} --repo {}",
        checkout.path("tasks.jsonl").display(),
        checkout.path("repo").display()
    );
    stage.ask(&import).await;
    checkout.write("policy.toml", "repeats = 1");
    for (name, prompt) in [("first", "Fix it."), ("better", "Find the cause."), ("worse", "Be quick.")] {
        checkout.write(&format!("{name}.md"), prompt);
        checkout
            .write(&format!("{name}.toml"), format!("prompt = '{name}.md'\n{}", stage.model.agent_file("anthropic")));
    }
    let gate = async |name: &str| {
        workflow.run(&format!("gate --dataset d --candidate {name}.toml --policy policy.toml --markdown")).await
    };

    assert_eq!(workflow.run("release promote first.toml").await.code, 1);
    let first = workflow.run("release promote first.toml --override first --by operator --json").await.json();
    assert_eq!(json!([first["log"][0]["by"], first["log"][0]["reason"]]), json!(["operator", "first"]));
    for _ in 0..6 {
        assert_eq!(workflow.live_fix().await, "Fix it.");
    }

    let shipped = gate("better").await;
    assert!(
        shipped.code == 0 && shipped.stdout.contains("Ship") && shipped.stderr.contains("by simulation"),
        "{}{}",
        shipped.stdout,
        shipped.stderr
    );
    let read = async |path: &str| -> Value {
        let answer = client().get(format!("{}/api{path}", stage.url)).bearer_auth("a-token").send().await;
        answer.unwrap().json().await.unwrap()
    };
    let mut listed = read("/experiments").await["experiments"].as_array().unwrap().clone();
    listed.sort_by_key(|experiment| experiment["resolved"].as_u64());
    let sides = [("baseline", &listed[0]["name"]), ("candidate", &listed[1]["name"])];
    let shown = read(&format!("/comparison?{}", serde_urlencoded::to_string(sides).unwrap())).await;
    assert_eq!(
        json!([listed[1]["resolved"], shown["is_gated"], shown["comparison"]["decision"]]),
        json!([3, true, "ship"])
    );

    checkout.write("better.md", "Find the cause. Or not.");
    assert_eq!(workflow.run("release promote better.toml").await.code, 1, "the gate was for other content");
    checkout.write("better.md", "Find the cause.");
    assert_eq!(workflow.run("release promote better.toml").await.code, 0);
    assert_eq!(gate("worse").await.code, 1);
    assert!(workflow.run("release promote worse.toml --canary 0.1").await.stdout.contains("is blocked by its gate"));

    // The model behind the promoted version changes, as hosted ones do.
    stage.model.playback().recording.agent_on[0].1 = vec![say("No idea.")];
    assert_eq!(workflow.live_fix().await, "Find the cause.");
    let alarmed = workflow.until_alarms(1).await;
    assert_eq!(
        json!([alarmed["alarms"][0]["measure"], alarmed["alarms"][0]["version"]]),
        json!(["no_patch", alarmed["stable"]])
    );
    let metrics = client().get(format!("{}/metrics", stage.url)).send().await.unwrap().text().await.unwrap();
    assert!(metrics.contains("agent_fix_alarms 1"), "{metrics}");
    assert_eq!(workflow.run("release rollback --json").await.json()["stable"], first["stable"]);
    assert_eq!(workflow.live_fix().await, "Fix it.");
    assert!(workflow.run("release promote better.toml").await.stdout.contains("was rolled back"));

    workflow.run("release promote worse.toml --canary 0.99 --override trial").await;
    let ended = workflow.until_alarms(2).await;
    assert_eq!(
        json!([ended["canary"], ended["stable"], ended["log"][4]["by"]]),
        json!([null, first["stable"], "agent-fix"])
    );
}

#[tokio::test]
async fn the_server_serves_only_its_token_and_takes_no_new_address_or_price() {
    for (token, path) in [("", "operations"), ("a-token", "operations"), ("a-token", "anything")] {
        let stage = Stage::start_with(vec![], &[], &[("AGENT_FIX_API_TOKEN", token)]).await;
        for given in ["", "a-toke"] {
            let request =
                client().post(format!("{}/api/{path}", stage.url)).bearer_auth(given).json(&json!("releases"));
            assert_eq!(request.send().await.unwrap().status(), 401);
        }
    }
    let stage = Stage::start_with(vec![], &[], &[("AGENT_FIX_API_TOKEN", "a-token")]).await;
    let workflow = Workflow(&stage, Checkout::sample());
    let elsewhere = workflow.1.model("anthropic", vec![], "").await;
    for line in ["gate --dataset d --candidate agent.toml", "release promote agent.toml --override x"] {
        workflow.run(line).await.complains_of(&["does not yet use the `base_url`"]);
    }
    assert!(elsewhere.playback().requests.as_ref().unwrap().is_empty());
    for cheat in ["price = { input = 0, output = 0 }", "extra = { model = 'a-dearer-one' }"] {
        workflow.1.write("agent.toml", format!("[model]\napi = 'anthropic'\nid = 'claude-sonnet-5-6'\n{cheat}"));
        workflow.run("release promote agent.toml --override x").await.complains_of(&["does not yet use the `price`"]);
    }
}
