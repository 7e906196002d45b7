use std::{cell::Cell, fs, path::PathBuf, process::Stdio, sync::Arc};

use agent_fix::{
    adapters::{github::webhook::Secret, sandbox::bubblewrap::Bubblewrap, store::Store},
    base::config::Settings,
    entry::demo::{
        github::{APP_ID, Project, PullRequest, StandIn},
        model::{RecordedModel, Reply},
        sample::{self, NAME},
    },
    pipeline::environment::Host,
};
use serde_json::Value;
use tempfile::TempDir;
use tokio::process::{Child, Command};

use super::{CUTS_CORNERS, PROGRAM, Ran, SYSTEM_PATH, bash, eventually, program, recording, say, scratch};

thread_local! {
    /// Whether the stages that this test prepares get no webhooks.
    pub static POLLS: Cell<bool> = Cell::new(std::env::var_os("POLLING").is_some());
}

/// The real server, in a process of its own, between the stand-in and a recorded model.
pub struct Stage {
    server: Option<Child>,
    pub url: String,
    pub github: StandIn,
    pub model: RecordedModel,
    pub env: Vec<(&'static str, String)>,
    pub polls: bool,
    folder: TempDir,
}

impl Stage {
    /// With the sample repository and its issue, number 1, which a maintainer wrote.
    pub async fn start(replies: Vec<Reply>) -> Self {
        Self::start_with(replies, &[], &[]).await
    }

