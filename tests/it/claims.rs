//! Jobs that wait behind another in their lane, on SQLite and on PostgreSQL.

use std::time::Duration;

use agent_fix::adapters::store::{Lease, NewJob, Queue, Store};

use crate::support::{postgres::Postgres, scratch};

const LONG: Duration = Duration::from_secs(600);

async fn enqueue(store: &Store, lane: &str, numbers: std::ops::Range<usize>) {
    let job = |number| NewJob {
        queue: Queue::Quick,
        payload: format!("{lane}{number}"),
        once_key: None,
        lane: Some(lane.into()),
        owner: None,
        delay: Duration::ZERO,
    };
    let mut transaction = store.begin().await.unwrap();
    transaction.enqueue(numbers.map(job)).await.unwrap();
    transaction.commit().await.unwrap();
}

async fn expect(store: &Store, payload: &str, lease: Duration) -> Lease {
    let lease = store.claim(Queue::Quick, lease).await.unwrap().unwrap();
    assert_eq!(&*lease.payload, payload);
    lease
}

async fn finish(store: &Store, lease: &Lease) {
    let mut transaction = store.begin().await.unwrap();
    assert!(transaction.finish(lease).await.unwrap());
    transaction.commit().await.unwrap();
}

#[tokio::test]
async fn a_busy_lane_is_passed_over_and_keeps_its_order() {
    let (folder, postgres) = (scratch(), Postgres::start().await);
    for url in [&format!("sqlite://{}/test.db", folder.path().display()), &postgres.url] {
        let store = Store::connect(url).await.unwrap();
        enqueue(&store, "a", 0..1200).await;
        enqueue(&store, "b", 0..2).await;
        let (a, b) = (expect(&store, "a0", LONG).await, expect(&store, "b0", LONG).await);
        assert!(store.claim(Queue::Quick, LONG).await.unwrap().is_none());
        enqueue(&store, "a", 1200..1201).await;
        enqueue(&store, "c", 0..1).await;

        // Only these lie in the way of a claim.
        let pool = sqlx::AnyPool::connect(url).await.unwrap();
        let unpiled = sqlx::query_scalar::<_, String>("SELECT payload FROM jobs WHERE pile = '' ORDER BY id");
        assert_eq!(unpiled.fetch_all(&pool).await.unwrap(), ["a0", "b0", "c0"]);

        finish(&store, &b).await;
        finish(&store, &a).await;
        expect(&store, "a1", Duration::ZERO).await;
        expect(&store, "b1", LONG).await;
        expect(&store, "c0", LONG).await;
        let again = expect(&store, "a1", LONG).await;
        finish(&store, &again).await;
        expect(&store, "a2", LONG).await;
        assert_eq!(store.backlog(Queue::Quick).await.unwrap().due, 1198);
    }
}
