//! Another agent as a guest: a command that runs inside the sandbox, and reaches its model only through our gateway.

mod deeds;
mod gateway;
mod server;

pub use deeds::{Deed, deeds};

use anyhow::{Result, bail};
use askama::Template;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use self::gateway::{Gateway, Halt, Latest};
use super::{Agent, AgentVersion, Entry, Stop};
use crate::{
    adapters::{
        git::Repo,
        sandbox::{Command, Exit, HOME, Output},
        store::Tenure,
    },
    base::{
        Trouble,
        config::{Api, Guest, Project},
        secrets, text,
    },
    pipeline::environment::Warm,
};

/// Clients refuse to start without one. The gateway never reads it.
const DUMMY_KEY: &str = "held-by-the-gateway";
const MAX_EXPLANATION_BYTES: usize = 64_000;

#[derive(Template)]
#[template(path = "agent/guest-task.md", escape = "none")]
struct GuestTask<'a> {
    prompt: &'a str,
    task: &'a str,
    has_work: bool,
    feedback: &'a str,
}

/// A second warm snapshot, with the version's command installed too. Verdicts go on using the first.
pub async fn install(version: &AgentVersion, repo: &Repo, warm: &Warm) -> Result<Option<Warm>> {
    let Some(guest) = version.command.as_ref().filter(|guest| !guest.setup.is_empty()) else { return Ok(None) };
    let setup: Vec<_> = guest.setup.iter().map(|line| format!("cd; {line}")).collect();
    let mut environment = warm.environment.clone();
    environment.projects.push(Project { setup, ..Project::default() });
    let installed = Warm::prepare(&warm.host, repo, &warm.base, repo.tree(&warm.base).await?, environment).await;
    let mut installed = installed.map_err(|error| {
        let message = format!("the agent `{}` could not be installed; check `setup` under [command]", version.name);
        let trouble = Trouble { message, ..Trouble::of(&error) };
        error.context(trouble)
    })?;
    (installed.environment, installed.tree) = (warm.environment.clone(), warm.tree.clone());
    Ok(Some(installed))
}

