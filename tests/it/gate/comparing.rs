use serde_json::{Value, json};

use super::counts;
use crate::support::{Checkout, Ran};

async fn import(checkout: &Checkout, name: &str, content: impl AsRef<[u8]>) -> Ran {
    checkout.write("outcomes", content);
    checkout.run(&format!("eval import {name} outcomes --json")).await
}

/// So many tasks with each outcome, in turn.
fn outcomes(runs: &[(usize, &str)]) -> String {
    let each = runs.iter().flat_map(|(count, outcome)| std::iter::repeat_n(outcome, *count));
    each.enumerate()
        .map(|(task, outcome)| {
            json!({ "task": format!("t{task}"), "outcome": outcome, "cost_usd": 1 }).to_string() + "\n"
        })
        .collect()
}

async fn compare(
    checkout: &Checkout,
    baseline: &[(usize, &str)],
    candidate: &[(usize, &str)],
    policy: &str,
) -> (i32, Value) {
    import(checkout, "old", outcomes(baseline)).await;
    import(checkout, "new", outcomes(candidate)).await;
    checkout.write("policy.toml", policy);
    let ran = checkout.run("eval compare old new --policy policy.toml --json").await;
    (ran.code, ran.json())
}

const YES: &str = "resolved";
const NO: &str = "unresolved";

#[tokio::test]
async fn the_ledger_gives_each_rate_with_its_denominator() {
    let checkout = Checkout::sample();
    let ledger = outcomes(&[(60, YES), (10, NO), (5, "not_applied"), (5, "infra_error"), (20, "no_patch")]);
    assert_eq!(counts(&import(&checkout, "run", ledger).await.json()), [100, 80, 75, 60]);
    let report = checkout.run("eval report run").await.stdout;
    let place = |rate: &str| report.find(rate).unwrap_or_else(|| panic!("{report}"));
    assert!(
        place("60% (60 of 100)") < place("75% (60 of 80)") && place("75% (60 of 80)") < place("80% (60 of 75)"),
        "{report}"
    );
}

#[tokio::test]
async fn a_comparison_exits_by_its_decision() {
    let checkout = Checkout::sample();
    for (won, lost, code, bounds) in
        [(35, 35, 0, [-28.0, 28.0]), (54, 25, 0, [29.0, 88.0]), (28, 54, 1, [-82.0, -23.0]), (30, 32, 3, [-30.0, 22.0])]
    {
        let same = (500 - won - lost, YES);
        let (exit, result) =
            compare(&checkout, &[(won, "no_patch"), (lost, YES), same], &[(won, YES), (lost, NO), same], "").await;
        assert_eq!(
            (exit, ["lower", "upper"].map(|bound| (result[bound].as_f64().unwrap() * 1000.0).round())),
            (code, bounds)
        );
        assert_eq!(result["tasks_to_settle"].is_u64(), code == 3);
    }
}

#[tokio::test]
async fn the_policy_vetoes_and_what_went_ungraded_keeps_it_from_shipping() {
    let (checkout, old, new) = (Checkout::sample(), [(100, YES), (100, NO)], [(150, YES), (50, NO)]);
    for (policy, decision) in
        [("", "ship"), ("min_pass_rate = 0.8", "block"), ("max_usd = 0.5", "block"), ("max_minutes = 5", "block")]
    {
        assert_eq!(compare(&checkout, &old, &new, policy).await.1["decision"], decision, "{policy}");
    }
    for new in [&[(150, YES), (50, "infra_error")][..], &[(150, YES)]] {
        assert_eq!(compare(&checkout, &old, new, "").await.1["decision"], "inconclusive");
    }
    let slightly_worse = [(99, YES), (101, NO)];
    assert_eq!(compare(&checkout, &old, &slightly_worse, "").await.0, 3);
    assert_eq!(compare(&checkout, &old, &slightly_worse, "allow_negative = true").await.0, 0);
    checkout.write("policy.toml", "margin = 5");
    checkout.run("eval compare old new --policy policy.toml").await.complains_of(&["`margin`", "0.05"]);
}

#[tokio::test]
async fn a_table_is_read_as_spreadsheets_save_it_and_a_bad_row_imports_nothing() {
    let checkout = Checkout::sample();
    let exported = async |content: &str| {
        import(&checkout, "run", content).await.json();
        checkout.run("eval export run").await.stdout
    };
    let clean =
        exported("task,outcome,repeat,cost_usd\n007,resolved,1,0.5\n007,not_applied,2,\n=b,no_patch,1,2\n").await;
    let saved = "\u{FEFF}Results;;;\r\n;;;\r\nTask;Outcome;Repeat;Cost USD\r\n007;Not applied;1;\r\n007;RESOLVED ;0;0,5\r\n;;;\r\n=b;no-patch;0;$2\r\n";
    assert_eq!(exported(saved).await, clean);
    assert_eq!(exported(&clean).await, clean);
    assert_eq!(exported(&checkout.run("eval export run --format csv").await.stdout).await, clean);

    for (content, words) in [
        ("task,outcome\na,resolved\nb,passed\n", &["line 3", "`passed` is no outcome"][..]),
        ("task,outcome,repeat\na,resolved,1\na,unresolved,1\n", &["line 3", "twice"]),
        ("task;outcome;seconds\na;resolved;1,234\n", &["line 2", "`seconds`"]),
        ("id,result\na,resolved\n", &["no header"]),
    ] {
        import(&checkout, "run", content).await.complains_of(words);
    }
    assert_eq!(checkout.run("eval export run").await.stdout, clean);
}
