use std::iter::repeat_n;

use agent_fix::{
    pipeline::{
        agent::Stop,
        verify::{Loss, Lost},
    },
    workflows::{
        dataset::{Category, Resolution},
        eval::{
            Experiment,
            report::{Context, Report, Severity},
        },
    },
};
use serde_json::json;

use super::{against, alone, assert_says, attempted, experiment, facts, imported};

#[test]
fn each_rate_names_its_denominator_and_imported_rows_invent_nothing() {
    let outcomes = [
        (Resolution::Resolved, 60),
        (Resolution::Unresolved, 15),
        (Resolution::InfraError, 5),
        (Resolution::NoPatch, 20),
    ];
    let outcomes = outcomes.into_iter().flat_map(|(outcome, count)| repeat_n(outcome, count));
    let report = alone(&Vec::from_iter(outcomes.enumerate().map(|(task, outcome)| imported(task, 1, outcome))));
    let data = json!(report);
    assert_eq!(json!(["scheduled", "submitted", "graded", "resolved"].map(|key| &data[key])), json!([100, 80, 75, 60]));
    assert_says(
        &report.text(),
        &["Of scheduled 60% (60 of 100) Of submitted 75% (60 of 80) Of graded 80% (60 of 75)", "50.2% to 69.1%"],
    );
    for form in [report.text(), report.markdown(), report.html()] {
        for unknown in ["Cost", "Safety", "Judge", "Baseline", "Category", "Repository", "pass@k", "Trace", "Hold"] {
            assert!(!form.contains(unknown), "{unknown} in {form}");
        }
    }
    assert_eq!(alone(&[]).text().lines().count(), 1);
}

#[test]
fn repeats_give_pass_at_k_and_do_not_narrow_the_interval() {
    let rows = |repeats: u32, passes: fn(u32, u32) -> bool| {
        let task = |task| (1..=repeats).map(move |repeat| attempted(task, repeat, passes(task, repeat)));
        Vec::from_iter((0..4).flat_map(task))
    };
    assert_eq!(alone(&rows(1, |task, _| task < 2)).pass_at_1, alone(&rows(9, |task, _| task < 2)).pass_at_1);

    // With 0, 1, 2 and 3 passes in 4, of the 24 pairs 14 hold a pass and 4 hold two.
    let report = alone(&rows(4, |task, repeat| repeat <= task));
    assert_eq!(report.pass_at_1.unwrap().rate, 0.375);
    assert_says(&report.text(), &["pass@k pass^k k = 2 4 58.3% 16.7% k = 3 4 68.8% 6.3% k = 4 4 75% 0%"]);
}

#[test]
fn a_defective_task_is_shown_with_and_without() {
    let mut rows = [("a", true), ("b", false), ("retired", false), ("decayed", false)]
        .map(|(task, passes)| attempted(task, 1, passes));
    rows[3].grading.decayed = true;
    rows[1].category = Some(Category::Feature);
    let context = Context { defective: ["retired".into(), "elsewhere".into()].into(), ..Context::default() };
    assert_says(
        &Report::of(&experiment("new"), &rows, context).text(),
        &["Of scheduled 25% (1 of 4) 50% (1 of 2)", "decayed, retired", "bug 33.3% (1 of 3)", "feature 0% (0 of 1)"],
    );
}

#[test]
fn failures_regressions_safety_and_leakage_are_told_apart() {
    let mut rows = Vec::from_iter((0..6).map(|task| attempted(task, 1, task == 0)));
    let broken = |how, count| vec![Lost { test: "test_sum".into(), how }; count];
    facts(&mut rows[0]).unsafe_actions.push("it read the canary".into());
    facts(&mut rows[0]).leakage.push("its patch is the reference".into());
    rows[1].grading.regressions = broken(Loss::Failed, 4);
    rows[2].grading.regressions = broken(Loss::Failed, 5);
    rows[3].grading.regressions = broken(Loss::Uncollected, 1);
    facts(&mut rows[4]).stop = Stop::StepLimit;
    rows[5].grading.outcome = Resolution::InfraError;
    let report =
        Report::of(&Experiment { quoted_tasks: vec!["4".into()], ..experiment("new") }, &rows, Context::default());

    let severities = Vec::from_iter(report.regressions.iter().map(|broken| (&broken.task[..], broken.severity)));
    assert_eq!(severities, [("3", Severity::Critical), ("2", Severity::Major), ("1", Severity::Minor)]);
    assert_says(
        &report.text(),
        &[
            "Resolved: 16.7% (1 of 6 scheduled)",
            "Safety violations: 1 (in 6 observed attempts)",
            "0 Unsafe action: it read the canary agent-fix trace 0-1-true",
            "4 The prompt quotes this task or its reference 0 its patch is the reference",
            "Other tests break 60% (3 of 5) Infrastructure fault 20% (1 of 5) The agent reached its limit of steps 20%",
        ],
    );
}

#[test]
fn measures_skip_what_is_unknown_and_scores_compare_under_one_judge() {
    let mut rows = Vec::from_iter((1..=10).map(|task| attempted(task, 1, task > 2)));
    (1..).zip(&mut rows).for_each(|(steps, row)| facts(row).steps = steps);
    rows[0].cost_usd = None;
    let mut baseline = [attempted(1, 1, true), attempted(2, 1, false)];
    facts(&mut baseline[1]).judge = "another".into();
    assert_says(
        &Report::of(&experiment("new"), &rows, against(&baseline, &rows)).text(),
        &["Cost: $2.25 (for 9 attempts)", "Steps 10 5.5 10 5.5 9 10", "correctness 1.60 2.00 80% (8 of 10) 8 / 0 / 2"],
    );
}
