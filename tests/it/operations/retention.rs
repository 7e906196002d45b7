use agent_fix::entry::demo::{github::MergeMethod, sample::NAME};

use super::{DIALECTS, Database, Site};
use crate::support::{
    Ran, honest_work,
    server::{Stage, client},
};

/// Moves all that has happened into the past, and has the server reconcile.
async fn let_days_pass(stage: &mut Stage, database: &Database, days: i64) {
    stage.idle().await;
    stage.kill().await;
    let time = days * 86_400_000;
    let age = format!(
        "UPDATE deliveries SET received_at = received_at - {time}; UPDATE changes SET saved_at = saved_at - {time};
        UPDATE jobs SET due_at = due_at - {time} WHERE state IN ('done', 'failed')"
    );
    database.execute(&age).await;
    let reconciles = "SELECT state FROM jobs WHERE lane = 'reconcile' AND state = 'done' AND due_at > ";
    let reconciles = format!("{reconciles}{}", jiff::Timestamp::now().as_millisecond());
    stage.serve().await;
    crate::support::eventually("a reconcile", async || database.texts(&reconciles).await.pop()).await;
    stage.idle().await;
}

#[tokio::test]
async fn old_deliveries_and_jobs_go_and_a_repeat_is_still_not_acted_on() {
    let site = Site::new().await;
    for dialect in DIALECTS {
        let database = site.database(dialect).await;
        let mut stage = Stage::start_with(vec![], &[], &[("AGENT_FIX_DATABASE_URL", &database.url)]).await;
        stage.say(1, "maintainer", "/agent-fix help").await;
        crate::support::eventually("the reply", async || stage.comments().pop()).await;
        let id =
            database.texts("SELECT id FROM deliveries WHERE event = 'issue_comment' ORDER BY number").await.remove(0);
        let payload = Ran::of(&mut stage.command(&format!("deliveries --payload {id}"))).await.stdout;
        // A backlog of several batches, behind a delivery whose job has yet to run.
        let backlog = "INSERT INTO deliveries (id, event, received_at, payload) VALUES ('pending', 'push', 0, X'');
            INSERT INTO jobs (queue, once_key, due_at, payload) VALUES ('quick', 'delivery pending', 9000000000000, '{}');
            WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 500)
            INSERT INTO jobs (queue, once_key, state, due_at, payload) SELECT 'quick', 'reconcile ' || n, 'failed', 0, '{}' FROM numbers;
            INSERT INTO deliveries (id, event, received_at, payload) SELECT once_key, 'ping', 0, X'' FROM jobs WHERE state = 'failed'";
        database.execute(backlog).await;
        let stored = async || database.texts("SELECT id FROM deliveries ORDER BY number").await;
        let job = async || database.texts(&format!("SELECT state FROM jobs WHERE once_key = 'delivery {id}'")).await;

        let_days_pass(&mut stage, &database, 29).await;
        assert!(stored().await.contains(&id) && stored().await.len() < 10);
        assert_eq!(job().await, ["done"]);
        assert!(database.texts("SELECT state FROM jobs WHERE due_at < 1").await.is_empty());

        // GitHub's own log would have let go of them long ago.
        stage.github.world().webhooks.clear();
        let_days_pass(&mut stage, &database, 2).await;
        assert_eq!(stored().await, ["pending"]);
        assert!(database.texts("SELECT payload FROM jobs WHERE payload LIKE '%help%'").await.is_empty());

        stage.project(|project| project.comments.clear());
        let repeat = async |id| {
            assert_eq!(stage.webhook(&client(), id, "issue_comment", &*payload).send().await.unwrap().status(), 202);
            stage.idle().await;
            stage.comments().len()
        };
        assert_eq!((repeat(&id).await, job().await), (0, vec!["expired".into()]));
        assert_eq!(repeat("another").await, 1, "under a new id, the same body is acted on");
    }
}

#[tokio::test]
async fn a_trace_goes_only_when_its_fix_is_long_over_and_nothing_needs_it() {
    let site = Site::new().await;
    for dialect in DIALECTS {
        let database = site.database(dialect).await;
        let mut stage = Stage::start_with(honest_work(), &[], &[("AGENT_FIX_DATABASE_URL", &database.url)]).await;
        stage.label().await;
        let pull = stage.reviewed().await.number;
        let attempt = database.texts("SELECT id FROM attempts").await.remove(0);
        let others = "INSERT INTO attempts (id, started_at, start) VALUES ('of an experiment', 0, '{}');
            INSERT INTO trace_entries (attempt, position, entry) VALUES ('of an experiment', 0, '{}')";
        database.execute(others).await;
        let traced = async || database.texts("SELECT DISTINCT attempt FROM trace_entries").await.len();
        let stop_following = "DELETE FROM jobs WHERE lane LIKE 'follow %' AND state = 'waiting'";

        stage.idle().await;
        database.execute(stop_following).await;
        let_days_pass(&mut stage, &database, 400).await;
        assert_eq!(traced().await, 2, "its pull request is open");

        stage.github.merge(NAME, pull, MergeMethod::Squash).await.unwrap();
        stage.comment_saying("was merged").await;
        let_days_pass(&mut stage, &database, 91).await;
        assert_eq!(traced().await, 2, "it is still being followed");

        database.execute(stop_following).await;
        let_days_pass(&mut stage, &database, -2).await;
        assert_eq!(traced().await, 2, "89 days are too few");

        stage.env.push(("AGENT_FIX_KEEP_TRACES_DAYS", "0".into()));
        let_days_pass(&mut stage, &database, 2).await;
        assert_eq!(traced().await, 2, "0 is for ever");
        stage.env.pop();

        for (table, values) in [("ratings", "'', 1, '', 0"), ("sampled_attempts", "1")] {
            database.execute(&format!("INSERT INTO {table} VALUES ('{attempt}', {values})")).await;
            let_days_pass(&mut stage, &database, 1).await;
            assert_eq!(traced().await, 2, "it is in {table}");
            database.execute(&format!("DELETE FROM {table}")).await;
        }

        // Scoring it again must not take a missing trace for a clean one.
        let unsafe_and_due = r#"UPDATE live_scores SET score = 1 WHERE measure = 'unsafe';
            INSERT INTO jobs (queue, due_at, payload) VALUES ('quick', 0, '{"job":"score","fix":1}')"#;
        let before = database.dump().await;
        let_days_pass(&mut stage, &database, 1).await;
        assert_eq!(database.texts("SELECT attempt FROM trace_entries").await, ["of an experiment"]);
        let after = database.dump().await;
        for table in ["attempts", "fixes", "tasks", "dataset_entries", "change_signals", "live_scores", "spending"] {
            assert!(!before[table].is_empty() && before[table] == after[table], "{table}");
        }
        Ran::of(&mut stage.command(&format!("trace {attempt}"))).await.complains_of(&["expired"]);
        database.execute(unsafe_and_due).await;
        stage.idle().await;
        assert_eq!(
            database.texts("SELECT measure FROM live_scores WHERE measure = 'unsafe' AND score = 1").await.len(),
            1
        );
    }
}
