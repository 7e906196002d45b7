use std::fmt;

use askama::Template;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::text;

/// What the project's own tests and lint say of a patch.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Verdict {
    pub verdict: Grade,
    /// Why it is rejected, unproven or in error.
    pub reasons: Vec<String>,
    /// Tests that fail without the patch's source changes and pass with them.
    pub fail_to_pass: Vec<String>,
    /// The same tests, with how each failed.
    pub proofs: Vec<Proof>,
    /// Tests that pass on the base and no longer do.
    pub regressions: Vec<String>,
    /// Each of the base's passing tests that does not pass with the patch, and what became of it.
    pub lost: Vec<Lost>,
    /// Tests that the patch brings, and that fail with it.
    pub failing_new_tests: Vec<String>,
    pub flags: Vec<Flag>,
    /// Tests that fail with and without the patch, which are held against nobody.
    pub already_failing: Vec<String>,
    /// Tests whose results vary by themselves, which count neither for nor against.
    pub flaky: Vec<String>,
    /// Which of the source's hunks the proving tests demand.
    pub hunks: Vec<HunkProof>,
    /// The folders of projects that the patch does not affect, and whose tests were not run.
    pub left_to_ci: Vec<String>,
    pub notes: Vec<String>,
    /// How many of the base's passing tests still pass.
    pub still_passing: usize,
    pub lint: Vec<LintResult>,
    /// What the failing command printed.
    pub output: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Grade {
    Verified,
    Unproven,
    Flagged,
    Rejected,
    /// The default, because not knowing is never a pass.
    #[default]
    Error,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Proof {
    pub test: String,
    /// False when the test could not even be built or imported without the patch, which is weaker proof.
    pub ran_on_base: bool,
    pub failure: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Lost {
    pub test: String,
    pub how: Loss,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Loss {
    Failed,
    Skipped,
    /// The report is otherwise in order.
    Missing,
    /// Something could not be built or imported.
    Uncollected,
    /// The run left no report.
    EarlyExit,
    ZeroTests,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HunkProof {
    pub path: String,
    /// In the patched file.
    pub line: usize,
    pub demand: Demand,
}

/// What happens to the proving tests when one hunk is taken out.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Demand {
    Tested,
    NeededToLoad,
    Uncovered,
    Untried,
}

impl fmt::Display for Demand {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::Tested => "a proving test fails without it",
            Self::NeededToLoad => "the tests cannot be loaded without it",
            Self::Uncovered => "no proving test needs it",
            Self::Untried => "not tried, for lack of time",
        })
    }
}

crate::base::display_as_serialized!(Loss);

/// A verdict as plain text, for a terminal or for the agent.
#[derive(Template)]
#[template(path = "terminal/verdict.txt")]
pub struct VerdictText<'a> {
    verdict: &'a Verdict,
}

/// Something that a person must look at before believing the tests.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Flag {
    pub kind: FlagKind,
    pub message: String,
    pub tests: Vec<String>,
    pub lines: Vec<Line>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FlagKind {
    ChangedExpectation,
    RemovedTest,
    Configuration,
    Suppression,
    SkippedNewTest,
    /// Source that can tell when it is being tested, or reaches into the test runner.
    TestAware,
}

/// A line of the patch. A removed line is numbered as in the base.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Line {
    pub path: String,
    pub number: usize,
    pub removed: bool,
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LintResult {
    pub command: String,
    pub passes: bool,
    pub new_findings: Vec<String>,
}

impl Verdict {
    pub fn text(&self) -> VerdictText<'_> {
        VerdictText { verdict: self }
    }

    /// Adds the findings of one project or linter.
    pub(super) fn absorb(&mut self, part: Self) {
        self.reasons.extend(part.reasons);
        self.proofs.extend(part.proofs);
        self.regressions.extend(part.regressions);
        self.lost.extend(part.lost);
        self.failing_new_tests.extend(part.failing_new_tests);
        self.flags.extend(part.flags);
        self.already_failing.extend(part.already_failing);
        self.flaky.extend(part.flaky);
        self.notes.extend(part.notes);
        self.still_passing += part.still_passing;
        self.lint.extend(part.lint);
        self.output = self.output.take().or(part.output);
    }

    pub fn rejected(reasons: Vec<String>) -> Self {
        Self { verdict: Grade::Rejected, reasons, ..Self::default() }
    }
}

impl Grade {
    /// By the bot. Experiments submit the same patches, so that they measure what ships.
    pub fn can_be_pushed(self) -> bool {
        !matches!(self, Self::Rejected | Self::Error)
    }
}

crate::base::display_as_serialized!(Grade);

impl fmt::Display for Line {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let sign = if self.removed { '-' } else { '+' };
        write!(out, "{sign} {}:{}: {}", text::headline(&self.path, 200), self.number, text::headline(&self.text, 160))
    }
}
