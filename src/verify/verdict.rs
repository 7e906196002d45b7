use std::fmt;

use serde::{Deserialize, Serialize};

use crate::base::text;

/// What the project's own tests and lint say of a patch.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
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
    /// Tests that the patch brings, and that fail with it.
    pub failing_new_tests: Vec<String>,
    pub flags: Vec<Flag>,
    /// Tests that fail with and without the patch, which are held against nobody.
    pub already_failing: Vec<String>,
    /// How many of the base's passing tests still pass.
    pub still_passing: usize,
    pub lint: Vec<LintResult>,
    /// What the failing command printed.
    pub output: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Proof {
    pub test: String,
    /// False when the test could not even be built or imported without the patch, which is weaker proof.
    pub ran_on_base: bool,
    pub failure: String,
}

/// Something that a person must look at before believing the tests.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Flag {
    pub kind: FlagKind,
    pub message: String,
    pub tests: Vec<String>,
    pub lines: Vec<Line>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FlagKind {
    ChangedExpectation,
    RemovedTest,
    Configuration,
    Suppression,
}

/// A line of the patch. A removed line is numbered as in the base.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Line {
    pub path: String,
    pub number: usize,
    pub removed: bool,
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LintResult {
    pub command: String,
    pub passes: bool,
    pub new_findings: Vec<String>,
}

impl Verdict {
    pub fn rejected(reasons: Vec<String>) -> Self {
        Self { verdict: Grade::Rejected, reasons, ..Self::default() }
    }
}

impl fmt::Display for Grade {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(out)
    }
}

impl fmt::Display for Line {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let sign = if self.removed { '-' } else { '+' };
        write!(out, "{sign} {}:{}: {}", text::headline(&self.path, 200), self.number, text::headline(&self.text, 160))
    }
}
