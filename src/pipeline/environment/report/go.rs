//! What `go test -json` prints. An id is `package::Test`.

use std::collections::{BTreeSet, HashMap};

use serde::Deserialize;

use super::{Report, Status, record};

pub const MARK: &str = "\"Action\":";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Event {
    action: String,
    package: String,
    import_path: String,
    test: String,
    output: String,
}

pub fn parse(text: &str) -> Option<Report> {
    text.contains(MARK).then_some(())?;
    let (mut report, mut printed, mut unfinished) = (Report::new(), HashMap::<String, String>::new(), BTreeSet::new());
    let mut failures = BTreeSet::new();
    for line in text.lines() {
        // Before Go 1.24, a build failure is a plain line.
        let failed = line.strip_prefix("FAIL\t").and_then(|rest| rest.split(' ').next());
        let plain = failed.map(|package| Event { action: "fail".into(), package: package.into(), ..Event::default() });
        let Some(Event { action, package, import_path, test, output }) =
            plain.or_else(|| serde_json::from_str(line).ok())
        else {
            continue;
        };
        let id = if test.is_empty() {
            package + import_path.split(' ').next().unwrap_or_default()
        } else {
            format!("{package}::{test}")
        };
        let status = match &action[..] {
            "pass" if !test.is_empty() => Status::Passed,
            "skip" if !test.is_empty() => Status::Skipped,
            // A package fails along with any of its tests, which says nothing new.
            "fail" if !test.is_empty() || !(has_test_of(&failures, &id) || has_test_of(&unfinished, &id)) => {
                Status::Failed
            }
            _ => {
                unfinished.extend((action == "run").then(|| id.clone()));
                if !output.trim_start().starts_with("=== ") && !output.trim_start().starts_with("--- ") {
                    printed.entry(id).or_default().push_str(&output);
                }
                continue;
            }
        };
        unfinished.remove(&id);
        failures.extend((status == Status::Failed).then(|| id.clone()));
        let message = printed.remove(&id).unwrap_or_default();
        record(&mut report, id, status, &message);
    }
    for id in unfinished {
        let message = printed.remove(&id).unwrap_or_default();
        record(&mut report, id, Status::Failed, &message);
    }
    Some(report)
}

fn has_test_of(ids: &BTreeSet<String>, package: &str) -> bool {
    let prefix = format!("{package}::");
    ids.range(prefix.clone()..).next().is_some_and(|id| id.starts_with(&prefix))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_test_that_never_ends_and_a_package_that_does_not_build_both_fail() {
        let events = [
            r#"{"Action":"run","Package":"a","Test":"TestOk"}"#,
            r#"{"Action":"pass","Package":"a","Test":"TestOk"}"#,
            r#"{"Action":"run","Package":"a","Test":"TestPanics"}"#,
            r#"{"Action":"output","Package":"a","Test":"TestPanics","Output":"panic: no\n"}"#,
            r#"{"Action":"fail","Package":"a"}"#,
            "FAIL\tb [build failed]",
        ];
        assert_eq!(
            super::super::statuses(&events.join("\n")),
            ["a::TestOk Passed", "a::TestPanics Failed panic: no", "b Failed"]
        );
    }
}
