//! Everything that lasts, in SQLite or PostgreSQL, through one set of plain SQL statements.

mod attempts;
mod backlog;
pub mod changes;
pub mod datasets;
mod deliveries;
mod fixes;
mod jobs;
pub mod listing;
pub mod ratings;
mod releases;
pub mod sessions;
mod spending;
mod tenure;

pub use attempts::AttemptRow;
pub use backlog::Backlog;
pub use deliveries::{Delivery, DeliveryRow, Intake};
pub use fixes::FixRow;
pub use jobs::{Fate, Lease, NewJob, Queue};
pub use spending::{Cap, Reservation};
pub use tenure::{Ending, Tenure};

use std::{fs::OpenOptions, os::unix::fs::OpenOptionsExt, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail};
use secrecy::ExposeSecret;
use sqlx::{
    Any, AnyPool, Executor, SqlSafeStr,
    any::AnyPoolOptions,
    migrate::{MigrateError, Migration, MigrationType, Migrator},
};
use tokio::sync::watch;

use crate::config::Settings;

macro_rules! migration {
    ($name:literal) => {
        (
            $name,
            include_str!(concat!("../../migrations/sqlite/", $name, ".sql")),
            include_str!(concat!("../../migrations/postgres/", $name, ".sql")),
        )
    };
}

/// Name, SQLite's version, PostgreSQL's version. Append only: a released migration never changes.
const MIGRATIONS: &[(&str, &str, &str)] = &[
    migration!("0001_start"),
    migration!("0002_changes"),
    migration!("0003_datasets"),
    migration!("0004_releases"),
    migration!("0005_ratings"),
    migration!("0006_dashboard"),
    migration!("0008_fleet"),
];

/// `synchronous = FULL` is what lets an acknowledged delivery survive a power cut.
const SQLITE_PRAGMAS: &str =
    "PRAGMA busy_timeout = 30000; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON";

#[derive(Clone, Copy, PartialEq)]
enum Dialect {
    Sqlite,
    Postgres,
}

#[derive(Clone)]
pub struct Store {
    dialect: Dialect,
    /// On SQLite, one connection: writers then queue fairly here instead of polling for the file's lock.
    writer: AnyPool,
    reader: AnyPool,
    new_jobs: Arc<watch::Sender<()>>,
}

/// Changes that take effect together or not at all.
pub struct Transaction {
    sql: sqlx::Transaction<'static, Any>,
    new_jobs: Arc<watch::Sender<()>>,
    wakes_workers: bool,
}

impl Store {
    pub async fn open(settings: &Settings) -> Result<Self> {
        if let Some(url) = &settings.database_url {
            return Self::connect(url.expose_secret()).await;
        }
        let file = settings.data_folder()?.join("agent-fix.db");
        // Closing any handle to the file would drop this process's SQLite locks, so an existing one is not opened.
        OpenOptions::new().write(true).create_new(true).mode(0o600).open(&file).ok();
        let path = url::Url::from_file_path(&file).ok().context("the data folder has no absolute path")?;
        Self::connect(&format!("sqlite://{}", path.path())).await
    }

    pub async fn connect(url: &str) -> Result<Self> {
        sqlx::any::install_default_drivers();
        let options = AnyPoolOptions::new().acquire_timeout(Duration::from_secs(30));
        let (dialect, writer, reader) = match url.split(':').next() {
            Some("postgres" | "postgresql") => {
                let pool = options.max_connections(10).connect_lazy(url)?;
                (Dialect::Postgres, pool.clone(), pool)
            }
            Some("sqlite") => {
                let url = if url.contains('?') { url.into() } else { format!("{url}?mode=rwc") };
                let options = options.test_before_acquire(false).after_connect(|connection, _| {
                    Box::pin(async { connection.execute(SQLITE_PRAGMAS).await.map(drop) })
                });
                let writer = options.clone().max_connections(1).connect_lazy(&url)?;
                (Dialect::Sqlite, writer, options.max_connections(4).connect_lazy(&url)?)
            }
            _ => bail!("correct the database URL: it starts with `postgres://` or `sqlite://`"),
        };
        let store = Self { dialect, writer, reader, new_jobs: Arc::new(watch::channel(()).0) };
        match store.migrate().await {
            Ok(()) => Ok(store),
            Err(MigrateError::VersionMissing(_)) => bail!("a newer agent-fix wrote this database; upgrade to open it"),
            Err(error) => bail!("cannot open the database; check its URL or the data folder ({error})"),
        }
    }

    async fn migrate(&self) -> Result<(), MigrateError> {
        let migrations = (1..).zip(MIGRATIONS).map(|(version, &(name, sqlite, postgres))| {
            let sql = if self.dialect == Dialect::Sqlite { sqlite } else { postgres };
            Migration::new(version, name.into(), MigrationType::Simple, sql.into_sql_str(), false)
        });
        let migrator = Migrator::with_migrations(migrations.collect());
        if self.dialect == Dialect::Postgres {
            // Not through the pool, which would wait out its timeout for a server that refuses at once.
            let mut connection =
                <sqlx::AnyConnection as sqlx::Connection>::connect_with(&self.writer.connect_options()).await?;
            return migrator.run_direct(None, &mut connection, false).await;
        }
        // SQLite's migrator takes no lock of its own, and two processes may start together.
        let mut transaction = self.writer.begin_with("BEGIN IMMEDIATE").await?;
        migrator.run_direct(None, &mut *transaction, false).await?;
        Ok(transaction.commit().await?)
    }

    pub async fn begin(&self) -> Result<Transaction> {
        let sql = match self.dialect {
            Dialect::Sqlite => self.writer.begin_with("BEGIN IMMEDIATE").await?,
            Dialect::Postgres => self.writer.begin_with(tenure::BEGIN_ON_POSTGRES).await?,
        };
        Ok(Transaction { sql, new_jobs: self.new_jobs.clone(), wakes_workers: false })
    }
}

impl Transaction {
    pub async fn commit(mut self) -> Result<()> {
        self.fence().await?;
        self.sql.commit().await?;
        if self.wakes_workers {
            self.new_jobs.send_replace(());
        }
        Ok(())
    }
}

fn now() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

/// `($1, $2), ($3, $4), …` for inserting many rows with one statement.
fn placeholders(rows: usize, columns: usize) -> String {
    let row = |row: usize| (1..=columns).map(|column| format!("${}", row * columns + column)).collect::<Vec<_>>();
    (0..rows).map(|number| format!("({})", row(number).join(", "))).collect::<Vec<_>>().join(", ")
}
