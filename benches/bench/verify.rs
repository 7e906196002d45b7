//! `verify`, against the same number of bare test runs one after another. On one core that shows the overhead alone.

use crate::{
    TEST, milliseconds,
    process::{clean, ours},
    report,
    support::{CURE, Checkout, NEW_TEST, Ran, VERIFY},
    until_verified,
};

pub async fn run(checkout: &Checkout, files: usize) {
    for (suite, tests) in [("a tiny suite", 0), ("3,000 tests", 3000)] {
        prepare(checkout, tests).await;
        for cores in ["0", "0,1"] {
            let name = format!("verify over its bare runs, {} files, {suite}, CPUs {cores}", files + 5);
            report(&name, "%", 3, async || {
                let [ours, bare] = beside_bare_runs(checkout, cores).await;
                100.0 * ours / bare
            })
            .await;
        }
    }
}

/// With so many more tests, a patch, and a warm environment.
pub async fn prepare(checkout: &Checkout, tests: usize) {
    let more = format!(
        "import unittest\nclass Many(unittest.TestCase): pass\nfor n in range({tests}): setattr(Many, f'test_{{n}}', lambda self: self.assertTrue(sum(range(50_000))))"
    );
    checkout.write("repo/test_many.py", more);
    checkout.shell("git add -A; git commit -qm suite");
    checkout.patch(&format!("{CURE}; {NEW_TEST}"));
    until_verified(&mut ours(VERIFY, &checkout.path(""))).await;
}

/// In milliseconds, with nothing cached of the base's results.
pub async fn beside_bare_runs(checkout: &Checkout, cores: &str) -> [f64; 2] {
    std::fs::remove_dir_all(checkout.path("data/results")).unwrap();
    let (verify, mut pinned) = (ours(VERIFY, &checkout.path("")), clean("taskset", &checkout.path("")));
    pinned.args(["-c", cores]).arg(verify.as_std().get_program()).args(verify.as_std().get_args());
    let (took, runs) = until_verified(pinned.env("AGENT_FIX_DATA", checkout.path("data"))).await;
    let mut bare = clean("taskset", &checkout.path("repo"));
    bare.args(["-c", cores, "bash", "-ec", &format!("for run in $(seq {runs}); do {TEST}; done")]);
    bare.envs([("AGENT_FIX_REPORT", "../report"), ("PYTHONDONTWRITEBYTECODE", "1")]);
    [took, milliseconds(async { assert_eq!(Ran::of(&mut bare).await.code, 0) }).await]
}
