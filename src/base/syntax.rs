//! What a source file defines, and where it does not parse. A language is one row of `GRAMMARS`.
//!
//! The parsers are written in C, so they are only ever run inside a sandbox.

use std::{fmt, ops::RangeInclusive, path::Path};

use tree_sitter::{Language, Node, Parser};

use crate::base::text;

/// Larger files are generated, and slow to parse.
const MAX_BYTES: usize = 1 << 20;
const MAX_NESTING: usize = 20;
/// How lines begin that belong to the definition below them: comments, attributes and decorators.
const LEADS: &[&str] = &["#", "//", "/*", "*", "@"];

/// Kinds of node, each with the field that holds its name.
type Kinds = &'static [(&'static str, &'static str)];

struct Grammar {
    endings: &'static [&'static str],
    language: fn() -> Language,
    definitions: Kinds,
    /// These define something only when they hold a function, or a constant at the top of the file.
    bindings: Kinds,
}

const JAVASCRIPT: Grammar = Grammar {
    endings: &["js", "mjs", "cjs", "jsx"],
    language: || tree_sitter_javascript::LANGUAGE.into(),
    definitions: &[
        ("function_declaration", "name"),
        ("generator_function_declaration", "name"),
        ("class_declaration", "name"),
        ("abstract_class_declaration", "name"),
        ("method_definition", "name"),
        ("interface_declaration", "name"),
        ("type_alias_declaration", "name"),
        ("enum_declaration", "name"),
    ],
    bindings: &[
        ("variable_declarator", "name"),
        ("assignment_expression", "left"),
        ("pair", "key"),
        ("field_definition", "property"),
        ("public_field_definition", "name"),
    ],
};

const GRAMMARS: &[Grammar] = &[
    Grammar {
        endings: &["py", "pyi"],
        language: || tree_sitter_python::LANGUAGE.into(),
        definitions: &[("function_definition", "name"), ("class_definition", "name")],
        bindings: &[("assignment", "left")],
    },
    Grammar {
        endings: &["rs"],
        language: || tree_sitter_rust::LANGUAGE.into(),
        definitions: &[
            ("function_item", "name"),
            ("function_signature_item", "name"),
            ("struct_item", "name"),
            ("enum_item", "name"),
            ("trait_item", "name"),
            ("type_item", "name"),
            ("impl_item", "type"),
            ("macro_definition", "name"),
        ],
        bindings: &[("const_item", "name"), ("static_item", "name"), ("mod_item", "name")],
    },
    Grammar {
        endings: &["go"],
        language: || tree_sitter_go::LANGUAGE.into(),
        definitions: &[("function_declaration", "name"), ("method_declaration", "name"), ("type_spec", "name")],
        bindings: &[("var_spec", "name"), ("const_spec", "name")],
    },
    JAVASCRIPT,
    Grammar {
        endings: &["ts", "mts", "cts"],
        language: || tree_sitter_typescript::LANGUAGE_TYPESCRIPT.into(),
        ..JAVASCRIPT
    },
    Grammar { endings: &["tsx"], language: || tree_sitter_typescript::LANGUAGE_TSX.into(), ..JAVASCRIPT },
];

/// Lines count from 1.
#[derive(Debug, Default)]
pub struct Outline {
    /// In the file's order, so that each comes before those within it.
    pub definitions: Vec<Definition>,
    pub errors: Vec<usize>,
}

#[derive(Debug)]
pub struct Definition {
    /// With those around it, as in `Parser.parse`.
    pub name: String,
    /// With the comments and attributes above it.
    pub lines: RangeInclusive<usize>,
    /// How many definitions it lies in.
    pub depth: usize,
}

pub fn is_known(path: &str) -> bool {
    Grammar::of(path).is_some()
}

/// Whether a line is blank or looks like a comment, in any language.
pub fn is_remark(line: &str) -> bool {
    let line = line.trim();
    line.is_empty() || line == "#" || ["//", "# ", "/*", "* ", "*/"].iter().any(|start| line.starts_with(start))
}

impl Outline {
    /// Empty for a language that has no grammar here.
    pub fn of(path: &str, source: &str) -> Self {
        Grammar::of(path)
            .filter(|_| source.len() <= MAX_BYTES)
            .and_then(|grammar| grammar.outline(source))
            .unwrap_or_default()
    }

    /// The innermost definition.
    pub fn around(&self, line: usize) -> Option<&Definition> {
        self.definitions.iter().rfind(|definition| definition.lines.contains(&line))
    }
}

impl Definition {
    /// `parse`, `Parser.parse` and `Parser::parse` all name the method.
    pub fn is_called(&self, name: &str) -> bool {
        self.name.strip_suffix(&name.replace("::", ".")).is_some_and(|outer| outer.is_empty() || outer.ends_with('.'))
    }
}

impl fmt::Display for Definition {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} {}-{}", self.name, self.lines.start(), self.lines.end())
    }
}

