//! One suite, run on SQLite and on PostgreSQL.

use std::{collections::HashSet, time::Duration};

use agent_fix::{
    adapters::store::{Backlog, Cap, Delivery, Ending, FixRow, Intake, NewJob, Queue, Store, Tenure},
    base::Usd,
};
use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::support::{postgres::Postgres, scratch};

const LONG: Duration = Duration::from_secs(600);

macro_rules! on_both_databases {
    ($($case:ident),* $(,)?) => {
        mod sqlite {
            $(#[tokio::test]
            async fn $case() {
                let folder = super::scratch();
                super::$case(&format!("sqlite://{}/test.db", folder.path().display())).await;
            })*
        }
        mod postgres {
            $(#[tokio::test]
            async fn $case() {
                let server = super::Postgres::start().await;
                super::$case(&server.url).await;
            })*
        }
    };
}

on_both_databases!(
    deliveries_and_their_jobs_are_stored_once,
    each_job_goes_to_one_worker_and_each_lane_runs_one,
    a_lease_that_ran_out_is_fenced,
    a_late_worker_commits_nothing_and_confirms_nothing,
    the_backlog_tells_jobs_apart,
    a_ledger_is_written_only_by_the_latest_run,
    a_fix_and_its_jobs_commit_together,
    budgets_hold_under_concurrent_calls,
    attempts_keep_their_trace_and_bytes,
    a_newer_database_is_refused,
);

fn job(payload: &str) -> NewJob {
    NewJob {
        queue: Queue::Quick,
        payload: payload.into(),
        once_key: None,
        lane: None,
        owner: None,
        delay: Duration::ZERO,
    }
}

async fn enqueue(store: &Store, jobs: impl IntoIterator<Item = NewJob>) {
    let mut transaction = store.begin().await.unwrap();
    transaction.enqueue(jobs).await.unwrap();
    transaction.commit().await.unwrap();
}

async fn deliveries_and_their_jobs_are_stored_once(url: &str) {
    let store = Store::connect(url).await.unwrap();
    let intake = Intake::start(store.clone());
    let delivery = |id: u32| Delivery {
        id: id.to_string(),
        event: "issues".into(),
        payload: b"{}\0\xff"[..].into(),
        job: (id < 3).then(|| job("x")),
    };
    assert!(join_all((0..596).map(|number| intake.store(delivery(number / 2)))).await.iter().all(Result::is_ok));

    for id in [298, 299] {
        intake.store(delivery(id)).await.unwrap();
    }

    let reopened = Store::connect(url).await.unwrap();
    let rows = reopened.deliveries(None).await.unwrap();
    assert_eq!(
        (rows.len(), &rows[0].state[..], rows.iter().filter(|row| row.state == "waiting").count()),
        (300, "ignored", 3)
    );
    assert_eq!(
        reopened.deliveries(Some(2)).await.unwrap().iter().map(|row| &row.id).collect::<Vec<_>>(),
        ["299", "298"]
    );
    assert_eq!(reopened.delivery_payload("7").await.unwrap().unwrap(), b"{}\0\xff");
    assert_eq!(reopened.job_counts().await.unwrap(), [("waiting".to_owned(), 3)]);
}

async fn each_job_goes_to_one_worker_and_each_lane_runs_one(url: &str) {
    let (first, second) = tokio::try_join!(Store::connect(url), Store::connect(url)).unwrap();
    let in_lane = (0..5).map(|number| NewJob { lane: Some("one".into()), ..job(&format!("lane {number}")) });
    let not_for_now = [NewJob { delay: LONG, ..job("later") }, NewJob { queue: Queue::Slow, ..job("slow") }];
    enqueue(&first, in_lane.chain((0..20).map(|number| job(&number.to_string()))).chain(not_for_now)).await;

    let claims =
        join_all([&first, &second].into_iter().cycle().take(60).map(|store| store.claim(Queue::Quick, LONG))).await;
    let leases: Vec<_> = claims.into_iter().filter_map(Result::unwrap).collect();
    assert_eq!((leases.len(), leases.iter().map(|lease| &lease.payload).collect::<HashSet<_>>().len()), (21, 21));

    let mut transaction = first.begin().await.unwrap();
    assert!(transaction.finish(leases.iter().find(|lease| lease.payload.starts_with("lane")).unwrap()).await.unwrap());
    transaction.commit().await.unwrap();
    assert!(second.claim(Queue::Quick, LONG).await.unwrap().unwrap().payload.starts_with("lane"));
}

