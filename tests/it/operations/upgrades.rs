//! Databases and backups of other releases.

use std::fs;

use super::{DIALECTS, Dump, Site, migrations};
use crate::support::{Ran, program};

#[tokio::test]
async fn every_migration_has_sample_rows_that_fill_every_column_alike_on_both_databases() {
    let (site, mut dumps) = (Site::new().await, vec![]);
    for dialect in DIALECTS {
        let database = site.database(dialect).await;
        database.populate(migrations().len()).await;
        dumps.push(database.dump().await);
    }
    assert_eq!(dumps[0], dumps[1]);
    for (table, rows) in &dumps[0] {
        assert!(!rows.is_empty(), "`{table}` needs a sample row");
        for column in rows[0].keys() {
            assert!(rows.iter().any(|row| row[column] != "NULL"), "`{table}.{column}` needs a sample value");
        }
    }
}

/// A migration that drops or rewrites data on purpose has to say so here.
fn assert_kept(before: &Dump, after: &Dump) {
    for (table, rows) in before {
        let mut later = after[table].clone();
        later.iter_mut().for_each(|row| row.retain(|column, _| rows[0].contains_key(column)));
        later.sort();
        assert_eq!(*rows, later, "{table}");
    }
}

#[tokio::test]
async fn a_populated_database_of_each_release_upgrades_and_so_does_its_backup() {
    let site = Site::new().await;
    for version in 1..=migrations().len() {
        for [dialect, other] in [DIALECTS, [DIALECTS[1], DIALECTS[0]]] {
            let (old, file) = (site.database(dialect).await, format!("{dialect}-{version}"));
            old.populate(version).await;
            let before = old.dump().await;
            assert_eq!(old.succeed(&format!("backup {file} --json")).await.json()["schema"], version);
            assert_eq!(old.dump().await, before, "a backup does not upgrade");

            assert_eq!(old.succeed("deliveries --json").await.json()[1]["state"], "done");
            let upgraded = old.dump().await;
            assert_kept(&before, &upgraded);

            let new = site.database(other).await;
            if version % 2 == 1 {
                // This gives it today's tables, which the backup's rows may not fit.
                new.succeed("deliveries").await;
            }
            new.succeed(&format!("restore {file}")).await;
            assert_eq!(new.dump().await, upgraded, "{file}");
        }
    }
}

const FROM_THE_FUTURE: &str = "CREATE TABLE later (id BIGINT); INSERT INTO later VALUES (1);
    INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time) VALUES (999, 'later', TRUE, X'00', 0)";

#[tokio::test]
async fn a_newer_database_is_refused_with_its_rows_and_bytes_untouched() {
    let site = Site::new().await;
    let current = site.database("sqlite").await;
    current.populate(1).await;
    current.succeed("backup sound").await;
    let lines = ["deliveries", "backup refused", "restore sound"];

    let newer = site.database("postgres").await;
    newer.populate(1).await;
    newer.execute(FROM_THE_FUTURE).await;
    let before = newer.dump().await;
    for line in lines {
        newer.run(line).await.complains_of(&["newer agent-fix"]);
    }
    assert_eq!(newer.dump().await, before);

    // With a rollback journal, which opening would change to WAL, and with the log that a crash leaves.
    let file = current.url.trim_start_matches("sqlite://").trim_end_matches("?mode=rwc");
    let files = |name: &str| ["", "-wal"].map(|end| fs::read(format!("{name}{end}")).unwrap_or_default());
    current.execute(FROM_THE_FUTURE).await;
    let plain = files(file);
    let crashed = current.with(async |connection| {
        let write = "PRAGMA journal_mode = WAL; INSERT INTO later VALUES (2)";
        sqlx::Executor::execute(connection, write).await.map(|_| files(file)).unwrap()
    });
    let crashed = crashed.await;
    assert!(plain[1].is_empty() && !crashed[1].is_empty());
    for (name, content) in [("plain", plain), ("crashed", crashed)] {
        let file = site.path(&format!("{name}/data/agent-fix.db")).display().to_string();
        fs::create_dir_all(site.path(&format!("{name}/data"))).unwrap();
        fs::copy(site.path("sound"), site.path(&format!("{name}/sound"))).unwrap();
        fs::write(&file, &content[0]).unwrap();
        fs::write(format!("{file}-wal"), &content[1]).unwrap();
        for line in lines {
            Ran::of(program(&site.path(name)).args(line.split(' '))).await.complains_of(&["newer agent-fix"]);
            assert!(files(&file) == content, "{line} changed the {name} database");
        }
        assert!(!site.path(&format!("{name}/refused")).exists());
    }
}
