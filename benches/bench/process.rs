//! Starting programs with nothing of the caller's environment, and what they then use.

use std::{
    env,
    ffi::OsStr,
    fs,
    path::Path,
    process::Stdio,
    time::{Duration, Instant},
};

use tokio::process::{Child, Command};

use crate::support::{PROGRAM, Ran, SYSTEM_PATH, eventually, server::Stage};

#[derive(Clone, Copy)]
pub struct Usage {
    pub seconds: f64,
    pub cpu_seconds: f64,
    /// The peak of the largest single process.
    pub mebibytes: f64,
}

/// With `folder` as its home and its working folder.
pub fn clean(program: impl AsRef<OsStr>, folder: &Path) -> Command {
    let mut command = Command::new(program);
    command.env_clear().envs([("PATH", SYSTEM_PATH), ("LANG", "C.UTF-8"), ("DO_NOT_TRACK", "1")]).env("HOME", folder);
    command.current_dir(folder).kill_on_drop(true);
    command
}

/// `BENCH_PROGRAM` names another build to measure.
pub fn ours(line: &str, folder: &Path) -> Command {
    let mut command = clean(env::var_os("BENCH_PROGRAM").unwrap_or(PROGRAM.into()), folder);
    command.args(line.split(' ')).env("AGENT_FIX_DATA", folder.join("data")).env("AGENT_FIX_USD_PER_DAY", "1000000");
    command
}

/// Through GNU time, since a child of this process would begin with this process's peak memory.
pub async fn measured(command: &Command) -> (Usage, Ran) {
    let (command, used) = (command.as_std(), tempfile::NamedTempFile::new().unwrap());
    let mut timed = clean("/usr/bin/time", command.get_current_dir().unwrap());
    timed.args(["--quiet", "--format", "%U %S %M", "--output"]).arg(used.path());
    timed.arg(command.get_program()).args(command.get_args()).stdin(Stdio::null());
    timed.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let started = Instant::now();
    let ran = Ran::of(&mut timed).await;
    let seconds = started.elapsed().as_secs_f64();
    let used: Vec<f64> = fs::read_to_string(used).unwrap().split_whitespace().flat_map(str::parse).collect();
    (Usage { seconds, cpu_seconds: used[0] + used[1], mebibytes: used[2] / 1024.0 }, ran)
}

/// A server, which is killed when this is dropped.
pub struct Service(pub Child);

impl Service {
    /// Sets the stage's `url`.
    pub async fn on(stage: &mut Stage) -> Self {
        let (log, mut serve) = (fs::File::create(stage.path("log")).unwrap(), ours("serve", &stage.path("")));
        let service = Self(serve.envs(stage.env.clone()).stdout(Stdio::null()).stderr(log).spawn().unwrap());
        let address = async || Some(stage.log().split_once("listening on ")?.1.split_once('\n')?.0.to_owned());
        stage.url = eventually("the server", address).await;
        stage.github.world().webhook_url = Some(format!("{}/webhook", stage.url));
        service
    }

    fn file(&self, name: &str) -> String {
        format!("/proc/{}/{name}", self.0.id().unwrap())
    }

    fn memory(&self, field: &str) -> f64 {
        let status = fs::read_to_string(self.file("status")).unwrap();
        status.split_once(field).unwrap().1.split_whitespace().next().unwrap().parse::<f64>().unwrap() / 1024.0
    }

    pub async fn idle_mebibytes(&self) -> f64 {
        tokio::time::sleep(Duration::from_secs(1)).await;
        self.memory("VmRSS:")
    }

    fn cpu_seconds(&self) -> f64 {
        let stat = fs::read_to_string(self.file("stat")).unwrap();
        let ticks = stat.rsplit_once(") ").unwrap().1.split(' ').skip(11).take(2).flat_map(str::parse::<f64>);
        ticks.sum::<f64>() / rustix::param::clock_ticks_per_second() as f64
    }

    /// What the server's own process uses meanwhile.
    pub async fn during<T>(&self, work: impl Future<Output = T>) -> (Usage, T) {
        const RESET_PEAK: &str = "5";
        fs::write(self.file("clear_refs"), RESET_PEAK).unwrap();
        let (before, started) = (self.cpu_seconds(), Instant::now());
        let result = work.await;
        let (seconds, cpu_seconds) = (started.elapsed().as_secs_f64(), self.cpu_seconds() - before);
        (Usage { seconds, cpu_seconds, mebibytes: self.memory("VmHWM:") }, result)
    }
}