impl Agent<'_> {
    /// Runs the command once, unless the trace has its ending already.
    ///
    /// Its conversation lives in its process. So after a restart it begins anew, with what is left of the limits.
    pub(super) async fn host(&mut self, guest: &Guest) -> Result<Stop> {
        let (mut task, mut feedback, mut ending) = (String::new(), String::new(), None);
        for entry in self.assignment.store.trace(self.assignment.attempt).await? {
            match entry {
                Entry::Task { text } => task = text,
                Entry::Feedback { text, .. } => (feedback, ending) = (text, None),
                Entry::Exited { stop, .. } => ending = Some(stop),
                _ => {}
            }
        }
        match ending {
            Some(stop) => return Ok(stop),
            None if self.progress.steps >= self.assignment.version.limits.steps => return Ok(Stop::StepLimit),
            None if self.time_left().is_zero() => return Ok(Stop::TimeLimit),
            None => {}
        }
        let files = self.write_files(&task, &feedback).await?;
        let command = self.workspace.shell(&guest.run).envs(guest.env.clone()).envs(files);
        let (ran, checkpoint) = (self.run_guest(command).await, self.checkpoint().await);
        // Work that was paid for outlasts a provider's fault, so that a retry goes on from it.
        let (stop, exited) = match ran {
            Ok(ran) => ran.unzip(),
            Err(fault) => {
                if let Ok(Some(checkpoint)) = checkpoint {
                    self.record(checkpoint).await?;
                }
                return Err(fault);
            }
        };
        self.commit(self.assignment.store.begin().await?, checkpoint?.into_iter().chain(exited).collect()).await?;
        match stop {
            Some(stop) => Ok(stop),
            None => Tenure::park().await,
        }
    }

    /// Returns the variables that name them. No text of the task is ever part of a command or of its environment.
    async fn write_files(&mut self, task: &str, feedback: &str) -> Result<Vec<(String, String)>> {
        let has_work = self.progress.checkpoint.as_ref().is_some_and(|patch| !patch.is_empty());
        let task = GuestTask { prompt: &self.assignment.version.prompt, task, has_work, feedback }.render()?;
        let mut variables = vec![];
        for (name, content) in [
            ("TASK", &task[..]),
            ("ISSUE", &self.assignment.briefing.issue),
            ("FEEDBACK", feedback),
            ("EXPLANATION", ""),
        ] {
            self.workspace.write_file(&file(name), content.as_bytes()).await?.or_fail()?;
            variables.push((format!("AGENT_FIX_{name}"), file(name)));
        }
        Ok(variables)
    }

    /// Gives nothing if the command was ended because this process is stopping.
    async fn run_guest(&mut self, command: Command) -> Result<Option<(Stop, Entry)>> {
        let (time_left, interruption) = (self.time_left(), CancellationToken::new());
        let (port, model) = (self.workspace.sandbox.forward_port().await?, &self.assignment.version.model);
        let command = command.envs(variables(model.api, &port.url())).envs([("AGENT_FIX_MODEL", &model.id)]);
        let command = command.timeout(time_left).until(interruption.clone());
        let (sender, mut calls) = mpsc::channel(1);
        let server = port.serve(move |client| server::serve(client, sender.clone()));
        let mut gateway = Gateway::new(&self.assignment, &mut self.progress, time_left);

        // Both stay in this task, whose lease fences what the gateway stores.
        let running = async {
            let output = self.workspace.sandbox.run(&command).await;
            drop(server);
            output
        };
        let serving = async {
            let halt = gateway.serve(&mut calls).await;
            interruption.cancel();
            halt
        };
        let (output, halt) = tokio::join!(running, serving);
        let (halt, output, seconds) = (halt?, output?, gateway.lap());
        let Gateway { latest, said, .. } = gateway;
        let stop = match halt {
            Some(Halt::Handover) => return Ok(None),
            Some(Halt::Limit(stop)) => stop,
            None => stop_of(&output, latest, self.progress.steps > 0)?,
        };

        let written = self.workspace.read_file(&file("EXPLANATION"), MAX_EXPLANATION_BYTES).await?;
        let written = text::decode(&written.stdout).trim().to_owned();
        let explanation = [written, said, self.progress.explanation.clone()].into_iter().find(|text| !text.is_empty());
        let explanation = explanation.filter(|_| stop == Stop::Finished).unwrap_or_default();
        Ok(Some((stop.clone(), Entry::Exited { stop, output: text::printable(&output.text()), explanation, seconds })))
    }
}

fn file(name: &str) -> String {
    format!("{HOME}/.agent-fix/{}.md", name.to_lowercase())
}

/// Where the usual clients of an API look for its address and key.
fn variables(api: Api, url: &str) -> Vec<(&'static str, String)> {
    let (names, url) = match api {
        Api::Anthropic => (["ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE"], url.to_owned()),
        Api::OpenaiResponses | Api::OpenaiChat => (["OPENAI_BASE_URL", "OPENAI_API_BASE"], format!("{url}/v1")),
    };
    names.map(|name| (name, url.clone())).into_iter().chain([(api.key_variable(), DUMMY_KEY.into())]).collect()
}

/// Of a command that we did not end. One that never reached its model is wrongly set up, which is no result of an agent.
fn stop_of(output: &Output, latest: Latest, has_steps: bool) -> Result<Stop> {
    Ok(match (output.exit, latest) {
        (Exit::TimedOut, _) => Stop::TimeLimit,
        (_, Latest::Stopped(stop)) => stop,
        (_, Latest::Failed(error)) => return Err(error),
        (Exit::Code(0), _) if has_steps => Stop::Finished,
        (exit, _) if has_steps => Stop::Crashed(exit.to_string()),
        (exit, _) => {
            let cause = format!("the agent's command {exit} before any reply of its model; check [command] and `api`");
            bail!(Trouble::lasting(cause).showing(&text::printable(&secrets::redact(&output.text()))))
        }
    })
}
