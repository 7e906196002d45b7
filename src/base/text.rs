//! Reading and shortening text.

use std::{borrow::Cow, fs::File, io::Read, path::Path, sync::LazyLock};

use anyhow::{Context, Result, ensure};
use regex::Regex;

/// UTF-8, unless a byte-order mark says UTF-16.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// For a file that a person wrote.
pub fn read(path: &Path, what: &str) -> Result<String> {
    read_up_to(path, what, 16)
}

/// A pipe or a device has no length, so the limit holds for what is read too.
pub fn read_up_to(path: &Path, what: &str, megabytes: u64) -> Result<String> {
    let (name, limit, mut bytes) = (path.display(), megabytes << 20, vec![]);
    let size = File::open(path).and_then(|file| match file.metadata()?.len() {
        size if size > limit => Ok(size),
        _ => file.take(limit + 1).read_to_end(&mut bytes).map(|size| size as u64),
    });
    let size = size.with_context(|| format!("cannot read the {what} {name}; check the path"))?;
    ensure!(size <= limit, "the {what} {name} is larger than the limit of {megabytes} MiB; shorten or split it");
    Ok(decode(&bytes).into_owned())
}

/// Keeps about `limit` bytes, from both ends, and says how much is missing.
pub fn clip(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return text.into();
    }
    let head = text.floor_char_boundary(limit / 2);
    let tail = text.ceil_char_boundary(text.len() - limit / 2);
    format!("{}{}{}", &text[..head], gap(tail - head), &text[tail..]).into()
}

pub fn gap(bytes: usize) -> String {
    format!("\n[… {bytes} bytes left out …]\n")
}

/// The start of `text` on one line, with nothing in it that a terminal would act on.
pub fn headline(text: &str, chars: usize) -> String {
    let mut words = text.split_whitespace().flat_map(|word| [' '].into_iter().chain(word.chars())).skip(1);
    let start: String = words.by_ref().filter(|c| !c.is_control()).take(chars).collect();
    if words.next().is_some() { start + "…" } else { start }
}

static TERMINAL_CODES: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f]").expect("a valid pattern"));

/// `text` without colours, or anything else that a terminal would act on.
pub fn printable(text: &str) -> String {
    TERMINAL_CODES.replace_all(text, "").into_owned()
}

/// Characters that take no room on a page, or reorder it.
static INVISIBLE: LazyLock<Regex> = LazyLock::new(|| {
    let controls = r"\x00-\x08\x0b-\x1f\x7f-\x9f\xad\x{34f}\x{61c}\x{115f}\x{1160}\x{17b4}\x{17b5}\x{180b}-\x{180f}";
    let formats = r"\x{200b}-\x{200f}\x{2028}-\x{202e}\x{2060}-\x{206f}\x{3164}\x{fe00}-\x{fe0f}\x{feff}\x{ffa0}";
    Regex::new(&format!(r"[{controls}{formats}\x{{e0000}}-\x{{e0fff}}]+")).expect("a valid pattern")
});

pub fn without_invisible(text: &str) -> Cow<'_, str> {
    INVISIBLE.replace_all(text, "")
}

/// Spells out what a reader would not see.
pub fn with_invisible_shown(text: &str) -> Cow<'_, str> {
    INVISIBLE.replace_all(text, |run: &regex::Captures| {
        run[0].chars().map(|c| format!("⟦U+{:04X}⟧", u32::from(c))).collect::<String>()
    })
}

/// Cuts `text` into pieces of at most `limit` bytes, between lines where it can.
pub fn pieces(mut text: &str, limit: usize) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let most = text.floor_char_boundary(limit);
        let end = if most == text.len() { most } else { text[..most].rfind('\n').map_or(most, |end| end + 1) };
        let (piece, rest) = text.split_at(end);
        text = rest;
        Some(piece).filter(|piece| !piece.is_empty())
    })
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn duration(seconds: f64) -> String {
    match seconds.round() as u64 {
        ..10 => format!("{seconds:.1} s"),
        whole @ ..120 => format!("{whole} s"),
        whole => format!("{} min", (whole + 30) / 60),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clip_keeps_whole_characters_from_both_ends() {
        assert_eq!(clip("ééééé", 6), "é\n[… 6 bytes left out …]\né");
        assert_eq!(clip("short", 5), "short");
    }

    #[test]
    fn pieces_lose_nothing() {
        assert_eq!(pieces("a\nb\néééé", 5).collect::<Vec<_>>(), ["a\nb\n", "éé", "éé"]);
    }

    #[test]
    fn headline_is_one_harmless_line() {
        assert_eq!(headline("  a\n\tb\u{1b}[2J", 20), "a b[2J");
        assert_eq!(headline("abcdef", 3), "abc…");
    }
}
