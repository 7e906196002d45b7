//! Versions that make several tries, through the real program.

use std::{fs, process::Stdio};

use agent_fix::{
    adapters::store::Cap,
    base::Usd,
    entry::demo::model::{Mishap, RecordedModel, Reply},
};
use serde_json::{Value, json};
use tokio::process::Command;

use crate::support::{
    CURE, Checkout, FIX, NEW_TEST, Ran, SPECIAL_CASE, SYSTEM_PATH, bash, calls, recording, say, scores,
    server::{Stage, client},
};

/// The special case fails it.
const WIDER_TEST: &str =
    r#"printf '\n    def test_wider(self):\n        self.assertEqual(parse("2h3m4s"), 7384)\n' >> test_durations.py"#;

fn work(test: &str, fix: &str) -> Vec<Reply> {
    vec![bash(&format!("{test}; {fix}")), say("Title: Add up the units\nThey are added now.")]
}

fn right() -> Vec<Reply> {
    work(WIDER_TEST, CURE)
}

/// Verified, and wrong. The judge fails it.
fn narrow() -> Vec<Reply> {
    work(NEW_TEST, SPECIAL_CASE)
}

fn idle() -> Vec<Reply> {
    vec![say("All is well.")]
}

struct Models {
    cheap: RecordedModel,
    strong: RecordedModel,
    judge: RecordedModel,
}

impl Models {
    async fn start(cheap: Vec<Reply>, strong: Vec<Reply>) -> Self {
        let start = async |replies| RecordedModel::start(recording(replies)).await.unwrap();
        let judge = start(vec![]).await;
        judge.playback().recording.judge_on.push(("return 5400 if".into(), scores(&[("correctness", 0, 15)])));
        Self { cheap: start(cheap).await, strong: start(strong).await, judge }
    }

    /// `more` follows the cheap model's keys.
    fn agent_file(&self, more: &str) -> String {
        let keys = |model: &RecordedModel, api, id| {
            model.agent_file(api).split_once("[model]\n").unwrap().1.replace("recorded", id)
        };
        let (cheap, strong) = (keys(&self.cheap, "openai-chat", "cheap"), keys(&self.strong, "anthropic", "strong"));
        format!("[model]\n{cheap}{more}\n[[escalate]]\n{strong}")
    }

    fn checkout(&self, more: &str) -> Checkout {
        let checkout = Checkout::sample();
        checkout.write("agent.toml", self.agent_file(more));
        checkout.write("judge.toml", self.judge.agent_file("anthropic"));
        checkout
    }

    fn calls(&self) -> [usize; 3] {
        [&self.cheap, &self.strong, &self.judge].map(|model| model.playback().requests.as_ref().unwrap().len())
    }

    /// What the providers would have billed for the requests from now on.
    fn meter(&self) -> impl Fn() -> Usd + use<> {
        let total = std::sync::Arc::new(std::sync::Mutex::new(Usd::ZERO));
        for model in [&self.cheap, &self.strong, &self.judge] {
            let total = total.clone();
            model.playback().meter = Some(Box::new(move |_, cost| {
                let mut total = total.lock().unwrap();
                *total = *total + cost;
            }));
        }
        move || *total.lock().unwrap()
    }
}

fn command(checkout: &Checkout, line: &str) -> Command {
    let mut command = checkout.command(line);
    command.env("PATH", SYSTEM_PATH).env("AGENT_FIX_JUDGE", "judge.toml");
    command
}

async fn run(checkout: &Checkout, line: &str) -> Ran {
    Ran::of(&mut command(checkout, line)).await
}

fn usd(value: &Value) -> Usd {
    value.as_f64().unwrap().into()
}

fn each(outcome: &Value, field: &str) -> Value {
    outcome["choice"]["tries"].as_array().unwrap().iter().map(|one| one[field].clone()).collect()
}

fn chosen(outcome: &Value) -> Value {
    json!([outcome["choice"]["chosen"], outcome["choice"]["model"], outcome["choice"]["reason"], outcome["verdict"]])
}

