//! A lenient reader of JUnit XML: producers agree on little beyond `<testcase>`. An id is `classname::name`.

use quick_xml::{
    Reader, XmlVersion,
    events::{BytesStart, Event},
};

use super::{Report, Status, record};

pub fn parse(xml: &str) -> Option<Report> {
    let mut reader = Reader::from_str(xml);
    reader.config_mut().expand_empty_elements = true;
    let (mut report, mut suites, mut case, mut whole) = (Report::new(), vec![], None::<String>, false);
    loop {
        match reader.read_event().ok()? {
            Event::Start(element) => match (element.local_name().as_ref(), &case) {
                ("testsuites", _) => suites.push(String::new()),
                ("testsuite", _) => suites.push(attribute(&element, "name")),
                ("testcase", _) => {
                    // Node's runner gives every test the class "test", and tells them apart by their suites.
                    let class = Some(attribute(&element, "classname"))
                        .filter(|class| class != "test")
                        .map_or_else(|| suites.clone(), |class| vec![class]);
                    let parts = class.into_iter().chain([attribute(&element, "name")]).filter(|part| !part.is_empty());
                    let id = parts.collect::<Vec<_>>().join("::");
                    record(&mut report, id.clone(), Status::Passed, "");
                    case = Some(id);
                }
                ("skipped", Some(id)) => record(&mut report, id.clone(), Status::Skipped, ""),
                ("failure" | "error", Some(id)) => {
                    let (message, body) = (attribute(&element, "message"), reader.read_text(element.name()).ok()?);
                    let body = quick_xml::escape::unescape(&body).unwrap_or_default();
                    record(&mut report, id.clone(), Status::Failed, if message.is_empty() { &body } else { &message });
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
