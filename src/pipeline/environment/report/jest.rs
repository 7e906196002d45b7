//! What `jest --json` writes.

use serde::Deserialize;

use super::{Report, Status, record, shared};
use crate::adapters::sandbox::WORKSPACE;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Run {
    test_results: Vec<File>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct File {
    name: String,
    status: String,
    message: String,
    assertion_results: Vec<Test>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Test {
    full_name: String,
    status: String,
    failure_messages: Option<Vec<String>>,
}

pub fn parse(json: &str) -> Option<Report> {
    let mut report = Report::new();
    for file in serde_json::from_str::<Run>(json).ok()?.test_results {
        let path = shared(file.name.trim_start_matches(WORKSPACE).trim_start_matches('/'));
        if file.status == "failed" && file.assertion_results.iter().all(|test| test.status != "failed") {
            record(&mut report, path.clone(), Status::Failed, &file.message);
        }
        for test in file.assertion_results {
            let status = match &test.status[..] {
                "passed" => Status::Passed,
                "failed" => Status::Failed,
                _ => Status::Skipped,
            };
            record(
                &mut report,
                format!("{path}::{}", test.full_name),
                status,
                &test.failure_messages.unwrap_or_default().join("\n"),
            );
        }
    }
    Some(report)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_file_that_cannot_load_is_a_failure_of_its_own() {
        let json = r#"{"testResults": [
            {"name": "/workspace/a.test.js", "status": "failed", "message": "no module", "assertionResults": []},
            {"name": "/workspace/b.test.js", "status": "passed", "message": "", "assertionResults": [
                {"fullName": "b works", "status": "passed"}, {"fullName": "b waits", "status": "todo", "failureMessages": []}]}]}"#;
        assert_eq!(
            super::super::statuses(json),
            ["a.test.js Failed no module", "b.test.js::b waits Skipped", "b.test.js::b works Passed"]
        );
    }
}
