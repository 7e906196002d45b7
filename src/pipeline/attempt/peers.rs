//! Holding one try's patch against the tests that prove another's.

use anyhow::Result;

use crate::{
    adapters::git::{Patch, Repo},
    pipeline::{
        environment::Warm,
        verify::{
            Verdict,
            hidden::{self, Examiner},
        },
    },
};

/// One try's proving tests, ready for any source.
pub struct PeerTests<'a> {
    examiner: Examiner<'a>,
    tests: Patch,
    expected: Vec<String>,
}

/// A test that cannot be loaded on the base needs names that its own patch made up, which no other patch could know.
pub fn fair_tests(verdict: &Verdict) -> Vec<String> {
    verdict.proofs.iter().filter(|proof| proof.ran_on_base).map(|proof| proof.test.clone()).collect()
}

impl<'a> PeerTests<'a> {
    pub async fn new(repo: &'a Repo, warm: Warm, patch: &Patch, mut expected: Vec<String>) -> Result<Self> {
        let (_, tests) = hidden::separate(repo, patch).await?;
        let tests = repo.apply(&patch.base, tests.as_bytes()).await?;
        let examiner = Examiner::new(repo, warm, patch, &tests);
        // A doctest, or a test that needs its patch's configuration, does not survive being moved.
        let control = examiner.run("a try's tests on its own source", &examiner.mix(patch, &tests).await?, 0).await?;
        let lost = hidden::lost(&expected, &control);
        expected.retain(|test| lost.iter().all(|lost| lost.test != *test));
        Ok(Self { examiner, tests, expected })
    }

    /// The same source is run once, however often it is asked about.
    pub async fn is_failed_by(&self, source: &Patch) -> Result<bool> {
        if self.expected.is_empty() {
            return Ok(false);
        }
        let mixture = self.examiner.mix(source, &self.tests).await?;
        let run = self.examiner.run("a try's source with another's tests", &mixture, 0).await?;
        Ok(!hidden::lost(&self.expected, &run).is_empty())
    }
}