impl Grammar {
    fn of(path: &str) -> Option<&'static Self> {
        let ending = Path::new(path).extension()?.to_str()?;
        GRAMMARS.iter().find(|grammar| grammar.endings.contains(&ending))
    }

    fn outline(&self, source: &str) -> Option<Outline> {
        let mut parser = Parser::new();
        parser.set_language(&(self.language)()).ok()?;
        let tree = parser.parse(source, None)?;
        let is_lead = |line: &&&str| LEADS.iter().any(|lead| line.trim_start().starts_with(lead));
        let (lines, mut outline) = (source.lines().collect::<Vec<_>>(), Outline::default());
        // Each node comes with the definition that it lies in.
        let (mut cursor, mut pending) = (tree.walk(), vec![(tree.root_node(), None::<usize>)]);
        while let Some((node, mut within)) = pending.pop() {
            let (start, outer) = (node.start_position().row, within.map(|place| &outline.definitions[place]));
            outline.errors.extend((node.is_error() || node.is_missing()).then_some(start + 1));
            let depth = outer.map_or(0, |outer| outer.depth + 1);
            if let Some(name) = self.name(node, source, outer.is_none()).filter(|_| depth < MAX_NESTING) {
                let leads = lines.get(..start)?.iter().rev().take_while(is_lead).count();
                let name = outer.map_or_else(|| name.clone(), |outer| format!("{}.{name}", outer.name));
                let last = (node.end_position().row + 1).min(lines.len());
                within = Some(outline.definitions.len());
                outline.definitions.push(Definition { name, lines: start + 1 - leads..=last, depth });
            }
            let siblings = pending.len();
            pending.extend(node.children(&mut cursor).map(|child| (child, within)));
            pending[siblings..].reverse();
        }
        Some(outline)
    }

    fn name(&self, node: Node, source: &str, is_at_top: bool) -> Option<String> {
        let (kind, written) = (node.kind(), |node: Node| &source[node.byte_range()]);
        let field = |kinds: Kinds| node.child_by_field_name(kinds.iter().find(|(known, _)| *known == kind)?.1);
        let ends_in_function = |node: Node| {
            node.named_children(&mut node.walk()).last().is_some_and(|last| last.kind().contains("function"))
        };
        let name = if let Some(name) = field(self.definitions) {
            let receiver =
                node.child_by_field_name("receiver").and_then(|list| list.named_child(0)?.child_by_field_name("type"));
            let bare = |node| written(node).trim_start_matches(['*', '&']).split(['<', '[']).next().unwrap_or_default();
            receiver.into_iter().chain([name]).map(bare).collect::<Vec<_>>().join(".")
        } else if let Some(name) = field(self.bindings).filter(|name| !name.kind().contains("pattern")).map(written) {
            let is_constant = node.start_position().row < node.end_position().row || !name.contains(char::is_lowercase);
            (ends_in_function(node) || is_at_top && is_constant).then(|| name.into())?
        } else {
            // As in `it("adds", () => …)`.
            let arguments = node.child_by_field_name("arguments").filter(|list| ends_in_function(*list))?;
            written(arguments.named_child(0).filter(|title| title.kind() == "string")?).into()
        };
        Some(text::headline(name.trim_matches(['"', '\'']), 80))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn defined(path: &str, source: &str) -> Vec<String> {
        let Outline { definitions, errors } = Outline::of(path, source);
        assert!(errors.is_empty(), "{path}: {errors:?}");
        definitions.iter().map(|Definition { name, lines, .. }| format!("{name} {lines:?}")).collect()
    }

    #[test]
    fn each_language_gives_qualified_names_with_what_leads_them() {
        assert_eq!(
            defined("a.py", "x = 1\nMAX = 2\nclass A:\n    @cached\n    def f(self):\n        y = [\n1]\n"),
            ["MAX 2..=2", "A 3..=7", "A.f 4..=7"]
        );
        assert_eq!(
            defined("a.rs", "mod b;\nimpl<T> Show for A<T> {\n    /// Says.\n    fn f() {}\n}\n"),
            ["A 2..=5", "A.f 3..=4"]
        );
        assert_eq!(defined("a.go", "package a\n\ntype A int\n\nfunc (a *A) F() {}\n"), ["A 3..=3", "A.F 5..=5"]);
        assert_eq!(
            defined(
                "a.js",
                "const a = require('a')\nA.f = function () {}\ndescribe('A', () => {\n  it('adds', () => {})\n})"
            ),
            ["A.f 2..=2", "A 3..=5", "A.adds 4..=4"]
        );
        assert_eq!(defined("a.ts", "export const f = <T>(a: T) => a\ninterface I {}"), ["f 1..=1", "I 2..=2"]);
        assert!(defined("a.txt", "def f(:").is_empty());
    }

    #[test]
    fn an_error_has_its_line_and_deep_nesting_does_no_harm() {
        assert_eq!(Outline::of("a.py", "x = 1\ndef f(:\n    pass\n").errors, [2]);
        let deep = "function f() {".repeat(20_000) + &"}".repeat(20_000);
        assert_eq!(Outline::of("a.js", &deep).definitions.len(), MAX_NESTING);
    }
}
