use std::{
    env, fs,
    num::{NonZeroU8, NonZeroU32, NonZeroUsize},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    str::FromStr,
};

use anyhow::{Context, Result, anyhow, bail};
use schemars::JsonSchema;
use secrecy::SecretString;
use serde::Deserialize;
use url::Url;

use super::{AgentFile, Api, ExportSettings, LogFormat, SandboxKind, SandboxSettings, Saved};
use crate::base::{Trouble, Usd, text};

const DEFAULT_FILE: &str = "agent-fix.toml";

/// The operator's settings: `agent-fix.toml`, overridden by the environment.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub data: PathBuf,
    pub listen: String,
    #[schemars(with = "Option<String>")]
    pub database_url: Option<SecretString>,
    /// The root of the REST API.
    pub github_url: Url,
    pub app_id: Option<u64>,
    pub private_key_file: Option<PathBuf>,
    /// Without it, GitHub is polled.
    #[schemars(with = "Option<String>")]
    pub webhook_secret: Option<SecretString>,
    /// How long to wait between two polls.
    pub poll_seconds: NonZeroU32,
    /// Users and organizations that are served beside the App's owner.
    pub accounts: Vec<String>,
    /// Where people's browsers, and GitHub's webhooks, reach this server.
    pub public_url: Option<Url>,
    /// The App's OAuth identity, for signing in to the dashboard.
    pub client_id: Option<String>,
    #[schemars(with = "Option<String>")]
    pub client_secret: Option<SecretString>,
    /// GitHub logins that see every repository and may change releases.
    pub operators: Vec<String>,
    #[schemars(with = "Option<String>")]
    pub anthropic_api_key: Option<SecretString>,
    #[schemars(with = "Option<String>")]
    pub openai_api_key: Option<SecretString>,
    /// Lets the command line work against this server.
    #[schemars(with = "Option<String>")]
    pub api_token: Option<SecretString>,
    pub label: String,
    /// Where outcomes become golden tasks.
    pub dataset: String,
    pub agent: Option<PathBuf>,
    pub judge: Option<PathBuf>,
    /// Each score is the median of this many reviews.
    pub judge_samples: NonZeroU8,
    /// How many attempts one process runs at once.
    pub attempts_at_once: NonZeroUsize,
    /// How many attempts of experiments one process runs beside those.
    pub trials_at_once: NonZeroUsize,
    /// The part of `usd_per_day` that experiments asked of a server may take. Half, unless given.
    pub usd_per_experiment_day: Option<Usd>,
    /// How long jobs may go on after a signal to stop.
    pub shutdown_seconds: u32,
    /// Where `worker` serves its probes and metrics.
    pub worker_listen: Option<String>,
    pub log_format: LogFormat,
    /// How much disk the mirrors of repositories may keep.
    pub mirror_megabytes: u64,
    pub usd_per_fix: Usd,
    pub usd_per_repository_day: Usd,
    pub usd_per_day: Usd,
    /// How long a silent worker keeps its job.
    pub lease_seconds: NonZeroU32,
    /// How long CI must stay finished and unchanged before its result is believed.
    pub ci_settle_seconds: u32,
    /// How long to wait for a first check to appear.
    pub ci_start_seconds: u32,
    pub ci_deadline_seconds: u32,
    /// How often missed deliveries are fetched, and open Fixes compared with GitHub.
    pub reconcile_seconds: NonZeroU32,
    /// Each of these three is for ever when it is 0.
    pub keep_deliveries_days: u16,
    pub keep_jobs_days: u16,
    pub keep_traces_days: u16,
    pub sandbox: SandboxKind,
    #[serde(rename = "sandboxes")]
    pub sandbox_settings: SandboxSettings,
    pub export: ExportSettings,
    #[serde(skip)]
    file: Option<PathBuf>,
}