async fn a_lease_that_ran_out_is_fenced(url: &str) {
    let store = Store::connect(url).await.unwrap();
    enqueue(&store, [NewJob { lane: Some("one".into()), ..job("x") }]).await;
    let stale = store.claim(Queue::Quick, Duration::ZERO).await.unwrap().unwrap();
    let fresh = store.claim(Queue::Quick, Duration::ZERO).await.unwrap().unwrap();
    assert!(store.renew(&fresh, LONG).await.unwrap() && !store.renew(&stale, LONG).await.unwrap());
    assert!(store.claim(Queue::Quick, LONG).await.unwrap().is_none() && store.has_due_jobs().await.unwrap());

    let mut transaction = store.begin().await.unwrap();
    assert!(!transaction.finish(&stale).await.unwrap());
    assert!(transaction.retry(&fresh, Duration::ZERO, "once\0").await.unwrap());
    transaction.commit().await.unwrap();

    let last = store.claim(Queue::Quick, LONG).await.unwrap().unwrap();
    let mut transaction = store.begin().await.unwrap();
    assert!(last.tries == 3 && transaction.give_up(&last, "twice").await.unwrap());
    transaction.commit().await.unwrap();
    assert_eq!(store.job_counts().await.unwrap(), [("failed".to_owned(), 1)]);
}

async fn a_late_worker_commits_nothing_and_confirms_nothing(url: &str) {
    let store = Store::connect(url).await.unwrap();
    enqueue(&store, [job("x")]).await;
    let stale = store.claim(Queue::Quick, Duration::ZERO).await.unwrap().unwrap();
    let fresh = store.claim(Queue::Quick, LONG).await.unwrap().unwrap();
    for (name, lease, may) in [("stale", stale, false), ("fresh", fresh, true)] {
        let own = store.clone();
        let writes = async move {
            Ok([own.start_attempt(name, &()).await, own.enqueue(job(name)).await, Tenure::confirm().await]
                .map(|write| write.is_ok()))
        };
        let ending = Tenure::new(&store, &lease, LONG, &Default::default()).run(LONG, writes).await;
        assert!(matches!(ending, Ending::Finished(Ok(written)) if written == [may; 3]), "{name}");
        assert_eq!(
            (store.has_attempt(name).await.unwrap(), store.backlog(Queue::Quick).await.unwrap().due),
            (may, may.into())
        );
    }
}

#[tokio::test]
async fn a_process_that_is_paused_in_a_transaction_loses_its_locks() {
    let server = Postgres::start().await;
    let (store, caps) = (Store::connect(&server.url).await.unwrap(), [Cap::daily(1.0.into())]);
    let mut transactions = vec![];
    for _ in 0..2 {
        let mut transaction = store.begin().await.unwrap();
        let reserved =
            tokio::time::timeout(Duration::from_secs(60), transaction.reserve(&caps, 1.0.into()..=1.0.into()));
        reserved.await.unwrap().unwrap().unwrap();
        transactions.push(transaction);
    }
    let committed = join_all(transactions.into_iter().map(|transaction| transaction.commit())).await;
    assert!(matches!(committed[..], [Err(_), Ok(())]));
}

async fn the_backlog_tells_jobs_apart(url: &str) {
    let store = Store::connect(url).await.unwrap();
    enqueue(&store, [job("fails"), job("runs"), job("expires"), job("due"), NewJob { delay: LONG, ..job("later") }])
        .await;
    let (failing, mut transaction) =
        (store.claim(Queue::Quick, LONG).await.unwrap().unwrap(), store.begin().await.unwrap());
    transaction.give_up(&failing, "no").await.unwrap();
    transaction.commit().await.unwrap();
    for lease in [LONG, Duration::ZERO] {
        store.claim(Queue::Quick, lease).await.unwrap().unwrap();
    }
    tokio::time::sleep(Duration::from_millis(60)).await;

    let Backlog { due, delayed, running, longest_wait } = store.backlog(Queue::Quick).await.unwrap();
    assert!([due, delayed, running] == [2, 1, 1] && (50..60_000).contains(&longest_wait.as_millis()));
    assert_eq!(store.backlog(Queue::Trial).await.unwrap(), Backlog::default());
    assert_eq!(
        [store.failed_within(LONG).await.unwrap(), store.failed_within(Duration::from_millis(10)).await.unwrap()],
        [1, 0]
    );
}

