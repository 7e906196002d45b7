use std::{
    cell::RefCell,
    fs::{self, File},
    os::unix::fs::PermissionsExt,
    process::Stdio,
    time::Duration,
};

use agent_fix::entry::demo::{github::MergeMethod, sample::NAME};
use serde_json::json;
use tokio::{io::AsyncReadExt, process::Command};

use super::{DIALECTS, Database, Site, migrations};
use crate::support::{
    Ran, eventually, honest_work, program,
    server::{Stage, client},
};

async fn populated(site: &Site, dialect: &'static str) -> Database {
    let database = site.database(dialect).await;
    database.populate(migrations().len()).await;
    database
}

#[tokio::test]
async fn a_backup_under_load_restores_whole_on_both_databases_and_the_bot_goes_on_from_it() {
    let site = Site::new().await;
    for [dialect, other] in [DIALECTS, [DIALECTS[1], DIALECTS[0]]] {
        let live = site.database(dialect).await;
        let mut stage = Stage::start_with(honest_work(), &[], &[("AGENT_FIX_DATABASE_URL", &live.url)]).await;
        stage.label().await;
        let pull = stage.reviewed().await.number;

        let repository = json!({ "id": 404, "full_name": "acme/other" });
        let body = json!({ "action": "renamed", "repository": repository, "installation": { "id": 1 } }).to_string();
        let (client, acknowledged) = (client(), RefCell::new(vec![]));
        let load = async |sender: u32| {
            for id in (0..).map(|number| format!("load-{sender}-{number}")) {
                assert_eq!(stage.webhook(&client, &id, "repository", body.clone()).send().await.unwrap().status(), 202);
                acknowledged.borrow_mut().push(id);
            }
        };
        let backup = async {
            let before =
                eventually("load", async || Some(acknowledged.borrow().len()).filter(|count| *count > 100)).await;
            live.succeed(&format!("backup {dialect}")).await;
            before
        };
        let before = tokio::select! {
            before = backup => before,
            _ = futures_util::future::join_all((0..4).map(load)) => unreachable!(),
        };
        let acknowledged = acknowledged.into_inner();
        assert!(acknowledged.len() > before, "intake went on meanwhile");
        stage.kill().await;

        let copies = [site.database(dialect).await, site.database(other).await];
        for copy in &copies {
            copy.succeed(&format!("restore {dialect}")).await;
            let stored = copy.texts("SELECT id FROM deliveries WHERE id LIKE 'load-%' ORDER BY 1").await;
            let queued =
                copy.texts("SELECT substr(once_key, 10) FROM jobs WHERE once_key LIKE 'delivery load-%' ORDER BY 1");
            assert_eq!(stored, queued.await, "a delivery and its job commit together");
            assert!(acknowledged[..before].iter().all(|id| stored.contains(id)));
        }
        let (dump, original) = (copies[0].dump().await, live.dump().await);
        assert_eq!(dump, copies[1].dump().await);
        for table in ["attempts", "trace_entries", "spending"] {
            assert!(!dump[table].is_empty() && dump[table] == original[table], "{table}");
        }

        stage.env.push(("AGENT_FIX_DATABASE_URL", copies[1].url.clone()));
        stage.serve().await;
        stage.github.merge(NAME, pull, MergeMethod::Squash).await.unwrap();
        stage.comment_saying("was merged").await;
        assert_eq!(stage.pulls().len(), 1);
    }
}

#[tokio::test]
async fn what_is_written_during_a_backup_neither_waits_nor_is_in_it() {
    let site = Site::new().await;
    for dialect in DIALECTS {
        let live = populated(&site, dialect).await;
        // More than a pipe holds, in a table that is copied before the ones written below.
        let noise = hex::encode(std::iter::repeat_with(|| fastrand::u8(..)).take(300_000).collect::<Vec<_>>());
        live.execute(&format!("UPDATE attempts SET patch = X'{noise}' WHERE id = 'a-1'")).await;
        // This puts SQLite in the journal mode that it has under a server.
        live.succeed("deliveries").await;
        let before = live.dump().await;

        let mut backup = live.command("backup -").stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let (mut stdout, mut bytes) = (backup.stdout.take().unwrap(), vec![0; 1000]);
        stdout.read_exact(&mut bytes).await.unwrap();
        live.execute("DELETE FROM trace_entries; INSERT INTO spending VALUES ('late', 1)").await;
        stdout.read_to_end(&mut bytes).await.unwrap();
        assert!(backup.wait().await.unwrap().success());

        fs::write(site.path("piped"), bytes).unwrap();
        let copy = site.database(dialect).await;
        assert_eq!(restore_from_a_pipe(&copy, "piped").await.code, 0);
        assert!(copy.dump().await == before);
    }
}

async fn restore_from_a_pipe(database: &Database, file: &str) -> Ran {
    let mut cat = std::process::Command::new("cat");
    let mut cat = cat.arg(database.folder.join(file)).stdout(Stdio::piped()).spawn().unwrap();
    let ran = Ran::of(database.command("restore -").stdin(cat.stdout.take().unwrap())).await;
    cat.wait().unwrap();
    ran
}

