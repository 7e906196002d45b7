//! Backups: every row as it stood at one moment, in a form that either database can take.

mod file;
mod restore;

pub use restore::restore;

use std::{
    collections::BTreeMap,
    io::{Read, Write},
    mem,
};

use anyhow::{Result, bail, ensure};
use futures_util::TryStreamExt;
use jiff::Timestamp;
use serde::Serialize;
use sqlx::{
    AnyConnection, AssertSqlSafe, Connection, Row, ValueRef,
    any::{AnyRow, AnyTypeInfoKind},
};

use self::file::{Cell, DAMAGED, Reader, Record, Writer};
use super::{
    Address, Dialect, MIGRATIONS, NEWER, cannot_open, now,
    schema::{self, Table},
};
use crate::base::config::Settings;

/// A record of rows ends when it reaches either of these, and becomes one `INSERT`.
const RECORD_BYTES: usize = 1 << 20;
const RECORD_CELLS: usize = 1000;

#[derive(Debug, Serialize)]
pub struct Contents {
    pub taken_at: Timestamp,
    /// How many migrations the database had had.
    pub schema: usize,
    /// The number of rows in each.
    pub tables: BTreeMap<String, usize>,
}

/// It only reads, so it holds up no writer, and leaves an older release's database as that release needs it.
pub async fn backup(settings: &Settings, out: impl Write) -> Result<Contents> {
    copy_out(&Address::of(settings)?, out).await
}

/// Reads a backup to its end, without a database.
pub async fn check(input: impl Read) -> Result<Contents> {
    let mut source = Source::open(input).await?;
    while source.next_rows()?.is_some() {}
    Ok(source.contents)
}

async fn copy_out(address: &Address, out: impl Write) -> Result<Contents> {
    let mut connection = address.look().await?;
    let begin = connection.begin_with(match address.dialect {
        Dialect::Sqlite => "BEGIN",
        Dialect::Postgres => "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL statement_timeout = 0",
    });
    let (mut snapshot, taken_at) = (begin.await?, now());
    let version = schema::version(&mut snapshot, address.dialect).await.map_err(cannot_open)?;
    ensure!(version > 0, "there is no database to back up; check AGENT_FIX_DATA or AGENT_FIX_DATABASE_URL");
    ensure!(version <= MIGRATIONS.len(), NEWER);

    let (mut writer, mut tables) = (Writer::new(out)?, BTreeMap::new());
    let migrations = MIGRATIONS[..version].iter().map(|(name, ..)| name.to_string()).collect();
    writer.write(&Record::Start { taken_at, migrations })?;
    for table in schema::tables(version).await? {
        tables.insert(table.name.clone(), copy_table(&mut snapshot, table, &mut writer).await?);
    }
    writer.write(&Record::End)?;
    Ok(Contents { taken_at: Timestamp::from_millisecond(taken_at)?, schema: version, tables })
}

async fn copy_table(snapshot: &mut AnyConnection, table: Table, writer: &mut Writer<impl Write>) -> Result<usize> {
    let select = format!("SELECT {} FROM \"{}\"", table.column_list(), table.name);
    writer.write(&Record::Table(table))?;
    let mut rows = sqlx::query(AssertSqlSafe(select)).fetch(snapshot);
    let (mut record, mut bytes, mut count) = (vec![], 0, 0);
    while let Some(row) = rows.try_next().await? {
        let cells = (0..row.len()).map(|column| cell(&row, column)).collect::<Result<Vec<_>>>()?;
        (bytes, count) = (bytes + cells.iter().map(size).sum::<usize>(), count + 1);
        record.push(cells);
        if bytes >= RECORD_BYTES || record.len() * row.len() >= RECORD_CELLS {
            writer.write(&Record::Rows(mem::take(&mut record)))?;
            bytes = 0;
        }
    }
    if !record.is_empty() {
        writer.write(&Record::Rows(record))?;
    }
    Ok(count)
}

fn cell(row: &AnyRow, column: usize) -> Result<Cell> {
    use AnyTypeInfoKind::*;
    let value = row.try_get_raw(column)?;
    Ok(match value.type_info().kind() {
        _ if value.is_null() => Cell::Null,
        SmallInt | Integer | BigInt => Cell::Integer(row.try_get(column)?),
        Double => Cell::Real(row.try_get(column)?),
        Text => Cell::Text(row.try_get(column)?),
        Blob => Cell::Bytes(row.try_get(column)?),
        kind @ (Null | Bool | Real) => bail!("a column is of type {kind:?}, which the two databases do not share"),
    })
}

fn size(cell: &Cell) -> usize {
    match cell {
        Cell::Text(text) => text.len(),
        Cell::Bytes(bytes) => bytes.len(),
        Cell::Null | Cell::Integer(_) | Cell::Real(_) => 8,
    }
}

/// A backup that is being read, and held against the schema that it claims.
struct Source<R> {
    reader: Reader<R>,
    /// Those still to come.
    expected: Vec<Table>,
    table: Option<Table>,
    contents: Contents,
}

impl<R: Read> Source<R> {
    async fn open(input: R) -> Result<Self> {
        let mut reader = Reader::new(input)?;
        let Record::Start { taken_at, migrations } = reader.read()? else { bail!(DAMAGED) };
        let known = MIGRATIONS.iter().map(|(name, ..)| *name).take(migrations.len());
        ensure!(known.eq(&migrations), file::NEWER);
        let (taken_at, schema) = (Timestamp::from_millisecond(taken_at)?, migrations.len());
        sqlx::any::install_default_drivers();
        let contents = Contents { taken_at, schema, tables: BTreeMap::new() };
        Ok(Self { reader, expected: schema::tables(schema).await?, table: None, contents })
    }

    /// Nothing once all of the file has proved sound.
    fn next_rows(&mut self) -> Result<Option<(Table, Vec<Vec<Cell>>)>> {
        loop {
            match (self.reader.read()?, &self.table) {
                (Record::Table(table), _) if self.expected.contains(&table) => {
                    self.expected.retain(|expected| *expected != table);
                    self.contents.tables.insert(table.name.clone(), 0);
                    self.table = Some(table);
                }
                (Record::Rows(rows), Some(table)) if rows.iter().all(|row| row.len() == table.columns.len()) => {
                    *self.contents.tables.entry(table.name.clone()).or_default() += rows.len();
                    return Ok(Some((table.clone(), rows)));
                }
                (Record::End, _) if self.expected.is_empty() => return Ok(None),
                _ => bail!(DAMAGED),
            }
        }
    }
}
