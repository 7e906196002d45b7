//! A small repository with a real bug. It needs only Python, so the demo needs no network.

pub const NAME: &str = "example/durations";

pub const FILES: &[(&str, &str)] = &[
    ("durations.py", include_str!("sample/durations.py")),
    ("test_durations.py", include_str!("sample/test_durations.py")),
    ("run_tests.py", crate::pipeline::environment::UNITTEST_RUNNER),
    (".github/agent-fix.toml", include_str!("sample/agent-fix.toml")),
    (".github/workflows/ci.yml", include_str!("sample/ci.yml")),
];

/// The title and body of its issue.
pub fn issue() -> (&'static str, &'static str) {
    include_str!("sample/issue.md").split_once("\n\n").expect("a title and a body")
}
