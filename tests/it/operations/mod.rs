//! Backups, upgrades and retention, on SQLite and on PostgreSQL.

mod backups;
mod retention;
mod upgrades;

use std::{collections::BTreeMap, fs, path::PathBuf};

use sqlx::{
    AnyConnection, AssertSqlSafe, Connection, Executor, Row, SqlSafeStr,
    migrate::{Migration, MigrationType, Migrator},
};
use tempfile::TempDir;
use tokio::process::Command;

use crate::support::{Ran, postgres::Postgres, program, scratch};

/// The names of the migrations, in order.
fn migrations() -> Vec<String> {
    let files = fs::read_dir(source("migrations/sqlite")).unwrap();
    let mut names: Vec<String> =
        files.map(|file| file.unwrap().path().file_stem().unwrap().to_str().unwrap().into()).collect();
    names.sort();
    names
}

fn source(path: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Makes as many empty databases of either kind as a test needs.
struct Site {
    folder: TempDir,
    postgres: Postgres,
}

impl Site {
    async fn new() -> Self {
        sqlx::any::install_default_drivers();
        Self { folder: scratch(), postgres: Postgres::start().await }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    async fn database(&self, dialect: &'static str) -> Database {
        let name = format!("db{}", agent_fix::base::random_id());
        let folder = self.folder.path().to_owned();
        if dialect == "sqlite" {
            return Database { dialect, url: format!("sqlite://{}?mode=rwc", self.path(&name).display()), folder };
        }
        let server = Database { dialect, url: self.postgres.url.clone(), folder };
        server.execute(&format!("CREATE DATABASE {name}")).await;
        Database { url: server.url.replace("/postgres?", &format!("/{name}?")), ..server }
    }
}

const DIALECTS: [&str; 2] = ["sqlite", "postgres"];

/// Each table's rows, sorted. A row holds each column's value as Rust prints it.
type Dump = BTreeMap<String, Vec<BTreeMap<String, String>>>;

/// Reached with plain SQL, so that nothing here shares a fault with the code under test.
struct Database {
    dialect: &'static str,
    url: String,
    folder: PathBuf,
}

impl Database {
    async fn with<T>(&self, work: impl AsyncFnOnce(&mut AnyConnection) -> T) -> T {
        let mut connection = AnyConnection::connect(&self.url).await.unwrap();
        let result = work(&mut connection).await;
        connection.close().await.unwrap();
        result
    }

    async fn execute(&self, sql: &str) {
        let sql = if self.dialect == "postgres" { sql.replace(" X'", " BYTEA '\\x") } else { sql.into() };
        self.with(async |connection| connection.execute(AssertSqlSafe(sql)).await.unwrap()).await;
    }

    async fn texts(&self, sql: &str) -> Vec<String> {
        self.with(async |connection| sqlx::query_scalar(AssertSqlSafe(sql)).fetch_all(connection).await.unwrap()).await
    }

    /// As the release with this many migrations left it, with the sample rows of each.
    async fn populate(&self, version: usize) {
        let mut applied = vec![];
        for (number, name) in (1..).zip(&migrations()[..version]) {
            let sql = fs::read_to_string(source(&format!("migrations/{}/{name}.sql", self.dialect))).unwrap();
            let sql = AssertSqlSafe(sql).into_sql_str();
            applied.push(Migration::new(number, name.clone().into(), MigrationType::Simple, sql, false));
            let migrator = Migrator::with_migrations(applied.clone());
            self.with(async |connection| migrator.run_direct(None, connection, false).await.unwrap()).await;
            let samples = format!("tests/it/operations/samples/{name}.sql");
            let missing = |_| panic!("the migration {name} needs sample rows, in {samples}");
            self.execute(&fs::read_to_string(source(&samples)).unwrap_or_else(missing)).await;
        }
    }

    async fn dump(&self) -> Dump {
        let tables = self.texts(match self.dialect {
            "sqlite" => "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT GLOB 'sqlite_*'",
            _ => "SELECT tablename::text FROM pg_tables WHERE schemaname = 'public'",
        });
        let tables = tables.await.into_iter().filter(|table| table != "_sqlx_migrations");
        self.with(async |connection| {
            let mut dump = Dump::new();
            for table in tables {
                let rows = connection.fetch_all(AssertSqlSafe(format!("SELECT * FROM {table}"))).await.unwrap();
                let mut rows: Vec<_> = rows.iter().map(printed).collect();
                rows.sort();
                dump.insert(table, rows);
            }
            dump
        })
        .await
    }

    fn command(&self, line: &str) -> Command {
        let mut command = program(&self.folder);
        command.args(line.split(' ')).env("AGENT_FIX_DATABASE_URL", &self.url);
        command
    }

    async fn run(&self, line: &str) -> Ran {
        Ran::of(&mut self.command(line)).await
    }

    async fn succeed(&self, line: &str) -> Ran {
        let ran = self.run(line).await;
        assert_eq!(ran.code, 0, "{line} on {}: {}", self.dialect, ran.stderr);
        ran
    }
}

fn printed(row: &sqlx::any::AnyRow) -> BTreeMap<String, String> {
    let value = |index| {
        (row.try_get(index).map(|number: Option<i64>| number.map_or("NULL".into(), |number| number.to_string())))
            .or_else(|_| row.try_get(index).map(|number: f64| format!("{number:?}")))
            .or_else(|_| row.try_get(index).map(|text: String| format!("{text:?}")))
            .unwrap_or_else(|_| format!("X{}", hex::encode(row.get::<Vec<u8>, _>(index))))
    };
    let names = row.columns().iter().map(|column| sqlx::Column::name(column).to_owned());
    names.zip((0..row.len()).map(value)).collect()
}
