//! The agent's tools. Every one of them acts inside the sandbox.

mod suite;

pub use suite::on_the_base;

use std::time::Duration;

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Findings, Stop,
    files::{Edit, Errand, Search},
};
use crate::{
    adapters::{
        model::{ToolCall, ToolResult},
        sandbox::Exit,
    },
    base::{digest, text},
    pipeline::{environment::Workspace, verify::Verifier},
};

/// The model is told of it in `tools.toml`.
pub const MAX_OUTPUT_BYTES: usize = 12_000;
const MAX_SAVED_BYTES: usize = 2 << 20;
const DEFAULT_TIMEOUT_SECONDS: u64 = 120;
const MAX_TIMEOUT_SECONDS: u64 = 900;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Tool {
    Bash { command: String, timeout_seconds: Option<u64> },
    Search(Search),
    View { targets: Vec<String> },
    Edit { edits: Vec<Edit> },
    RunTests { tests: Option<String> },
    Submit { message: Option<String> },
    Ask { question: String },
    GiveUp(Findings),
}

/// What the model is told: of success, or of its own mistake.
pub type Reply = Result<String, String>;

/// What one call may use.
pub struct Means<'a, 'warm> {
    pub workspace: &'a mut Workspace<'warm>,
    pub verifier: &'a Verifier<'a>,
    /// What remains of the attempt.
    pub time_left: Duration,
    /// The results of the calls before it in the same reply.
    pub earlier: &'a [ToolResult],
}

impl Tool {
    pub fn parse(call: &ToolCall) -> serde_json::Result<Self> {
        let arguments: Value =
            if call.arguments.trim().is_empty() { json!({}) } else { serde_json::from_str(&call.arguments)? };
        serde_json::from_value(json!({ &call.name: arguments }))
    }

    /// How it ends the agent's work, if it does, and what the agent says of that work.
    pub fn ending(self, result: &ToolResult, may_ask: bool) -> Option<(Stop, Option<String>)> {
        match self {
            Self::Submit { message } if !result.is_error => Some((Stop::Finished, message)),
            Self::Ask { question } if may_ask && !question.trim().is_empty() => Some((Stop::Asked(question), None)),
            Self::GiveUp(findings) => Some((Stop::GaveUp(findings), None)),
            _ => None,
        }
    }

    async fn run(self, Means { workspace, verifier, time_left, earlier }: Means<'_, '_>) -> Result<Reply> {
        Ok(match self {
            Self::Bash { command, timeout_seconds } => {
                let seconds = timeout_seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS).clamp(1, MAX_TIMEOUT_SECONDS);
                bash(workspace, &command, Duration::from_secs(seconds).min(time_left)).await?
            }
            Self::Search(search) => Errand::Search(search).run(workspace).await?,
            Self::View { targets } => Errand::View(targets).run(workspace).await?,
            Self::Edit { edits } => Errand::Edit(edits).run(workspace).await?,
            Self::RunTests { tests } => suite::run(workspace, verifier, &tests.unwrap_or_default(), time_left).await?,
            Self::Submit { .. } if earlier.iter().any(|result| result.is_error) => {
                Err("Not submitted, because a call before it failed.".into())
            }
            Self::Submit { .. } => Ok("Submitted.".into()),
            // The model reads this only where asking did not end its work.
            Self::Ask { .. } => Err("No question can be asked now. Choose the likeliest reading, and say so.".into()),
            Self::GiveUp(_) => Ok("Noted.".into()),
        })
    }
}

/// Fails only when the sandbox does.
pub async fn run(call: &ToolCall, means: Means<'_, '_>) -> Result<ToolResult> {
    let reply = match Tool::parse(call) {
        Ok(tool) => tool.run(means).await?,
        Err(error) => Err(format!("That is not a valid call: {error}")),
    };
    Ok(ToolResult { call_id: call.id.clone(), is_error: reply.is_err(), text: reply.unwrap_or_else(|text| text) })
}

async fn bash(workspace: &mut Workspace<'_>, line: &str, timeout: Duration) -> Result<Reply> {
    let output = workspace.sandbox.run(&workspace.shell(line).timeout(timeout).output_limit(MAX_SAVED_BYTES)).await?;
    let text = fit(workspace, output.text(), MAX_OUTPUT_BYTES).await?;
    Ok(match output.exit {
        Exit::Code(0) if output.strays > 0 => {
            Ok(format!("{text}\n[{} ended]", text::count(output.strays, "background job")))
        }
        Exit::Code(0) if text.trim().is_empty() => Ok("[no output]".into()),
        Exit::Code(0) => Ok(text),
        exit => Err(format!("{text}\n[the command {exit}]")),
    })
}

/// Long output keeps its head and tail, and is saved under a name that follows from it, so that a repeat is seen as one.
async fn fit(workspace: &mut Workspace<'_>, output: String, limit: usize) -> Result<String> {
    if output.len() <= limit {
        return Ok(output);
    }
    let path = format!("/tmp/output-{}", &digest([&output])[..6]);
    let is_saved = workspace.write_file(&path, output.as_bytes()).await?.succeeded();
    let rest = is_saved.then(|| format!("\n[{} are in {path}]", text::count(output.lines().count(), "line")));
    Ok(text::clip(&output, limit).into_owned() + &rest.unwrap_or_default())
}
