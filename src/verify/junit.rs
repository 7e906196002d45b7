//! A lenient reader of JUnit XML: producers agree on little beyond `<testcase>`.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use quick_xml::{
    Reader, XmlVersion,
    events::{BytesStart, Event},
};

use crate::base::text;

/// Ordered from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    Passed,
    Skipped,
    Failed,
}

#[derive(Clone, Debug, PartialEq)]
pub struct TestResult {
    pub status: Status,
    pub message: String,
}

/// Results by id, which is `classname::name`.
pub type Report = BTreeMap<String, TestResult>;

pub fn parse(xml: &[u8]) -> Result<Report> {
    let xml = text::decode(xml);
    let mut reader = Reader::from_str(&xml);
    reader.config_mut().expand_empty_elements = true;
    let (mut report, mut current, mut depth, mut has_suite) = (Report::new(), None, 0usize, false);
    loop {
        match reader.read_event()? {
            Event::Start(element) => {
                depth += 1;
                match (element.local_name().as_ref(), &mut current) {
                    ("testsuite" | "testsuites", _) => has_suite = true,
                    ("testcase", _) => {
                        let parts = ["classname", "name"].map(|name| attribute(&element, name));
                        let id = parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("::");
                        current = Some((id, TestResult { status: Status::Passed, message: String::new() }));
                    }
                    (kind @ ("failure" | "error" | "skipped"), Some((_, result))) => {
                        let status = if kind == "skipped" { Status::Skipped } else { Status::Failed };
                        worsen(
                            result,
                            TestResult { status, message: text::headline(&attribute(&element, "message"), 200) },
                        );
                    }
                    _ => {}
                }
            }
            Event::End(element) => {
                depth = depth.saturating_sub(1);
                if let Some((id, result)) = current.take_if(|_| element.local_name().as_ref() == "testcase") {
                    worsen(report.entry(id).or_insert_with(|| result.clone()), result);
                }
            }
            Event::Eof => break,
            _ => {}
        }
    }
    ensure!(has_suite && depth == 0, "the report is not whole JUnit XML");
    Ok(report)
}

/// When two entries share an id, the worse one stands.
fn worsen(known: &mut TestResult, other: TestResult) {
    if other.status > known.status {
        *known = other;
    }
}

fn attribute(element: &BytesStart, name: &str) -> String {
    let Ok(Some(attribute)) = element.try_get_attribute(name) else { return String::new() };
    attribute.normalized_value(XmlVersion::Implicit1_0).map_or_else(|_| attribute.value.to_string(), String::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_stay_whole_and_the_worst_entry_wins() {
        let report = parse(
            br#"<testsuite><testcase classname="a.B" name="t[x &lt; y]"/>
            <testcase name="twice"><failure message="boom"/></testcase><testcase name="twice"/>
            <testcase name="later"><skipped/></testcase></testsuite>"#,
        );
        let results: Vec<_> = report.unwrap().into_iter().map(|(id, result)| (id, result.status)).collect();
        let expected = [("a.B::t[x < y]", Status::Passed), ("later", Status::Skipped), ("twice", Status::Failed)];
        assert_eq!(results, expected.map(|(id, status)| (id.to_owned(), status)));
    }

    #[test]
    fn a_cut_or_foreign_file_is_no_report() {
        for xml in ["", "all passed", "<html/>", "<testsuite><testcase name='a'/>"] {
            assert!(parse(xml.as_bytes()).is_err(), "{xml}");
        }
    }
}
