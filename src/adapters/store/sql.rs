//! What the statements share.

use std::borrow::Cow;

use anyhow::Result;
use serde::{Serialize, de::DeserializeOwned};

use super::Dialect;

/// The rows of a query for one column of JSON.
pub async fn select<'c, T: DeserializeOwned>(
    from: impl sqlx::Executor<'c, Database = sqlx::Any>,
    sql: &'static str,
    keys: &[&str],
) -> Result<Vec<T>> {
    let query = keys.iter().fold(sqlx::query_scalar(sql), |query, key| query.bind(*key));
    let rows: Vec<String> = query.fetch_all(from).await?;
    rows.iter().map(|row| Ok(serde_json::from_str(row)?)).collect()
}

/// An entry as JSON, and those of its fields that have a column of their own.
pub fn with_fields<const N: usize>(entry: &impl Serialize, names: [&str; N]) -> Result<(String, [String; N])> {
    let entry = serde_json::to_value(entry)?;
    Ok((entry.to_string(), names.map(|name| storable(entry[name].as_str().unwrap_or_default()))))
}

/// PostgreSQL refuses text with a NUL in it.
pub fn storable(text: &str) -> String {
    text.replace('\0', "")
}

impl Dialect {
    /// For a statement with many parameters, which are bound in order. SQLite looks each numbered one up in a list of all.
    pub(super) fn placeholder(self, number: usize) -> Cow<'static, str> {
        match self {
            Self::Sqlite => "?".into(),
            Self::Postgres => format!("${number}").into(),
        }
    }

    /// `($1, $2), ($3, $4), …` for inserting many rows with one statement.
    pub(super) fn placeholders(self, rows: usize, columns: usize) -> String {
        let row = |row: usize| (1..=columns).map(|column| self.placeholder(row * columns + column)).collect::<Vec<_>>();
        (0..rows).map(|number| format!("({})", row(number).join(", "))).collect::<Vec<_>>().join(", ")
    }
}

/// The names are to be bound from the placeholder `first` on.
pub fn among(repositories: Option<&[&str]>, first: usize) -> String {
    let marks = |names: &[&str]| (first..first + names.len()).map(|number| format!(", ${number}")).collect::<String>();
    repositories.map_or("TRUE".into(), |names| format!("repository IN (NULL{})", marks(names)))
}
