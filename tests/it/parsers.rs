//! The fuzzer's targets, on its seeds, on what it has found, and on inputs too large for it to reach.

#[path = "../../fuzz/parsers.rs"]
mod targets;

use std::{fs, time::Duration};

use agent_fix::{adapters::git, pipeline::environment::report};
use serde_json::json;

use self::targets::PARSERS;

#[test]
fn every_seed_and_each_of_its_beginnings_is_read_without_a_panic() {
    for (name, parser) in PARSERS {
        for seed in fs::read_dir(format!("{}/fuzz/seeds/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap() {
            let seed = fs::read(seed.unwrap().path()).unwrap();
            (0..=seed.len()).for_each(|end| parser(&seed[..end]));
        }
    }
}

#[test]
fn a_hunk_without_a_file_or_at_an_impossible_line_is_no_diff() {
    assert!(git::history::parse_diffs(b"@@ -1 +1 @@\n-x\n").is_none());
    let last = format!(":100644 100644 a b M\0a\0\0diff --git a/a b/a\n@@ -{0},0 +{0} @@\n+x\n+y\n", usize::MAX);
    assert!(git::history::parse_diffs(last.as_bytes()).is_none() && git::parse_changes(last.as_bytes()).is_err());
}

/// Reports whose tests all take their ids from one name of `size` bytes.
fn sharing_a_name(size: usize, tests: usize) -> [String; 3] {
    let (name, each) = ("n".repeat(size), |line: fn(usize) -> String| (0..tests).map(line).collect::<String>());
    let jest: Vec<_> = (0..tests).map(|test| json!({ "fullName": test.to_string(), "status": "passed" })).collect();
    [
        format!(
            "<testsuite name='{name}'>{}</testsuite>",
            each(|test| format!("<testcase classname='test' name='{test}'/>"))
        ),
        json!({ "testResults": [{ "name": name, "status": "passed", "message": "", "assertionResults": jest }] })
            .to_string(),
        format!("   Doc-tests {name}\n{}", each(|test| format!("test t{test} ... ok\n"))),
    ]
}

#[test]
fn a_long_name_that_many_tests_share_is_not_kept_whole_for_each() {
    for text in sharing_a_name(100_000, 1000) {
        let report = report::parse(text.as_bytes()).unwrap();
        assert!(report.len() == 1000 && report.keys().all(|id| id.len() < 500), "{text:.20}");
    }
    let nested = |depth| "<testsuite name='s'>".repeat(depth) + "<testcase name='t'/>" + &"</testsuite>".repeat(depth);
    assert!(report::parse(nested(100).as_bytes()).is_some() && report::parse(nested(101).as_bytes()).is_none());
}

/// The processor's time, which other work on the machine does not add to.
fn cost(parser: targets::Parser, input: &str) -> Duration {
    let now = || {
        let status = fs::read_to_string("/proc/thread-self/stat").unwrap();
        let user_ticks = status.rsplit_once(") ").unwrap().1.split(' ').nth(11).unwrap();
        Duration::from_secs(user_ticks.parse().unwrap()) / rustix::param::clock_ticks_per_second() as u32
    };
    let began = now();
    parser(input.as_bytes());
    now() - began
}

#[test]
fn time_grows_no_faster_than_the_input() {
    fn lines(count: usize, line: fn(usize) -> serde_json::Value) -> String {
        (0..count).map(|number| format!("{}\n", line(number))).collect()
    }
    type Shape = (&'static str, &'static str, fn(usize) -> String);
    let shapes: [Shape; 11] = [
        ("comment", "nested quotes", |size| ">".repeat(size) + "\n/agent-fix"),
        ("comment", "nested lists", |size| "- ".repeat(size) + "a\n/agent-fix"),
        ("comment", "nested emphasis", |size| "*a ".repeat(size) + &" a*".repeat(size)),
        ("comment", "open tags", |size| format!("<div>{}", "<a '".repeat(size))),
        ("junit", "skips of one test", |size| {
            format!(
                "<testsuite><testcase name='{}'>{}</testcase></testsuite>",
                "n".repeat(size * 500),
                "<skipped/>".repeat(size)
            )
        }),
        ("report", "failures of a package", |size| {
            lines(size, |test| json!({ "Action": "pass", "Package": "p", "Test": test.to_string() }))
                + &"FAIL\tp\n".repeat(size)
        }),
        ("report", "unfinished tests", |size| {
            lines(size, |test| json!({ "Action": "run", "Package": "p", "Test": test.to_string() }))
                + &"FAIL\tq\n".repeat(size)
        }),
        ("diff", "hunks", |size| {
            format!(":1 1 a b M\0a\0\0diff --git a/a b/a\n{}", "@@ -1 +1 @@\n-a\n+b\n".repeat(size))
        }),
        ("stream", "pieces of text", |size| {
            lines(size, |_| json!({ "choices": [{ "delta": { "content": "word " } }] }))
        }),
        ("shell", "open substitutions", |size| "$(a ".repeat(size / 4)),
        ("shell", "here-documents", |size| "cat <<E\nE\n".repeat(size / 4)),
    ];
    let slow = shapes.into_iter().filter_map(|(name, shape, input)| {
        let parser = PARSERS.iter().find(|(known, _)| *known == name).unwrap().1;
        let [_patterns_compiled, small, large] = [10, 1000, 8000].map(|size| cost(parser, &input(size)));
        // Eight times the input takes 64 times as long where time grows with its square.
        (large > (small + Duration::from_millis(10)) * 20)
            .then(|| format!("{name}, {shape}: {small:?}, then {large:?}"))
    });
    assert_eq!(slow.collect::<Vec<_>>(), [""; 0]);
}
