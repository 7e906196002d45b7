//! Markdown as its readers see it. What a page hides, a maintainer has not vetted, so the agent is not given it.

use std::sync::LazyLock;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use regex::Regex;

use crate::base::text;

const UNSHOWN: &str = "(?:script|style|template|svg|math|noscript|video|rp)";

static UNSHOWN_TAG: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(&format!(r"(?i)^</?{UNSHOWN}\b")).expect("a valid pattern"));

/// A comment, an element whose content is not shown, or any tag with its attributes. Each may be left open.
static MARKUP: LazyLock<Regex> = LazyLock::new(|| {
    let unshown = format!(r"<{UNSHOWN}\b.*?(?:</{UNSHOWN}>|$)");
    Regex::new(&format!(r#"(?is)<!--.*?(?:-->|$)|{unshown}|<[/!?a-z](?:"[^"]*"|'[^']*'|[^>])*>?"#))
        .expect("a valid pattern")
});

#[derive(Default)]
pub struct Shown {
    pub text: String,
    /// Where the author's own lines of prose begin: not in a quote, a list, a table or code.
    pub line_starts: Vec<usize>,
    pub has_quote: bool,
}

/// Built up from what is shown, so that whatever else Markdown can carry is left behind: comments, attributes,
/// alternative texts, titles, addresses, link definitions and footnotes. In code, invisible characters are spelled out.
pub fn read(markdown: &str) -> Shown {
    let (mut shown, mut open, mut html) = (Shown::default(), Vec::<TagEnd>::new(), String::new());
    let options = Options::ENABLE_TABLES | Options::ENABLE_TASKLISTS | Options::ENABLE_FOOTNOTES;
    let (mut in_unshown, mut hiders) = (false, 0);
    for (event, range) in Parser::new_ext(markdown, options).into_offset_iter() {
        let is_hidden = in_unshown || hiders > 0;
        hiders += i32::from(matches!(event, Event::Start(Tag::Image { .. } | Tag::FootnoteDefinition(_))));
        hiders -= i32::from(matches!(event, Event::End(TagEnd::Image | TagEnd::FootnoteDefinition)));
        shown.has_quote |= matches!(event, Event::Start(Tag::BlockQuote(_)));
        match &event {
            Event::Start(tag) => open.push(tag.to_end()),
            Event::End(_) => drop(open.pop()),
            Event::InlineHtml(tag) if UNSHOWN_TAG.is_match(tag) => in_unshown = !tag.starts_with("</"),
            _ => {}
        }
        let (text, source) = (&mut shown.text, &markdown[range]);
        let begins_line = matches!(event, Event::Start(Tag::Paragraph) | Event::SoftBreak | Event::HardBreak);
        match event {
            _ if is_hidden => {}
            Event::Text(code) if open.ends_with(&[TagEnd::CodeBlock]) => *text += &text::with_invisible_shown(&code),
            Event::Text(words) => *text += &text::without_invisible(&words),
            Event::Code(code) => text.extend(["`", &text::with_invisible_shown(&code), "`"]),
            Event::Html(line) => html += &line,
            Event::End(TagEnd::HtmlBlock) => {
                text.extend([
                    text::without_invisible(&MARKUP.replace_all(&std::mem::take(&mut html), "")).trim(),
                    "\n\n",
                ]);
            }
            Event::Start(Tag::Image { .. }) => *text += "[image]",
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(kind))) if &*kind == "suggestion" => {
                *text += "```suggestion\n"
            }
            Event::Start(Tag::CodeBlock(_)) => *text += "```\n",
            Event::End(TagEnd::CodeBlock) => *text += "```\n\n",
            // As typed, since `__init__` is rarely meant as bold.
            Event::Start(Tag::Emphasis) | Event::End(TagEnd::Emphasis) => *text += &source[..1],
            Event::Start(Tag::Strong) | Event::End(TagEnd::Strong) => *text += &source[..2],
            Event::Start(Tag::Heading { level, .. }) => text.extend([&"#".repeat(level as usize)[..], " "]),
            Event::Start(Tag::BlockQuote(_)) => *text += "> ",
            Event::Start(Tag::Item) => *text += if text.is_empty() || text.ends_with('\n') { "- " } else { "\n- " },
            Event::TaskListMarker(is_done) => *text += if is_done { "[x] " } else { "[ ] " },
            Event::End(TagEnd::TableCell) => *text += " | ",
            Event::End(TagEnd::Paragraph | TagEnd::Heading(_) | TagEnd::List(_)) => *text += "\n\n",
            Event::SoftBreak | Event::HardBreak | Event::End(TagEnd::TableRow | TagEnd::TableHead) => *text += "\n",
            _ => {}
        }
        in_unshown &= !open.is_empty();
        if begins_line && !is_hidden && open == [TagEnd::Paragraph] {
            shown.line_starts.push(shown.text.len());
        }
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_page_hides_is_left_out() {
        for hidden in [
            "a <!-- HIDDEN --> b",
            "<!--\n\nHIDDEN\n\n",
            "<div title='>HIDDEN'>\na <!-- HIDDEN --></div>",
            "![HIDDEN *HIDDEN*](x \"HIDDEN\") <img alt=\"HIDDEN\">",
            "[a](HIDDEN 'HIDDEN')",
            "[//]: # (HIDDEN)\n[//]: # (HIDDEN)",
            "```HIDDEN\na\n```",
            "|a|\n|-|\n|b|HIDDEN|",
            "<script>HIDDEN</script>",
            "a <svg>HIDDEN</svg> b\n\n[^note]: all HIDDEN here",
            "a\u{e0048}\u{200b}&#xE0049;",
        ] {
            let text = read(hidden).text;
            assert!(!text.contains("HIDDEN") && text.is_ascii(), "{hidden} gave {text}");
        }
    }

    #[test]
    fn what_it_shows_is_kept() {
        let issue = "## In __init__.py\n\n- [x] one\n- `<!-- two -->`\n\n```html\n<b>\u{200b}</b>\n```\n<details>more</details>";
        let expected = "## In __init__.py\n\n- [x] one\n- `<!-- two -->`\n\n```\n<b>⟦U+200B⟧</b>\n```\n\nmore\n\n";
        assert_eq!(read(issue).text, expected);
    }
}
