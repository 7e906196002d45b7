//! Set-up runs once, in the only sandbox that can reach package registries. Every workspace is a copy of its result.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow};

use super::{Environment, Workspace, workspace::in_project};
use crate::{
    base::{Trouble, digest, text},
    config::{REPOSITORY_FILE, SandboxSettings},
    git::Repo,
    sandbox::{Backend, Command, Exit, Output, Proxy, Sandbox, Snapshot},
};

const SETUP_TIMEOUT: Duration = Duration::from_secs(30 * 60);
const IMPORT: &str = include_str!("scripts/import.sh");
const SEAL: &str = include_str!("scripts/seal.sh");
const NEVER_IN_A_PATCH: &str = include_str!("scripts/never-in-a-patch.txt");

pub struct Warm {
    pub environment: Environment,
    pub base: String,
    backend: Arc<dyn Backend>,
    snapshot: Snapshot,
}

impl Warm {
    pub async fn prepare(
        backend: &Arc<dyn Backend>,
        settings: &SandboxSettings,
        repo: &Repo,
        base: &str,
        environment: Environment,
    ) -> Result<Self> {
        let setup: Vec<_> = environment.projects.iter().map(|project| (&project.folder, &project.setup)).collect();
        let name = digest([&backend.identity(), base, &serde_json::to_string(&setup)?, IMPORT, SEAL, NEVER_IN_A_PATCH]);
        let snapshot = match backend.find_snapshot(&name).await? {
            Some(snapshot) => snapshot,
            None => {
                let mut sandbox = backend.start(None).await?;
                import(&mut *sandbox, repo, base).await?;
                set_up(&mut *sandbox, &environment, settings).await?;
                sandbox.run_with(&Command::script(SEAL, &[base]), &mut NEVER_IN_A_PATCH.as_bytes()).await?.or_fail()?;
                sandbox.snapshot(&name).await?
            }
        };
        Ok(Self { environment, base: base.into(), backend: backend.clone(), snapshot })
    }

    /// A fresh sandbox with the base checked out.
    pub async fn open(&self) -> Result<Workspace<'_>> {
        Ok(Workspace::new(self.backend.start(Some(&self.snapshot)).await?, self))
    }
}

/// Sends the base and its ancestors only: later commits could hold the answer.
async fn import(sandbox: &mut dyn Sandbox, repo: &Repo, base: &str) -> Result<()> {
    let format = if base.len() == 64 { "sha256" } else { "sha1" };
    let command = Command::script(IMPORT, &[base, format, &repo.shallow_boundary()]).timeout(SETUP_TIMEOUT);
    let mut pack = repo.pack(base, None).await?;
    let imported = sandbox.run_with(&command, pack.stdout.as_mut().context("git has no output")?).await?;
    let packed = pack.wait_with_output().await?;
    if !packed.status.success() {
        let cure = "the repository lacks objects of its history, as a partial clone does; use a full or shallow clone";
        return Err(anyhow!(text::headline(&text::decode(&packed.stderr), 200)).context(Trouble::lasting(cure)));
    }
    imported.or_fail().map(drop).context("cannot check the repository out in the sandbox")
}

async fn set_up(sandbox: &mut dyn Sandbox, environment: &Environment, settings: &SandboxSettings) -> Result<()> {
    let proxy = Proxy::open(sandbox, &settings.allow_hosts).await?;
    for project in &environment.projects {
        for line in &project.setup {
            tracing::info!("set-up: {}", text::headline(line, 150));
            let command = in_project(project, line).envs(proxy.env.clone()).timeout(SETUP_TIMEOUT);
            let output = sandbox.run(&command).await?;
            if !output.succeeded() {
                return Err(setup_trouble(line, &output, &proxy.refused()).into());
            }
        }
    }
    Ok(())
}

fn setup_trouble(line: &str, output: &Output, refused: &[String]) -> Trouble {
    let ending = if output.exit == Exit::TimedOut { "ran out of time" } else { "failed" };
    let cure = match refused {
        [] => format!("correct `setup` in {REPOSITORY_FILE}"),
        hosts => format!("it was refused {}, which the server's `allow_hosts` can permit", hosts.join(", ")),
    };
    Trouble::passing(format!("the set-up command `{}` {ending}; {cure}", text::headline(line, 150)))
        .showing(&output.text())
}
