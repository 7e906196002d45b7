//! LangSmith: a dataset of examples, an experiment on it with a trace for each row, and feedback on the traces.

mod api;
mod bodies;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use self::{api::Api, bodies::Placed};
use super::{COMMAND_PATIENCE, JOB_PATIENCE, Ledger, Stored, http::Batch, spans::Trace, stored::present};
use crate::{
    base::{config::LangSmithSettings, digest},
    workflows::{dataset::Task, eval::Experiment},
};

pub(super) async fn send_trace(settings: &LangSmithSettings, trace: &Trace) -> Result<()> {
    let mut api = Api::new(settings, JOB_PATIENCE)?;
    let project = api.session(json!({ "name": settings.project })).await?;
    let placed = Placed { trace, session: &project.id, example: None, delay: SignedDuration::ZERO };
    // Feedback such as a merge comes days later, when the runs, already there, would be refused for their age.
    let runs = if bodies::delay(trace, Timestamp::now()).is_zero() { placed.runs() } else { vec![] };
    api.add(runs, placed.feedback()).await?;
    api.flush().await
}

/// Returns the experiment's name at LangSmith.
pub async fn send(settings: &LangSmithSettings, ledger: &Ledger<'_>, with_references: bool) -> Result<String> {
    let (mut api, experiment) = (Api::new(settings, COMMAND_PATIENCE)?, &ledger.experiment);
    let dataset = api.dataset(&dataset_name(experiment, with_references)).await?.id;
    let tasks = send_examples(&api, ledger, &dataset, with_references).await?;

    // A run cannot be changed once it is there, so a ledger that has changed is another experiment.
    let name = format!("{}-{:.8}", experiment.name, digest([&dataset, &ledger.digest]));
    let mut metadata = json!(ledger.counts);
    metadata["agent_version"] = json!(experiment.agent.as_ref().map(|agent| agent.id()));
    let session = json!({
        "name": name,
        "reference_dataset_id": dataset,
        "num_examples": tasks,
        "num_repetitions": experiment.repeats.max(1),
        "extra": { "metadata": present(metadata) },
    });
    let session = api.session(session).await?;
    if session.end_time.is_some() {
        tracing::info!("LangSmith already has all of it");
        return Ok(name);
    }
    let (mut pages, mut done) = (ledger.pages(), 0);
    while let Some(rows) = pages.read().await? {
        for row in &rows {
            let trace = Trace::of_row(experiment, row, Stored::of_row(ledger.store, row).await?.as_ref());
            let (example, delay) = (Some(bodies::example_id(&dataset, row)), bodies::delay(&trace, Timestamp::now()));
            let placed = Placed { trace: &trace, session: &session.id, example, delay };
            api.add(placed.runs(), placed.feedback()).await?;
        }
        api.flush().await?;
        done += rows.len();
        tracing::info!("[{done}/{}] sent", ledger.counts.scheduled);
    }
    api.close_session(&session.id).await?;
    Ok(name)
}

/// References go to a dataset of their own, so the plain one never holds an answer.
fn dataset_name(experiment: &Experiment, with_references: bool) -> String {
    let Experiment { dataset, version, .. } = experiment;
    match (dataset.is_empty(), with_references) {
        (true, _) => "agent-fix imported outcomes".into(),
        (false, true) => format!("{dataset}@{version} with references"),
        (false, false) => format!("{dataset}@{version}"),
    }
}

/// Adds the ledger's tasks that the dataset lacks, and returns how many tasks the ledger has.
async fn send_examples(api: &Api, ledger: &Ledger<'_>, dataset: &str, with_references: bool) -> Result<usize> {
    let (mut pages, mut batch, mut previous, mut tasks) = (ledger.pages(), Batch::default(), String::new(), 0);
    while let Some(mut rows) = pages.read().await? {
        rows.retain(|row| std::mem::replace(&mut previous, row.task.clone()) != row.task);
        if rows.is_empty() {
            continue;
        }
        tasks += rows.len();
        let ids: Vec<_> = rows.iter().map(|row| bodies::example_id(dataset, row).to_string()).collect();
        let known = api.known_examples(dataset, &ids).await?;
        for (row, id) in rows.iter().zip(&ids) {
            if known.contains(id) {
                continue;
            }
            let task: Option<Task> = ledger.store.golden_task(&row.task_hash).await?;
            if api::gather(&mut batch, &bodies::example(dataset, row, task.as_ref(), with_references))? {
                api.add_examples(&mut batch).await?;
            }
        }
    }
    api.add_examples(&mut batch).await?;
    Ok(tasks)
}
