//! Each page of the dashboard, with 100,000 fixes stored and a trace of 2,000 steps.

use agent_fix::{base::config::Settings, entry::demo::Showcase, pipeline::agent::Entry, workflows::bot::Fix};

use crate::{
    milliseconds, report,
    support::{
        honest_work,
        postgres::Postgres,
        server::{Stage, client},
    },
};

const FIXES: usize = 100_000;
const TASK: &str = "sample__api-101";
const STEPS: usize = 2000;
pub const PAGES: [&str; 13] = [
    "/",
    "/?weeks=52&repository=1000001",
    "/fixes",
    "/fixes?q=upload+zone&state=reverted",
    "/fixes?q=nowhere",
    "/fixes/1",
    "/fixes/1?from=3900",
    "/datasets",
    "/dataset?name=sample",
    "/experiments",
    "/comparison?baseline=first&candidate=reads-callers",
    "/comparison/task?baseline=first&candidate=reads-callers&task=sample__api-101",
    "/releases",
];

pub async fn run() {
    let postgres = Postgres::start().await;
    for (database, url) in [("SQLite", ""), ("PostgreSQL", &postgres.url)] {
        let env = [("AGENT_FIX_API_TOKEN", "token"), ("AGENT_FIX_DATABASE_URL", url)];
        let stage = Stage::start_with(honest_work(), &[], &env).await;
        stage.label().await;
        stage.reviewed().await;
        fill(&stage, FIXES).await;
        if !url.is_empty() {
            // As its autovacuum soon would.
            let mut connection = <sqlx::AnyConnection as sqlx::Connection>::connect(url).await.unwrap();
            sqlx::raw_sql("VACUUM ANALYZE").execute(&mut connection).await.unwrap();
        }
        let client = client();
        for page in PAGES {
            let request = || client.get(format!("{}{page}", stage.url)).bearer_auth("token").send();
            let load = async || request().await.unwrap().error_for_status().unwrap().text().await.unwrap();
            report(&format!("{database} {page:.50}"), "ms", 21, async || milliseconds(load()).await).await;
        }
    }
}

/// All the fixes lie within the overview's 26 weeks. Each step of the trace prints 4 kB. Every second Fix left a task.
pub async fn fill(stage: &Stage, fixes: usize) {
    let (store, mut settings) = (stage.store().await, Settings::default());
    (settings.data, settings.agent) = (stage.path("data"), Some(stage.path("agent.toml")));
    Showcase::fill(&store, &settings, 1, fixes).await.unwrap();
    let attempt = store.fix::<Fix>(1).await.unwrap().latest_attempt();
    let trace: Vec<Entry> = store.trace(&attempt).await.unwrap();
    let mut step = trace[1..3].to_vec();
    let Entry::Results { results, .. } = &mut step[1] else { panic!("a step is a turn and its results") };
    results[0].text = "a line of <output>\n".repeat(210);
    let mut transaction = store.begin().await.unwrap();
    for (position, entry) in (trace.len()..).zip(step.iter().cycle().take(2 * STEPS)) {
        transaction.append_trace(&attempt, position, entry).await.unwrap();
    }
    transaction.commit().await.unwrap();

    let (entry, candidate) = (store.dataset_entry("sample", TASK).await, store.dataset_candidate("sample", TASK).await);
    let [mut entry, candidate]: [serde_json::Value; 2] = [entry, candidate].map(|found| found.unwrap().unwrap());
    let mut transaction = store.begin().await.unwrap();
    for id in (0..fixes / 2).map(|number| format!("more-{number}")) {
        entry["id"] = id[..].into();
        transaction.put_dataset_entry("sample", &id, &entry, &candidate).await.unwrap();
    }
    transaction.commit().await.unwrap();
}
