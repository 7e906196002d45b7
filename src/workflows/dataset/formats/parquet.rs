//! Parquet files as JSON records.

use std::{fs::File, sync::Arc};

use anyhow::{Context, Result};
use parquet::{
    basic::Compression,
    data_type::{ByteArray, ByteArrayType},
    file::{properties::WriterProperties, reader::SerializedFileReader, writer::SerializedFileWriter},
    schema::parser::parse_message_type,
};
use serde_json::{Map, Value};

pub const MAGIC: &[u8] = b"PAR1";

pub async fn read(file: File) -> Result<Vec<Value>> {
    // The reader panics at some damage, which a thread of its own turns into an error.
    let read = || SerializedFileReader::new(file)?.into_iter().map(|row| Ok(row?.to_json_value())).collect();
    tokio::task::spawn_blocking(read).await?
}

/// Each record has the same fields, and each field is text or a list of texts.
pub fn write(records: &[Map<String, Value>]) -> Result<Vec<u8>> {
    let first = records.first().context("there is no task to write")?;
    let columns = first.iter().map(|(name, value)| match value.is_array() {
        true => {
            format!("required group {name} (LIST) {{ repeated group list {{ required binary element (STRING); }} }}")
        }
        false => format!("required binary {name} (STRING);"),
    });
    let schema = parse_message_type(&format!("message schema {{ {} }}", columns.collect::<String>()))?;
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let mut file = SerializedFileWriter::new(vec![], Arc::new(schema), Arc::new(properties))?;
    let mut group = file.next_row_group()?;
    for (name, sample) in first {
        let (mut texts, mut is_defined, mut continues) = (vec![], vec![], vec![]);
        for value in records.iter().map(|record| &record[name]) {
            let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
            texts.extend(items.iter().map(|item| ByteArray::from(item.as_str().unwrap_or_default())));
            // An empty list takes one place too.
            for place in 0..items.len().max(1) {
                is_defined.push(i16::from(!items.is_empty()));
                continues.push(i16::from(place > 0));
            }
        }
        let [is_defined, continues] = [&is_defined, &continues].map(|levels| sample.is_array().then_some(&levels[..]));
        let mut column = group.next_column()?.context("the schema lacks a column")?;
        column.typed::<ByteArrayType>().write_batch(&texts, is_defined, continues)?;
        column.close()?;
    }
    group.close()?;
    Ok(file.into_inner()?)
}
