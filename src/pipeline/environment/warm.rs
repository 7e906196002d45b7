//! Set-up runs once, in the only sandbox that can reach package registries. Every workspace is a copy of its result.

use std::{collections::HashSet, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow, ensure};

use super::{Environment, UNITTEST_RUNNER, Workspace, detect, workspace::in_project};
use crate::{
    adapters::{
        git::{Patch, Repo, Tree},
        sandbox::{self, Backend, Command, Exit, Image, Output, Proxy, Sandbox, Snapshot},
    },
    base::{
        Trouble,
        config::{REPOSITORY_FILE, SandboxSettings, Settings},
        digest, text,
    },
};

const SETUP_TIMEOUT: Duration = Duration::from_secs(30 * 60);
const IMPORT: &str = include_str!("scripts/import.sh");
const SEAL: &str = include_str!("scripts/seal.sh");
const CHECKOUT: &str = include_str!("scripts/checkout.sh");
const SERVICES: &str = include_str!("scripts/services.sh");
const NEVER_IN_A_PATCH: &str = include_str!("scripts/never-in-a-patch.txt");

/// This machine's means of making workspaces.
#[derive(Clone)]
pub struct Host {
    pub backend: Arc<dyn Backend>,
    pub settings: SandboxSettings,
    /// Where results on a base are kept.
    pub cache: PathBuf,
}

impl Host {
    pub fn new(settings: &Settings) -> Result<Self> {
        Self::with(sandbox::backend(settings)?, settings)
    }

    pub fn with(backend: Arc<dyn Backend>, settings: &Settings) -> Result<Self> {
        Ok(Self {
            backend,
            settings: settings.sandbox_settings.clone(),
            cache: settings.data_folder()?.join("results"),
        })
    }
}

pub struct Warm {
    pub host: Host,
    pub environment: Environment,
    pub base: String,
    /// The base's files.
    pub tree: Arc<Tree>,
    pub snapshot: Snapshot,
    /// The commit that is checked out in the snapshot.
    set_up_at: String,
}

impl Warm {
    /// Reuses a set-up with the same manifests, but only one made at an ancestor: a later commit could hold the answer.
    pub async fn prepare(
        host: &Host,
        repo: &Repo,
        base: &str,
        tree: Tree,
        mut environment: Environment,
    ) -> Result<Self> {
        let (image, mut host) = (environment.image(&tree, &host.settings.images), host.clone());
        let on_image = host.backend.on_image(&image).await?;
        environment.image = on_image.is_some().then_some(image);
        environment.rely_on_image();
        host.backend = on_image.unwrap_or(host.backend);

        let setup: Vec<_> =
            environment.projects.iter().map(|project| (&project.folder, &project.setup, &project.env)).collect();
        let is_input = setup_inputs(&environment);
        let inputs: Vec<_> = tree.objects.iter().filter(|(path, _)| is_input(path)).collect();
        let recipe = format!("{:?}", (host.backend.identity(), &repo.origin, setup, inputs));
        let prefix = digest([&recipe, IMPORT, SEAL, SERVICES, UNITTEST_RUNNER, NEVER_IN_A_PATCH]) + "-";

        let mut found = None;
        for name in host.backend.snapshots().await? {
            let Some(commit) = name.strip_prefix(&prefix) else { continue };
            if found.is_none() && (commit == base || repo.is_ancestor(commit, base).await.unwrap_or(false)) {
                found = host.backend.find_snapshot(&name).await?.map(|snapshot| (snapshot, commit.to_owned()));
            }
        }
        let (snapshot, set_up_at) = match found {
            Some(found) => found,
            None => {
                (set_up(&host, &environment, repo, base).await?.snapshot(Some(&(prefix + base))).await?, base.into())
            }
        };
        Ok(Self { host, environment, base: base.into(), tree: Arc::new(tree), snapshot, set_up_at })
    }

    /// A set-up of its own for a patch that changes what set-up reads. It ran the patch's code, so it is never shared.
    pub async fn for_patch(&self, repo: &Repo, patch: &Patch) -> Result<Option<Self>> {
        let is_input = setup_inputs(&self.environment);
        if self.environment.projects.iter().all(|project| project.setup.is_empty())
            || !patch.changes.iter().any(|change| is_input(&change.path))
        {
            return Ok(None);
        }
        let snapshot = set_up(&self.host, &self.environment, repo, &patch.commit).await?.snapshot(None).await?;
        let (host, environment, base, tree) =
            (self.host.clone(), self.environment.clone(), self.base.clone(), self.tree.clone());
        Ok(Some(Self { host, environment, base, tree, snapshot, set_up_at: patch.commit.clone() }))
    }

