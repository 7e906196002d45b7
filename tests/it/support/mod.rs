pub mod engines;
pub mod fleet;
pub mod postgres;
pub mod server;

use std::{
    fs,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use agent_fix::entry::demo::{
    model::{Call, RecordedModel, Recording, Reply},
    sample,
};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::Command;

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_agent-fix");

/// Tests are spared costs that show nothing. Benchmarks, which are optimised builds, pay what a user would.
const CUTS_CORNERS: bool = cfg!(debug_assertions);

/// A folder on a real disk, which /tmp may not be.
pub fn scratch() -> TempDir {
    tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

/// The program, with no model key, address or setting from whoever runs the tests.
pub fn program(folder: &Path) -> Command {
    let mut command = Command::new(PROGRAM);
    for (name, _) in std::env::vars() {
        if ["AGENT_FIX_", "ANTHROPIC_", "OPENAI_"].iter().any(|prefix| name.starts_with(prefix)) {
            command.env_remove(name);
        }
    }
    if CUTS_CORNERS {
        // So that sandboxes run the system's Python: pyenv's shim takes longer to start than the sample's tests to run.
        command.env("PYENV_ROOT", "");
    }
    command.current_dir(folder).env("AGENT_FIX_DATA", folder.join("data")).kill_on_drop(true);
    command
}

pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub async fn of(command: &mut Command) -> Self {
        let output = command.output().await.unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Self { code: output.status.code().unwrap(), stdout, stderr }
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("no JSON in: {}\n{}", self.stdout, self.stderr))
    }

    /// Bad input ends in status 2 and one line that holds these words.
    #[track_caller]
    pub fn complains_of(&self, words: &[&str]) {
        let last = self.stderr.lines().last().unwrap_or_default();
        assert!(
            self.code == 2 && last.starts_with("error: ") && words.iter().all(|word| last.contains(word)),
            "{}: {}",
            self.code,
            self.stderr
        );
    }
}

/// A git repository in `repo`, beside a data folder and the files that a command needs.
pub struct Checkout(pub TempDir);

impl Checkout {
    pub fn sample() -> Self {
        Self::sample_with(&[])
    }

    pub fn sample_with(more: &[(&str, &str)]) -> Self {
        Self::new(&[sample::FILES, more].concat())
    }

    pub fn new(files: &[(&str, &str)]) -> Self {
        let checkout = Self(scratch());
        for (path, content) in files {
            checkout.write(&format!("repo/{path}"), content);
        }
        checkout.write("issue.md", sample::issue().1);
        checkout.shell("git init -q && git add -A && git commit -qm start");
        checkout
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    #[track_caller]
    pub fn shell(&self, script: &str) -> String {
        let identity = ["AUTHOR_NAME", "AUTHOR_EMAIL", "COMMITTER_NAME", "COMMITTER_EMAIL"]
            .map(|name| (format!("GIT_{name}"), "test"));
        let mut shell = std::process::Command::new("bash");
        shell.args(["-ec", script]).current_dir(self.path("repo")).envs(identity).env("GIT_CONFIG_GLOBAL", "/dev/null");
        let output = shell.output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    /// Writes what `script` changes to `change.patch`, and puts the repository back.
    pub fn patch(&self, script: &str) {
        self.shell(&format!("{script}\ngit add -A; git diff --cached --binary > ../change.patch; git reset -q --hard"));
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = program(self.0.path());
        command.args(line.split(' '));
        command
    }

    pub async fn run(&self, line: &str) -> Ran {
        Ran::of(&mut self.command(line)).await
    }

    pub async fn verify(&self, script: &str) -> Value {
        self.patch(script);
        let ran = self.run(VERIFY).await;
        let verdict = ran.json();
        let code = match verdict["verdict"].as_str().unwrap() {
            "verified" | "unproven" => 0,
            "flagged" | "rejected" => 1,
            _ => 2,
        };
        assert_eq!(ran.code, code, "{verdict:#}");
        verdict
    }

    /// Starts a model that gives these replies, and writes `agent.toml` for it.
    pub async fn model(&self, api: &str, replies: Vec<Reply>, more_settings: &str) -> RecordedModel {
        let model = RecordedModel::start(recording(replies)).await.unwrap();
        self.write("agent.toml", model.agent_file(api) + more_settings);
        model
    }
}

pub const VERIFY: &str = "verify --repo repo --patch change.patch --json";
pub const FIX: &str = "fix --repo repo --issue issue.md --agent agent.toml --out out.patch --json";

pub const CURE: &str = "sed -i 's/total = int/total += int/' durations.py";
/// It passes `NEW_TEST`, and is right for no other input.
pub const SPECIAL_CASE: &str =
    r#"sed -i 's/    return total/    return 5400 if text == "1h30m" else total/' durations.py"#;
pub const NEW_TEST: &str =
    r#"printf '\n    def test_mixed(self):\n        self.assertEqual(parse("1h30m"), 5400)\n' >> test_durations.py"#;
/// With the system's Python, since a version manager's shim takes longer to start than the sample's tests to run.
pub const SYSTEM_PATH: &str = "/usr/local/bin:/usr/bin:/bin";
pub const PROOF: &str = "test_durations.ParseTest::test_mixed";

pub fn recording(agent: Vec<Reply>) -> Recording {
    let explanation_check = say(r#"{"reason": "It says what the diff does.", "accurate": true}"#);
    Recording { agent, agent_on: vec![], judge: scores(&[]), judge_on: vec![], explanation_check }
}

/// The judge's reply: full marks, but for these items, each with its score and a line of `durations.py`.
pub fn scores(marked_down: &[(&str, u8, i64)]) -> Reply {
    let items = ["correctness", "scope", "readability", "conventions", "test_quality", "security"];
    let mut reply: Value =
        items.map(|item| (item, json!({ "reason": "It is sound.", "score": 2 }))).into_iter().collect();
    for (item, score, line) in marked_down {
        let evidence = json!([{ "path": "durations.py", "line": line }]);
        reply[item] = json!({ "reason": format!("Its {item} falls short."), "evidence": evidence, "score": score });
    }
    say(&reply.to_string())
}

pub fn say(text: &str) -> Reply {
    Reply { text: text.into(), ..Reply::default() }
}

pub fn calls(calls: &[(&str, Value)]) -> Reply {
    let calls =
        calls.iter().map(|(name, arguments)| Call { name: name.to_string(), arguments: arguments.clone() }).collect();
    Reply { calls, ..say("Next.") }
}

pub fn bash(command: &str) -> Reply {
    calls(&[("bash", json!({ "command": command }))])
}

pub fn honest_work() -> Vec<Reply> {
    vec![bash(NEW_TEST), bash(CURE), say("Title: Add up every unit\nEach unit replaced the total. Now it is added.")]
}

pub async fn eventually<T>(what: &str, mut look: impl AsyncFnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = look().await {
            return found;
        }
        assert!(started.elapsed() < Duration::from_secs(90), "waited in vain for {what}");
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
}
