//! Git, the disk, the sandbox and the database.

use std::{fs, time::Duration};

use anyhow::{Context, Result, anyhow};
use secrecy::ExposeSecret;

use super::{Findings, State};
use crate::{
    adapters::{git, sandbox::Command, store::Store},
    base::{
        config::{SandboxKind, Settings},
        text,
    },
    pipeline::attempt::Pipeline,
};

/// For `rev-parse --path-format`, which every command uses.
const OLDEST_GIT: (u32, u32) = (2, 31);
/// For `merge-tree --write-tree`, with which the bot resolves a conflict.
const OLDEST_GIT_FOR_THE_BOT: (u32, u32) = (2, 38);
const LEAST_FREE_MEGABYTES: u64 = 512;
const DATABASE_PATIENCE: Duration = Duration::from_secs(20);

/// Kernel settings that keep bubblewrap from making a user namespace: each with the value that does, and the cure.
const NAMESPACE_BARS: [(&str, &str, &str); 3] = [
    (
        "user/max_user_namespaces",
        "0",
        "user namespaces are switched off; run `sudo sysctl user.max_user_namespaces=15000`, and keep that in \
         /etc/sysctl.d",
    ),
    (
        "kernel/unprivileged_userns_clone",
        "0",
        "only root may make user namespaces; run `sudo sysctl kernel.unprivileged_userns_clone=1`, and keep that in \
         /etc/sysctl.d",
    ),
    (
        "kernel/apparmor_restrict_unprivileged_userns",
        "1",
        "AppArmor restricts user namespaces, as on Ubuntu 24.04 and later; allow them for this program alone with \
         `echo 'abi <abi/4.0>, profile agent-fix \"PROGRAM\" flags=(unconfined) { userns, }' | sudo tee \
         /etc/apparmor.d/agent-fix && sudo apparmor_parser --replace /etc/apparmor.d/agent-fix`",
    ),
];

/// Whether a repository can be opened with it.
pub async fn git(findings: &mut Findings, needs_app: bool) -> bool {
    let said = git::ask(git::git("/").arg("version"), b"").await.context("git cannot be run; install it");
    let Some(said) = findings.need("git", said) else { return false };
    let name = text::headline(said.trim_start_matches("git version "), 60);
    let mut numbers = name.split('.').map(|number| number.parse().unwrap_or(0));
    let version = (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0));
    let cure = format!("install {}.{} or later", OLDEST_GIT_FOR_THE_BOT.0, OLDEST_GIT_FOR_THE_BOT.1);
    let finding = if version < OLDEST_GIT {
        (State::Failed, format!("{name} is too old; {cure}"))
    } else if version < OLDEST_GIT_FOR_THE_BOT && needs_app {
        (State::Failed, format!("with {name} the bot cannot resolve a conflict; {cure}"))
    } else {
        (State::Ok, name)
    };
    findings.add("git", finding);
    version >= OLDEST_GIT
}

/// Whether the data folder can be written.
pub fn disk(findings: &mut Findings, settings: &Settings) -> bool {
    let measured = settings.data_folder().and_then(|data| {
        let cure = || format!("cannot write in {}; set AGENT_FIX_DATA to a folder you can write", data.display());
        let volume = rustix::fs::fstatvfs(tempfile::tempfile_in(&data).with_context(cure)?).with_context(cure)?;
        Ok((volume.f_bavail.saturating_mul(volume.f_frsize) >> 20, data))
    });
    let Some((free, data)) = findings.need("disk", measured) else { return false };
    let one_sandbox = settings.sandbox_settings.limits.disk_megabytes.get().into();
    let (seen, cure) = (format!("{} free in {}", size(free), data.display()), "set AGENT_FIX_DATA to a larger disk");
    let finding = if free < LEAST_FREE_MEGABYTES {
        (State::Failed, format!("only {seen}; make room, or {cure}"))
    } else if free < one_sandbox {
        let risk = format!("one sandbox may write {}", size(one_sandbox));
        (State::Warning, format!("{seen}, and {risk}; lower `disk_megabytes` in [sandboxes.limits], or {cure}"))
    } else {
        (State::Ok, seen)
    };
    findings.add("disk", finding);
    true
}

fn size(megabytes: u64) -> String {
    if megabytes < 10 << 10 { format!("{megabytes} MiB") } else { format!("{} GiB", megabytes >> 10) }
}

pub async fn sandbox(findings: &mut Findings, settings: &Settings) -> Option<Pipeline> {
    let tried = async {
        let pipeline = Pipeline::new(settings.clone())?;
        let backend = &pipeline.host.backend;
        let empty = backend.start(None).await.map_err(|error| with_known_cure(error, settings))?;
        // Only a sandbox on a snapshot needs a copy-on-write layer, which not every file system can hold.
        let mut layered = backend.start(Some(&empty.snapshot(None).await?)).await?;
        let ran = layered.run(&Command::script("bash --version && git version", &[])).await?.or_fail();
        ran.context("bash or git is missing inside; install both for the whole system, or in the image")?;
        Ok((backend.describe_limits()?, pipeline))
    };
    let (limits, pipeline) = findings.need("sandbox", tried.await)?;
    findings.pass("sandbox", "it starts, keeps a snapshot and runs commands");
    limits.into_iter().for_each(|limit| findings.pass("limit", limit));
    Some(pipeline)
}

/// The backend's own message lists every usual cause. The kernel can say which it is.
fn with_known_cure(error: anyhow::Error, settings: &Settings) -> anyhow::Error {
    let is_set = |name, value| fs::read_to_string(format!("/proc/sys/{name}")).is_ok_and(|found| found.trim() == value);
    let bar = NAMESPACE_BARS.into_iter().find(|(name, value, _)| is_set(*name, *value));
    match bar.filter(|_| matches!(settings.sandbox, SandboxKind::Bubblewrap)) {
        Some((.., cure)) => {
            error.context(cure.replace("PROGRAM", &std::env::current_exe().unwrap_or_default().to_string_lossy()))
        }
        None => error,
    }
}

pub async fn database(findings: &mut Findings, settings: &Settings) -> Option<Store> {
    let opened = tokio::time::timeout(DATABASE_PATIENCE, open(settings)).await;
    let silence =
        |_| Err(anyhow!("it does not answer; check that its server can be reached, or restore its file from a backup"));
    let store = findings.need("database", opened.unwrap_or_else(silence))?;
    let is_postgres = settings.database_url.as_ref().is_some_and(|url| url.expose_secret().starts_with("postgres"));
    findings
        .pass("database", format!("{}, with this release's tables", if is_postgres { "PostgreSQL" } else { "SQLite" }));
    Some(store)
}

async fn open(settings: &Settings) -> Result<Store> {
    // A URL that cannot be parsed is the one error that comes without advice.
    Store::open(settings).await.map_err(|error| match error.is::<sqlx::Error>() {
        true => error.context("the URL is malformed; correct `database_url`, percent-encoding its password"),
        false => error,
    })
}
