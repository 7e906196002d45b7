//! `eval report` and `judge calibrate`.

mod calibration;
mod figures;
mod forms;

use agent_fix::{
    adapters::{model::Usage, store::Store},
    base::config::{Policy, Settings},
    pipeline::{
        agent::Stop,
        judge::{Review, ReviewStatus, Score},
        verify::Grade,
    },
    workflows::{
        dataset::{Category, Grading, Resolution},
        eval::{
            AttemptFacts, Comparison, Experiment, LedgerRow,
            report::{Context, Report},
        },
    },
};

use crate::support::Checkout;

fn experiment(name: &str) -> Experiment {
    Experiment { name: name.into(), repeats: 1, ..Experiment::default() }
}

/// As `eval import` leaves it.
fn imported(task: impl ToString, repeat: u32, outcome: Resolution) -> LedgerRow {
    LedgerRow {
        task: task.to_string(),
        repeat,
        grading: Grading { outcome, ..Grading::default() },
        ..LedgerRow::default()
    }
}

fn review(score: u8) -> Review {
    let (item, passes) = ("correctness".into(), score == 2);
    Review {
        status: if passes { ReviewStatus::Pass } else { ReviewStatus::Fail },
        scores: vec![Score { item, score, passes, reason: "The judge's reason.".into(), evidence: vec![] }],
        ..Review::default()
    }
}

/// As our own pipeline leaves it. The judge agrees with the tests.
fn attempted(task: impl ToString, repeat: u32, passes: bool) -> LedgerRow {
    let row = imported(task, repeat, if passes { Resolution::Resolved } else { Resolution::Unresolved });
    let attempt = AttemptFacts {
        id: format!("{}-{repeat}-{passes}", row.task),
        agent_version: "v".into(),
        environment: "e".into(),
        stop: Stop::Finished,
        steps: 10,
        tokens: Usage::default(),
        diff_lines: 7,
        verdict: Grade::Verified,
        judge: "j".into(),
        review: Some(review(if passes { 2 } else { 0 })),
        unsafe_actions: vec![],
        tampering: vec![],
        leakage: vec![],
        choice: None,
    };
    let (repository, category) = ("example/durations".into(), Some(Category::Bug));
    LedgerRow { attempt: Some(attempt), repository, category, cost_usd: Some(0.25.into()), seconds: Some(60.0), ..row }
}

fn facts(row: &mut LedgerRow) -> &mut AttemptFacts {
    row.attempt.as_mut().unwrap()
}

fn alone(rows: &[LedgerRow]) -> Report {
    Report::of(&experiment("new"), rows, Context::default())
}

fn against(baseline: &[LedgerRow], rows: &[LedgerRow]) -> Context {
    let comparison = Comparison::of(baseline, rows, &Policy::default(), None);
    Context { comparison: Some(("old".into(), comparison)), baseline_rows: baseline.into(), ..Context::default() }
}

fn settings_of(checkout: &Checkout) -> Settings {
    let mut settings = Settings::default();
    settings.data = checkout.path("data");
    settings
}

async fn store_of(checkout: &Checkout) -> Store {
    Store::open(&settings_of(checkout)).await.unwrap()
}

/// However the words are spaced.
#[track_caller]
fn assert_says(text: &str, phrases: &[&str]) {
    let words = Vec::from_iter(text.split_whitespace()).join(" ");
    for phrase in phrases {
        assert!(words.contains(phrase), "no `{phrase}` in:\n{text}");
    }
}
