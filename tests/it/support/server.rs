use std::{fs, process::Stdio, sync::Arc};

use agent_fix::{
    config::Settings,
    demo::{
        github::{APP_ID, Project, PullRequest, StandIn},
        model::{RecordedModel, Reply},
        sample::{self, NAME},
    },
    environment::Host,
    github::webhook::Secret,
    sandbox::bubblewrap::Bubblewrap,
};
use serde_json::Value;
use tempfile::TempDir;
use tokio::process::{Child, Command};

use super::{PROGRAM, Ran, eventually, program, recording, scratch};

/// The real server, in a process of its own, between the stand-in and a recorded model.
pub struct Stage {
    server: Option<Child>,
    pub url: String,
    pub github: StandIn,
    pub model: RecordedModel,
    pub env: Vec<(&'static str, String)>,
    folder: TempDir,
}

impl Stage {
    /// With the sample repository and its issue, number 1.
    pub async fn start(replies: Vec<Reply>) -> Self {
        let mut stage = Self::prepare(replies, "main", &[]).await;
        stage.serve().await;
        stage
    }

    pub async fn prepare(replies: Vec<Reply>, default_branch: &str, more_files: &[(&str, &str)]) -> Self {
        let folder = scratch();
        let mut ci_settings = Settings::default();
        ci_settings.data = folder.path().join("ci");
        let ci_backend = Arc::new(Bubblewrap::with_program(&ci_settings, PROGRAM.into()).unwrap());
        let github = StandIn::start(Host::with(ci_backend, &ci_settings).unwrap()).await.unwrap();
        github.create_repository(NAME, default_branch, &[sample::FILES, more_files].concat()).await.unwrap();
        github.open_issue(NAME, sample::issue().0, sample::issue().1).await;
        let model = RecordedModel::start(recording(replies)).await.unwrap();
        fs::write(folder.path().join("key.pem"), github.private_key()).unwrap();
        fs::write(folder.path().join("agent.toml"), model.agent_file("anthropic")).unwrap();
        let env = [
            ("AGENT_FIX_LISTEN", "127.0.0.1:0"),
            ("AGENT_FIX_GITHUB_URL", github.url()),
            ("AGENT_FIX_APP_ID", &APP_ID.to_string()),
            ("AGENT_FIX_PRIVATE_KEY_FILE", "key.pem"),
            ("AGENT_FIX_WEBHOOK_SECRET", &github.webhook_secret),
            ("AGENT_FIX_AGENT", "agent.toml"),
            ("AGENT_FIX_CI_SETTLE_SECONDS", "0"),
        ];
        let env = env.map(|(name, value)| (name, value.to_owned())).into();
        Self { server: None, url: String::new(), github, model, env, folder }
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
        self.github.world().webhook_url = Some(format!("{}/webhook", self.url));
    }

    pub async fn kill(&mut self) {
        if let Some(mut server) = self.server.take() {
            server.kill().await.unwrap();
        }
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap_or_default()
    }

    pub async fn label(&self) {
        self.github.label(NAME, 1, "agent-fix", "maintainer").await;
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
        own.map(|(_, comment)| comment["body"].as_str().unwrap().split_once('\n').unwrap().1.to_owned()).collect()
    }

    pub async fn comment_saying(&self, words: &str) -> String {
        eventually(words, async || self.comments().into_iter().find(|comment| comment.contains(words))).await
    }

    pub async fn reviewed(&self) -> PullRequest {
        self.comment_saying("waiting for a maintainer").await;
        self.pulls().pop().unwrap()
    }

    /// Waits until every delivery has been dealt with, and returns their states, oldest first.
    pub async fn settled(&self) -> Vec<String> {
        eventually("the deliveries", async || {
            let deliveries = self.ask("deliveries --limit 0").await;
            let states: Vec<_> =
                deliveries.as_array()?.iter().rev().map(|row| row["state"].as_str().unwrap().to_owned()).collect();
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

pub fn client() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap()
}

/// Replaces what differs from run to run.
pub fn steady(text: &str) -> String {
    let footer = regex::Regex::new(r"\$[\d.]+\d( · [\d.]+ s)?|\(\w{12}\) · base \w{10}").unwrap();
    footer.replace_all(text, "…").into_owned()
}