impl Default for Settings {
    fn default() -> Self {
        let data_home = env::var_os("XDG_DATA_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
        let data_home = data_home.or_else(|| Some(env::home_dir()?.join(".local/share"))).unwrap_or_default();
        Self {
            data: data_home.join("agent-fix"),
            listen: "127.0.0.1:3000".into(),
            database_url: None,
            github_url: Url::parse("https://api.github.com").expect("a valid URL"),
            app_id: None,
            private_key_file: None,
            webhook_secret: None,
            poll_seconds: const { NonZeroU32::new(15).unwrap() },
            accounts: vec![],
            public_url: None,
            client_id: None,
            client_secret: None,
            operators: vec![],
            anthropic_api_key: None,
            openai_api_key: None,
            api_token: None,
            label: "agent-fix".into(),
            dataset: "outcomes".into(),
            agent: None,
            judge: None,
            judge_samples: NonZeroU8::MIN,
            attempts_at_once: const { NonZeroUsize::new(2).unwrap() },
            trials_at_once: const { NonZeroUsize::new(2).unwrap() },
            usd_per_experiment_day: None,
            shutdown_seconds: 20,
            worker_listen: None,
            log_format: LogFormat::Text,
            mirror_megabytes: 20_480,
            usd_per_fix: 5.0.into(),
            usd_per_repository_day: 25.0.into(),
            usd_per_day: 50.0.into(),
            lease_seconds: const { NonZeroU32::new(15).unwrap() },
            ci_settle_seconds: 20,
            ci_start_seconds: 300,
            ci_deadline_seconds: 7200,
            reconcile_seconds: const { NonZeroU32::new(600).unwrap() },
            keep_deliveries_days: 30,
            keep_jobs_days: 30,
            keep_traces_days: 90,
            sandbox: SandboxKind::default(),
            sandbox_settings: SandboxSettings::default(),
            export: ExportSettings::default(),
            file: None,
        }
    }
}

impl Settings {
    pub fn load(file: Option<&Path>) -> Result<Self> {
        let file = file.or(Some(Path::new(DEFAULT_FILE)).filter(|path| path.exists()));
        let mut settings = file.map(Self::read).transpose()?.unwrap_or_default();
        settings.override_from_environment()?;
        if let Some(saved) = Saved::load(&settings.data)?.filter(|saved| saved.is_complete) {
            saved.fill(&mut settings);
        }
        settings.guard_secrets();
        Ok(settings)
    }

    fn read(file: &Path) -> Result<Self> {
        let mut settings: Self = super::parse(&text::read(file, "settings file")?, &file.display().to_string())?;
        let Self { data, private_key_file, agent, judge, sandbox_settings, .. } = &mut settings;
        let paths = [Some(data), private_key_file.as_mut(), agent.as_mut(), judge.as_mut()].into_iter().flatten();
        let SandboxSettings { toolchains, registries, .. } = sandbox_settings;
        for path in paths.chain(toolchains).chain(registries.iter_mut().map(|registry| &mut registry.token_file)) {
            *path = match (path.strip_prefix("~"), env::home_dir()) {
                (Ok(rest), Some(home)) => home.join(rest),
                _ => file.with_file_name("").join(&path),
            };
        }
        Ok(Self { file: Some(file.into()), ..settings })
    }

