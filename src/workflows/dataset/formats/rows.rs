//! Records from JSON, JSON Lines or Parquet, each with its place in the file. The content tells which it is.

use std::{fs::File, io::Read, path::Path};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value, value::RawValue};

use super::parquet;
use crate::base::text;

const MAX_FILE_BYTES: u64 = 1 << 30;
const ID: &str = "instance_id";

pub struct Row<T> {
    /// For people, such as "line 3".
    pub place: String,
    pub line: Option<usize>,
    pub id: Option<String>,
    /// Or what is wrong with it.
    pub content: Result<T, String>,
}

/// One record. A field that is null is absent.
pub struct Fields(pub Map<String, Value>);

impl Row<Fields> {
    pub(super) fn new(place: String, line: Option<usize>, value: Result<Value, String>) -> Self {
        let content = value.and_then(|value| match value {
            Value::Object(fields) => Ok(Fields(fields)),
            _ => Err("it is not an object with named fields".into()),
        });
        let id = content.as_ref().ok().and_then(|fields| fields.required(ID).ok());
        Self { place, line, id: id.map(|id| text::headline(&id, 200)), content }
    }

    pub fn parse<T>(self, parse: impl Fn(&Fields) -> Result<T>) -> Row<T> {
        let Self { place, line, id, content } = self;
        Row { place, line, id, content: content.and_then(|fields| parse(&fields).map_err(|error| error.to_string())) }
    }
}

impl Fields {
    pub fn get(&self, name: &str) -> Option<&Value> {
        let in_any_case = || self.0.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value);
        self.0.get(name).or_else(in_any_case).filter(|value| !value.is_null())
    }

    /// Exactly as written, since a patch must never be trimmed. Empty when absent.
    pub fn text(&self, name: &str) -> Result<String> {
        match self.get(name) {
            None => Ok(String::new()),
            Some(Value::String(text)) => Ok(text.clone()),
            Some(Value::Number(number)) => Ok(number.to_string()),
            Some(_) => bail!("`{name}` is not text"),
        }
    }

    pub fn required(&self, name: &str) -> Result<String> {
        Some(self.text(name)?).filter(|text| !text.trim().is_empty()).with_context(|| format!("it has no `{name}`"))
    }

    /// An array, or a string that holds one.
    pub fn list(&self, name: &str) -> Result<Vec<String>> {
        let list = match self.get(name) {
            None => Ok(vec![]),
            Some(Value::String(text)) if text.trim().is_empty() => Ok(vec![]),
            Some(Value::String(text)) => serde_json::from_str(text),
            Some(other) => serde_json::from_value(other.clone()),
        };
        list.ok().with_context(|| format!("`{name}` is neither a JSON array of strings nor a string that holds one"))
    }
}

pub async fn read(path: &Path, what: &str) -> Result<Vec<Row<Fields>>> {
    let unreadable = || format!("cannot read the {what} {}; check the path", path.display());
    let (file, mut bytes) = (File::open(path).with_context(unreadable)?, vec![]);
    if file.metadata()?.len() <= MAX_FILE_BYTES {
        (&file).take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes).with_context(unreadable)?;
    }
    let size = file.metadata()?.len().max(bytes.len() as u64);
    ensure!(size <= MAX_FILE_BYTES, "{} is larger than the limit of 1 GiB; split it", path.display());
    if bytes.starts_with(parquet::MAGIC) {
        let records = parquet::read(file)
            .await
            .with_context(|| format!("cannot read {} as Parquet, plain or packed by Snappy or zstd", path.display()))?;
        let row = |(number, record)| Row::new(format!("row {number}"), Some(number), Ok(record));
        return Ok((1..).zip(records).map(row).collect());
    }
    let (content, _, is_damaged) = encoding_rs::UTF_8.decode(&bytes);
    from_json(&content, is_damaged)
        .with_context(|| format!("cannot read {} as JSON, JSON Lines or Parquet", path.display()))
}

