use fastrand::Rng;
use jiff::SignedDuration;

use super::{transitions::MAX_ROUNDS, *};
use crate::{
    adapters::github::{Check, IssueStanding, PullStanding, PullState, Standing},
    pipeline::judge::ReviewStatus,
    workflows::bot::{ci::Ci, command::Command},
};

fn any_pull(random: &mut Rng, fix: &Fix) -> PullStanding {
    PullStanding {
        head: fix
            .proposal
            .as_ref()
            .filter(|_| random.u8(..10) > 0)
            .map_or("theirs".into(), |proposal| proposal.head.clone()),
        is_draft: random.bool(),
        conflicts: random.choice([None, Some(false), Some(false), Some(true)]).unwrap(),
        is_approved: random.u8(..8) == 0,
        ..PullStanding::default()
    }
}

/// Any way in which the present stage's step can end. Two of them only post, and end in no event.
fn any_progress(random: &mut Rng, fix: &Fix) -> Option<Progress> {
    Some(match fix.stage {
        Stage::Open | Stage::Asking | Stage::Held => return None,
        stage if !stage.is_active() => return None,
        _ if random.u8(..15) == 0 => Progress::Failed(Trouble::lasting("x")),
        Stage::Attempting => {
            let grade = random.choice([Grade::Verified, Grade::Flagged]).unwrap();
            let patch =
                Yield::Patch(Candidate { hash: random.u8(..4).to_string(), grade, ..Candidate::default() }.into());
            let other = if fix.proposal.is_some() { Yield::Unchanged } else { Yield::Question };
            let outsiders = (random.u8(..6) == 0).then(|| "reporter".into()).into_iter().collect();
            let result = random.choice([patch.clone(), patch.clone(), patch, other, Yield::Nothing]).unwrap();
            Progress::Attempted(Attempted {
                agent_version: "v".into(),
                reading: Reading { outsiders, ci_repairs: 2, ..Reading::default() },
                answers: vec![],
                result,
            })
        }
        Stage::Judging => Progress::Judged(Review {
            status: random.choice([ReviewStatus::Pass, ReviewStatus::Fail]).unwrap(),
            ..Review::default()
        }),
        Stage::Publishing if fix.proposal.is_some() && random.u8(..5) == 0 => Progress::Overtaken("theirs".into()),
        Stage::Publishing => {
            Progress::Published(Proposal { pushed: fix.candidate.clone().unwrap(), ..Proposal::default() }.into())
        }
        Stage::AwaitingCi => {
            let red = Ci::Red { failed: vec![Check::default()], on_base: vec![] };
            let result = random.choice([Ci::Green, Ci::NeverRan, Ci::Conflicted, red]).unwrap();
            Progress::CiEnded(
                CiReport { result, has_skips: random.bool(), fingerprint: String::new() },
                any_pull(random, fix),
            )
        }
        Stage::Readying => Progress::Readied,
        _ => Progress::Concluded { readied: random.bool() },
    })
}

fn any_outside_event(random: &mut Rng, fix: &Fix) -> Event {
    let hash = random.u8(..4).to_string();
    let commands = [
        Command::Approve(hash.clone()),
        Command::Approve(hash),
        Command::Revise("x".into()),
        Command::Retry("".into()),
        Command::Stop,
    ];
    let wish = Wish { by: "maintainer".into(), can_write: true, quotes: false, text: "x".into() };
    let state = match random.u8(..30) {
        0 => PullState::Closed,
        1 => PullState::Merged("c".into()),
        _ => PullState::Open,
    };
    let issue = IssueStanding { is_open: random.u8(..40) > 0, has_label: random.u8(..40) > 0, rivals: vec![] };
    let standing =
        Standing { issue, pull: fix.proposal.as_ref().map(|_| PullStanding { state, ..any_pull(random, fix) }) };
    match random.u8(..7) {
        ..3 => Event::Heard(Heard {
            id: random.i64(1..50),
            is_summary: false,
            on: 1,
            command: random.choice(commands).filter(|_| random.u8(..6) > 0),
            wish,
        }),
        3 => Event::Relabeled,
        4 => Event::Stepped(fix.epoch - 1, Progress::Readied),
        _ => Event::Observed {
            epoch: fix.epoch - random.u32(..2),
            repository: RepositoryId::default(),
            standing,
            checks: None,
        },
    }
}

#[test]
fn whatever_happens_nothing_is_pushed_unapproved_and_every_fix_comes_to_rest_visibly() {
    let mut reached = BTreeSet::new();
    for seed in 0..3000 {
        let (mut random, mut now) = (Rng::with_seed(seed), Timestamp::UNIX_EPOCH);
        let mut fix = Fix { has_label: true, issue_is_open: true, ..Fix::default() };
        let (mut has_read_outsiders, mut shown) = (false, None);
        fix.begin();
        // People fall silent after a while, and from then on only the bot's own steps move it.
        for turn in 0..200 {
            let step = any_progress(&mut random, &fix).map(|progress| Event::Stepped(fix.epoch, progress));
            let event = match step {
                Some(step) if turn >= 60 || random.u8(..3) > 0 => step,
                _ if turn < 60 => any_outside_event(&mut random, &fix),
                _ => break,
            };
            let approved = match &event {
                Event::Heard(Heard { command: Some(Command::Approve(hash)), .. }) => Some(hash.clone()),
                _ => None,
            };
            if let Event::Stepped(_, Progress::Attempted(attempted)) = &event {
                has_read_outsiders |= !attempted.reading.outsiders.is_empty();
            }
            let (before, effects) = (fix.clone(), fix.advance(event, now));
            now += SignedDuration::from_hours(random.i64(0..100));

            let entered = (fix.epoch != before.epoch).then_some(fix.stage);
            if entered == Some(Stage::Publishing) {
                let candidate = fix.candidate.as_ref().unwrap();
                assert!(candidate.review.is_some() && !fix.is_cancelled(), "seed {seed}");
                assert!(!has_read_outsiders || approved.as_ref() == Some(&candidate.hash), "seed {seed}");
            }
            let needs_step = entered.is_some_and(|stage| stage.is_active() && stage != Stage::Open);
            assert_eq!(effects.contains(&Effect::Step), needs_step, "seed {seed}");
            assert!(fix.stage != Stage::Ended || fix.proposal.is_none() && fix.halt.is_some(), "seed {seed}");
            assert!(before.stage != Stage::Merged || fix.stage == Stage::Merged, "seed {seed}");
            shown = effects.contains(&Effect::Report).then_some(fix.stage).or(shown);
            reached.insert(fix.stage.to_string());
        }
        assert!(any_progress(&mut random, &fix).is_none() && fix.rounds.len() <= MAX_ROUNDS, "seed {seed}");
        assert_eq!(shown, Some(fix.stage), "seed {seed}");
    }
    assert_eq!(reached.len(), 12, "{reached:?}");
}

#[test]
fn a_question_or_an_approval_is_waited_for_two_weeks() {
    for (stage, days, expected) in
        [(Stage::Asking, 13, Stage::Asking), (Stage::Asking, 15, Stage::Ended), (Stage::Held, 15, Stage::Ended)]
    {
        let mut fix = Fix { stage, ..Fix::default() };
        let look = Event::Observed {
            epoch: 0,
            repository: RepositoryId::default(),
            standing: Standing::default(),
            checks: None,
        };
        fix.advance(look, Timestamp::UNIX_EPOCH + SignedDuration::from_hours(days * 24));
        assert_eq!(fix.stage, expected);
    }
}