    pub async fn start_with(replies: Vec<Reply>, more_files: &[(&str, &str)], env: &[(&'static str, &str)]) -> Self {
        let mut stage = Self::prepare(replies, "main", more_files).await;
        stage.env.extend(env.iter().map(|(name, value)| (*name, value.to_string())));
        stage.serve().await;
        stage
    }

    pub async fn prepare(replies: Vec<Reply>, default_branch: &str, more_files: &[(&str, &str)]) -> Self {
        let folder = scratch();
        let mut ci_settings = Settings::default();
        ci_settings.data = folder.path().join("ci");
        ci_settings.sandbox_settings.env.insert("PATH".into(), SYSTEM_PATH.into());
        let ci_backend = Arc::new(Bubblewrap::with_program(&ci_settings, PROGRAM.into()).unwrap());
        let github = StandIn::start(Host::with(ci_backend, &ci_settings).unwrap()).await.unwrap();
        github.create_repository(NAME, default_branch, &[sample::FILES, more_files].concat()).await.unwrap();
        github.open_issue(NAME, "maintainer", sample::issue().0, sample::issue().1).await;
        let model = RecordedModel::start(recording(replies)).await.unwrap();
        fs::write(folder.path().join("key.pem"), github.private_key()).unwrap();
        fs::write(folder.path().join("agent.toml"), model.agent_file("anthropic")).unwrap();
        let root = folder.path().join("root.pem");
        fs::write(&root, one_root_certificate()).unwrap();
        let env = [
            ("AGENT_FIX_LISTEN", "127.0.0.1:0"),
            ("AGENT_FIX_GITHUB_URL", github.url()),
            ("AGENT_FIX_APP_ID", &APP_ID.to_string()),
            ("AGENT_FIX_PRIVATE_KEY_FILE", "key.pem"),
            ("AGENT_FIX_WEBHOOK_SECRET", &github.webhook_secret),
            ("AGENT_FIX_ACCOUNTS", "Elsewhere"),
            ("AGENT_FIX_AGENT", "agent.toml"),
            ("AGENT_FIX_CI_SETTLE_SECONDS", "0"),
            ("PATH", SYSTEM_PATH),
        ];
        let polls = POLLS.get();
        let polling =
            [("AGENT_FIX_WEBHOOK_SECRET", ""), ("AGENT_FIX_POLL_SECONDS", "1"), ("AGENT_FIX_LEASE_SECONDS", "3")];
        let env = env.into_iter().chain(polling.into_iter().filter(|_| polls));
        let roots = [("SSL_CERT_FILE", root.to_str().unwrap()), ("SSL_CERT_DIR", "")];
        let env = env.chain(roots.into_iter().filter(|_| CUTS_CORNERS));
        let env = env.map(|(name, value)| (name, value.to_owned())).collect();
        Self { server: None, url: String::new(), github, model, env, polls, folder }
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = program(self.folder.path());
        command.args(line.split(' ')).envs(self.env.clone());
        command
    }

    pub async fn ask(&self, line: &str) -> Value {
        Ran::of(&mut self.command(&format!("{line} --json"))).await.json()
    }

    /// Starts the server, after a `kill -9` of the one before it.
    pub async fn serve(&mut self) {
        self.kill().await;
        let log = fs::File::create(self.folder.path().join("log")).unwrap();
        self.server = Some(self.command("serve").stdout(Stdio::null()).stderr(log).spawn().unwrap());
        self.url = eventually("the server", async || {
            Some(self.log().split_once("listening on ")?.1.split_once('\n')?.0.to_owned())
        })
        .await;
        self.github.world().webhook_url = (!self.polls).then(|| format!("{}/webhook", self.url));
    }

    pub async fn kill(&mut self) {
        if let Some(mut server) = self.server.take() {
            server.kill().await.unwrap();
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: &str) {
        fs::write(self.folder.path().join(name), content).unwrap();
    }

    pub async fn assert_traffic_is_githubs(&self) {
        let traffic = {
            let world = self.github.world();
            serde_json::json!({ "calls": world.traffic, "webhooks": world.webhooks })
        };
        assert_eq!(mismatches(&traffic).await, [""; 0]);
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap_or_default()
    }

    pub async fn label(&self) {
        self.github.label(NAME, 1, "agent-fix", "maintainer").await;
    }

    pub async fn say(&self, number: i64, by: &str, words: &str) -> i64 {
        self.github.comment(NAME, number, by, words).await
    }

    /// Has the agent run a command, and end with these words, in any round that mentions `cue`.
    pub fn on(&self, cue: &str, command: &str, words: &str) {
        self.model.playback().recording.agent_on.push((cue.into(), vec![bash(command), say(words)]));
    }

    pub fn requests(&self) -> Vec<Value> {
        self.model.playback().requests.iter().flatten().map(|(_, request)| request.clone()).collect()
    }

    /// What the agent was told at the start of each round.
    pub fn tasks(&self) -> Vec<String> {
        let firsts = self.requests().into_iter().filter(|request| request["tools"].is_array());
        let firsts = firsts.filter(|request| !request["messages"].to_string().contains(r#""role":"assistant""#));
        firsts
            .map(|request| {
                request["messages"].as_array().unwrap().last().unwrap()["content"][0]["text"].as_str().unwrap().into()
            })
            .collect()
    }

    pub async fn git(&self, line: &str) -> String {
        self.github.git(NAME, &line.split(' ').collect::<Vec<_>>()).await.unwrap()
    }

    pub async fn store(&self) -> Store {
        let mut settings = Settings::default();
        settings.data = self.folder.path().join("data");
        let url = self.env.iter().find(|(name, url)| *name == "AGENT_FIX_DATABASE_URL" && !url.is_empty());
        settings.database_url = url.map(|(_, url)| url.clone().into());
        Store::open(&settings).await.unwrap()
    }

    /// Waits until all that has happened so far has been delivered, which a webhook has been at once.
    async fn delivered(&self) {
        let start = self.github.world().traffic.len();
        let is_read = || {
            let world = self.github.world();
            let is_served = |project: &&Project| {
                ["example/", "elsewhere/"].iter().any(|owner| project.name.starts_with(owner))
                    && project.founded_as.is_none()
            };
            // A second look shows that the first has ended.
            world.projects.values().filter(is_served).filter(|project| project.installation.is_some()).all(|project| {
                let first_page =
                    |uri: &str| uri.starts_with(&format!("/repos/{}/issues?", project.name)) && !uri.contains("&page=");
                world.traffic[start..].iter().filter(|call| first_page(&call.uri)).count() >= 2
            })
        };
        eventually("two polls", async || (!self.polls || is_read()).then_some(())).await
    }

    /// Waits until no job is running or due.
    pub async fn idle(&self) {
        self.delivered().await;
        let store = self.store().await;
        eventually("rest", async || (!store.has_due_jobs().await.unwrap()).then_some(())).await
    }

    /// The command that approves the `nth` patch to be held, counting from 1.
    pub async fn approval(&self, nth: usize) -> String {
        let command =
            |comment: &String| Some(comment.split_once("To push it, comment `")?.1.split_once('`')?.0.to_owned());
        eventually("a held patch", async || self.comments().iter().filter_map(command).nth(nth - 1)).await
    }

    pub fn project<T>(&self, look: impl FnOnce(&mut Project) -> T) -> T {
        look(self.github.world().project(NAME))
    }

    pub fn pulls(&self) -> Vec<PullRequest> {
        self.project(|project| project.pulls.values().cloned().collect())
    }

    /// What the bot has written on issues, without the markers.
    pub fn comments(&self) -> Vec<String> {
        let comments = self.project(|project| project.comments.clone());
        let own = comments.iter().filter(|(_, comment)| comment["user"]["type"] == "Bot");
        own.map(|(_, comment)| text_of(comment)).collect()
    }

    pub async fn comment_saying(&self, words: &str) -> String {
        eventually(words, async || self.comments().into_iter().find(|comment| comment.contains(words))).await
    }

    pub async fn reviewed(&self) -> PullRequest {
        self.resting(1).await
    }

    /// The latest pull request, once it has been handed to people after this many attempts.
    pub async fn resting(&self, attempts: usize) -> PullRequest {
        let rests = |comment: &String| {
            comment.contains("waiting for a maintainer.") && comment.contains(&format!(" {attempts} attempt"))
        };
        loop {
            eventually("a pull request at rest", async || self.comments().into_iter().find(rests)).await;
            self.idle().await;
            if self.comments().iter().any(rests) {
                return self.pulls().pop().unwrap();
            }
        }
    }

    /// Waits until every delivery has been dealt with, and returns their states, oldest first.
    pub async fn settled(&self) -> Vec<String> {
        self.delivered().await;
        let store = self.store().await;
        eventually("the deliveries", async || {
            let states: Vec<_> = store.deliveries(None).await.unwrap().into_iter().rev().map(|row| row.state).collect();
            states.iter().all(|state| state != "waiting" && state != "running").then_some(states)
        })
        .await
    }

    pub fn webhook(
        &self,
        client: &reqwest::Client,
        id: &str,
        event: &str,
        body: impl Into<Vec<u8>>,
    ) -> reqwest::RequestBuilder {
        let body = body.into();
        let request = client
            .post(format!("{}/webhook", self.url))
            .header("x-github-delivery", id)
            .header("x-github-event", event);
        request.header("x-hub-signature-256", Secret::new(&self.github.webhook_secret).sign(&body)).body(body)
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("comments: {:#?}\nserver log:\n{}", self.comments(), self.log());
        }
    }
}

/// Nothing on a stage speaks TLS, but each of the program's clients for GitHub parses every root, and needs one.
fn one_root_certificate() -> String {
    let all = fs::read_to_string("/etc/ssl/certs/ca-certificates.crt").expect("`make test` installs them");
    all.split_inclusive("-----END CERTIFICATE-----\n").next().unwrap().into()
}

/// A comment's or review's text, without the bot's marker.
pub fn text_of(post: &Value) -> String {
    let body = post["body"].as_str().unwrap();
    body.split_once(" -->\n").map_or(body, |(_, text)| text).to_owned()
}

/// How recorded calls and webhooks depart from GitHub's own descriptions of its APIs.
pub async fn mismatches(traffic: &Value) -> Vec<String> {
    let folder = scratch();
    std::fs::write(folder.path().join("traffic.json"), traffic.to_string()).unwrap();
    let mut node = Command::new("node");
    let ran = Ran::of(
        node.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/openapi/validate.cjs"))
            .arg(folder.path().join("traffic.json")),
    )
    .await;
    assert_eq!(ran.code, 0, "`make test` installs the description: {}", ran.stderr);
    ran.stdout.lines().map(String::from).collect()
}

pub fn client() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap()
}

/// Replaces what differs from run to run.
pub fn steady(text: &str) -> String {
    let varying = regex::Regex::new(r"\$[\d.]+\d|\b[0-9a-f]{8,40}\b|127.0.0.1:\d+|index \w+\.\.\w+").unwrap();
    varying.replace_all(text, "…").into_owned()
}