#[tokio::test]
async fn rows_go_to_postgres_and_back_and_new_ids_follow_the_old() {
    let site = Site::new().await;
    let (first, second, third) =
        (populated(&site, "sqlite").await, site.database("postgres").await, site.database("sqlite").await);
    first.execute("UPDATE jobs SET id = 5000000000 WHERE id = 1").await;
    let rows = first.dump().await;
    // Another program's table is neither copied nor in the way.
    for database in [&first, &second] {
        database.execute("CREATE TABLE theirs (flag BOOLEAN); INSERT INTO theirs VALUES (TRUE)").await;
    }
    let told = first.succeed("backup one --json").await.json();
    assert_eq!(
        told["tables"],
        rows.iter().map(|(table, rows)| (table.clone(), rows.len())).collect::<serde_json::Value>()
    );
    assert_eq!(second.succeed("restore one --check --json").await.json(), told);
    assert_eq!(second.succeed("restore one --json").await.json(), told);
    second.succeed("backup two").await;
    third.succeed("restore two").await;
    assert_eq!(third.dump().await, rows);
    assert_eq!(fs::metadata(site.path("one")).unwrap().permissions().mode() & 0o777, 0o600);

    let identities =
        "SELECT table_name || ' ' || column_name FROM information_schema.columns WHERE is_identity = 'YES'";
    let identities = second.texts(identities).await;
    assert!(identities.len() >= 5);
    for (table, column) in identities.iter().filter_map(|pair| pair.split_once(' ')) {
        let next = format!("nextval(pg_get_serial_sequence('{table}', '{column}'))");
        assert_eq!(
            second.texts(&format!("SELECT ({next} - MAX({column}))::text FROM {table}")).await,
            ["1"],
            "{table}"
        );
    }
}

#[tokio::test]
async fn a_text_that_postgres_cannot_hold_moves_with_a_warning() {
    let site = Site::new().await;
    let (from, to) = (populated(&site, "sqlite").await, site.database("postgres").await);
    from.execute("UPDATE ratings SET note = 'a' || char(0) || 'b'").await;
    from.succeed("backup file").await;
    assert!(to.succeed("restore file").await.stderr.contains("`ratings` holds NUL"));
    assert_eq!(to.texts("SELECT note FROM ratings").await, ["a\u{fffd}b"]);
}

#[tokio::test]
async fn bad_files_and_used_databases_are_refused_with_nothing_changed() {
    let site = Site::new().await;
    let source = populated(&site, "sqlite").await;
    source.succeed("backup whole").await;
    let whole = fs::read(site.path("whole")).unwrap();
    let mut flipped = whole.clone();
    flipped[whole.len() - 100] ^= 1;
    let bad = [
        ("cut", whole[..whole.len() - 1].to_vec(), "cut short"),
        ("flipped", flipped, "damaged"),
        ("empty", vec![], "no file that `agent-fix backup` wrote"),
        ("future", b"agent-fix backup 2\n".to_vec(), "newer agent-fix"),
    ];
    for (name, bytes, complaint) in &bad {
        fs::write(site.path(name), bytes).unwrap();
        for line in [format!("restore {name}"), format!("restore {name} --check")] {
            Ran::of(program(site.folder.path()).args(line.split(' '))).await.complains_of(&[complaint]);
        }
    }
    assert!(!site.path("data").exists());

    for dialect in DIALECTS {
        // From a pipe, the fault shows only after the rows have gone in.
        let target = site.database(dialect).await;
        for (name, _, complaint) in &bad {
            restore_from_a_pipe(&target, name).await.complains_of(&[complaint]);
            assert!(target.dump().await.is_empty());
        }
        target.run("backup nothing").await.complains_of(&["no database"]);
        target.succeed("deliveries").await;
        target.execute("INSERT INTO spending VALUES ('mine', 1)").await;
        let before = target.dump().await;
        target.run("restore whole").await.complains_of(&["already holds data", "spending"]);
        assert_eq!(target.dump().await, before);
    }

    source.run("backup whole").await.complains_of(&["whole exists"]);
    source.run("backup missing/file").await.complains_of(&["cannot write missing/file"]);
    source.run("restore missing").await.complains_of(&["cannot read missing"]);
    let full = source.command("backup -").stdout(File::create("/dev/full").unwrap()).stderr(Stdio::null()).status();
    assert_eq!(full.await.unwrap().code(), Some(2));
    assert_eq!(fs::read(site.path("whole")).unwrap(), whole);
    let left = fs::read_dir(&site.folder).unwrap().map(|file| file.unwrap().file_name().into_string().unwrap());
    assert_eq!(left.filter(|name| name.starts_with(".partial") || name == "nothing").count(), 0);
}

/// The most memory of its own that a command was seen to hold, in kB.
async fn peak_memory(mut command: Command) -> usize {
    let (mut child, mut peak) = (command.stdout(Stdio::null()).spawn().unwrap(), 0);
    let status = format!("/proc/{}/status", child.id().unwrap());
    while child.try_wait().unwrap().is_none() {
        let status = fs::read_to_string(&status).unwrap();
        let held =
            status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.split_whitespace().next()?.parse().ok());
        peak = peak.max(held.unwrap_or(0));
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    assert!(child.wait().await.unwrap().success());
    peak
}

#[tokio::test]
async fn memory_does_not_grow_with_the_database() {
    let site = Site::new().await;
    let (first, second) = (populated(&site, "sqlite").await, site.database("postgres").await);
    let sixty_four_megabytes =
        "WITH RECURSIVE numbers (n) AS (SELECT 10 UNION ALL SELECT n + 1 FROM numbers WHERE n < 2009)
        INSERT INTO trace_entries SELECT 'a-1', n, hex(zeroblob(16000)) FROM numbers";
    first.execute(sixty_four_megabytes).await;
    for (database, line) in [(&first, "backup one"), (&second, "restore one"), (&second, "backup two")] {
        let peak = peak_memory(database.command(line)).await;
        assert!((1..32_000).contains(&peak), "{line} took {peak} kB");
    }
    assert_eq!(second.succeed("restore two --check --json").await.json()["tables"]["trace_entries"], 2002);
}
