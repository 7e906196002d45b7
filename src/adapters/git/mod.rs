//! Git on the host. It only ever runs on bare repositories that agent-fix made itself, and on a read-only
//! glance at the user's checkout: never on anything that sandboxed code could write.

mod branch;
pub mod history;
pub mod log;
mod patch;
mod remote;
mod tree;

pub use patch::{FileChange, Hunk, Patch, as_git_wrote_it, parse_changes};
pub use remote::Remote;
pub use tree::Tree;

use std::{
    ffi::OsStr,
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    process::Stdio,
    sync::Mutex,
};

use anyhow::{Context, Result, bail};
use tempfile::TempDir;
use tokio::{
    io::AsyncWriteExt,
    process::{Child, Command},
};

use crate::base::{
    config::{REPOSITORY_FILE, RepositoryConfig},
    text,
};

/// A private bare repository that borrows another's objects and keeps its own apart.
pub struct Repo {
    folder: TempDir,
    /// Tells one repository from another, whatever their content.
    pub origin: PathBuf,
    /// A shared lock on what it borrows, which keeps a mirror from being evicted.
    _objects: Option<fs::File>,
    /// The latest patches, by their base and text. Applying one takes five processes and an index of every file.
    applied: Mutex<Vec<(String, Patch)>>,
}

impl Repo {
    /// Opens `revision` of the repository at `source`, which is never changed. Returns the commit too.
    pub async fn borrow(source: &Path, revision: &str) -> Result<(Self, String)> {
        let mut locate = git(source);
        // The user's own configuration says which checkouts they trust.
        locate.env_remove("GIT_CONFIG_GLOBAL").env_remove("GIT_CONFIG_NOSYSTEM");
        locate.args(["rev-parse", "--path-format=absolute", "--git-common-dir", "--show-object-format"]);
        locate.args(["--verify", "--quiet", "--end-of-options", &format!("{revision}^{{commit}}")]);
        let output = locate.output().await.context(NO_GIT)?;
        let lines: Vec<_> =
            output.stdout.trim_ascii_end().split(|&byte| byte == b'\n').map(OsStr::from_bytes).collect();
        let (git_dir, format, commit) = match lines[..] {
            [git_dir, format, commit] if output.status.success() => (Path::new(git_dir), format, commit),
            [_, _, ..] => bail!("{} has no commit `{revision}`; commit first, or name another base", source.display()),
            _ => bail!(
                "{} is not a git repository that can be read; give the path of a checkout ({})",
                source.display(),
                text::headline(&text::decode(&output.stderr), 200)
            ),
        };

        let _objects = fs::File::open(git_dir.join("objects")).ok().filter(|lock| lock.try_lock_shared().is_ok());
        let folder = tempfile::Builder::new().prefix("agent-fix-git-").tempdir()?;
        let repo = Self { folder, origin: git_dir.into(), _objects, applied: Mutex::default() };
        run(repo.git().args(["init", "--quiet", "--bare", "--template=", "--object-format"]).arg(format), b"").await?;
        fs::write(repo.path().join("objects/info/alternates"), git_dir.join("objects").as_os_str().as_bytes())?;
        if git_dir.join("shallow").exists() {
            fs::copy(git_dir.join("shallow"), repo.path().join("shallow"))?;
        }
        Ok((repo, commit.to_string_lossy().into_owned()))
    }

    fn path(&self) -> &Path {
        self.folder.path()
    }

    fn git(&self) -> Command {
        git(self.path())
    }

    /// The content of a file in a commit, if it is there.
    pub async fn read(&self, commit: &str, path: &str) -> Result<Option<Vec<u8>>> {
        let reply = run(self.git().args(["cat-file", "--batch=%(objecttype)"]), format!("{commit}:{path}\n")).await?;
        Ok(reply.strip_prefix(b"blob\n").and_then(|content| content.strip_suffix(b"\n")).map(<[u8]>::to_vec))
    }

    /// What a commit's own configuration file says.
    pub async fn config(&self, commit: &str) -> Result<RepositoryConfig> {
        let file = self.read(commit, REPOSITORY_FILE).await?.unwrap_or_default();
        RepositoryConfig::parse(&text::decode(&file), REPOSITORY_FILE)
    }

    /// The commits at which a shallow history ends, one per line.
    pub fn shallow_boundary(&self) -> String {
        fs::read_to_string(self.path().join("shallow")).unwrap_or_default()
    }

    /// Starts writing a pack of `commit` and its ancestors, less what `known` already holds.
    pub async fn pack(&self, commit: &str, known: Option<&str>) -> Result<Child> {
        let mut pack = self.git();
        pack.args(["pack-objects", "--quiet", "--revs", "--stdout", "--delta-base-offset", "--window=0"]);
        let mut child = pack.stdin(Stdio::piped()).spawn().context(NO_GIT)?;
        let revisions = format!("{commit}\n{}", known.map(|known| format!("^{known}\n")).unwrap_or_default());
        child.stdin.take().context("git has no input")?.write_all(revisions.as_bytes()).await?;
        Ok(child)
    }
}

const NO_GIT: &str = "cannot run git; install it";

/// Git with nothing of the caller's repository, identity or configuration, and no prompts.
pub fn git(folder: impl Into<PathBuf>) -> Command {
    let mut git = Command::new("git");
    for (name, _) in std::env::vars_os() {
        if name.as_bytes().starts_with(b"GIT_") && !name.as_bytes().starts_with(b"GIT_SSL_") {
            git.env_remove(name);
        }
    }
    git.arg("-C").arg(folder.into());
    git.envs([("GIT_CONFIG_GLOBAL", "/dev/null"), ("GIT_CONFIG_NOSYSTEM", "1"), ("GIT_TERMINAL_PROMPT", "0")]);
    git.env("LC_ALL", "C").stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    git
}

/// Runs git to its end and returns what it printed.
pub async fn run(command: &mut Command, input: impl AsRef<[u8]>) -> Result<Vec<u8>> {
    let mut child = command.stdin(Stdio::piped()).spawn().context(NO_GIT)?;
    let mut stdin = child.stdin.take().context("git has no input")?;
    // A git that stops reading has failed, and its exit status says why.
    let feed = async move { stdin.write_all(input.as_ref()).await.ok() };
    let output = tokio::join!(feed, child.wait_with_output()).1?;
    if !output.status.success() {
        bail!("git: {}", text::headline(&text::decode(&output.stderr), 500));
    }
    Ok(output.stdout)
}

/// Runs git for its one-line answer.
pub async fn ask(command: &mut Command, input: impl AsRef<[u8]>) -> Result<String> {
    Ok(text::decode(&run(command, input).await?).trim().to_owned())
}
