//! A lenient reader of JUnit XML: producers agree on little beyond `<testcase>`. An id is `classname::name`.

use quick_xml::{
    Reader, XmlVersion,
    events::{BytesStart, Event},
};

use super::{Report, Status, record, shared};

const MAX_DEPTH: usize = 100;

pub fn parse(xml: &str) -> Option<Report> {
    let mut reader = Reader::from_str(xml);
    reader.config_mut().expand_empty_elements = true;
    // Each suite is kept with the names of those around it, and the case with its worst status so far.
    let (mut report, mut suites, mut case, mut whole) = (Report::new(), Vec::<String>::new(), None, false);
    let joined =
        |outer: &str, name: &str| [outer, name].join(if outer.is_empty() || name.is_empty() { "" } else { "::" });
    loop {
        let suite = suites.last().map_or("", String::as_str);
        match reader.read_event().ok()? {
            Event::Start(element) => match (element.local_name().as_ref(), &mut case) {
                ("testsuites" | "testsuite", _) if suites.len() == MAX_DEPTH => return None,
                ("testsuites", _) => suites.push(suite.into()),
                ("testsuite", _) => suites.push(shared(&joined(suite, &attribute(&element, "name")))),
                ("testcase", _) => {
                    // Node's runner gives every test the class "test", and tells them apart by their suites.
                    let class = attribute(&element, "classname");
                    let id = joined(if class == "test" { suite } else { &class }, &attribute(&element, "name"));
                    record(&mut report, id.clone(), Status::Passed, "");
                    case = Some((id, Status::Passed));
                }
                ("skipped", Some((id, worst @ Status::Passed))) => {
                    *worst = Status::Skipped;
                    record(&mut report, id.clone(), *worst, "");
                }
                ("failure" | "error", Some((id, worst))) => {
                    let (message, body) = (attribute(&element, "message"), reader.read_text(element.name()).ok()?);
                    let body = quick_xml::escape::unescape(&body).unwrap_or_default();
                    if std::mem::replace(worst, Status::Failed) != Status::Failed {
                        record(&mut report, id.clone(), *worst, if message.is_empty() { &body } else { &message });
                    }
                }
                _ => {}
            },
            Event::End(element) => match element.local_name().as_ref() {
                "testsuite" | "testsuites" => whole = suites.pop().is_some() && suites.is_empty(),
                "testcase" => case = None,
                _ => {}
            },
            Event::Eof => return (whole && suites.is_empty()).then_some(report),
            _ => {}
        }
    }
}

fn attribute(element: &BytesStart, name: &str) -> String {
    let Ok(Some(attribute)) = element.try_get_attribute(name) else { return String::new() };
    attribute.normalized_value(XmlVersion::Implicit1_0).map_or_else(|_| attribute.value.to_string(), String::from)
}

#[cfg(test)]
mod tests {
    use super::super::{parse, statuses};

    #[test]
    fn ids_stay_whole_and_the_worst_entry_wins() {
        let xml = r#"<testsuite name="outer"><testcase classname="a.B" name="t[x &lt; y]"/>
            <testcase name="twice"><failure>1 &gt; 2</failure></testcase><testcase name="twice"/>
            <testcase classname="test" name="later"><skipped/></testcase></testsuite>"#;
        assert_eq!(statuses(xml), ["a.B::t[x < y] Passed", "outer::later Skipped", "twice Failed 1 > 2"]);
    }

    #[test]
    fn a_cut_or_foreign_file_is_no_report() {
        for text in ["", "all passed", "{}", "<html/>", "<testsuite><testcase name='a'/>", "<testsuites><testsuite/>"] {
            assert!(parse(text.as_bytes()).is_none(), "{text}");
        }
    }
}