    fn override_from_environment(&mut self) -> Result<()> {
        fn set<V: FromStr<Err: std::fmt::Display>, T>(name: &str, field: &mut T, wrap: fn(V) -> T) -> Result<()> {
            if let Some(value) = env::var(name).ok().filter(|value| !value.trim().is_empty()) {
                *field = wrap(value.trim().parse().map_err(|error| anyhow!("correct {name}: {error}"))?);
            }
            Ok(())
        }
        use std::convert::identity;
        let secret = |value: String| Some(value.into());
        let names = |list: String| list.replace([',', ';'], " ").split_whitespace().map(String::from).collect();
        set("AGENT_FIX_DATA", &mut self.data, identity)?;
        set("AGENT_FIX_LISTEN", &mut self.listen, identity)?;
        set("AGENT_FIX_DATABASE_URL", &mut self.database_url, secret)?;
        set("AGENT_FIX_GITHUB_URL", &mut self.github_url, identity)?;
        set("AGENT_FIX_APP_ID", &mut self.app_id, Some)?;
        set("AGENT_FIX_PRIVATE_KEY_FILE", &mut self.private_key_file, Some)?;
        set("AGENT_FIX_WEBHOOK_SECRET", &mut self.webhook_secret, secret)?;
        set("AGENT_FIX_POLL_SECONDS", &mut self.poll_seconds, identity)?;
        set("AGENT_FIX_ACCOUNTS", &mut self.accounts, names)?;
        set("AGENT_FIX_PUBLIC_URL", &mut self.public_url, Some)?;
        set("AGENT_FIX_CLIENT_ID", &mut self.client_id, Some)?;
        set("AGENT_FIX_CLIENT_SECRET", &mut self.client_secret, secret)?;
        set("AGENT_FIX_OPERATORS", &mut self.operators, names)?;
        set("ANTHROPIC_API_KEY", &mut self.anthropic_api_key, secret)?;
        set("OPENAI_API_KEY", &mut self.openai_api_key, secret)?;
        set("AGENT_FIX_LABEL", &mut self.label, identity)?;
        set("AGENT_FIX_API_TOKEN", &mut self.api_token, secret)?;
        set("AGENT_FIX_DATASET", &mut self.dataset, identity)?;
        set("AGENT_FIX_AGENT", &mut self.agent, Some)?;
        set("AGENT_FIX_JUDGE", &mut self.judge, Some)?;
        set("AGENT_FIX_JUDGE_SAMPLES", &mut self.judge_samples, identity)?;
        set("AGENT_FIX_ATTEMPTS_AT_ONCE", &mut self.attempts_at_once, identity)?;
        set("AGENT_FIX_TRIALS_AT_ONCE", &mut self.trials_at_once, identity)?;
        set::<f64, _>("AGENT_FIX_USD_PER_EXPERIMENT_DAY", &mut self.usd_per_experiment_day, |usd| Some(usd.into()))?;
        set("AGENT_FIX_SHUTDOWN_SECONDS", &mut self.shutdown_seconds, identity)?;
        set("AGENT_FIX_WORKER_LISTEN", &mut self.worker_listen, Some)?;
        set("AGENT_FIX_LOG_FORMAT", &mut self.log_format, identity)?;
        set("AGENT_FIX_MIRROR_MEGABYTES", &mut self.mirror_megabytes, identity)?;
        set::<f64, _>("AGENT_FIX_USD_PER_FIX", &mut self.usd_per_fix, Usd::from)?;
        set::<f64, _>("AGENT_FIX_USD_PER_REPOSITORY_DAY", &mut self.usd_per_repository_day, Usd::from)?;
        set::<f64, _>("AGENT_FIX_USD_PER_DAY", &mut self.usd_per_day, Usd::from)?;
        set("AGENT_FIX_LEASE_SECONDS", &mut self.lease_seconds, identity)?;
        set("AGENT_FIX_CI_SETTLE_SECONDS", &mut self.ci_settle_seconds, identity)?;
        set("AGENT_FIX_CI_START_SECONDS", &mut self.ci_start_seconds, identity)?;
        set("AGENT_FIX_CI_DEADLINE_SECONDS", &mut self.ci_deadline_seconds, identity)?;
        set("AGENT_FIX_RECONCILE_SECONDS", &mut self.reconcile_seconds, identity)?;
        set("AGENT_FIX_KEEP_DELIVERIES_DAYS", &mut self.keep_deliveries_days, identity)?;
        set("AGENT_FIX_KEEP_JOBS_DAYS", &mut self.keep_jobs_days, identity)?;
        set("AGENT_FIX_KEEP_TRACES_DAYS", &mut self.keep_traces_days, identity)?;
        set("AGENT_FIX_SANDBOX", &mut self.sandbox, identity)
    }

    /// The data folder, created so that only its owner can enter it.
    pub fn data_folder(&self) -> Result<PathBuf> {
        let create = fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.data);
        create.and_then(|()| self.data.canonicalize()).with_context(|| {
            format!("cannot use the data folder {}; set AGENT_FIX_DATA to a folder you can write", self.data.display())
        })
    }

    /// Paths that no sandbox may see, even when they lie inside a toolchain.
    pub fn private_paths(&self) -> Vec<PathBuf> {
        let paths = [Some(self.data.clone()), self.private_key_file.clone(), self.file.clone(), env::home_dir()];
        let tokens = self.sandbox_settings.registries.iter().map(|registry| registry.token_file.clone());
        paths.into_iter().flatten().chain(tokens).filter_map(|path| path.canonicalize().ok()).collect()
    }

    pub fn model_key(&self, api: Api) -> Option<&SecretString> {
        match api {
            Api::Anthropic => self.anthropic_api_key.as_ref(),
            Api::OpenaiResponses | Api::OpenaiChat => self.openai_api_key.as_ref(),
        }
    }

    /// The named agent, or else a default for whichever provider has a key.
    pub fn load_agent(&self) -> Result<AgentFile> {
        match self {
            Self { agent: Some(file), .. } => AgentFile::load(file),
            Self { anthropic_api_key: Some(_), .. } => Ok(AgentFile::hosted(Api::Anthropic, "claude-sonnet-5-6")),
            Self { openai_api_key: Some(_), .. } => Ok(AgentFile::hosted(Api::OpenaiResponses, "gpt-6.2-sol")),
            _ => bail!(Trouble::lasting(
                "no model is configured; set ANTHROPIC_API_KEY or OPENAI_API_KEY, or name an agent file"
            )),
        }
    }

    pub fn load_judge(&self) -> Result<AgentFile> {
        self.judge.as_deref().map_or_else(|| self.load_agent(), AgentFile::load)
    }
}
