//! Everything that lasts, in SQLite or PostgreSQL, through one set of plain SQL statements.

mod accounts;
mod attempts;
mod backlog;
pub mod backup;
pub mod changes;
mod claims;
pub mod datasets;
mod deliveries;
mod experiments;
mod fixes;
mod jobs;
pub mod keys;
pub mod lessons;
pub mod listing;
mod live;
pub mod polling;
pub mod ratings;
mod releases;
mod retention;
mod runs;
mod schema;
pub mod sessions;
mod spending;
mod sql;
mod tenure;

pub use attempts::{AttemptRow, try_id};
pub use backlog::Backlog;
pub use deliveries::{Delivery, DeliveryRow, Intake};
pub use fixes::FixRow;
pub use jobs::{JobState, Lease, NewJob, Queue};
pub use spending::{Cap, Reservation};
pub use tenure::{Ending, Tenure};

use std::{fmt::Display, fs::OpenOptions, os::unix::fs::OpenOptionsExt, path::Path, sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow, bail, ensure};
use secrecy::ExposeSecret;
use sqlx::{
    Any, AnyConnection, AnyPool, AssertSqlSafe, Connection, Executor, any::AnyPoolOptions, migrate::MigrateError,
};
use tokio::sync::watch;

use self::sql::{among, select, storable, with_fields};
use crate::base::config::Settings;