async fn a_ledger_is_written_only_by_the_latest_run(url: &str) {
    let store = Store::connect(url).await.unwrap();
    let mut transaction = store.begin().await.unwrap();
    transaction.reset_experiment("name", &"later").await.unwrap();
    transaction.append_ledger("name", "task", 1, &"scheduled").await.unwrap();
    transaction.commit().await.unwrap();
    store.update_ledger(("name", &"later"), "task", 1, &"its own").await.unwrap();
    assert!(store.update_ledger(("name", &"earlier"), "task", 1, &"another's").await.is_err());
    assert_eq!(store.ledger::<String>("name").await.unwrap(), ["its own"]);
}

async fn a_fix_and_its_jobs_commit_together(url: &str) {
    let store = Store::connect(url).await.unwrap();
    let row = |active, stage: &str| FixRow {
        words: String::new(),
        repository: 1 << 40,
        issue: 1,
        active,
        stage: stage.into(),
        pull: Some(2),
        data: json!(stage).to_string(),
    };
    let mut abandoned = store.begin().await.unwrap();
    abandoned.insert_fix(&row(true, "new")).await.unwrap();
    abandoned.enqueue([job("x")]).await.unwrap();
    drop(abandoned);
    assert!(store.active_fixes::<String>(None).await.unwrap().is_empty() && !store.has_due_jobs().await.unwrap());

    let mut transaction = store.begin().await.unwrap();
    let id = transaction.insert_fix(&row(true, "new")).await.unwrap().unwrap();
    assert_eq!(transaction.insert_fix(&row(true, "twin")).await.unwrap(), None);
    assert_eq!(transaction.lock_fix::<String>(id).await.unwrap(), "new");
    transaction.update_fix(id, &row(false, "merged")).await.unwrap();
    assert!(transaction.insert_fix(&FixRow { pull: None, ..row(true, "again") }).await.unwrap().is_some());
    transaction.commit().await.unwrap();

    assert_eq!(
        (store.fix_of::<String>(1 << 40, 2).await.unwrap().map(|(id, _)| id), store.fix::<String>(id).await.unwrap()),
        (Some(id), "merged".into())
    );
}

async fn budgets_hold_under_concurrent_calls(url: &str) {
    let store = Store::connect(url).await.unwrap();
    let reserve = async |number| {
        let caps =
            [Cap::named(format!("own {number}"), 9.0.into(), "own"), Cap::named("shared".into(), 1.0.into(), "shared")];
        let mut transaction = store.begin().await.unwrap();
        let reserved = transaction.reserve(&caps, 0.05.into()..=0.3.into()).await.unwrap();
        transaction.commit().await.unwrap();
        reserved.map_err(|cap| assert_eq!(cap.title, "shared")).ok()
    };
    let mut granted: Vec<_> = join_all((0..8).map(reserve)).await.into_iter().flatten().collect();
    granted.sort_by_key(|reservation| reservation.amount);
    assert_eq!(
        granted.iter().map(|reservation| reservation.amount).collect::<Vec<_>>(),
        [0.1, 0.3, 0.3, 0.3].map(Usd::from)
    );

    let mut transaction = store.begin().await.unwrap();
    transaction.settle(&granted[3], 0.02.into()).await.unwrap();
    transaction.commit().await.unwrap();
    assert_eq!(reserve(8).await.unwrap().amount, 0.28.into());
}

async fn attempts_keep_their_trace_and_bytes(url: &str) {
    let store = Store::connect(url).await.unwrap();
    for start in ["first", "second"] {
        store.start_attempt("a", &start).await.unwrap();
    }
    assert!(store.attempt::<String, String>("a").await.unwrap().unwrap().ended.is_none());
    let mut transaction = store.begin().await.unwrap();
    transaction.append_trace("a", 0, &"nul \0 inside").await.unwrap();
    transaction.commit().await.unwrap();
    assert!(store.begin().await.unwrap().append_trace("a", 0, &"a second writer").await.is_err());
    store.end_attempt("a", &"done", b"\xff\0").await.unwrap();

    let attempt = store.attempt::<String, String>("a").await.unwrap().unwrap();
    assert_eq!((attempt.start, attempt.ended), ("first".into(), Some(("done".into(), b"\xff\0".into()))));
    assert_eq!(store.trace::<Value>("a").await.unwrap(), ["nul \0 inside"]);
}

async fn a_newer_database_is_refused(url: &str) {
    Store::connect(url).await.unwrap();
    let pool = sqlx::AnyPool::connect(url).await.unwrap();
    sqlx::query("UPDATE _sqlx_migrations SET version = 999 WHERE version = 1").execute(&pool).await.unwrap();
    assert!(Store::connect(url).await.err().unwrap().to_string().contains("newer agent-fix"));
}
