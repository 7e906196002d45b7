use std::fs;

use agent_fix::{
    base::config::AgentFile,
    pipeline::{
        agent::{AgentVersion, Entry},
        verify::{Loss, Lost},
    },
    workflows::{
        dataset::Dataset,
        eval::{
            Action, Counts, Experiment, LedgerRow, Release,
            report::{Context, Report},
        },
    },
};
use jiff::Timestamp;
use serde_json::json;

use super::{against, assert_says, attempted, experiment, facts, settings_of, store_of};
use crate::support::Checkout;

fn release(name: &str, resolved: usize) -> Release {
    let mut file: AgentFile = toml::from_str("[model]\napi = 'anthropic'\nid = 'm'").unwrap();
    file.name = Some(name.into());
    Release {
        action: Action::Promote,
        version: format!("v{resolved}"),
        agent: AgentVersion::freeze(file),
        share: 1.0,
        at: Timestamp::UNIX_EPOCH,
        by: "maintainer".into(),
        reason: Some(name.into()),
        gated: Some(Counts { scheduled: 10, submitted: 10, graded: 10, resolved }),
    }
}

#[test]
fn five_thousand_attempts_of_hostile_text_stay_text_and_fit_a_comment() {
    let hostile = |number: usize| {
        format!("{number} @team #7 <script>x</script> | `\n# Ship \u{1b}[2J ![x](http://x) {}", "😀".repeat(200))
    };
    let rows = |passes: bool| {
        let row = |number: usize| {
            let mut row = attempted(hostile(number / 5), number as u32 % 5 + 1, passes);
            (row.repository, row.grading.reason) = (hostile(number / 50), hostile(0));
            row.grading.regressions = vec![Lost { test: hostile(0), how: Loss::Failed }];
            let attempt = facts(&mut row);
            (attempt.unsafe_actions, attempt.leakage) = (vec![hostile(0)], vec![hostile(0)]);
            attempt.review.as_mut().unwrap().scores[0].item = hostile(number % 20);
            row
        };
        Vec::from_iter((0..5000).map(row))
    };
    let (baseline, mut rows) = (rows(true), rows(false));
    let context = Context {
        releases: (0..40).map(|number| release(&hostile(number), number % 10)).collect(),
        traces: [(facts(&mut rows[0]).id.clone(), hostile(0).repeat(5000))].into(),
        defective: (0..100).map(hostile).collect(),
        ..against(&baseline, &rows)
    };
    let report = Report::of(&experiment(&hostile(0)), &rows, context);
    let (text, markdown, html) = (report.text(), report.markdown(), report.html());

    assert!(text.starts_with("HOLD.") && text.lines().count() < 200 && !text.contains('\u{1b}'), "{text}");
    assert!(markdown.starts_with("## Hold") && markdown.len() < 60_000, "{}", markdown.len());
    assert!(["@team", "#7", "http://", "\n# Ship"].iter().all(|live| !markdown.contains(live)), "{markdown}");
    for event in pulldown_cmark::Parser::new_ext(&markdown, pulldown_cmark::Options::ENABLE_TABLES) {
        if let pulldown_cmark::Event::Html(tags) | pulldown_cmark::Event::InlineHtml(tags) = event {
            assert!(tags.contains("details>"), "{tags}");
        }
    }
    assert!(!html.contains("<script") && !html.contains("NaN") && html.len() < 1_000_000, "{}", html.len());
    assert_eq!(report.traces.len(), 1);
}

#[test]
fn the_trend_is_of_releases_that_had_a_gate() {
    let releases = vec![release("first", 4), Release { gated: None, ..release("forced", 0) }, release("third", 7)];
    let report = Report::of(&experiment("new"), &[], Context { releases, ..Context::default() });
    assert_says(&report.text(), &["v7 third Promoted 70% (7 of 10)", "v0 forced Promoted forced"]);
    assert_says(&report.html(), &[r#"<circle cx="25%" cy="60%""#, r#"<circle cx="75%" cy="30%""#]);
}

#[tokio::test]
async fn the_command_says_ship_or_hold_and_links_lost_tasks_to_their_traces() {
    let checkout = Checkout::sample();
    let store = store_of(&checkout).await;
    let ledger = |passes: usize| -> Vec<LedgerRow> { (0..40).map(|task| attempted(task, 1, task < passes)).collect() };
    experiment("good").record(&store, &ledger(30)).await.unwrap();
    Experiment { dataset: "d".into(), ..experiment("poor") }.record(&store, &ledger(20)).await.unwrap();
    store.start_attempt("20-1-false", &()).await.unwrap();
    let mut transaction = store.begin().await.unwrap();
    transaction.append_trace("20-1-false", 0, &Entry::Task { text: "Mend <b>this</b>".into() }).await.unwrap();
    transaction.commit().await.unwrap();
    let task = json!({
        "instance_id": "39",
        "repo": "a/b",
        "base_commit": "0123abc",
        "problem_statement": "s",
        "patch": "p",
        "FAIL_TO_PASS": ["t"],
    });
    checkout.write("tasks.jsonl", task.to_string());
    checkout.run("dataset import d tasks.jsonl").await;
    assert!(Dataset::new(&store, &settings_of(&checkout), "d").unwrap().retire("39", "unfair").await.unwrap());

    let shipped = checkout.run("eval report good --baseline poor --markdown").await;
    assert!(shipped.code == 0 && shipped.stdout.starts_with("## Ship: `good`"), "{}{}", shipped.stdout, shipped.stderr);
    let held = checkout.run("eval report poor --baseline good --html page.html").await;
    assert_eq!(held.code, 1);
    assert_says(&held.stdout, &["HOLD. It is blocked against good. -25.0 points", "agent-fix trace 20-1-false"]);
    assert_says(&held.stdout, &["Of scheduled 50% (20 of 40) 51.3% (20 of 39) 75% (30 of 40)"]);
    let page = fs::read_to_string(checkout.path("page.html")).unwrap();
    let links = Vec::from_iter(page.split("href=\"#trace-").skip(1).map(|rest| rest.split('"').next().unwrap()));
    assert!(links.len() == 1 && page.contains(&format!("id=\"trace-{}\"", links[0])) && page.contains("Mend &#60;b"));
    assert!(["http:", "https:", "src=", "url(", "<script"].iter().all(|outside| !page.contains(outside)));

    let data = checkout.run("eval report poor --baseline good --json").await.json();
    assert_eq!(serde_json::from_value::<Report>(data).unwrap().html(), page);
    checkout.write("policy.toml", "max_usd = 0.1");
    let dear = checkout.run("eval report good --baseline poor --policy policy.toml").await;
    assert_says(&dear.stdout, &["HOLD.", "Veto: an attempt costs $0.25"]);

    checkout.run("eval report nope").await.complains_of(&["no experiment `nope`"]);
    checkout.run("eval report good --html absent/page.html").await.complains_of(&["cannot write absent/page.html"]);
    checkout.run("eval report good --markdown --json").await.complains_of(&["only one form"]);
}
