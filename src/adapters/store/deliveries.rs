//! Webhook deliveries, written by group commit: all that arrive during one disk sync share the next.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use axum::body::Bytes;
use serde::Serialize;
use sqlx::AssertSqlSafe;
use tokio::{
    sync::{mpsc, oneshot},
    time::timeout,
};

use super::{NewJob, Store, now};

const MAX_BATCH: usize = 128;
/// The pool would wait much longer for a database that is down, and be slow to notice its return.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Delivery {
    pub id: String,
    pub event: String,
    pub payload: Bytes,
    /// What the delivery asks for, if anything.
    pub job: Option<NewJob>,
}

#[derive(Debug, Serialize)]
pub struct DeliveryRow {
    pub id: String,
    pub event: String,
    /// `ignored`, or the state of its job.
    pub state: String,
    pub received_at: jiff::Timestamp,
    pub error: Option<String>,
}

#[derive(Clone)]
pub struct Intake(mpsc::Sender<(Delivery, oneshot::Sender<bool>)>);

impl Intake {
    pub fn start(store: Store) -> Self {
        let (sender, mut arrivals) = mpsc::channel::<(Delivery, oneshot::Sender<bool>)>(MAX_BATCH);
        tokio::spawn(async move {
            let mut waiting = vec![];
            while arrivals.recv_many(&mut waiting, MAX_BATCH).await > 0 {
                let (deliveries, replies): (Vec<_>, Vec<_>) = waiting.drain(..).unzip();
                let written = store.insert_deliveries(deliveries).await;
                let stored = written.inspect_err(|error| tracing::error!("cannot store deliveries: {error:#}")).is_ok();
                for reply in replies {
                    reply.send(stored).ok();
                }
            }
        });
        Self(sender)
    }

    /// Returns once the delivery and its job are on disk. Storing an id again changes nothing.
    pub async fn store(&self, delivery: Delivery) -> Result<()> {
        // GitHub's JSON shrinks several times over, and writing it is most of the cost of intake.
        let delivery =
            Delivery { payload: lz4_flex::block::compress_prepend_size(&delivery.payload).into(), ..delivery };
        let (reply, stored) = oneshot::channel();
        self.0.send((delivery, reply)).await.ok().context("intake has stopped")?;
        ensure!(stored.await?, "the database did not take the delivery");
        Ok(())
    }
}

impl Store {
    async fn insert_deliveries(&self, deliveries: Vec<Delivery>) -> Result<()> {
        let rows = self.dialect.placeholders(deliveries.len(), 4);
        let sql =
            format!("INSERT INTO deliveries (id, event, received_at, payload) VALUES {rows} ON CONFLICT DO NOTHING");
        let insert = deliveries.iter().fold(sqlx::query(AssertSqlSafe(sql)), |insert, delivery| {
            insert.bind(&delivery.id).bind(&delivery.event).bind(now()).bind(&delivery.payload[..])
        });
        let mut transaction =
            timeout(CONNECT_TIMEOUT, self.begin()).await.context("the database does not answer")??;
        insert.execute(&mut *transaction.sql).await?;
        let keyed = |Delivery { id, job, .. }| Some(NewJob { once_key: Some(format!("delivery {id}")), ..job? });
        transaction.enqueue(deliveries.into_iter().filter_map(keyed).collect::<Vec<_>>()).await?;
        transaction.commit().await
    }

    pub async fn has_delivery(&self, id: &str) -> Result<bool> {
        let delivery = sqlx::query("SELECT 1 FROM deliveries WHERE id = $1").bind(id);
        Ok(delivery.fetch_optional(&self.reader).await?.is_some())
    }

    /// The time up to which GitHub's log of deliveries has been read. It begins when this is first asked.
    pub async fn deliveries_read_until(&self) -> Result<jiff::Timestamp> {
        let read = sqlx::query_scalar(
            "INSERT INTO bookmarks (name, moment) VALUES ('deliveries', $1)
            ON CONFLICT (name) DO UPDATE SET moment = bookmarks.moment RETURNING moment",
        );
        let moments: Vec<i64> = read.bind(now()).fetch_all(&self.writer).await?;
        Ok(jiff::Timestamp::from_millisecond(*moments.first().context("no bookmark was made")?)?)
    }

    pub async fn mark_deliveries_read(&self, until: jiff::Timestamp) -> Result<()> {
        let update = sqlx::query("UPDATE bookmarks SET moment = $1 WHERE name = 'deliveries'");
        self.write(update.bind(until.as_millisecond())).await.map(drop)
    }

    pub async fn delivery_payload(&self, id: &str) -> Result<Option<Vec<u8>>> {
        let payload = sqlx::query_scalar("SELECT payload FROM deliveries WHERE id = $1").bind(id);
        let payload: Option<Vec<u8>> = payload.fetch_optional(&self.reader).await?;
        Ok(payload.map(|payload| lz4_flex::block::decompress_size_prepended(&payload)).transpose()?)
    }

    /// The newest deliveries first.
    pub async fn deliveries(&self, limit: Option<u32>) -> Result<Vec<DeliveryRow>> {
        let rows = sqlx::query_as(
            "SELECT deliveries.id, event, COALESCE(state, 'ignored'), received_at, error
            FROM deliveries LEFT JOIN jobs ON once_key = 'delivery ' || deliveries.id
            ORDER BY number DESC LIMIT $1",
        );
        let rows = rows.bind(limit.map_or(i64::MAX, i64::from)).fetch_all(&self.reader).await?;
        let row = |(id, event, state, at, error)| {
            Ok(DeliveryRow { id, event, state, received_at: jiff::Timestamp::from_millisecond(at)?, error })
        };
        rows.into_iter().map(row).collect()
    }
}
