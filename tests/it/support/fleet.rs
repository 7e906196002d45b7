use std::{fs, path::PathBuf, time::Duration};

use agent_fix::entry::demo::{github::INSTALLATION, model::Reply, sample::NAME};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use tokio::process::{Child, Command};

use super::{
    bash, eventually, say, scratch,
    server::{Stage, client},
};

/// A `serve` or `worker` process with a disk of its own.
pub struct Member {
    pub child: Child,
    command: Command,
    folder: TempDir,
}

impl Member {
    pub fn spawn(stage: &Stage, role: &str) -> Self {
        Self::spawn_as(stage.command(role))
    }

    pub fn spawn_as(mut command: Command) -> Self {
        let folder = scratch();
        let log = fs::File::options().create(true).append(true).open(folder.path().join("log")).unwrap();
        fs::create_dir(folder.path().join("tmp")).unwrap();
        command.env("AGENT_FIX_DATA", folder.path().join("data")).env("TMPDIR", folder.path().join("tmp"));
        command.env("AGENT_FIX_WORKER_LISTEN", "127.0.0.1:0").stderr(log);
        Self { child: command.spawn().unwrap(), command, folder }
    }

    pub async fn start(stage: &Stage, role: &str) -> Self {
        let member = Self::spawn(stage, role);
        member.ready().await;
        member
    }

    /// Returns its address.
    pub async fn ready(&self) -> String {
        eventually("a process to start", async || self.url()).await
    }

    /// Has the stand-in send its webhooks here.
    pub async fn receive_from(&self, stage: &mut Stage) {
        stage.url = self.ready().await;
        stage.github.world().webhook_url = Some(format!("{}/webhook", stage.url));
    }

    pub fn url(&self) -> Option<String> {
        Some(self.log().split_once("listening on ")?.1.split_once(['\n', '"'])?.0.to_owned())
    }

    /// Starts it again on the same disk, after a `kill -9`. Returns the log so far.
    pub async fn restart(&mut self) -> String {
        self.child.kill().await.unwrap();
        let log = self.log();
        fs::write(self.path("log"), "").unwrap();
        self.child = self.command.spawn().unwrap();
        log
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id().unwrap() as i32).unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.path("log")).unwrap_or_default()
    }

    pub async fn logs(&self, words: &str) {
        eventually(words, async || self.log().contains(words).then_some(())).await
    }

    pub async fn get(&self, path: &str) -> (u16, String) {
        let response = client().get(self.ready().await + path).send().await.unwrap();
        (response.status().as_u16(), response.text().await.unwrap())
    }

    /// One series of `/metrics`, named without its prefix.
    pub async fn metric(&self, series: &str) -> Option<f64> {
        let text = self.get("/metrics").await.1;
        text.lines().find_map(|line| line.strip_prefix(&format!("agent_fix_{series} "))?.parse().ok())
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("a process's log:\n{}", agent_fix::base::text::clip(&self.log(), 6000));
        }
    }
}

/// The least that still makes a whole Fix: one edit, a test command without a report, a review, and no CI.
pub fn least_work() -> Vec<Reply> {
    vec![bash("echo right > answer"), say("Title: Correct the answer\nIt was wrong.")]
}

/// A stage with this many repositories for `least_work`, each under an installation of its own.
pub async fn stage_for(repositories: usize, database_url: &str) -> (Stage, Vec<String>) {
    let mut stage = Stage::prepare(least_work(), "main", &[]).await;
    let names: Vec<_> = (1..=repositories).map(|number| format!("{NAME}-{number}")).collect();
    for (installation, name) in (INSTALLATION + 1..).zip(&names) {
        let files = [("answer", "wrong\n"), (".github/agent-fix.toml", "test = 'test -s answer'")];
        stage.github.create_repository(name, "main", &files).await.unwrap();
        let mut world = stage.github.world();
        (world.project(name).installation, world.project(name).allows_drafts) = (Some(installation), false);
    }
    stage.model.playback().requests = None;
    let env = [
        ("AGENT_FIX_DATABASE_URL", database_url),
        ("AGENT_FIX_CI_START_SECONDS", "0"),
        ("AGENT_FIX_USD_PER_DAY", "1000"),
    ];
    stage.env.extend(env.map(|(name, value)| (name, value.to_owned())));
    (stage, names)
}

/// An issue that has been labeled.
#[derive(Clone, Debug)]
pub struct Ticket {
    pub repository: String,
    pub number: i64,
}

impl Ticket {
    pub async fn label(stage: &Stage, repository: &str, body: &str) -> Self {
        let number = stage.github.open_issue(repository, "maintainer", "The answer is wrong", body).await;
        stage.github.label(repository, number, "agent-fix", "maintainer").await;
        Self { repository: repository.into(), number }
    }

    pub fn comments(&self, stage: &Stage) -> Vec<String> {
        let mut world = stage.github.world();
        let own = world.project(&self.repository).comments.iter().filter(|(on, _)| *on == self.number);
        own.map(|(_, comment)| comment["body"].as_str().unwrap().to_owned()).collect()
    }

    pub fn is_told(&self, stage: &Stage, words: &str) -> bool {
        self.comments(stage).iter().any(|comment| comment.contains(words))
    }

    pub fn rests(&self, stage: &Stage) -> bool {
        self.is_told(stage, "is waiting for a maintainer")
    }

    pub async fn until_it_rests(&self, stage: &Stage) {
        eventually("a pull request at rest", async || self.rests(stage).then_some(())).await
    }

    /// Open or closed.
    pub fn pulls(&self, stage: &Stage) -> Vec<i64> {
        let (mut world, prefix) = (stage.github.world(), format!("agent-fix-{}-", self.number));
        let pulls = world.project(&self.repository).pulls.values();
        pulls.filter(|pull| pull.branch.starts_with(&prefix)).map(|pull| pull.number).collect()
    }

    /// As a maintainer would, so that open pull requests do not pile up.
    pub async fn close_pulls(&self, stage: &Stage) {
        for pull in self.pulls(stage) {
            stage.github.close(&self.repository, pull).await;
        }
    }
}

pub async fn pause(seconds: f64) {
    tokio::time::sleep(Duration::from_secs_f64(seconds)).await;
}
