use agent_fix::{
    adapters::store::{
        FixRow, Store,
        changes::{Author, Change, Signal, SignalKind},
    },
    base::Usd,
    workflows::signals::days,
};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::support::{Ran, postgres::Postgres, program, scratch};

const HOUR: SignedDuration = SignedDuration::from_hours(1);

#[tokio::test]
async fn on_sqlite() {
    let folder = scratch();
    suite(&format!("sqlite://{}/test.db", folder.path().display())).await;
}

#[tokio::test]
async fn on_postgres() {
    suite(&Postgres::start().await.url).await;
}

async fn suite(url: &str) {
    let (store, folder) = (Store::connect(url).await.unwrap(), scratch());
    let metrics = async |arguments: &[&str]| {
        Ran::of(program(folder.path()).env("AGENT_FIX_DATABASE_URL", url).arg("metrics").args(arguments)).await
    };
    let nothing = json!({ "count": 0, "of": 0, "rate": null, "lower": null, "upper": null });
    assert_eq!(metrics(&["--json"]).await.json()["acceptance"], nothing);
    assert!(!metrics(&[]).await.stdout.contains("NaN"));

    fill(&store).await;
    figures_are_right(&metrics(&["--json"]).await.json());
    let table = metrics(&["--by", "Repository,version"]).await.stdout;
    insta::with_settings!({ omit_expression => true }, { insta::assert_snapshot!("table", table) });
    the_spreadsheet_holds_the_same(&metrics(&["--csv"]).await.stdout);
    metrics(&["--csv", "--json"]).await.complains_of(&["either"]);

    signals_are_kept_once(&store).await;
    a_backfill_leaves_ours_alone(&store).await;
    scans_are_remembered(&store).await;
}

/// The last hour of a week.
fn sunday() -> Timestamp {
    "2024-03-10T23:00:00Z".parse().unwrap()
}

/// Labeled, opened after an hour, green, and merged after three more.
fn merged(pull: i64, labeled: Timestamp) -> Change {
    Change {
        repository: 1,
        repository_name: "o/old".into(),
        agent_version: "12e45".into(),
        pull: Some(pull),
        merge_commit: Some(format!("commit{pull}")),
        cost: Usd::from(1.5),
        labeled_at: Some(labeled),
        opened_at: Some(labeled + HOUR),
        green_at: Some(labeled + HOUR),
        merged_at: Some(labeled + HOUR * 4),
        ..Change::default()
    }
}

fn theirs(pull: i64, author: Author) -> Change {
    Change {
        author,
        agent_version: String::new(),
        cost: Usd::ZERO,
        labeled_at: None,
        green_at: None,
        ..merged(pull, sunday())
    }
}

/// Saves a change that has been scanned, with signals at so many days after its merge.
async fn save(store: &Store, mut change: Change, signals: &[(SignalKind, u16)]) -> i64 {
    let mut transaction = store.begin().await.unwrap();
    let id = if change.author == Author::AgentFix {
        let fix = FixRow { repository: 1, issue: 1, ..FixRow::default() };
        change.fix = change.fix.or(transaction.insert_fix(&fix).await.unwrap());
        transaction.save_change(&change).await.unwrap()
    } else {
        transaction.backfill_change(&change).await.unwrap().unwrap()
    };
    for (kind, day) in signals {
        let signal = Signal::new(*kind, change.merged_at.unwrap() + days(*day), format!("day{day}"), "evidence");
        transaction.add_signal(id, &signal).await.unwrap();
    }
    if change.title != "unscanned" {
        transaction.mark_scanned(id, "tip").await.unwrap();
    }
    transaction.commit().await.unwrap();
    id
}

async fn fill(store: &Store) {
    use SignalKind::*;
    let old = |pull| merged(pull, sunday());
    let open = |pull| Change { merged_at: None, merge_commit: None, ..old(pull) };
    let labeled = Change { pull: None, opened_at: None, green_at: None, ..open(0) };
    save(store, labeled.clone(), &[]).await;
    save(store, Change { closed_at: Some(sunday()), ..labeled }, &[]).await;
    save(store, Change { green_at: None, ..open(1) }, &[]).await;
    save(store, Change { closed_at: Some(sunday()), green_at: None, ..open(2) }, &[]).await;
    // Closed, and then reopened and merged.
    let id = save(store, Change { closed_at: Some(sunday()), ..open(3) }, &[]).await;
    let fix = store.change_of_pull(1, 3).await.unwrap().unwrap().1.fix;
    assert_eq!(save(store, Change { fix, ..old(3) }, &[]).await, id);
    assert_eq!(store.change_of_fix(fix.unwrap()).await.unwrap(), Some((id, Change { fix, ..old(3) })));
    save(store, old(4), &[(Revert, 40), (PartialRevert, 30), (Revert, 50)]).await;
    save(store, old(5), &[(FollowUp, 2), (FollowUp, 3), (Revert, 31)]).await;
    save(store, Change { title: "unscanned".into(), ..old(6) }, &[]).await;
    let young = Change {
        agent_version: "=1+1;@x\t\x1b".into(),
        repository: 2,
        repository_name: "o/two".into(),
        ..merged(7, Timestamp::now() - days(9))
    };
    save(store, young, &[(Revert, 1)]).await;
    save(store, theirs(8, Author::OtherBots), &[(FollowUp, 1)]).await;
    save(store, theirs(9, Author::People), &[(Revert, 1)]).await;
    tokio::time::sleep(std::time::Duration::from_millis(2)).await;
    save(store, Change { repository_name: "o/new".into(), ..theirs(10, Author::People) }, &[]).await;
}

