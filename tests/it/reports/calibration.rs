use std::{fs, iter::repeat_n, path::Path};

use agent_fix::{
    adapters::store::{
        FixRow, Store,
        changes::{Change, Signal, SignalKind},
    },
    pipeline::{
        agent::{AgentVersion, Briefing, Stop},
        attempt::{Outcome, Start},
    },
    workflows::{
        dataset::{Dataset, Location, Task},
        eval::{
            Experiment, LedgerRow,
            calibration::{Agreement, Reviews},
        },
    },
};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{assert_says, attempted, experiment, facts, review, settings_of, store_of};
use crate::support::{Checkout, FIX, Ran, honest_work, postgres::Postgres, scores, scratch, server::Stage};

/// An experiment of which the judge passed the first nine attempts and failed the other three.
async fn record_twelve(store: &Store) {
    let mut rows = Vec::from_iter((0..12).map(|task| attempted(task, 1, task < 9)));
    for (number, row) in rows.iter_mut().enumerate() {
        let agent = AgentVersion::freeze(toml::from_str("[model]\napi = 'anthropic'\nid = 'm'").unwrap());
        let briefing = Briefing { issue: format!("Issue {number}."), ..Default::default() };
        let id = facts(row).id.clone();
        let start = Start { base: "b".into(), briefing, version: agent };
        let outcome = Outcome {
            attempt: id.clone(),
            agent: "a".into(),
            agent_version: "v".into(),
            base: "b".into(),
            stop: Stop::Finished,
            steps: 1,
            cost_usd: 0.0.into(),
            tokens: Default::default(),
            seconds: 1.0,
            explanation: String::new(),
            verdict: Default::default(),
            choice: None,
            review: None,
        };
        store.start_attempt(&id, &start).await.unwrap();
        store.end_attempt(&id, &outcome, b"+the patch").await.unwrap();
    }
    experiment("run").record(store, &rows).await.unwrap();
    experiment("reuse").record(store, &rows).await.unwrap();
}

/// Each case of a sample, with whether the judge had passed it.
fn cases(folder: &Path) -> Vec<(String, bool)> {
    let case = |row: &str| {
        let name = row.strip_suffix(",,,").unwrap();
        let page = fs::read_to_string(folder.join(format!("{name}.md"))).unwrap();
        assert!(page.contains("+the patch") && ["judge", "true", "false"].iter().all(|hint| !page.contains(hint)));
        (name.to_owned(), (0..9).any(|number| page.contains(&format!("Issue {number}."))))
    };
    fs::read_to_string(folder.join("ratings.csv")).unwrap().lines().skip(1).map(case).collect()
}

async fn end(store: &Store, fix: i64, is_merged: Option<bool>, signals: &[SignalKind]) {
    let (mut transaction, now) = (store.begin().await.unwrap(), Timestamp::now());
    let [merged_at, closed_at] = [true, false].map(|way| (is_merged == Some(way)).then_some(now));
    let change = Change { fix: Some(fix), pull: Some(fix), merged_at, closed_at, ..Change::default() };
    let change = transaction.save_change(&change).await.unwrap();
    for (actor, kind) in signals.iter().enumerate() {
        transaction
            .add_signal(change, &Signal { actor: actor.to_string(), ..Signal::new(*kind, now, "", "") })
            .await
            .unwrap();
    }
    transaction.commit().await.unwrap();
}

fn counts(agreement: &Value) -> Value {
    json!(["agreed", "false_passes", "false_fails"].map(|rate| [&agreement[rate]["count"], &agreement[rate]["of"]]))
}

#[test]
fn kappa_discounts_chance_and_its_interval_never_closes() {
    let of = |counts: [usize; 4]| {
        let pairs = [(true, true), (true, false), (false, true), (false, false)].into_iter().zip(counts);
        Agreement::of(pairs.flat_map(|(pair, count)| repeat_n(pair, count)))
    };
    assert_says(
        &of([20, 5, 10, 15]).unwrap().to_string(),
        &["kappa 0.40 (0.12 to 0.62)", "False passes 5 of 25, 20%", "False fails 10 of 25, 40%"],
    );
    assert_says(&of([90, 10, 0, 0]).unwrap().to_string(), &["90 of 100", "kappa 0.00", "False fails none to count"]);
    assert!(of([3, 0, 0, 3]).unwrap().kappa.unwrap().lower < 0.3);
    assert!(of([9, 0, 0, 0]).unwrap().kappa.is_none() && of([0; 4]).is_none());
}

