//! The schema at each version, where a version is a count of migrations.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use sqlx::{
    AnyConnection, Connection, SqlSafeStr,
    migrate::{MigrateError, Migration, MigrationType, Migrator},
};

use super::{Dialect, MIGRATIONS};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Table {
    pub name: String,
    pub columns: Vec<String>,
}

impl Table {
    pub fn column_list(&self) -> String {
        self.columns.iter().map(|column| format!("\"{column}\"")).collect::<Vec<_>>().join(", ")
    }
}

pub async fn migrate(connection: &mut AnyConnection, dialect: Dialect, version: usize) -> Result<(), MigrateError> {
    let migrations = (1..).zip(&MIGRATIONS[..version]).map(|(version, &(name, sqlite, postgres))| {
        let sql = if dialect == Dialect::Sqlite { sqlite } else { postgres };
        Migration::new(version, name.into(), MigrationType::Simple, sql.into_sql_str(), false)
    });
    Migrator::with_migrations(migrations.collect()).run_direct(None, connection, false).await
}

/// 0 for a database that agent-fix has never opened.
pub async fn version(connection: &mut AnyConnection, dialect: Dialect) -> Result<usize> {
    let log = sqlx::query(match dialect {
        Dialect::Sqlite => "SELECT 1 FROM sqlite_schema WHERE name = '_sqlx_migrations'",
        Dialect::Postgres => "SELECT 1 WHERE to_regclass('_sqlx_migrations') IS NOT NULL",
    });
    if log.fetch_optional(&mut *connection).await?.is_none() {
        return Ok(0);
    }
    let latest = sqlx::query_scalar("SELECT COALESCE(MAX(version), 0) FROM _sqlx_migrations");
    let latest: i64 = latest.fetch_one(connection).await?;
    Ok(latest.try_into()?)
}

/// Each comes after those that it refers to.
///
/// They are read from a database that the migrations make in memory. A real one may also hold tables of an extension
/// or of another program, which are not ours to copy.
pub async fn tables(version: usize) -> Result<Vec<Table>> {
    let mut model = AnyConnection::connect("sqlite::memory:").await?;
    migrate(&mut model, Dialect::Sqlite, version).await?;
    let names = sqlx::query_scalar(
        "SELECT name FROM sqlite_schema
        WHERE type = 'table' AND name NOT GLOB 'sqlite_*' AND name <> '_sqlx_migrations' ORDER BY name",
    );
    let names: Vec<String> = names.fetch_all(&mut model).await?;
    let mut unplaced = vec![];
    for name in names {
        let columns = sqlx::query_scalar("SELECT name FROM pragma_table_info($1) ORDER BY cid").bind(&name);
        let parents = sqlx::query_scalar(r#"SELECT "table" FROM pragma_foreign_key_list($1)"#).bind(&name);
        let parents: Vec<String> = parents.fetch_all(&mut model).await?;
        unplaced.push((Table { columns: columns.fetch_all(&mut model).await?, name }, parents));
    }
    let mut tables: Vec<Table> = vec![];
    while !unplaced.is_empty() {
        let is_placed = |parent: &String| tables.iter().any(|table| table.name == *parent);
        let next = unplaced.iter().position(|(_, parents)| parents.iter().all(is_placed));
        tables.push(unplaced.remove(next.context("the tables refer to each other in a circle")?).0);
    }
    Ok(tables)
}