    /// What the repository has that a workspace does not, since neither is fetched. It may be why tests cannot run.
    pub fn lacks(&self) -> Option<&'static str> {
        match () {
            () if self.tree.has(".gitmodules") => Some("submodules are not checked out"),
            () if self.tree.text(".gitattributes").contains("filter=lfs") => Some("Git LFS files are left as pointers"),
            () => None,
        }
    }

    /// A fresh sandbox with the base, or a commit on top of it, checked out.
    pub async fn open(&self, repo: &Repo, commit: &str) -> Result<Workspace<'_>> {
        let mut sandbox = self.host.backend.start(Some(&self.snapshot)).await?;
        if commit != self.set_up_at {
            send(&mut *sandbox, Command::script(CHECKOUT, &[commit, &self.base]), repo, commit, Some(&self.set_up_at))
                .await?;
        }
        Ok(Workspace { sandbox, warm: self })
    }
}

/// Manifests, lockfiles, and any file that a set-up command names.
fn setup_inputs(environment: &Environment) -> impl Fn(&str) -> bool + use<> {
    let words = environment.projects.iter().flat_map(|project| {
        let words = project.setup.iter().flat_map(|line| line.split([' ', '\'', '"', ';', '=', '<', '\n']));
        words.map(|word| detect::join(&project.folder, word.trim_start_matches("./")))
    });
    let named: HashSet<_> = words.collect();
    move |path| detect::is_manifest(path) || named.contains(path)
}

/// Runs a script on a pack of `commit` and its ancestors.
async fn send(
    sandbox: &mut dyn Sandbox,
    script: Command,
    repo: &Repo,
    commit: &str,
    known: Option<&str>,
) -> Result<()> {
    let mut pack = repo.pack(commit, known).await?;
    let received =
        sandbox.run_with(&script.timeout(SETUP_TIMEOUT), pack.stdout.as_mut().context("git has no output")?).await?;
    let packed = pack.wait_with_output().await?;
    if !packed.status.success() {
        let cure = "the repository lacks objects of its history, as a partial clone does; use a full or shallow clone";
        return Err(anyhow!(text::headline(&text::decode(&packed.stderr), 200)).context(Trouble::lasting(cure)));
    }
    received.or_fail().map(drop).context("cannot check the repository out in the sandbox")
}

async fn set_up(host: &Host, environment: &Environment, repo: &Repo, commit: &str) -> Result<Box<dyn Sandbox>> {
    let mut sandbox = host.backend.start(None).await?;
    let format = if commit.len() == 64 { "sha256" } else { "sha1" };
    send(&mut *sandbox, Command::script(IMPORT, &[commit, format, &repo.shallow_boundary()]), repo, commit, None)
        .await?;
    for (name, content) in [("services", SERVICES), ("unittest_junit.py", UNITTEST_RUNNER)] {
        sandbox
            .run_with(&Command::script(r#"cat >"$HOME/.agent-fix/$1""#, &[name]), &mut content.as_bytes())
            .await?
            .or_fail()?;
    }
    if let Some(image) = &environment.image {
        check_services(&mut *sandbox, environment, &image.name).await?;
    }
    let proxy = Proxy::open(&mut *sandbox, &host.settings).await?;
    for project in &environment.projects {
        for line in &project.setup {
            tracing::info!("set-up: {}", text::headline(line, 150));
            let output = sandbox.run(&in_project(project, line).envs(proxy.env.clone()).timeout(SETUP_TIMEOUT)).await?;
            if !output.succeeded() {
                return Err(setup_trouble(line, &output, &proxy.refused(), environment.image.as_ref()).into());
            }
        }
    }
    sandbox.run_with(&Command::script(SEAL, &[commit]), &mut NEVER_IN_A_PATCH.as_bytes()).await?.or_fail()?;
    Ok(sandbox)
}

/// No language's usual image has a database, and every test would fail for want of it.
async fn check_services(sandbox: &mut dyn Sandbox, environment: &Environment, image: &str) -> Result<()> {
    for project in environment.projects.iter().filter(|project| !project.services.is_empty()) {
        let output = sandbox.run(&in_project(project, &Workspace::services_command(project))).await?;
        let cure = format!(
            "the image `{image}` cannot run the `services` that the tests need; name an `image` that has their servers \
            in {REPOSITORY_FILE}"
        );
        ensure!(output.succeeded(), Trouble::lasting(cure).showing(&output.text()));
    }
    Ok(())
}

fn setup_trouble(line: &str, output: &Output, refused: &[String], image: Option<&Image>) -> Trouble {
    let cure = match refused {
        [] if let (Some(Image { name, .. }), Exit::Code(127)) = (image, output.exit) => {
            format!("the image `{name}` lacks a program, so name an `image` that has it in {REPOSITORY_FILE}")
        }
        [] => format!("correct `setup` in {REPOSITORY_FILE}"),
        hosts => format!("it was refused {}, which the server's `allow_hosts` can permit", hosts.join(", ")),
    };
    Trouble::passing(format!("the set-up command `{}` {}; {cure}", text::headline(line, 150), output.exit))
        .showing(&output.text())
}
