//! Throughput on PostgreSQL with 1, 2 and 4 processes, against a model that takes its time.

use std::time::{Duration, Instant};

use futures_util::future::join_all;

use crate::{
    report,
    support::{
        fleet::{Member, Ticket, stage_for},
        postgres::Postgres,
    },
};

const REPLY_TIME: Duration = Duration::from_secs(2);
/// Each of a process's two slots gets this many Fixes, of four model calls each.
const ROUNDS: usize = 3;

pub async fn run() {
    for workers in [1, 2, 4] {
        let name = format!("Fixes with {workers} working, {} s a model call", REPLY_TIME.as_secs());
        report(&name, "/min", if cfg!(debug_assertions) { 1 } else { 3 }, async || fixes_a_minute(workers).await).await;
    }
}

/// From the first label until the last pull request rests, starting cold. The server is one of the workers.
async fn fixes_a_minute(workers: usize) -> f64 {
    let postgres = Postgres::start().await;
    let (mut stage, names) = stage_for(4, &postgres.url).await;
    stage.model.playback().delay = REPLY_TIME;
    let members =
        join_all((0..workers).map(|place| Member::start(&stage, if place == 0 { "serve" } else { "worker" }))).await;
    members[0].receive_from(&mut stage).await;
    let (started, mut tickets) = (Instant::now(), vec![]);
    for name in names.iter().cycle().take(workers * 2 * ROUNDS) {
        tickets.push(Ticket::label(&stage, name, "").await);
    }
    for ticket in &tickets {
        ticket.until_it_rests(&stage).await;
    }
    tickets.len() as f64 * 60.0 / started.elapsed().as_secs_f64()
}
