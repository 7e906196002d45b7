//! Keeping credentials out of what is stored and logged: this process's own, and any of a well-known shape.

use std::{
    borrow::Cow,
    cmp::Reverse,
    sync::{LazyLock, RwLock},
};

use regex::{Captures, Regex};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

/// No repository has a use of its own for it, so a patch that adds it has overwritten what it stands for.
pub const MARK: &str = concat!("[redacted by ", "agent-fix]");
/// A shorter one, such as the password `postgres`, would also be an ordinary word in somebody's code.
const SHORTEST_OWN: usize = 12;

/// One list for the process, since its log is one too. Longest first, as one may hold another.
static OWN: RwLock<Vec<String>> = RwLock::new(vec![]);

/// A pattern for the tokens whose makers give them a known shape.
pub const TOKEN_SHAPES: &str = r"(?x-u:
    gh[pousr]_[\w.-]{29,}[\w-] | github_pat_\w{22,} | sk-(?:ant|proj|svcacct|admin|or)-[\w-]{20,} | sk-[0-9A-Za-z]{32,}
    | lsv2_(?:pt|sk)_\w{32,} | AKIA[0-9A-Z]{16}\b | xox[abp]-[0-9]{8}[\w-]* | npm_[0-9A-Za-z]{36} | pypi-AgE[\w-]{20,} )";

/// What stands before a token is kept. It may be an escape, since JSON and logs hold those.
static TOKEN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(&format!(r"((?-u:\b)|\\[nrt]){TOKEN_SHAPES}")).expect("a valid pattern"));

/// To the end of the text, if that was cut. Code that only names the header has no line of a key after it.
static KEY_BLOCK: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY[ -~\s]{0,160}?[0-9A-Za-z+/]{64}.*?(?:-----END|\z)")
        .expect("a valid pattern")
});

/// Only these go, so that the quotes, line numbers and escapes around a key stay whole.
static KEY_LINE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(\\.)|[0-9A-Za-z+/]{40,}=*").expect("a valid pattern"));

pub fn learn(secret: &str) {
    let mut own = OWN.write().expect("no holder panics");
    if secret.len() >= SHORTEST_OWN && !own.iter().any(|known| known == secret) {
        own.push(secret.into());
        own.sort_by_key(|secret| Reverse(secret.len()));
    }
}

pub fn redact(text: &str) -> Cow<'_, str> {
    let mut text = Cow::from(text);
    for secret in OWN.read().expect("no holder panics").iter() {
        if text.contains(secret) {
            text = text.replace(secret, MARK).into();
        }
    }
    // Documentation's own keys are no secret, and fixtures are full of them.
    let token =
        |found: &Captures| if found[0].ends_with("EXAMPLE") { found[0].into() } else { format!("{}{MARK}", &found[1]) };
    if let Cow::Owned(changed) = TOKEN.replace_all(&text, token) {
        text = changed.into();
    }
    let line = |found: &Captures| found.get(1).map_or(MARK, |escape| escape.as_str()).to_owned();
    let block = |found: &Captures| KEY_LINE.replace_all(&found[0], line).into_owned();
    if let Cow::Owned(changed) = KEY_BLOCK.replace_all(&text, block) {
        text = changed.into();
    }
    text
}

/// The same value, with every text in it redacted.
pub fn redacted<T: Serialize + DeserializeOwned>(value: T) -> serde_json::Result<T> {
    let mut json = serde_json::to_value(&value)?;
    if redact_within(&mut json) { serde_json::from_value(json) } else { Ok(value) }
}

/// Returns whether anything changed.
fn redact_within(json: &mut Value) -> bool {
    let any = |changed: bool, part: &mut Value| redact_within(part) | changed;
    match json {
        Value::String(text) => match redact(text) {
            Cow::Owned(changed) => std::mem::replace(text, changed) != *text,
            Cow::Borrowed(_) => false,
        },
        Value::Array(items) => items.iter_mut().fold(false, any),
        Value::Object(fields) if !is_sealed(fields) => fields.values_mut().fold(false, any),
        _ => false,
    }
}

/// A provider refuses its own signed or encrypted reasoning if a byte of it has changed.
fn is_sealed(fields: &serde_json::Map<String, Value>) -> bool {
    let kind = fields.get("type").and_then(Value::as_str);
    matches!(kind, Some("thinking" | "redacted_thinking" | "reasoning")) || fields.contains_key("thought_signature")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_shape_goes_whole_and_what_is_around_it_stays() {
        let body = "a1B2".repeat(12);
        for token in [
            format!("ghp_{body}"),
            format!("ghs_123456_eyJ{body}.eyJ-{body}._{body}-"),
            format!("github_pat_11A_{body}"),
            format!("sk-ant-api03-{body}-AA"),
            format!("sk-proj-{body}_x"),
            format!("sk-{body}"),
        ] {
            for around in ["{}", "key='{}'", "Use {}.", r#"{"a":"one\n{}\n"}"#, "é{}é", "https://x:{}@host"] {
                assert_eq!(redact(&around.replace("{}", &token)), around.replace("{}", MARK));
            }
        }
    }

    #[test]
    fn ordinary_code_is_left_alone() {
        learn("postgres");
        let hash = "0123456789abcdef".repeat(4);
        for text in [
            "highs_and_lows_of_every_day_of_the_whole_year",
            "task-proj-with-a-name-that-goes-on-and-on",
            "postgres://postgres:postgres@localhost ghp_short",
            "if line == '-----BEGIN PRIVATE KEY-----': read_the_private_key_from_its_file()",
            &hash,
            "AKIAIOSFODNN7EXAMPLE",
            "-----BEGIN PRIVATE KEY in src/main/java/com/example/security/PemKeyLoader.java",
        ] {
            assert_eq!(redact(text), text);
        }
    }

    #[test]
    fn a_private_key_loses_its_lines_however_it_is_shown() {
        let (line, after) = ("Ab+/".repeat(16), "f".repeat(40));
        for joint in ["\n", "\r\n", "\\n", "\n12\t", "\"\n  \""] {
            let key = |line| {
                ["-----BEGIN RSA PRIVATE KEY-----", line, line, "-----END RSA PRIVATE KEY-----", &after].join(joint)
            };
            assert_eq!(redact(&key(&line)), key(MARK));
        }
        let cut = |line| format!("-----BEGIN OPENSSH PRIVATE KEY-----\n{line}\n[…]");
        assert_eq!(redact(&cut(&line[..])), cut(MARK));
    }

    #[test]
    fn an_own_secret_goes_from_any_depth_but_signed_reasoning_keeps_its_bytes() {
        learn("correct horse battery");
        let reply =
            |said: &str| json!([{ "type": "thinking", "thinking": "correct horse battery" }, { "a": [1, said, said] }]);
        assert_eq!(redacted(reply("a correct horse battery!")).unwrap(), reply(&format!("a {MARK}!")));
    }
}