fn figures_are_right(metrics: &Value) {
    let counts = [
        "labeled",
        "working",
        "pull_requests",
        "open",
        "closed",
        "merged",
        "reverted",
        "too_young",
        "too_young_reverted",
        "not_scanned",
    ];
    assert_eq!(counts.map(|name| metrics[name].as_u64().unwrap()), [9, 1, 7, 1, 1, 5, 3, 1, 1, 1]);
    let rate = |rate: &Value| format!("{}/{}", rate["count"], rate["of"]);
    let rates = ["pull_request_rate", "ci_green_rate", "acceptance", "standing", "revert_rate", "follow_up_rate"];
    assert_eq!(rates.map(|name| rate(&metrics[name])), ["7/8", "5/6", "5/6", "2/3", "1/3", "1/3"]);
    assert_eq!(rates.map(|name| rate(&metrics["people"][name])), ["0/0", "0/0", "2/2", "1/2", "1/2", "0/2"]);
    assert_eq!(metrics["time_to_pull_request"], json!({ "count": 7, "median_seconds": 3600.0, "p90_seconds": 3600.0 }));
    assert_eq!(
        (&metrics["time_to_merge"]["median_seconds"], &metrics["cost_per_merged_usd"]),
        (&json!(10800.0), &json!(2.7))
    );

    let groups = |by: &str| {
        let group =
            |group: &Value| format!("{} {} {}", group["name"], group["author"], group["merged"]).replace('"', "");
        metrics[by].as_array().unwrap().iter().map(group).collect::<Vec<_>>()
    };
    assert_eq!(
        groups("by_repository"),
        ["o/new agent_fix 4", "o/new people 2", "o/new other_bots 1", "o/two agent_fix 1"]
    );
    assert_eq!(groups("by_week")[..3], ["2024-03-04 agent_fix 4", "2024-03-11 people 2", "2024-03-11 other_bots 1"]);
}

fn the_spreadsheet_holds_the_same(text: &str) {
    let rows = csv::Reader::from_reader(text.as_bytes()).into_deserialize().collect::<Result<_, _>>();
    let rows: Vec<std::collections::HashMap<String, String>> = rows.unwrap();
    let columns = ["by", "author", "acceptance_count", "acceptance_of", "acceptance", "cost_per_merged_usd"];
    assert_eq!(columns.map(|column| &rows[0][column]), ["total", "agent_fix", "5", "6", "0.833333", "2.7"]);
    let versions: Vec<_> = rows.iter().filter(|row| row["by"] == "version").map(|row| &row["name"]).collect();
    assert_eq!((rows.len(), &versions[..]), (3 + 4 + 2 + 4, &[&"'12e45".to_owned(), &"'=1+1;'@x ".to_owned()][..]));
}

async fn signals_are_kept_once(store: &Store) {
    let (id, _) = store.change_of_pull(1, 3).await.unwrap().unwrap();
    let thumb =
        |actor: &str| Signal { actor: actor.into(), ..Signal::new(SignalKind::ThumbsUp, sunday() + HOUR, "", "👍") };
    let edited = Signal { share: Some(0.1), ..Signal::new(SignalKind::MergedWithEdits, sunday(), "abc", "edited") };
    let mut transaction = store.begin().await.unwrap();
    let again = Signal { at: sunday(), evidence: "other\0words".into(), ..thumb("b") };
    for (signal, is_new) in
        [(&thumb("b"), true), (&edited, true), (&thumb("a"), true), (&again, false), (&edited, false)]
    {
        assert_eq!(transaction.add_signal(id, signal).await.unwrap(), is_new);
    }
    transaction.commit().await.unwrap();
    assert_eq!(store.signals_of(id).await.unwrap(), [edited, thumb("b"), thumb("a")]);
}

async fn a_backfill_leaves_ours_alone(store: &Store) {
    let (ours, person) =
        (store.change_of_pull(1, 4).await.unwrap(), store.change_of_pull(1, 9).await.unwrap().unwrap());
    let mut transaction = store.begin().await.unwrap();
    assert_eq!(transaction.backfill_change(&theirs(4, Author::OtherBots)).await.unwrap(), None);
    assert_eq!(transaction.backfill_change(&person.1).await.unwrap(), Some(person.0));
    transaction.commit().await.unwrap();
    assert_eq!((store.change_of_pull(1, 4).await.unwrap(), store.signals_of(person.0).await.unwrap().len()), (ours, 1));

    // The backfill saw this pull request before its Fix knew the number.
    save(store, merged(8, sunday()), &[]).await;
    assert!(store.cohorts().await.unwrap().iter().all(|cohort| cohort.author != Author::OtherBots));
}

async fn scans_are_remembered(store: &Store) {
    let due = async |repository, tip| {
        let changes = store.changes_to_scan(repository, tip, Timestamp::now() - days(90)).await.unwrap();
        changes.iter().map(|(_, change)| change.pull.unwrap()).collect::<Vec<_>>()
    };
    assert_eq!([due(1, "newer").await, due(2, "tip").await, due(2, "newer").await], [vec![6], vec![], vec![7]]);
}
