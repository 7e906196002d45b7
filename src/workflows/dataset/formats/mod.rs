//! Other tools' files: SWE-bench's data sets and Harbor's task folders.

pub mod harbor;
mod harness;
mod parquet;
mod rows;
pub mod swe_bench;

pub use rows::{Fields, Row, read};

use std::{collections::HashMap, path::Path};

use anyhow::{Result, ensure};

use super::Candidate;

/// The candidates in a SWE-bench file or a folder of Harbor tasks. A bad row is one with a reason for content.
pub async fn candidates(path: &Path) -> Result<Vec<Row<Candidate>>> {
    let rows = if path.is_dir() { harbor::read(path)? } else { read(path, "data set").await? };
    ensure!(!rows.is_empty(), "{} holds no task", path.display());
    let mut rows: Vec<_> = rows.into_iter().map(|row| row.parse(swe_bench::candidate)).collect();
    let mut taken = HashMap::new();
    for row in &mut rows {
        let Ok(candidate) = &row.content else { continue };
        let first = taken.entry(candidate.draft.id.clone()).or_insert(row.place.clone());
        if *first != row.place {
            row.content = Err(format!("{first} has the same id"));
        }
    }
    Ok(rows)
}