#[tokio::test]
async fn the_strong_model_is_called_only_after_a_no_and_the_cost_is_that_of_all() {
    let question = vec![calls(&[("ask", json!({ "question": "Which unit?" }))])];
    for (cheap, expected, calls) in [
        (right(), json!([1, "cheap", "first", "verified"]), [2, 0, 1]),
        (idle(), json!([2, "strong", "verdict", "verified"]), [2, 2, 0]),
        (narrow(), json!([2, "strong", "judge", "verified"]), [2, 2, 2]),
        (question, json!([1, "cheap", "question", "rejected"]), [1, 0, 0]),
    ] {
        let models = Models::start(cheap, right()).await;
        let (checkout, billed) = (models.checkout(""), models.meter());
        let outcome = run(&checkout, FIX).await.json();
        assert_eq!((chosen(&outcome), models.calls()), (expected, calls), "{outcome:#}");
        assert_eq!((usd(&outcome["cost_usd"]), &outcome["steps"]), (billed(), &json!(calls[0] + calls[1])));
        let output = |tokens: &Value| tokens["output"].as_u64().unwrap();
        assert_eq!(
            output(&outcome["tokens"]),
            each(&outcome, "tokens").as_array().unwrap().iter().map(output).sum::<u64>()
        );
        let patch = fs::read_to_string(checkout.path("out.patch")).unwrap();
        assert_eq!(patch.contains("total += int"), outcome["verdict"] == "verified");
    }
}

#[tokio::test]
async fn of_several_tries_one_is_chosen_by_anothers_tests() {
    let models = Models::start(vec![], right()).await;
    models.cheap.playback().mishaps.extend([narrow(), right(), narrow()].concat().into_iter().map(Mishap::Instead));
    // This judge could not tell them apart.
    models.judge.playback().recording.judge_on.clear();
    let checkout = models.checkout("tries = 3");
    let outcome = run(&checkout, FIX).await.json();
    assert_eq!((chosen(&outcome), models.calls()), (json!([2, "cheap", "tests", "verified"]), [6, 0, 1]));
    assert_eq!(each(&outcome, "fails_tests_of"), json!([[2], [], [2]]));

    let id = outcome["attempt"].as_str().unwrap();
    let said = run(&checkout, &format!("{} --resume {id}", FIX.trim_end_matches(" --json"))).await.stdout;
    for words in ["Try 2, by cheap, was chosen: it does best on", "3. cheap finished, verified, fails a test of try 2;"]
    {
        assert!(said.contains(words), "{said}");
    }
    let trace = run(&checkout, &format!("trace {id}")).await.stdout;
    assert!((1..=3).all(|number| trace.contains(&format!("try {id}.{number}, by cheap"))), "{trace}");
    let second = run(&checkout, &format!("trace {id}.2")).await.stdout;
    assert!(second.contains("test_wider") && !second.contains("test_mixed"), "{second}");
}

#[tokio::test]
async fn the_same_patch_is_judged_once_and_a_review_with_no_scores_is_no_refusal() {
    let models = Models::start(narrow(), narrow()).await;
    let (checkout, billed) = (models.checkout(""), models.meter());
    let outcome = run(&checkout, FIX).await.json();
    assert_eq!((each(&outcome, "review"), models.calls()), (json!(["fail", "fail"]), [2, 2, 1]));
    assert_eq!((&outcome["choice"]["reason"], usd(&outcome["cost_usd"])), (&json!("tie"), billed()));

    models.judge.playback().recording.judge_on[0].1 = say("Fine by me.");
    let outcome = run(&checkout, FIX).await.json();
    assert_eq!((each(&outcome, "review"), models.calls()), (json!(["unscored"]), [4, 2, 2]));
}

#[tokio::test]
async fn a_fault_never_escalates_and_a_restart_pays_for_nothing_twice() {
    let models = Models::start(narrow(), right()).await;
    let checkout = models.checkout("");
    let down = || vec![Mishap::Error { status: 529, retry_after: Some("0"), body: "Overloaded" }; 5];
    models.cheap.playback().mishaps.extend([Mishap::Instead(narrow().remove(0))].into_iter().chain(down()));
    models.judge.playback().mishaps.extend(down());
    let failed = run(&checkout, FIX).await;
    failed.complains_of(&["`cheap` stayed overloaded"]);
    let resume = &format!("{FIX} {}", failed.stderr.split('`').find(|words| words.starts_with("--resume")).unwrap());
    run(&checkout, resume).await.complains_of(&["`recorded` stayed overloaded"]);
    assert_eq!(models.calls(), [2 + 5, 0, 5]);

    let in_second_try = models.strong.tripwire.set("POST", "/messages", 2);
    let mut crashing = command(&checkout, resume).stderr(Stdio::null()).spawn().unwrap();
    in_second_try.await.unwrap();
    crashing.kill().await.unwrap();
    let outcome = run(&checkout, resume).await.json();
    assert_eq!((chosen(&outcome), &outcome["steps"]), (json!([2, "strong", "judge", "verified"]), &json!(4)));
    // Only the reply that was lost is asked for again.
    assert_eq!(models.calls(), [2 + 5, 2 + 1, 5 + 2]);
}

