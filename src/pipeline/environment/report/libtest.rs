//! What `cargo test` prints. Unlike its alternatives this covers doctests, and has no result for a test that
//! exits early. An id is `binary (file)::test`.

use std::{collections::HashMap, sync::LazyLock};

use regex::Regex;

use super::{ENDED_EARLY, Report, Status, record, shared};

static LINE: LazyLock<Regex> = LazyLock::new(|| {
    let kinds = r"(?mx) ^\ +Running\ (?:unittests\ )?(?<file>\S+)\ \((?:.*/)?(?<binary>[^/]+)-[0-9a-f]{16}\)$
        | ^(?<begins>running\ \d+\ tests?)$ | ^(?<ends>test\ result:)
        | ^\ +Doc-tests\ (?<documented>\S+)$
        | test\ (?<test>\S.*?)(?:\ \(line\ (?<line>\d+)\))?(?:\ -\ should\ panic|\ -\ compile(?:\ fail)?)?\ \.\.\.\ (?<result>ok|FAILED|ignored)\b
        | ^----\ (?<failed>.+)\ stdout\ ----\n(?<message>(?:\n?[^\n-].*\n){0,12})";
    Regex::new(kinds).expect("a valid pattern")
});

pub fn parse(text: &str) -> Option<Report> {
    let (mut report, mut binary, mut examples) = (Report::new(), None, HashMap::<String, Vec<_>>::new());
    for found in LINE.captures_iter(text) {
        let part = |name| found.name(name).map(|part| part.as_str());
        if let Some(name) = part("binary").or(part("documented")) {
            binary = Some(shared(&format!("{name} ({})", part("file").unwrap_or("doc"))));
        }
        let unfinished = || format!("{}::{ENDED_EARLY}", binary.as_deref().unwrap_or_default());
        if part("begins").is_some() {
            record(&mut report, unfinished(), Status::Failed, "");
        } else if part("ends").is_some() {
            report.remove(&unfinished());
        }
        let Some(id) =
            binary.as_ref().zip(part("test").or(part("failed"))).map(|(binary, test)| format!("{binary}::{test}"))
        else {
            continue;
        };
        let status = match part("result") {
            Some("ok") => Status::Passed,
            Some("ignored") => Status::Skipped,
            _ => Status::Failed,
        };
        match (part("line"), part("message"), report.get_mut(&id)) {
            (Some(line), ..) => examples.entry(id).or_default().push((line.parse::<usize>().ok(), status)),
            (_, Some(message), Some(result)) => {
                result.message = message.trim().split_once(":\n").map_or(message, |(_, cause)| cause).into()
            }
            (_, Some(_), None) => {}
            (_, None, _) => record(&mut report, id, status, ""),
        }
    }
    // An item's examples are numbered in order, since their lines move with every edit above them.
    for (id, mut results) in examples {
        results.sort();
        (1..).zip(results).for_each(|(number, (_, status))| record(&mut report, format!("{id}[{number}]"), status, ""));
    }
    binary.map(|_| report)
}

#[cfg(test)]
mod tests {
    #[test]
    fn ids_hold_the_binary_and_no_hash_or_line_number() {
        let output = "     Running unittests src/lib.rs (target/debug/deps/my_lib-0123456789abcdef)\n\nrunning 3 tests\n\
            test a::b ... FAILED\nnoisetest c - should panic ... ok\ntest d ... ignored, slow\n\nfailures:\n\n\
            ---- a::b stdout ----\n\nthread 'a::b' panicked at src/lib.rs:1:1:\nboom\n\n\ntest result: FAILED.\n   Doc-tests my_lib\nrunning 3 tests\n\
            test src/lib.rs - f (line 20) - compile fail ... ok\ntest src/lib.rs - f (line 9) ... FAILED\n";
        let expected = [
            "my_lib (doc)::(ended early) Failed",
            "my_lib (doc)::src/lib.rs - f[1] Failed",
            "my_lib (doc)::src/lib.rs - f[2] Passed",
            "my_lib (src/lib.rs)::a::b Failed boom",
            "my_lib (src/lib.rs)::c Passed",
            "my_lib (src/lib.rs)::d Skipped",
        ];
        assert_eq!(super::super::statuses(output), expected);
    }
}