macro_rules! migration {
    ($name:literal) => {
        (
            $name,
            include_str!(concat!("../../../migrations/sqlite/", $name, ".sql")),
            include_str!(concat!("../../../migrations/postgres/", $name, ".sql")),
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
    migration!("0007_polling"),
    migration!("0008_fleet"),
    migration!("0009_retention"),
    migration!("0010_lessons"),
];

/// `synchronous = FULL` is what lets an acknowledged delivery survive a power cut. The system caches the file already,
/// so each connection keeps only 256 KiB of it.
const SQLITE_PRAGMAS: &str = "PRAGMA busy_timeout = 30000; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
    PRAGMA foreign_keys = ON; PRAGMA cache_size = -256";

/// A batch of deliveries must fit in memory, or its pages are written twice and its undo log goes to a file.
const SQLITE_WRITER_PRAGMAS: &str = "PRAGMA cache_size = -2048; PRAGMA temp_store = MEMORY";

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
    dialect: Dialect,
    new_jobs: Arc<watch::Sender<()>>,
    wakes_workers: bool,
}

/// Where a database is.
struct Address {
    dialect: Dialect,
    url: String,
}

impl Address {
    fn parse(url: &str) -> Result<Self> {
        sqlx::any::install_default_drivers();
        let (dialect, url) = match url.split(':').next() {
            Some("postgres" | "postgresql") => (Dialect::Postgres, url.into()),
            Some("sqlite") if url.contains('?') => (Dialect::Sqlite, url.into()),
            Some("sqlite") => (Dialect::Sqlite, format!("{url}?mode=rwc")),
            _ => bail!("correct the database URL: it starts with `postgres://` or `sqlite://`"),
        };
        Ok(Self { dialect, url })
    }

    fn of(settings: &Settings) -> Result<Self> {
        match &settings.database_url {
            Some(url) => Self::parse(url.expose_secret()),
            None => Self::in_folder(&settings.data_folder()?),
        }
    }

    fn in_folder(folder: &Path) -> Result<Self> {
        let file = folder.join("agent-fix.db");
        // Closing any handle to the file would drop this process's SQLite locks, so an existing one is not opened.
        OpenOptions::new().write(true).create_new(true).mode(0o600).open(&file).ok();
        let path = url::Url::from_file_path(&file).ok().context("the data folder has no absolute path")?;
        Self::parse(&format!("sqlite://{}", path.path()))
    }

    /// On SQLite, any other connection may change the file merely by opening or closing.
    async fn look(&self) -> Result<AnyConnection> {
        let mode = if self.dialect == Dialect::Sqlite { "&mode=ro" } else { "" };
        AnyConnection::connect(&format!("{}{mode}", self.url)).await.map_err(cannot_open)
    }

    /// The migrator would refuse too, but on SQLite only after the connection had written.
    async fn refuse_if_newer(&self) -> Result<()> {
        let Ok(mut connection) = self.look().await else { return Ok(()) };
        let version = schema::version(&mut connection, self.dialect).await;
        connection.close().await?;
        match version {
            // The pool would try again until its timeout.
            Err(error) if is_damage(&error) => bail!("the database's file is damaged; restore a backup ({error})"),
            version => ensure!(!version.is_ok_and(|version| version > MIGRATIONS.len()), NEWER),
        }
        Ok(())
    }
}

/// `SQLITE_CORRUPT` or `SQLITE_NOTADB`.
fn is_damage(error: &anyhow::Error) -> bool {
    let refusal = error.downcast_ref().and_then(sqlx::Error::as_database_error);
    matches!(refusal.and_then(|refusal| refusal.code()).as_deref(), Some("11" | "26"))
}

const NEWER: &str = "a newer agent-fix wrote this database; upgrade to open it";

fn cannot_open(error: impl Display) -> anyhow::Error {
    anyhow!("cannot open the database; check its URL or the data folder ({error})")
}

impl Store {
    pub async fn open(settings: &Settings) -> Result<Self> {
        Self::at(Address::of(settings)?).await
    }

    pub async fn connect(url: &str) -> Result<Self> {
        Self::at(Address::parse(url)?).await
    }

    async fn at(address: Address) -> Result<Self> {
        let (dialect, url) = (address.dialect, &address.url);
        let options = AnyPoolOptions::new().acquire_timeout(Duration::from_secs(30));
        let (writer, reader) = match dialect {
            Dialect::Postgres => {
                let pool = options.max_connections(10).connect_lazy(url)?;
                (pool.clone(), pool)
            }
            Dialect::Sqlite => {
                address.refuse_if_newer().await?;
                let pool = |connections, own_pragmas: &'static str| {
                    let options = options.clone().max_connections(connections).test_before_acquire(false);
                    let options = options.after_connect(move |connection, _| {
                        let pragmas = AssertSqlSafe(format!("{SQLITE_PRAGMAS}; {own_pragmas}"));
                        Box::pin(async { connection.execute(pragmas).await.map(drop) })
                    });
                    options.connect_lazy(url)
                };
                (pool(1, SQLITE_WRITER_PRAGMAS)?, pool(4, "")?)
            }
        };
        let store = Self { dialect, writer, reader, new_jobs: Arc::new(watch::channel(()).0) };
        match store.migrate().await {
            Ok(()) => Ok(store),
            Err(MigrateError::VersionMissing(_)) => bail!(NEWER),
            Err(error) => Err(cannot_open(error)),
        }
    }

    async fn migrate(&self) -> Result<(), MigrateError> {
        if self.dialect == Dialect::Postgres {
            // Not through the pool, which would wait out its timeout for a server that refuses at once.
            let mut connection = AnyConnection::connect_with(&self.writer.connect_options()).await?;
            return schema::migrate(&mut connection, self.dialect, MIGRATIONS.len()).await;
        }
        // SQLite's migrator takes no lock of its own, and two processes may start together.
        let mut transaction = self.writer.begin_with("BEGIN IMMEDIATE").await?;
        schema::migrate(&mut transaction, self.dialect, MIGRATIONS.len()).await?;
        Ok(transaction.commit().await?)
    }

    pub async fn begin(&self) -> Result<Transaction> {
        let sql = match self.dialect {
            Dialect::Sqlite => self.writer.begin_with("BEGIN IMMEDIATE").await?,
            Dialect::Postgres => self.writer.begin_with(tenure::BEGIN_ON_POSTGRES).await?,
        };
        Ok(Transaction { sql, dialect: self.dialect, new_jobs: self.new_jobs.clone(), wakes_workers: false })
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