#[tokio::test]
async fn a_blind_balanced_sample_is_rated_in_a_spreadsheet_and_read_back() {
    let checkout = Checkout::sample();
    let store = store_of(&checkout).await;
    checkout.run("judge calibrate --sample 6").await.complains_of(&["no attempt"]);
    record_twelve(&store).await;
    let sample = async |folder: &str, more: &str| {
        let ran = checkout.run(&format!("judge calibrate --out {folder} --sample {more}")).await;
        assert_eq!(ran.code, 0, "{}", ran.stderr);
        cases(&checkout.path(folder))
    };
    let drawn = sample("a", "6").await;
    assert_eq!((drawn.len(), drawn.iter().filter(|(_, passed)| *passed).count()), (6, 3));
    assert!(drawn == sample("b", "6").await && drawn != sample("c", "6 --seed 1").await);
    checkout.run("judge calibrate --out a --sample 6").await.complains_of(&["a is in use"]);

    let first = &drawn[0].0;
    for (rows, words) in [
        (format!("case,rating\n{first},maybe"), "is rated `maybe`"),
        (format!("case,rating\n{first},pass\ncase-0,pass"), "`case-0` is no case"),
        (format!("case,rating\n{first},pass\n{first},fail"), "rated both ways"),
        (format!("case,rating,note\n{first},pass,\"so\n{first},fail,"), "never closed"),
        (format!("case,rating,rating\n{first},pass,fail"), "two columns"),
        (format!("case,rating\n{first},"), "no row has a rating"),
        ("PK\u{3}\u{4}".into(), "save the sheet as CSV"),
    ] {
        checkout.write("bad.csv", rows);
        checkout.run("judge calibrate --ratings bad.csv").await.complains_of(&["bad.csv", words]);
    }
    assert_eq!(store.ratings().await.unwrap(), []);

    // People fail one that the judge passed.
    let disputed = drawn.iter().position(|(_, passed)| *passed).unwrap();
    let rows = drawn.iter().enumerate().map(|(place, (case, passed))| {
        format!("{};\"Fine; or\nnot\";{case}\r\n", if *passed && place != disputed { " Pass" } else { "FALSE" })
    });
    let sheet = format!("\u{FEFF}Our ratings;;\r\n\r\nRating ;Note;Case\r\n{};;\r\n", String::from_iter(rows));
    checkout.write("rated.csv", Vec::from_iter(sheet.encode_utf16().flat_map(u16::to_le_bytes)));
    for line in ["--ratings rated.csv --json", "--ratings rated.csv --json", "--json"] {
        let report = checkout.run(&format!("judge calibrate {line}")).await.json();
        assert_eq!((&report["judged"], counts(&report["ratings"])), (&json!(12), json!([[5, 6], [1, 3], [0, 3]])));
        assert!(report["merges"].is_null());
    }
    let rest = sample("d", "99").await;
    assert!(rest.len() == 6 && rest.iter().all(|case| !drawn.contains(case)));
}

#[tokio::test]
async fn outcomes_and_ratings_are_counted_apart_on_both_databases() {
    use SignalKind::{Reland, Revert, ThumbsDown, ThumbsUp};
    let (folder, postgres) = (scratch(), Postgres::start().await);
    for (name, url) in [("a", format!("sqlite://{}/test.db", folder.path().display())), ("b", postgres.url.clone())] {
        let store = Store::connect(&url).await.unwrap();
        for (issue, (score, is_merged, signals)) in (1..).zip([
            (2, Some(true), &[ThumbsUp, ThumbsUp, ThumbsDown][..]),
            (2, Some(true), &[Revert]),
            (2, Some(true), &[Revert, Reland]),
            (2, None, &[ThumbsDown]),
            (0, Some(false), &[ThumbsUp, ThumbsDown]),
            (0, Some(true), &[]),
        ]) {
            let pushed = json!({ "attempt": format!("fix-{issue}"), "review": review(score) });
            let data = json!({ "repository": { "id": 1, "name": "a/b", "installation": 1 }, "proposal": { "pushed": pushed } });
            let row = FixRow {
                words: String::new(),
                repository: 1,
                issue,
                active: false,
                stage: "open".into(),
                pull: Some(issue),
                data: data.to_string(),
            };
            let mut transaction = store.begin().await.unwrap();
            let fix = transaction.insert_fix(&row).await.unwrap().unwrap();
            transaction.update_fix(fix, &row).await.unwrap();
            transaction.commit().await.unwrap();
            end(&store, fix, is_merged, signals).await;
        }
        record_twelve(&store).await;
        Reviews::load(&store).await.unwrap().sample(1, 0, &folder.path().join(name)).await.unwrap();

        // The rating counts although the attempt has left every ledger since.
        for name in ["run", "reuse"] {
            experiment(name).record(&store, &[]).await.unwrap();
        }
        let (case, sheet) = (cases(&folder.path().join(name)).remove(0).0, folder.path().join("rated.csv"));
        fs::write(&sheet, format!("case,rating,rater\n{case},pass,a\n{case},fail,b\n{case},fail,c")).unwrap();
        let reviews = Reviews::load(&store).await.unwrap();
        assert_eq!(reviews.take_ratings(&sheet).await.unwrap(), 3);
        let report = json!(reviews.calibration(None).await.unwrap());
        assert_eq!(
            ["ratings", "merges", "thumbs"].map(|truth| counts(&report[truth])),
            [json!([[0, 1], [1, 1], [0, 0]]), json!([[2, 4], [1, 2], [1, 2]]), json!([[1, 2], [1, 2], [0, 0]])]
        );
    }
}

