//! From repeated runs, with and without the reference's fix, to the tests that grade a task. Pure.

use std::collections::BTreeSet;

use super::ids::Spellings;
use crate::{
    base::text::headline,
    pipeline::{environment::report::Status, verify::Run},
};

pub struct Evidence<'a> {
    /// The hidden tests on the base's source.
    pub before: &'a [Run],
    /// The hidden tests with the fix.
    pub after: &'a [Run],
    /// The base as it is. Needed only when some test is absent from `before`.
    pub untouched: Option<&'a Run>,
}

#[derive(Debug, Default, PartialEq)]
pub struct Targets {
    pub fail_to_pass: Vec<String>,
    pub pass_to_pass: Vec<String>,
    pub set_aside: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Course {
    Fixed,
    /// It could not be loaded without the fix, though the base's own version of it passes.
    Blocked,
    Steady,
    Flaky,
    Failing,
    Skipped,
    /// It is not there without the fix, and nothing says why, so another right fix may not have it.
    Unexplained,
}

impl Evidence<'_> {
    fn course(&self, id: &str, failed_to_load: bool) -> Course {
        let all = |runs: &[Run], status| runs.iter().all(|run| run.status(id) == status);
        let ever_passes = |runs: &[Run]| runs.iter().any(|run| run.status(id) == Some(Status::Passed));
        let passed_untouched = || self.untouched.is_some_and(|run| run.status(id) == Some(Status::Passed));
        match () {
            () if all(self.after, Some(Status::Skipped)) => Course::Skipped,
            () if !ever_passes(self.after) => Course::Failing,
            () if !all(self.after, Some(Status::Passed)) => Course::Flaky,
            () if all(self.before, Some(Status::Passed)) => Course::Steady,
            () if ever_passes(self.before) => Course::Flaky,
            () if !all(self.before, None) => Course::Fixed,
            () if passed_untouched() => Course::Blocked,
            () if failed_to_load => Course::Fixed,
            () => Course::Unexplained,
        }
    }

    /// Chooses from all tests or, where a list is given, from those that it names. An error is a reason to refuse.
    pub fn targets(&self, fail_to_pass: &[String], pass_to_pass: &[String]) -> Result<Targets, String> {
        let ids: BTreeSet<_> = self.after.iter().flat_map(|run| run.results().keys().map(String::as_str)).collect();
        let failed_to_load = self.before.iter().all(|run| run.failed_to_load(&self.after[0]));
        let course_of = |id: &str| self.course(id, failed_to_load);
        let with = |course| ids.iter().copied().filter(|id| course_of(id) == course).collect::<BTreeSet<_>>();
        let (mut fixed, blocked, mut aside) = (with(Course::Fixed), with(Course::Blocked), with(Course::Flaky));
        let mut steady = &with(Course::Steady) | &blocked;
        if fixed.is_empty() && self.before.iter().all(|run| !run.passed()) {
            fixed = blocked;
        }

        // An id with a time in it is new in each run, and would make the task's content differ too.
        aside.retain(|id| self.after.iter().all(|run| run.status(id).is_some()));

        let spellings = Spellings::of(ids.iter().copied());
        if !fail_to_pass.is_empty() {
            fixed.clear();
        }
        // A log parser has been known to take pytest's progress mark for a test.
        for named in fail_to_pass.iter().filter(|id| *id != "[100%]") {
            let tests = spellings.matching(named);
            let has = |course| tests.iter().any(|id| course_of(id) == course);
            let fault = match () {
                () if tests.is_empty() => {
                    let likeness = |id: &&&str| (strsim::sorensen_dice(id, named) * 1e6) as u32;
                    let nearest = headline(ids.iter().max_by_key(likeness).unwrap_or(&""), 200);
                    &format!("is not among the tests that run with the reference; the nearest is `{nearest}`")
                }
                () if has(Course::Failing) => "fails with the reference",
                () if tests.iter().all(|id| course_of(id) == Course::Steady) => "already passes on the base",
                () => "",
            };
            if !fault.is_empty() {
                return Err(format!("the target test `{}` {fault}", headline(named, 200)));
            }
            for id in tests {
                match course_of(id) {
                    Course::Fixed | Course::Blocked | Course::Unexplained => drop(fixed.insert(id)),
                    Course::Flaky | Course::Skipped | Course::Failing => drop(aside.insert(id)),
                    Course::Steady => {}
                }
            }
        }
        if !pass_to_pass.is_empty() {
            let mut named = BTreeSet::new();
            for id in pass_to_pass {
                let tests = spellings.matching(id);
                aside.extend(tests.is_empty().then_some(&id[..]));
                named.extend(tests);
            }
            aside.extend(named.iter().filter(|id| !steady.contains(*id) && !fixed.contains(*id)));
            // A list that names none of them would leave nothing to guard against regressions.
            if !steady.is_disjoint(&named) {
                steady = &steady & &named;
            }
        }
        let list = |ids: &BTreeSet<&str>| ids.iter().map(|id| id.to_string()).collect();
        Ok(Targets { fail_to_pass: list(&fixed), pass_to_pass: list(&(&steady - &fixed)), set_aside: list(&aside) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{adapters::sandbox::Exit, pipeline::environment::report::TestResult};

    /// A capital letter is a test that passes, a small one a test that fails.
    fn runs(letters: &str) -> Vec<Run> {
        let run = |letters: &str| {
            let status = |letter: char| if letter.is_uppercase() { Status::Passed } else { Status::Failed };
            let result = |letter| TestResult { status: status(letter), message: String::new() };
            let report = Some(letters.chars().map(|id| (id.to_lowercase().to_string(), result(id))).collect());
            let exit = Exit::Code(letters.contains(char::is_lowercase).into());
            Run { exit, output: String::new(), report, strays: 0, took: Default::default() }
        };
        letters.split(' ').map(run).collect()
    }

    fn chosen(before: &str, after: &str, named: [&str; 2]) -> String {
        let [targets, others] = named.map(|ids| ids.chars().map(String::from).collect::<Vec<_>>());
        let evidence = Evidence { before: &runs(before), after: &runs(after), untouched: Some(&runs("B")[0]) };
        let lists = |found: Targets| [found.fail_to_pass, found.pass_to_pass, found.set_aside].map(|ids| ids.concat());
        evidence.targets(&targets, &others).map_or_else(|reason| reason, |found| lists(found).join("/"))
    }

    #[test]
    fn only_steady_tests_count() {
        assert_eq!(chosen("aBcde aBCde", "ABCDe ABCde", ["", ""]), "a/b/cd");
        assert_eq!(chosen("aBC", "ABC", ["a", "bz"]), "a/b/z");
        assert_eq!(chosen("aBC", "ABC", ["a", "z"]), "a/bc/z");
        assert_eq!(chosen("ac aC", "AC AC", ["ac", ""]), "a//c");
    }

    #[test]
    fn an_absent_test_is_a_target_only_when_something_failed_to_load() {
        assert_eq!(chosen("x", "AB", ["", ""]), "a/b/");
        assert_eq!(chosen("x", "B", ["", ""]), "b//");
        assert_eq!(chosen("Bc", "ABc", ["", ""]), "/b/");
    }

    #[test]
    fn a_named_target_must_go_from_failing_to_passing() {
        assert_eq!(chosen("aB", "AB", ["ab", ""]), "the target test `b` already passes on the base");
        assert_eq!(chosen("ab", "Ab", ["ab", ""]), "the target test `b` fails with the reference");
        assert!(
            chosen("a", "A", ["z", ""]).contains("not among the tests that run with the reference; the nearest is `")
        );
    }
}
