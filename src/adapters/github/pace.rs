//! Keeping within GitHub's rate limits, which hold for a whole installation.

use std::{collections::VecDeque, sync::Mutex, time::Duration};

use tokio::time::Instant;

/// GitHub allows 80.
const WRITES_A_MINUTE: usize = 75;
const MINUTE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Pace(Mutex<State>);

#[derive(Default)]
struct State {
    paused_until: Option<Instant>,
    /// Until then few calls are left.
    short_until: Option<Instant>,
    /// When the latest writes were, or will be, made.
    writes: VecDeque<Instant>,
}

impl Pace {
    /// Waits for a write's turn. Fails with the time left of a pause, which is for the job queue to sit out.
    pub async fn wait(&self, is_write: bool) -> Result<(), Duration> {
        let turn = self.0.lock().expect("no holder panics").turn(is_write, Instant::now())?;
        if turn > Instant::now() {
            tokio::time::sleep_until(turn).await;
        }
        Ok(())
    }

    pub fn note_shortage(&self, length: Option<Duration>) {
        self.0.lock().expect("no holder panics").short_until = length.map(|length| Instant::now() + length);
    }

    pub fn is_short(&self) -> bool {
        self.0.lock().expect("no holder panics").short_until.is_some_and(|until| until > Instant::now())
    }

    /// Never shortens a pause. Returns its length.
    pub fn pause(&self, length: Duration) -> Duration {
        let (mut state, now) = (self.0.lock().expect("no holder panics"), Instant::now());
        state.paused_until = state.paused_until.max(Some(now + length));
        state.paused_until.map_or(length, |until| until - now)
    }
}

impl State {
    fn turn(&mut self, is_write: bool, now: Instant) -> Result<Instant, Duration> {
        if let Some(until) = self.paused_until.filter(|until| *until > now) {
            return Err(until - now);
        }
        if !is_write {
            return Ok(now);
        }
        let oldest = if self.writes.len() == WRITES_A_MINUTE { self.writes.pop_front() } else { None };
        let turn = oldest.map_or(now, |oldest| now.max(oldest + MINUTE));
        self.writes.push_back(turn);
        Ok(turn)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_of_writes_is_spread_over_minutes_and_reads_pass() {
        let (mut state, now) = (State::default(), Instant::now());
        let waits: Vec<_> = (0..151).map(|_| (state.turn(true, now).unwrap() - now).as_secs()).collect();
        assert_eq!([waits[74], waits[75], waits[149], waits[150]], [0, 60, 60, 120]);
        assert_eq!(state.turn(false, now), Ok(now));
    }
}