/// Reads one value after another. After a broken one it goes on at the next line.
fn from_json(content: &str, is_damaged: bool) -> Result<Vec<Row<Fields>>> {
    let ends: Vec<_> = content.match_indices('\n').map(|(at, _)| at).collect();
    let offset = |part: &str| part.as_ptr() as usize - content.as_ptr() as usize;
    let line_of = |part: &str| ends.partition_point(|end| *end < offset(part)) + 1;
    let row = |part: &str, value: Result<Value, String>| {
        let is_garbled = is_damaged && part.contains(char::REPLACEMENT_CHARACTER);
        let value = if is_garbled { Err("it is not UTF-8; save the file as UTF-8".into()) } else { value };
        Row::new(format!("line {}", line_of(part)), Some(line_of(part)), value)
    };
    let cause = |error: serde_json::Error| error.to_string().split(" at line ").next().unwrap_or_default().to_owned();
    let parsed = |part: &str| serde_json::from_str::<Value>(part).map_err(cause);

    let (mut rows, mut rest, mut has_fault) = (vec![], content.trim_start(), false);
    while !rest.is_empty() {
        let line_end = ends.get(line_of(rest) - 1).map_or(rest.len(), |end| end - offset(rest));
        let (first_line, next_lines) = rest.split_at(line_end);
        // Otherwise each of many unclosed lines would be read to the end of the file.
        let scope = if has_fault { first_line } else { rest };
        match serde_json::Deserializer::from_str(scope).into_iter::<&RawValue>().next().context("it ends early")? {
            Ok(raw) => {
                let raw = raw.get();
                let is_only = rows.is_empty() && rest[raw.len()..].trim().is_empty();
                match parsed(raw) {
                    Ok(Value::Array(items)) if is_only => {
                        let parts: Vec<&RawValue> = serde_json::from_str(raw)?;
                        rows.extend(parts.into_iter().zip(items).map(|(part, item)| row(part.get(), Ok(item))));
                    }
                    Ok(Value::Object(by_id)) if is_only && by_id.values().all(Value::is_object) => {
                        let parts: std::collections::HashMap<String, &RawValue> = serde_json::from_str(raw)?;
                        for (id, mut item) in by_id {
                            item.as_object_mut().map(|fields| fields.entry(ID).or_insert(id.clone().into()));
                            rows.push(row(parts[&id].get(), Ok(item)));
                        }
                    }
                    value => rows.push(row(raw, value)),
                }
                rest = &rest[raw.len()..];
            }
            // In one value that spans the file, nothing after a fault can be trusted.
            Err(error) if rows.is_empty() && (rest.starts_with('[') || first_line.trim() == "{") => {
                bail!("line {}: {}", line_of(rest) + error.line().saturating_sub(1), cause(error))
            }
            Err(error) => {
                let error = serde_json::from_str::<Value>(first_line).err().unwrap_or(error);
                let column = error.column();
                rows.push(row(first_line, Err(format!("it is not valid JSON: {} at column {column}", cause(error)))));
                (rest, has_fault) = (next_lines, true);
            }
        }
        rest = rest.trim_start();
    }
    match rows.first() {
        Some(Row { place, content: Err(cause), .. }) if rows.iter().all(|row| row.content.is_err()) => {
            bail!("{place}: {cause}")
        }
        _ => Ok(rows),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rows(content: &str) -> Vec<String> {
        let describe = |row: Row<_>| format!("{} {}", row.place, row.id.or(row.content.err()).unwrap());
        from_json(content, true)
            .map_or_else(|error| vec![error.to_string()], |rows| rows.into_iter().map(describe).collect())
    }

    #[test]
    fn every_shape_gives_its_rows_with_their_lines() {
        for content in [
            "\n{\"instance_id\": \"a\"}\r\n{\"Instance_ID\": \"b\"}\r\n\r\n",
            "[\n{\"instance_id\": \"a\"},\n{\"instance_id\":\n\"b\"}]",
            "{\n\"a\": {},\n\"ignored\": {\"instance_id\": \"b\"}}",
        ] {
            assert_eq!(rows(content), ["line 2 a", "line 3 b"], "{content}");
        }
    }

    #[test]
    fn a_bad_line_costs_only_itself() {
        let deep = "[".repeat(200) + &"]".repeat(200);
        let content = format!("{{\"patch\":\n{{\"instance_id\": \"a\"}}\n[1]\n{{\"x\": \"\u{fffd}\"}}\n{deep}");
        let expected = [
            "line 1 it is not valid JSON: EOF while parsing a value at column 9",
            "line 2 a",
            "line 3 it is not an object with named fields",
            "line 4 it is not UTF-8; save the file as UTF-8",
            "line 5 recursion limit exceeded",
        ];
        assert_eq!(rows(&content), expected);
        assert_eq!(rows("[\n{},\n]"), ["line 3: expected value"]);
    }
}
