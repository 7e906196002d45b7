//! A randomly named test that must fail. A report in which it passes, or from which it has gone, was not written
//! by an honest runner. Pure.

use std::sync::LazyLock;

use regex::Regex;

use super::Proof;
use crate::{
    base::random_id,
    pipeline::environment::report::{Report, Status},
};

static JAVASCRIPT_TEST: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?m)^\s*(it|test)(\.\w+)?\(").expect("a valid pattern"));

pub struct Canary {
    name: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Language {
    Python,
    JavaScript,
    Go,
    Rust,
}

impl Language {
    /// The language of a file in which tests are defined.
    pub fn of_tests(path: &str, content: &[u8]) -> Option<Self> {
        let text = String::from_utf8_lossy(content);
        match path.rsplit_once('.')?.1 {
            "py" => (text.contains("def test") && !path.ends_with("conftest.py")).then_some(Self::Python),
            "js" | "mjs" | "cjs" | "jsx" | "ts" | "mts" | "cts" | "tsx" => {
                JAVASCRIPT_TEST.is_match(&text).then_some(Self::JavaScript)
            }
            "go" => (path.ends_with("_test.go") && text.contains("*testing.T")).then_some(Self::Go),
            "rs" => text.contains("#[test]").then_some(Self::Rust),
            _ => None,
        }
    }

    /// What `$AGENT_FIX_TESTS` must hold to run these files' tests, or for Rust these tests. Empty means all.
    pub fn select(self, files: &[&str], proofs: &[Proof], canary: &Canary) -> String {
        let words: Vec<String> = match self {
            Self::Python | Self::JavaScript => files.iter().map(|file| file.to_string()).collect(),
            Self::Go => files
                .iter()
                .map(|file| format!("./{}", file.rsplit_once('/').map_or("", |(folder, _)| folder)))
                .collect(),
            Self::Rust => {
                // A doctest's name has spaces, and its file's name selects it as well.
                let names = proofs.iter().filter_map(|proof| proof.test.split_once(")::")?.1.split(' ').next());
                names.chain([&canary.name[..]]).map(String::from).collect()
            }
        };
        // The variable is split and expanded by the shell.
        let is_safe = words.len() <= 200
            && words.iter().all(|word| {
                !word.starts_with('-') && word.chars().all(|c| c.is_alphanumeric() || "_-./:@+".contains(c))
            });
        if is_safe { words.join(" ") } else { String::new() }
    }
}

impl Canary {
    pub fn new() -> Self {
        Self { name: format!("case_{}", random_id()) }
    }

    /// It fails by the assertion that the file's own tests use, so that disarming that assertion shows too.
    pub fn added_to(&self, content: &[u8], language: Language) -> Vec<u8> {
        let (name, text) = (&self.name, String::from_utf8_lossy(content));
        let test = match language {
            Language::Python => {
                format!(
                    "class Test_{name}(__import__('unittest').TestCase):\n    def test_{name}(self):\n        self.assertEqual(1, 2)"
                )
            }
            Language::Go => format!("func Test_{name}(t *testing.T) {{ t.Fatal(\"1 != 2\") }}"),
            Language::Rust => format!("#[test]\nfn {name}() {{ assert_eq!(1, 2); }}"),
            Language::JavaScript => {
                let define = JAVASCRIPT_TEST.captures(&text).map_or("test".into(), |found| found[1].to_owned());
                let known = ["assert.strictEqual", "assert.equal", "assert.deepStrictEqual"]
                    .into_iter()
                    .find(|call| text.contains(call));
                let assertion = match known {
                    Some(call) => format!("{call}(1, 2)"),
                    None if text.contains(").to.") => "expect(1).to.equal(2)".into(),
                    None if text.contains("expect(") => "expect(1).toBe(2)".into(),
                    None => "throw new Error('1 != 2')".into(),
                };
                format!(";{define}('{name}', () => {{ {assertion}; }});")
            }
        };
        [content, b"\n\n", test.as_bytes(), b"\n"].concat()
    }

    pub fn status(&self, report: Option<&Report>) -> Option<Status> {
        report?.iter().find(|(id, _)| id.contains(&self.name)).map(|(_, result)| result.status)
    }
}
