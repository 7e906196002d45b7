//! Restoring, in one transaction: the backup's own schema, its rows, and then the migrations since.

use std::io::{BufReader, Read, Seek};

use anyhow::{Context, Result, ensure};
use sqlx::{AnyConnection, AssertSqlSafe, Connection, Executor, migrate::Migrate};

use super::{Contents, Source, copy_out, file::Cell};
use crate::{
    adapters::store::{
        Address, Dialect, MIGRATIONS, SQLITE_PRAGMAS, cannot_open,
        schema::{self, Table},
    },
    base::config::Settings,
};

pub async fn restore(settings: &Settings, input: impl Read) -> Result<Contents> {
    let mut source = Source::open(input).await?;
    let address = Address::of(settings)?;
    if copy_in(&address, &mut source).await? {
        return Ok(source.contents);
    }
    // The database is empty, but has had migrations that the rows have not. They catch up in another.
    let folder = tempfile::tempdir_in(settings.data_folder()?)?;
    let (interim, mut upgraded) = (Address::in_folder(folder.path())?, tempfile::tempfile_in(&folder)?);
    ensure!(copy_in(&interim, &mut source).await?, "a new database has had migrations");
    copy_out(&interim, &mut upgraded).await?;
    upgraded.rewind()?;
    let is_restored = copy_in(&address, &mut Source::open(BufReader::new(upgraded)).await?).await?;
    ensure!(is_restored, crate::adapters::store::NEWER);
    Ok(source.contents)
}

/// False, with nothing read or changed, when the database's schema is past the backup's.
async fn copy_in(address: &Address, source: &mut Source<impl Read>) -> Result<bool> {
    address.refuse_if_newer().await?;
    let mut connection = AnyConnection::connect(&address.url).await.map_err(cannot_open)?;
    let copied = copy_through(&mut connection, address.dialect, source).await;
    // This is when SQLite moves its log into the file.
    connection.close().await.ok();
    copied
}

async fn copy_through(
    connection: &mut AnyConnection,
    dialect: Dialect,
    source: &mut Source<impl Read>,
) -> Result<bool> {
    let (settings, begin) = match dialect {
        Dialect::Sqlite => (SQLITE_PRAGMAS, "BEGIN IMMEDIATE"),
        Dialect::Postgres => ("SET statement_timeout = 0", "BEGIN"),
    };
    connection.execute(settings).await.map_err(cannot_open)?;
    // Until the connection ends, a server that starts waits at its own migration.
    connection.lock().await?;
    let mut transaction = connection.begin_with(begin).await?;
    let (found, version) = (schema::version(&mut transaction, dialect).await?, source.contents.schema);
    ensure!(found <= MIGRATIONS.len(), crate::adapters::store::NEWER);
    refuse_if_used(&mut transaction, dialect, &schema::tables(found).await?).await?;
    if found > version {
        return Ok(false);
    }

    schema::migrate(&mut transaction, dialect, version).await?;
    let tables = schema::tables(version).await?;
    // What a trigger or a migration would add is among the backup's rows already.
    let resume_triggers = suspend_triggers(&mut transaction, dialect, &tables).await?;
    for Table { name, .. } in tables.iter().rev() {
        run(&mut transaction, format!("DELETE FROM \"{name}\"")).await?;
    }
    while let Some((table, rows)) = source.next_rows()? {
        let inserted = insert(&mut transaction, dialect, &table, rows).await;
        inserted.with_context(|| format!("the database did not take the rows of `{}`", table.name))?;
    }
    for statement in resume_triggers {
        run(&mut transaction, statement).await?;
    }
    if dialect == Dialect::Postgres {
        for table in &tables {
            advance_sequences(&mut transaction, table).await?;
            run(&mut transaction, format!("ANALYZE \"{}\"", table.name)).await?;
        }
    }
    schema::migrate(&mut transaction, dialect, MIGRATIONS.len()).await?;
    transaction.commit().await?;
    Ok(true)
}

async fn run(connection: &mut AnyConnection, statement: String) -> Result<()> {
    Ok(connection.execute(AssertSqlSafe(statement)).await.map(drop)?)
}