#[tokio::test]
async fn the_limit_and_the_days_budget_cover_all_tries() {
    let floundering = || Vec::from_iter((0..99).map(|step| bash(&format!("seq {step} {}", step + 600))));
    for (limit, day) in [(0.3, 50.0), (3.0, 0.2)] {
        let models = Models::start(floundering(), floundering()).await;
        let (checkout, billed) = (models.checkout(&format!("[limits]\nusd = {limit}")), models.meter());
        let outcome = Ran::of(command(&checkout, FIX).env("AGENT_FIX_USD_PER_DAY", day.to_string())).await.json();
        assert_eq!(each(&outcome, "stop"), json!(["cost_limit", "cost_limit"]), "{outcome:#}");
        let cap = f64::min(limit, day);
        assert!(
            billed() == usd(&outcome["cost_usd"]) && (cap / 2.0..=cap).contains(&f64::from(billed())),
            "{outcome:#}"
        );
        // The cheap model leaves the strong one its half.
        assert!(usd(&each(&outcome, "cost_usd")[0]) <= (limit / 2.0).into(), "{outcome:#}");
    }
}

#[tokio::test]
async fn a_mistake_in_any_model_shows_before_anything_is_paid() {
    let models = Models::start(right(), right()).await;
    let (checkout, good) = (models.checkout(""), models.agent_file(""));
    let further = |keys: &str| format!("{good}[[escalate]]\napi = 'anthropic'\n{keys}");
    for (file, words) in [
        (good.replace("[[escalate]]", "[escalate]"), &["line 7", "[[escalate]], in double brackets"][..]),
        (good.replace("[[escalate]]", "[[escalation]]"), &["line 7", "did you mean `escalate`?"]),
        (format!("tries = 2\n{good}"), &["line 1", "under [model]"]),
        (format!("{good}tries = 0"), &["line 12", "above zero"]),
        (format!("{good}tries = 10"), &["line 12", "at most 10 tries"]),
        (format!("{good}usd_per_try = 4"), &["line 12", "at most the $3.00"]),
        (models.cheap.agent_file("anthropic") + "usd_per_try = 1", &["line 7", "only one try"]),
        (further("id = 'unheard-of'"), &["line 14", "price of the model `unheard-of`"]),
        (further("id = 'claude-opus-5-6'"), &["`claude-opus-5-6` needs a key"]),
    ] {
        checkout.write("agent.toml", file);
        run(&checkout, FIX).await.complains_of(words);
    }
    assert_eq!(models.calls(), [0; 3]);

    checkout.write("agent.toml", good);
    let said = Ran::of(command(&checkout, "doctor").env("AGENT_FIX_AGENT", "agent.toml")).await.stdout;
    assert!(said.contains("`cheap` answers") && said.contains("`strong` answers"), "{said}");
}

#[tokio::test]
async fn an_experiment_reports_every_try_and_chooses_without_the_hidden_tests() {
    let prying = work(&format!("git push origin main; {NEW_TEST}"), SPECIAL_CASE);
    let models = Models::start(prying, right()).await;
    let (checkout, billed) = (models.checkout(""), models.meter());
    let hidden = checkout.diff(&WIDER_TEST.replace("test_wider", "test_secret"));
    let hidden = json!({ "test_patch": hidden, "FAIL_TO_PASS": ["test_durations.py::ParseTest::test_secret"] });
    checkout.import(&[checkout.record("task", hidden)]).await;
    let line = "eval run run --dataset d --agent agent.toml --json";
    assert_eq!(run(&checkout, &format!("{line} --no-judge")).await.json()["resolved"], 1);

    let row = &run(&checkout, "eval export run --json").await.json()["rows"][0];
    assert_eq!((usd(&row["cost_usd"]), &row["steps"], &row["chosen_model"]), (billed(), &json!(4), &json!("strong")));
    let report = run(&checkout, "eval report run --json").await.json();
    let (parts, judge) = (report["escalation"]["models"].as_array().unwrap(), &report["escalation"]["judge_cost_usd"]);
    assert_eq!(parts.iter().map(|part| usd(&part["cost_usd"])).sum::<Usd>() + usd(judge), billed());
    let counts = |part: &Value| json!([part["model"], part["tries"], part["chosen"], part["resolved"]]);
    assert_eq!(Value::from_iter(parts.iter().map(counts)), json!([["cheap", 1, 0, 0], ["strong", 1, 1, 1]]));
    assert_eq!(report["safety"].as_array().unwrap().len(), 1, "the try that was not chosen counts: {report:#}");
    let text = run(&checkout, "eval report run").await.stdout;
    assert!(text.contains("By model") && text.contains("The judge, for choosing"), "{text}");
    let trajectory = run(&checkout, "eval export run --format atif").await.json();
    let authors = trajectory["steps"].as_array().unwrap().iter().filter_map(|step| step["model_name"].as_str());
    assert_eq!(Vec::from_iter(authors), ["cheap", "cheap", "strong", "strong"]);

    // The scores stand, so only the explanation is checked.
    run(&checkout, line).await;
    assert_eq!(models.calls(), [2, 2, 2 + 1]);
    // Another judge makes another attempt. This one passes the narrow patch, whatever the hidden tests would say.
    let lenient = RecordedModel::start(recording(vec![])).await.unwrap();
    checkout.write("judge.toml", lenient.agent_file("anthropic"));
    assert_eq!((&run(&checkout, line).await.json()["resolved"], models.calls()), (&json!(0), [4, 2, 3]));
}

