//! Test ids as other data sets spell them, matched to those of our reports. Pure.

use std::{cell::OnceCell, collections::BTreeMap, sync::LazyLock};

use regex::Regex;

static DJANGO: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"^(\w+) \(([\w.]+)\)$").expect("a valid pattern"));

/// A report's ids, under each name that a log parser may have given them.
pub struct Spellings<'a> {
    names: Names<'a>,
    /// Spelled backwards, to be found by their ends.
    backwards: OnceCell<Names<'a>>,
}

type Names<'a> = BTreeMap<String, Vec<&'a str>>;

impl<'a> Spellings<'a> {
    pub fn of(ids: impl IntoIterator<Item = &'a str>) -> Self {
        let mut known = BTreeMap::<_, Vec<_>>::new();
        for id in ids {
            let (folder, plain) = without_folder(id);
            let mut names = vec![id.to_owned(), plain.into(), format!("{}.{plain}", folder.replace('/', "."))];
            if let Some((group, name)) = plain.split_once("::") {
                names.extend([name.into(), format!("{group} > {name}"), format!("{group}#{name}")]);
            }
            names.sort();
            names.dedup();
            names.into_iter().for_each(|name| known.entry(name).or_default().push(id));
        }
        Self { names: known, backwards: OnceCell::new() }
    }

    /// Every test that `id` can mean.
    pub fn matching(&self, id: &str) -> Vec<&'a str> {
        let name = if self.names.contains_key(id) { id.into() } else { as_reported(id) };
        let mut found = self.names.get(&name).cloned().unwrap_or_default();
        if found.is_empty() && name.contains('[') {
            // It was cut at a space.
            found = starting_with(&self.names, &format!("{name} "));
        }
        if found.is_empty() && !name.contains("::") {
            // A log of Jest or node:test has only the last of a test's titles.
            let reversed = |name: &str| name.chars().rev().collect::<String>();
            let backwards = || self.names.iter().map(|(name, ids)| (reversed(name), ids.clone())).collect();
            let ending = |joint| starting_with(self.backwards.get_or_init(backwards), &(reversed(&name) + joint));
            found = [" ", "::"].into_iter().flat_map(ending).collect();
        }
        found.sort_unstable();
        found.dedup();
        found
    }
}

fn starting_with<'a>(names: &Names<'a>, start: &str) -> Vec<&'a str> {
    let found = names.range(start.to_owned()..).take_while(|(name, _)| name.starts_with(start));
    found.flat_map(|(_, ids)| ids).copied().collect()
}

fn without_folder(id: &str) -> (&str, &str) {
    id.split_once(": ").filter(|(folder, _)| !folder.contains("::")).unwrap_or(("", id))
}

/// A pytest or Django id as JUnit XML has it.
fn as_reported(id: &str) -> String {
    if let Some(found) = DJANGO.captures(id) {
        let (name, class) = (&found[1], &found[2]);
        return format!("{}::{name}", class.strip_suffix(&format!(".{name}")).unwrap_or(class));
    }
    let (path, parameters) = id.split_at(id.find('[').unwrap_or(id.len()));
    let Some((file, rest)) = path.split_once(".py::") else { return id.into() };
    let mut groups: Vec<_> = file.split('/').chain(rest.split("::")).collect();
    let name = groups.pop().unwrap_or_default();
    format!("{}::{name}{parameters}", groups.join("."))
}

/// One of our ids as pytest itself spells it, if it is from a Python file.
pub fn as_pytest(id: &str, is_file: impl Fn(&str) -> bool) -> Option<String> {
    let (class, name) = id.split_once("::")?;
    let groups: Vec<_> = class.split('.').collect();
    (1..=groups.len()).rev().find_map(|length| {
        let file = groups[..length].join("/") + ".py";
        is_file(&file).then(|| [&[&file[..]], &groups[length..], &[name]].concat().join("::"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_runners_spelling_finds_its_tests() {
        let ids = [
            "tests.test_a.C::test_b[x/y.py::z]",
            "tests.test_a::test_c[a b]",
            "tests.test_a::test_c[a c]",
            "tests.test_a::test_c[ab]",
            "app.tests.Case::test_d",
            "example.org/m::TestE/sub",
            "lib (src/lib.rs)::tests::f",
            "web: a.test.js::parser reads: all",
            "a.spec.ts::suite > title",
            "api: tests.test_g::test_g",
            "Suite::inner::a nested title",
        ];
        let spellings = Spellings::of(ids);
        for (id, expected) in [
            ("tests/test_a.py::C::test_b[x/y.py::z]", &ids[..1]),
            ("tests/test_a.py::test_c[a", &ids[1..3]),
            ("tests/test_a.py::test_c[a b]", &ids[1..2]),
            ("test_d (app.tests.Case)", &ids[4..5]),
            ("test_d (app.tests.Case.test_d)", &ids[4..5]),
            ("TestE/sub", &ids[5..6]),
            ("tests::f", &ids[6..7]),
            ("reads: all", &ids[7..8]),
            ("a.spec.ts > suite > title", &ids[8..9]),
            ("api/tests/test_g.py::test_g", &ids[9..10]),
            ("a nested title", &ids[10..]),
            ("tests/test_a.py::test_c", &[]),
            ("[100%]", &[]),
        ] {
            assert_eq!(spellings.matching(id), expected, "{id}");
        }
        let spelled = as_pytest(ids[0], |file| file == "tests/test_a.py");
        assert_eq!(spelled.unwrap(), "tests/test_a.py::C::test_b[x/y.py::z]");
    }
}
