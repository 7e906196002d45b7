//! `signals scan` and `metrics`.

use std::fmt::Write;

use agent_fix::adapters::store::Store;
use sqlx::{AssertSqlSafe, Connection};

use crate::{
    RUNS, milliseconds, report,
    support::{Checkout, Ran, postgres::Postgres, program, scratch},
};

pub async fn run(wanted: &dyn Fn(&str) -> bool) {
    if wanted("scan") {
        for (commits, every) in [(100, 10), (10_000, 10), (10_000, 1)] {
            scan(commits, every).await;
        }
    }
    if wanted("metrics") {
        let folder = scratch();
        metrics("SQLite", &format!("sqlite://{}/bench.db?mode=rwc", folder.path().display())).await;
        metrics("PostgreSQL", &Postgres::start().await.url).await;
    }
}

/// Among 2,000 files. The change's own is edited by one commit in `every`, and renamed halfway. The last commit
/// reverts the change without saying so.
async fn scan(commits: usize, every: usize) {
    let (checkout, mut random) = (Checkout::new(&[("README", "")]), fastrand::Rng::with_seed(1));
    let mut paths: Vec<_> = (0..2000).map(|file| format!("src/{}/{file}.py", file % 50)).collect();
    let mut files: Vec<Vec<_>> =
        (0..2000).map(|file| (0..200).map(|line| format!("value_{file}_{line} = first()\n")).collect()).collect();
    let (mut script, original) = (String::new(), files[0][100].clone());
    for number in 0..commits + 2 {
        let at = 1_700_000_000 + number * 240;
        write!(script, "commit refs/heads/long\ncommitter test <test> {at} +0000\ndata 7\nFix it\n").unwrap();
        if number == commits / 2 {
            writeln!(script, "D {}", std::mem::replace(&mut paths[0], "src/renamed.py".into())).unwrap();
        }
        let (file, line, text) = match number {
            1 => (0, 100, "value_0_100 = ours()\n".into()),
            _ if number == commits + 1 => (0, 100, original.clone()),
            _ => {
                let file = if number % every == 0 { 0 } else { random.usize(1..2000) };
                (file, (101 + random.usize(..199)) % 200, format!("value = commit({number})\n"))
            }
        };
        files[file][line] = text;
        for file in if number == 0 { 0..2000 } else { file..file + 1 } {
            let content = files[file].concat();
            write!(script, "M 100644 inline {}\ndata {}\n{content}", paths[file], content.len()).unwrap();
        }
    }
    checkout.write("history", script);
    checkout.shell("git fast-import --quiet < ../history; git repack -adfq");
    let command = format!("signals scan --repo repo --tip long --commit long~{commits} --json");
    let run =
        async || milliseconds(async { assert_eq!(checkout.run(&command).await.json()[0]["kind"], "revert") }).await;
    report(&format!("scan, {commits} later commits, 1 in {every} in the change's file"), "ms", RUNS, run).await;
}

/// Two years of fixes in 50 repositories, by 10 versions in turn.
async fn metrics(database: &str, url: &str) {
    const FIXES: u64 = 100_000;
    Store::connect(url).await.unwrap();
    let step = 2 * 365 * 86_400_000 / FIXES;
    let start = jiff::Timestamp::now().as_millisecond() as u64 - FIXES * step;
    let fill = format!(
        "WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {FIXES})
        INSERT INTO fixes (repository, issue, active, stage, data) SELECT n % 50, n, 0, 'merged', '{{}}' FROM numbers;

        INSERT INTO changes (fix, repository, repository_name, author, agent_version, pull, title, merge_commit,
            micro_usd, labeled_at, opened_at, green_at, merged_at, closed_at, saved_at, scanned_tip, scanned_at,
            reverted_at, followed_up_at)
        SELECT id, repository, 'owner/repository-' || repository, 'agent_fix', 'version-' || (id * 10 / {FIXES}), id,
            'Fix #' || id || ': a title of about the usual length', '{commit}', id * 7919 % 3000000,
            at, at + id * 7919 % 900000, at + 1000000,
            CASE WHEN id % 7 > 1 THEN at + 1000000 + id * 104729 % 200000000 END,
            CASE WHEN id % 7 = 0 THEN at + 2000000 END, at, '{commit}', at,
            CASE WHEN id % 61 = 0 THEN at + 300000000 END, CASE WHEN id % 13 = 0 THEN at + 400000000 END
        FROM (SELECT id, repository, {start} + id * {step} AS at FROM fixes) AS timed",
        commit = "c".repeat(40)
    );
    let mut connection = sqlx::AnyConnection::connect(url).await.unwrap();
    sqlx::raw_sql(AssertSqlSafe(fill)).execute(&mut connection).await.unwrap();
    if database == "PostgreSQL" {
        // As its autovacuum soon would.
        sqlx::raw_sql("VACUUM ANALYZE").execute(&mut connection).await.unwrap();
    }
    connection.close().await.unwrap();

    let folder = scratch();
    for format in [&[][..], &["--json"], &["--csv"]] {
        let run = async || {
            let mut command = program(folder.path());
            command.env("AGENT_FIX_DATABASE_URL", url).arg("metrics").args(format);
            milliseconds(async { assert!(Ran::of(&mut command).await.stdout.contains(&FIXES.to_string())) }).await
        };
        report(&format!("metrics, {FIXES} fixes, {database} {}", format.concat()), "ms", 11, run).await;
    }
}
