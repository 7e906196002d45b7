//! Tests that live inside Rust source files: `#[cfg(test)]` items, `#[test]` functions and doc comments. Pure.

use std::ops::Range;

use proc_macro2::{Delimiter, TokenStream, TokenTree};

use crate::adapters::git::Hunk;

/// A file before and after a patch.
pub struct Versions<'a> {
    pub base: &'a str,
    pub patched: &'a str,
    pub hunks: &'a [Hunk],
}

impl Versions<'_> {
    /// The base's source with the patch's tests.
    pub fn without_fix(&self) -> String {
        with_tests_of(
            &mix(self.base.as_bytes(), self.patched.as_bytes(), self.hunks, |hunk| self.is_documentation(hunk)),
            self.patched,
        )
    }

    /// The patched source with the base's tests.
    pub fn base_tests(&self) -> String {
        with_tests_of(
            &mix(self.base.as_bytes(), self.patched.as_bytes(), self.hunks, |hunk| !self.is_documentation(hunk)),
            self.base,
        )
    }

    fn is_documentation(&self, hunk: &Hunk) -> bool {
        let lines = |text, range: &Range<usize>| str::lines(text).skip(range.start - 1).take(range.len());
        lines(self.base, &hunk.removed).chain(lines(self.patched, &hunk.added)).all(is_doc_comment)
    }
}

fn is_doc_comment(line: &str) -> bool {
    line.trim_start().starts_with("///") || line.trim_start().starts_with("//!")
}

/// The base with only the hunks that `apply` picks.
pub fn mix(base: &[u8], patched: &[u8], hunks: &[Hunk], apply: impl Fn(&Hunk) -> bool) -> Vec<u8> {
    let [base, patched] = [base, patched].map(|text| text.split_inclusive(|&byte| byte == b'\n').collect::<Vec<_>>());
    let (mut lines, mut next) = (vec![], 0);
    for hunk in hunks.iter().filter(|hunk| apply(hunk)) {
        lines.extend(base.get(next..hunk.removed.start - 1).unwrap_or_default());
        lines.extend(patched.get(hunk.added.start - 1..hunk.added.end - 1).unwrap_or_default());
        next = hunk.removed.end - 1;
    }
    lines.into_iter().chain(base.get(next..).unwrap_or_default()).copied().collect::<Vec<&[u8]>>().concat()
}

/// `source` with its top-level test items exchanged for those of `donor`. Items that both have stay in place.
pub fn with_tests_of(source: &[u8], donor: &str) -> String {
    let source = String::from_utf8_lossy(source);
    let own = test_items(&source, 0);
    let wanted: Vec<_> = test_items(donor, 0).into_iter().map(|item| &donor[item]).collect();
    let mut missing = wanted.iter().filter(|text| !own.iter().any(|item| source[item.clone()] == ***text)).copied();
    let (mut mixed, mut next) = (String::new(), 0);
    for item in own.iter().filter(|item| !wanted.contains(&&source[(*item).clone()])) {
        mixed.extend([&source[next..item.start], missing.next().unwrap_or_default()]);
        next = item.end;
    }
    mixed.extend([&source[next..]].into_iter().chain(missing.flat_map(|item| ["\n", item, "\n"])));
    mixed
}

/// Whether each line, counting from 1, belongs to a test, looking `depth` blocks deep.
pub fn test_lines(text: &str, depth: usize) -> impl Fn(usize) -> bool + use<> {
    let (items, mut start) = (test_items(text, depth), 0);
    let mut is_test = vec![false];
    for line in text.split_inclusive('\n') {
        let after = items.partition_point(|item| item.end <= start);
        is_test.push(is_doc_comment(line) || items.get(after).is_some_and(|item| item.start < start + line.len()));
        start += line.len();
    }
    move |number| is_test.get(number) == Some(&true)
}

/// The bytes of each item that exists only for tests, in order.
fn test_items(text: &str, depth: usize) -> Vec<Range<usize>> {
    let items = text.parse().map(|tokens| items_in(tokens, depth)).unwrap_or_default();
    proc_macro2::extra::invalidate_current_thread_spans();
    items
}

fn items_in(tokens: TokenStream, depth: usize) -> Vec<Range<usize>> {
    let (mut items, mut start, mut is_test, mut after_hash) = (vec![], None, false, false);
    let mut tokens = tokens.into_iter().peekable();
    while let Some(token) = tokens.next() {
        let bytes = token.span().byte_range();
        let first = *start.get_or_insert(bytes.start);
        let is = |token: &TokenTree, sign| matches!(token, TokenTree::Punct(punct) if punct.as_char() == sign);
        let ends = match &token {
            TokenTree::Group(attribute) if after_hash => {
                let words = attribute.stream().to_string().replace(' ', "");
                is_test |= ["cfg(test)", "test"].contains(&&words[..])
                    || words.starts_with("cfg(all(test,")
                    || words.ends_with("::test");
                false
            }
            TokenTree::Group(block) if block.delimiter() == Delimiter::Brace => {
                if !is_test && depth > 0 {
                    items.extend(items_in(block.stream(), depth - 1));
                }
                !tokens.peek().is_some_and(|next| is(next, ';'))
            }
            // An inner attribute belongs to no item.
            _ if after_hash && is(&token, '!') => tokens.next().is_some(),
            _ => is(&token, ';'),
        };
        after_hash = is(&token, '#');
        if ends {
            items.extend(is_test.then_some(first..bytes.end));
            (start, is_test) = (None, false);
        }
    }
    items
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn source_and_tests_are_exchanged_apart() {
        let file = |example: u8, source: u8, test: u8| {
            format!(
                "//! é\n/// assert!({example});\n/// x\nfn f() {{ \"}}\"; {source} }}\n#[cfg(test)]\nuse a::{{b}};\n#[cfg(test)]\nmod tests {{ {test} }}\n"
            )
        };
        let (base, patched) = (file(1, 1, 1), file(2, 2, 2));
        let hunks = [2, 4, 8].map(|line| Hunk { removed: line..line + 1, added: line..line + 1 });
        let versions = Versions { base: &base, patched: &patched, hunks: &hunks };
        assert_eq!((versions.without_fix(), versions.base_tests()), (file(2, 1, 2), file(1, 2, 1)));
        assert_eq!((1..=8).filter(|&line| !test_lines(&base, 0)(line)).collect::<Vec<_>>(), [4]);
    }

    #[test]
    fn a_first_test_module_is_added_to_the_base_and_left_out_of_its_tests() {
        let (base, patched) = ("fn f() {}\n", "fn g() {}\n#[test]\nfn t() {}\n");
        let versions = Versions { base, patched, hunks: &[Hunk { removed: 1..2, added: 1..4 }] };
        assert_eq!(
            (&versions.without_fix()[..], &versions.base_tests()[..]),
            ("fn f() {}\n\n#[test]\nfn t() {}\n", "fn g() {}\n\n")
        );
    }
}
