//! The keys and lanes of jobs that retention must recognise.

use jiff::Timestamp;

use crate::base::random_id;

/// Before a Fix's id.
pub const FOLLOW_LANE: &str = "follow ";

pub fn reconcile(period: i64) -> String {
    format!("reconcile {period}")
}

pub fn trial() -> String {
    format!("trial {}", random_id())
}

pub fn follow_after_day(fix: i64, day: Timestamp) -> String {
    format!("follow {fix} after {}", day.strftime("%F"))
}

pub fn follow_after_commit(fix: i64, commit: &str) -> String {
    format!("follow {fix} after {commit}")
}

/// A key that is not known here is kept, which costs space and never repeats a job.
pub(super) fn cannot_recur(key: &str) -> bool {
    match key.split(' ').collect::<Vec<_>>()[..] {
        ["reconcile", _period] => true,
        ["trial", _random] => true,
        ["follow", _fix, "after", day_or_commit] => day_or_commit.contains('-'),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_keys_that_are_never_made_again_are_forgotten() {
        let passing = [reconcile(2998123), trial(), follow_after_day(7, Timestamp::UNIX_EPOCH)];
        let lasting = [
            "delivery a-b",
            "delivery trial 1",
            &follow_after_commit(7, "c0ffee"),
            "decline 7 1",
            "validate a-1",
            "new 1",
        ];
        assert!(passing.iter().all(|key| cannot_recur(key)) && !lasting.into_iter().any(cannot_recur));
    }
}
