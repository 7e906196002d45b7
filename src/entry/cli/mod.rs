//! The command line. Results go to stdout; progress and errors go to stderr.

mod action;
mod arguments;
mod backup;
mod calibrate;
mod colour;
mod dataset;
mod eval;
mod export;
mod grade;
mod help;
mod lessons;
mod local;
mod onboarding;
mod output;
mod place;
mod progress;
mod records;
mod release;
mod report;
mod service;
mod signals;

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Result, bail};
use clap::{Parser, Subcommand};
use tokio::signal::unix::{SignalKind, signal};
use tracing::Level;
use tracing_subscriber::{Layer, filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

use self::output::{Output, Status};
use crate::{
    adapters::{sandbox, store::Store},
    base::config::Settings,
    entry::demo::Demo,
};

/// Turns labeled issues into pull requests that come with their proof.
#[derive(Parser)]
#[command(
    name = "agent-fix",
    version,
    after_help = "Exit status: 0 good, 1 a negative result, 2 bad input or a fault, 3 inconclusive."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,
    /// The server settings [default: agent-fix.toml, if it exists]
    #[arg(long, global = true, value_name = "FILE", env = "AGENT_FIX_SETTINGS")]
    settings: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Command {
    /// Show the whole loop against a local stand-in for GitHub and a recorded model
    Demo {
        /// Exit at the end, instead of leaving the server running
        #[arg(long)]
        once: bool,
        /// Use this agent's real model, which costs money
        #[arg(long, value_name = "FILE")]
        agent: Option<PathBuf>,
    },
    /// Receive GitHub's webhooks and work on labeled issues
    Serve,
    /// Work on labeled issues that a server with the same database receives
    Worker,
    /// Act on one event inside a GitHub workflow, with no server
    Action(action::Action),
    /// Have the agent fix an issue in a local repository, and verify its patch
    Fix(local::Fix),
    /// Say what a local repository's own tests and lint make of a patch
    Verify(local::Verify),
    /// Have a model review a patch against the rubric
    Judge(local::Judge),
    /// Write the commands detected for this repository to .github/agent-fix.toml
    Init {
        /// Print the file instead
        #[arg(long)]
        print: bool,
    },
    /// Check this machine, the App, the model and a repository, and say how to cure what fails
    Doctor(onboarding::Doctor),
    /// List stored webhook deliveries, newest first
    Deliveries {
        /// How many to list; 0 for all
        #[arg(long, default_value_t = 50, value_name = "N")]
        limit: u32,
        /// Print this delivery's body instead
        #[arg(long, value_name = "ID")]
        payload: Option<String>,
    },
    #[command(flatten)]
    Signals(signals::Command),
    /// Decide on the notes that reviews and reverts suggest for the agent
    Lessons(lessons::Lessons),
    /// Build and keep datasets of golden tasks
    #[command(subcommand)]
    Dataset(dataset::Command),
    /// Run, grade and compare experiments on golden tasks
    Eval(eval::Eval),
    /// Decide whether an agent version does as well as the last
    Gate(release::Gate),
    /// Choose the agent version that the bot runs
    Release(release::Release),
    /// Copy the database to a file, while the server goes on
    Backup(backup::Backup),
    /// Fill an empty database from a backup
    Restore(backup::Restore),
    /// Show an attempt step by step
    Trace {
        /// The id that `fix` printed, or that marks the bot's status comment
        attempt: String,
    },
    #[command(flatten)]
    Reference(help::Reference),
}

pub fn main() -> ExitCode {
    let result = match sandbox::play_inner_part().or_else(crate::pipeline::agent::serve_errand) {
        Some(played) => played.map(|()| Status::Good),
        None => run(help::parse()),
    };
    let status = result.unwrap_or_else(|error| {
        output::complain(&error);
        Status::Fault
    });
    progress::end();
    ExitCode::from(status as u8)
}

#[tokio::main]
async fn run(cli: Cli) -> Result<Status> {
    let settings = || Settings::load(cli.settings.as_deref());
    match cli.command {
        Command::Serve => return service::serve(settings()?).await.map(|()| Status::Good),
        Command::Worker => return service::worker(settings()?).await.map(|()| Status::Good),
        _ => {}
    }
    let is_service = matches!(cli.command, Command::Demo { once: false, .. });
    log_to_stderr(&cli.command);
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    // Returning drops the command, which ends its sandboxes and removes their files.
    tokio::select! {
        status = dispatch(cli) => return status,
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
    }
    if is_service { Ok(Status::Good) } else { bail!("interrupted") }
}

async fn dispatch(cli: Cli) -> Result<Status> {
    // These work whatever is wrong with the settings.
    if let Command::Reference(reference) = cli.command {
        return reference.print();
    }
    let (settings, output) = (Settings::load(cli.settings.as_deref())?, Output { json: cli.json });
    match cli.command {
        Command::Demo { once, agent } => {
            let demo = Demo::start(&settings, agent).await?;
            let story = demo.play().await?;
            let status = output.show(&story, &story, Status::good_if(story.pull_request.is_some()))?;
            if !once {
                demo.linger().await?;
            }
            Ok(status)
        }
        Command::Serve | Command::Worker => unreachable!("a service handles its own signals and log"),
        Command::Action(action) => action.run(settings, output).await,
        Command::Fix(fix) => fix.run(settings, output).await,
        Command::Verify(verify) => verify.run(settings, output).await,
        Command::Judge(judge) => judge.run(settings, output).await,
        Command::Deliveries { payload: Some(id), .. } => records::payload(&Store::open(&settings).await?, &id).await,
        Command::Deliveries { limit, .. } => records::deliveries(&Store::open(&settings).await?, limit, output).await,
        Command::Init { print } => onboarding::init(print).await,
        Command::Doctor(doctor) => doctor.run(settings, output).await,
        Command::Signals(command) => command.run(settings, output).await,
        Command::Lessons(command) => command.run(settings, output).await,
        Command::Dataset(command) => command.run(settings, output).await,
        Command::Eval(command) => command.run(settings, output).await,
        Command::Gate(gate) => gate.run(settings, output).await,
        Command::Release(release) => release.run(settings, output).await,
        Command::Backup(backup) => backup.run(settings, output).await,
        Command::Restore(restore) => restore.run(settings, output).await,
        Command::Trace { attempt } => records::trace(&Store::open(&settings).await?, &attempt, output).await,
        Command::Reference(reference) => reference.print(),
    }
}

fn log_to_stderr(command: &Command) {
    let lines = tracing_subscriber::fmt::layer().with_writer(progress::above(|| service::RedactedStderr));
    let lines = lines.with_target(false).without_time().with_level(false);
    let mut ours = Targets::new().with_target("agent_fix", Level::INFO);
    if let Command::Demo { .. } = command {
        // The demo narrates these itself.
        ours = ours.with_targets([("agent_fix::workflows::bot", Level::WARN), ("agent_fix::entry::web", Level::WARN)]);
    }
    if let Command::Eval(_) | Command::Gate(_) = command {
        // One line for each attempt is enough.
        ours = Targets::new().with_targets([
            ("agent_fix", Level::WARN),
            ("agent_fix::entry::cli", Level::INFO),
            ("agent_fix::workflows::eval", Level::INFO),
            ("agent_fix::workflows::export", Level::INFO),
        ]);
    }
    tracing_subscriber::registry().with(lines.with_filter(ours)).init();
}
