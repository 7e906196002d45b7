//! The metrics as CSV, with the JSON's fields as columns.

use anyhow::Result;
use serde_json::{Value, json};

use super::{By, Metrics};
use crate::base::sheet::as_text;

impl Metrics {
    /// A row for each author's total, and then one for each group.
    pub fn csv(&self, by: &[By]) -> Result<Vec<u8>> {
        let totals = self.totals().map(|(author, summary)| (json!("total"), "", author, summary));
        let groups = by.iter().flat_map(|by| {
            self.groups(*by).iter().map(move |group| (json!(by), &group.name[..], group.author, &group.summary))
        });
        let mut csv = csv::Writer::from_writer(vec![]);
        for (number, (by, name, author, summary)) in totals.into_iter().chain(groups).enumerate() {
            let mut cells = vec![];
            flatten("", json!({ "by": by, "name": as_text(name), "author": author }), &mut cells);
            flatten("", json!(summary), &mut cells);
            if number == 0 {
                csv.write_record(cells.iter().map(|(column, _)| column))?;
            }
            csv.write_record(cells.iter().map(|(_, cell)| cell))?;
        }
        Ok(csv.into_inner()?)
    }
}

fn flatten(column: &str, value: Value, cells: &mut Vec<(String, String)>) {
    match value {
        Value::Object(fields) => {
            for (field, value) in fields {
                let inner = match (column, &field[..]) {
                    ("", only) | (only, "rate") => only.into(),
                    _ => format!("{column}_{field}"),
                };
                flatten(&inner, value, cells);
            }
        }
        Value::Null => cells.push((column.into(), String::new())),
        Value::String(text) => cells.push((column.into(), text)),
        number => cells.push((column.into(), number.to_string())),
    }
}