#[tokio::test]
async fn a_real_fix_is_measured_sampled_and_judged_again_within_the_budget() {
    let stage = Stage::start(honest_work()).await;
    stage.label().await;
    stage.reviewed().await;
    end(&stage.store().await, 1, Some(false), &[]).await;
    assert_eq!(counts(&stage.ask("judge calibrate").await["merges"]), json!([[0, 1], [1, 1], [0, 0]]));
    assert_eq!(stage.ask("judge calibrate --sample 5").await["passing"], 1);

    stage.model.playback().recording.judge = scores(&[("correctness", 1, 14)]);
    let ran = Ran::of(&mut stage.command("judge calibrate --rerun 5")).await;
    assert_says(&ran.stderr, &["judging 1 attempt again, which cost $"]);
    assert_says(
        &ran.stdout,
        &["Agreement 0 of 1", "same score for correctness: 0 of 1", "same score for scope: 1 of 1"],
    );
    let [.., first, _explanation_check, again] = &stage.requests()[..] else { panic!() };
    assert_eq!(first, again);

    let asked = stage.requests().len();
    let ran = Ran::of(stage.command("judge calibrate --rerun 5").env("AGENT_FIX_USD_PER_DAY", "0.0001")).await;
    assert_says(&ran.stdout, &["Skipped 1: too little is left of today's budget"]);
    assert_eq!((ran.code, stage.requests().len()), (1, asked));
}

#[tokio::test]
async fn an_experiments_attempt_is_judged_again_by_the_same_rubric_only() {
    let checkout = Checkout::sample();
    let _model = checkout.model("anthropic", honest_work(), "").await;
    let fixed = checkout.run(FIX).await.json();
    let judged =
        checkout.run("judge --repo repo --patch out.patch --issue issue.md --agent agent.toml --no-verify --json");
    let judged = judged.await.json();
    assert_eq!(checkout.run("judge --repo repo --issue issue.md").await.code, 2);

    let store = store_of(&checkout).await;
    let task = Task { repository: "a/b".into(), base: fixed["base"].as_str().unwrap().into(), ..Task::default() };
    let dataset = Dataset::new(&store, &settings_of(&checkout), "d").unwrap();
    dataset.remember("a/b", &Location::Local(checkout.path("repo"))).await.unwrap();
    let mut transaction = store.begin().await.unwrap();
    transaction.keep_task("hash", &task).await.unwrap();
    transaction.commit().await.unwrap();
    let rerun = async |review| {
        let mut row = LedgerRow { task_hash: "hash".into(), ..attempted("t", 1, true) };
        facts(&mut row).id = fixed["attempt"].as_str().unwrap().into();
        facts(&mut row).review = Some(review);
        Experiment { dataset: "d".into(), ..experiment("run") }.record(&store, &[row]).await.unwrap();
        checkout.run("judge calibrate --rerun 1 --agent agent.toml --json").await
    };
    let report = rerun(serde_json::from_value(judged).unwrap()).await.json();
    assert_eq!(report["stability"]["agreement"]["agreed"]["count"], 1);
    rerun(review(2)).await.complains_of(&["another rubric"]);
}
