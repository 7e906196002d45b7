use super::*;
use crate::pipeline::agent::Findings;

use Grade::{Error, Flagged, Rejected, Unproven, Verified};
use ReviewStatus::{Fail, Pass, Unscored};

const CHEAP_THEN_STRONG: &[usize] = &[0, 1];

/// A try, with all that would be learned of it on asking.
fn made(verdict: Grade, review: ReviewStatus) -> Try {
    Try {
        attempt: String::new(),
        model: String::new(),
        stop: Stop::Finished,
        verdict,
        steps: 3,
        tokens: Usage::default(),
        cost_usd: Usd::ZERO,
        diff_lines: 5,
        is_idle: false,
        fails_tests_of: Some(vec![]),
        review: Some(review),
        points: [(Pass, 12), (Fail, 8)].into_iter().find(|(status, _)| *status == review).map_or(0, |(_, sum)| sum),
    }
}

fn stopped(stop: Stop) -> Try {
    Try { stop, ..made(Rejected, Fail) }
}

#[derive(Debug, PartialEq)]
struct Played {
    tries: usize,
    judged: Vec<usize>,
    chosen: usize,
    reason: Reason,
}

fn played(tries: usize, judged: &[usize], chosen: usize, reason: Reason) -> Played {
    Played { tries, judged: judged.into(), chosen, reason }
}

fn play(plan: &[usize], world: &[Try]) -> Played {
    let (mut tries, mut judged) = (Vec::<Try>::new(), vec![]);
    for _ in 0..=plan.len() * (plan.len() + 2) {
        match next(plan, &tries) {
            Next::Try => {
                tries.push(Try { fails_tests_of: None, review: None, points: 0, ..world[tries.len()].clone() });
            }
            Next::CrossTest(place) => tries[place].fails_tests_of = world[place].fails_tests_of.clone(),
            Next::Judge(place) => {
                (tries[place].review, tries[place].points) = (world[place].review, world[place].points);
                judged.push(place);
            }
            Next::Choose(chosen, reason) => return Played { tries: tries.len(), judged, chosen, reason },
        }
    }
    panic!("no choice among {world:?}")
}

#[test]
fn the_strong_model_is_called_only_when_the_verdict_or_the_judge_says_no() {
    let (kept, by_verdict) = (|| played(1, &[0], 0, Reason::First), || played(2, &[], 1, Reason::Verdict));
    for (cheap, expected) in [
        (made(Verified, Pass), kept()),
        (made(Unproven, Pass), kept()),
        (made(Verified, Unscored), kept()),
        (Try { stop: Stop::StepLimit, ..made(Verified, Pass) }, kept()),
        (made(Rejected, Pass), by_verdict()),
        (stopped(Stop::GaveUp(Findings { cause: String::new(), files: vec![] })), by_verdict()),
        (Try { is_idle: true, ..made(Verified, Pass) }, by_verdict()),
        (made(Flagged, Pass), played(2, &[1], 1, Reason::Verdict)),
        (made(Verified, Fail), played(2, &[0, 1], 1, Reason::Judge)),
        (stopped(Stop::Asked("Which?".into())), played(1, &[], 0, Reason::Question)),
        (made(Error, Pass), played(1, &[], 0, Reason::Fault)),
    ] {
        assert_eq!(play(CHEAP_THEN_STRONG, &[cheap.clone(), made(Verified, Pass)]), expected, "{cheap:?}");
    }
}

#[test]
fn when_the_strong_model_does_no_better_the_best_so_far_is_kept() {
    let unpaid = Try { steps: 0, ..stopped(Stop::CostLimit(String::new())) };
    for (world, expected) in [
        ([made(Verified, Fail), made(Rejected, Pass)], played(2, &[0], 0, Reason::Verdict)),
        ([made(Flagged, Pass), made(Error, Pass)], played(2, &[], 0, Reason::Verdict)),
        ([made(Flagged, Pass), made(Verified, Fail)], played(2, &[1, 0], 0, Reason::Judge)),
        ([made(Verified, Fail), made(Verified, Fail)], played(2, &[0, 1], 1, Reason::Tie)),
        ([made(Verified, Fail), stopped(Stop::Asked("Which?".into()))], played(2, &[0], 1, Reason::Question)),
        ([made(Rejected, Pass), made(Rejected, Pass)], played(2, &[], 1, Reason::NoPatch)),
        ([made(Rejected, Pass), unpaid], played(2, &[], 0, Reason::NoPatch)),
    ] {
        assert_eq!(play(CHEAP_THEN_STRONG, &world), expected, "{world:?}");
    }
}

#[test]
fn of_several_the_verdict_decides_and_then_their_tests_and_then_the_judge() {
    let good = || made(Verified, Pass);
    let refuted = || Try { fails_tests_of: Some(vec![3]), ..good() };
    for (world, expected) in [
        ([made(Unproven, Pass), refuted(), made(Flagged, Pass)], played(3, &[1], 1, Reason::Verdict)),
        ([refuted(), refuted(), Try { points: 10, ..good() }], played(3, &[2], 2, Reason::Tests)),
        ([Try { points: 11, ..good() }, good(), made(Verified, Unscored)], played(3, &[0, 1, 2], 1, Reason::Judge)),
        ([refuted(), made(Rejected, Pass), made(Verified, Fail)], played(3, &[2, 0], 0, Reason::Judge)),
        ([good(), Try { diff_lines: 4, ..good() }, good()], played(3, &[0, 1, 2], 1, Reason::Tie)),
        ([stopped(Stop::Asked("Which?".into())), good(), made(Rejected, Pass)], played(3, &[1], 1, Reason::Verdict)),
    ] {
        assert_eq!(play(&[0, 0, 0], &world), expected, "{world:?}");
    }
}

#[test]
fn whatever_happens_no_patch_is_lost_and_none_is_judged_twice_or_in_vain() {
    let grades = [Verified, Unproven, Flagged, Rejected, Error];
    let kinds: Vec<_> = grades.iter().flat_map(|grade| [Pass, Fail, Unscored].map(|said| made(*grade, said))).collect();
    for plan in [[0, 0, 0], [0, 0, 1], [0, 1, 1], [0, 1, 2]] {
        for number in 0..kinds.len().pow(3) {
            let world = [0, 1, 2].map(|place| kinds[number / kinds.len().pow(place) % kinds.len()].clone());
            let Played { tries, judged, chosen, .. } = play(&plan, &world);
            let is_sound = |one: &Try| one.has_patch() && one.review != Some(Fail);
            assert_eq!(world[chosen].has_patch(), world[..tries].iter().any(Try::has_patch), "{world:?}");
            assert_eq!(is_sound(&world[chosen]), world[..tries].iter().any(is_sound), "{world:?}");
            assert!(world[..tries - 1].iter().all(|one| one.verdict != Error), "{world:?}");
            let is_needed = |(nth, place): (usize, &usize)| world[*place].has_patch() && !judged[..nth].contains(place);
            assert!(judged.iter().enumerate().all(is_needed), "{world:?}");
        }
    }
}