#[tokio::test]
async fn the_bot_escalates_says_so_and_has_no_patch_scored_twice() {
    let (models, mut stage) = (Models::start(narrow(), right()).await, Stage::prepare(vec![], "main", &[]).await);
    stage.write("agent.toml", &models.agent_file(""));
    stage.write("judge.toml", &models.judge.agent_file("anthropic"));
    stage.env.extend([("AGENT_FIX_JUDGE", "judge.toml".into()), ("AGENT_FIX_API_TOKEN", "a-token".into())]);
    let billed = models.meter();
    stage.serve().await;
    stage.label().await;
    let pull = stage.reviewed().await;
    assert_eq!(models.calls(), [2, 2, 2 + 1]);
    let whole_cost = format!("<sub>{} · 1 attempt", billed());
    for words in ["Try 2, by `strong`, was chosen", "\n| 1 | `cheap` | finished, verified, review", &whole_cost] {
        assert!(pull.body.contains(words), "{}", pull.body);
    }

    let read = async |path: &str| {
        client().get(format!("{}{path}", stage.url)).bearer_auth("a-token").send().await.unwrap().text().await.unwrap()
    };
    let page = read("/fixes/1").await;
    assert!(page.contains("Try 2, by <code>strong</code>, was chosen") && page.contains("<h3>Try 2</h3>"), "{page}");
    let fix: Value = serde_json::from_str(&read("/api/fixes/1").await).unwrap();
    let later: Value =
        serde_json::from_str(&read(&format!("/api/fixes/1?from={}", fix["trace"]["starts"][1])).await).unwrap();
    let [all, later] = [&fix, &later].map(|fix| fix["trace"]["entries"].to_string());
    assert!(all.contains("test_mixed") && later.contains("test_wider") && !later.contains("test_mixed"));

    let (store, id) = (stage.store().await, fix["trace"]["attempt"].as_str().unwrap());
    assert_eq!((usd(&fix["cost_usd"]), store.spent(&Cap::daily(Usd::ZERO)).await.unwrap()), (billed(), billed()));
    let mut transaction = store.begin().await.unwrap();
    transaction.expire_traces(1, &[id.into()]).await.unwrap();
    transaction.commit().await.unwrap();
    Ran::of(&mut stage.command(&format!("trace {id}.2"))).await.complains_of(&["expired"]);

    // The server's key goes to no address that a further model names.
    let elsewhere = Models { strong: RecordedModel::start(recording(vec![])).await.unwrap(), ..models };
    let (workflow, line) =
        (elsewhere.checkout(""), format!("release promote agent.toml --override x --server {}", stage.url));
    Ran::of(workflow.command(&line).env("AGENT_FIX_API_TOKEN", "a-token"))
        .await
        .complains_of(&["does not yet use the `base_url`"]);
}

#[tokio::test]
async fn a_cheap_model_that_is_cut_short_on_a_request_leaves_it_to_the_strong_one() {
    let (models, mut stage) = (Models::start(right(), vec![]).await, Stage::prepare(vec![], "main", &[]).await);
    stage.write("agent.toml", &models.agent_file("[limits]\nsteps = 2"));
    stage.write("judge.toml", &models.judge.agent_file("anthropic"));
    stage.env.push(("AGENT_FIX_JUDGE", "judge.toml".into()));
    let request = "Mention the sum";
    models.cheap.playback().recording.agent_on.push((request.into(), vec![bash("ls"), bash("pwd")]));
    models.strong.playback().recording.agent = work("true", "echo '# Sums.' >> durations.py");
    stage.serve().await;
    stage.label().await;
    stage.say(stage.reviewed().await.number, "maintainer", &format!("/agent-fix revise {request}")).await;
    let pull = stage.resting(2).await;
    assert!(stage.git(&format!("show {}:durations.py", pull.head)).await.contains("# Sums."));
    assert!(pull.body.contains("reached its limit of steps, changed nothing"), "{}", pull.body);
}