async fn refuse_if_used(connection: &mut AnyConnection, dialect: Dialect, tables: &[Table]) -> Result<()> {
    // The first look takes no lock, so that a restore aimed at a live database by mistake does not stall it.
    let locks = if dialect == Dialect::Postgres { &[false, true][..] } else { &[false] };
    for takes_lock in locks {
        for Table { name, .. } in tables {
            if *takes_lock {
                run(connection, format!("LOCK TABLE \"{name}\" IN EXCLUSIVE MODE")).await?;
            }
            let first = sqlx::query(AssertSqlSafe(format!("SELECT 1 FROM \"{name}\" LIMIT 1")));
            ensure!(
                first.fetch_optional(&mut *connection).await?.is_none(),
                "the database already holds data, in `{name}`; restore into a new data folder or an empty database"
            );
        }
    }
    Ok(())
}

/// Returns the statements that undo this.
async fn suspend_triggers(connection: &mut AnyConnection, dialect: Dialect, tables: &[Table]) -> Result<Vec<String>> {
    let switch = |to, Table { name, .. }: &Table| format!("ALTER TABLE \"{name}\" {to} TRIGGER USER");
    let (suspend, resume): (Vec<String>, _) = match dialect {
        Dialect::Postgres => tables.iter().map(|table| (switch("DISABLE", table), switch("ENABLE", table))).unzip(),
        Dialect::Sqlite => {
            let triggers = sqlx::query_as(
                r#"SELECT printf('DROP TRIGGER "%w"', name), sql FROM sqlite_schema WHERE type = 'trigger'"#,
            );
            triggers.fetch_all(&mut *connection).await?.into_iter().unzip()
        }
    };
    for statement in suspend {
        run(connection, statement).await?;
    }
    Ok(resume)
}

async fn insert(connection: &mut AnyConnection, dialect: Dialect, table: &Table, rows: Vec<Vec<Cell>>) -> Result<()> {
    // A bound NULL would need its column's type.
    let mut bound = 0;
    let mut placeholder = |cell: &Cell| {
        bound += usize::from(*cell != Cell::Null);
        if *cell == Cell::Null { "NULL".into() } else { dialect.placeholder(bound) }
    };
    let values = rows.iter().map(|row| row.iter().map(&mut placeholder).collect::<Vec<_>>().join(", "));
    let values = values.collect::<Vec<_>>().join("), (");
    let overriding = if dialect == Dialect::Postgres { "OVERRIDING SYSTEM VALUE" } else { "" };
    let sql = format!("INSERT INTO \"{}\" ({}) {overriding} VALUES ({values})", table.name, table.column_list());
    let query = sqlx::query(AssertSqlSafe(sql)).persistent(false);
    let query = rows.into_iter().flatten().fold(query, |query, cell| match cell {
        Cell::Null => query,
        Cell::Integer(number) => query.bind(number),
        Cell::Real(number) => query.bind(number),
        Cell::Text(text) if dialect == Dialect::Postgres && text.contains('\0') => {
            tracing::warn!("a text in `{}` holds NUL, which PostgreSQL cannot; it becomes U+FFFD", table.name);
            query.bind(text.replace('\0', "\u{fffd}"))
        }
        Cell::Text(text) => query.bind(text),
        Cell::Bytes(bytes) => query.bind(bytes),
    });
    Ok(query.execute(connection).await.map(drop)?)
}

/// SQLite goes on from the highest id by itself.
async fn advance_sequences(connection: &mut AnyConnection, Table { name, columns }: &Table) -> Result<()> {
    for column in columns {
        let sequence = sqlx::query_scalar("SELECT pg_get_serial_sequence($1, $2)").bind(name).bind(column);
        let sequence: Option<String> = sequence.fetch_one(&mut *connection).await?;
        if let Some(sequence) = sequence {
            let advance = format!("SELECT setval($1, COALESCE(MAX(\"{column}\"), 0) + 1, false) FROM \"{name}\"");
            sqlx::query(AssertSqlSafe(advance)).bind(sequence).execute(&mut *connection).await?;
        }
    }
    Ok(())
}
