use std::{
    fs,
    io::Write,
    os::unix::{fs::chown, process::CommandExt},
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::LazyLock,
};

use tempfile::TempDir;

use super::eventually;

const NOBODY: u32 = 65534;

/// As a tar archive, which unpacks in a fraction of the time that `initdb` takes.
static EMPTY_CLUSTER: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let script = r#""$0" --no-sync -A trust -U test -E UTF8 --wal-segsize 1 -D data >/dev/null; tar c data"#;
    let folder = tempfile::tempdir_in("/tmp").unwrap();
    let made = shell(&folder, script, "initdb").output().unwrap();
    assert!(made.status.success(), "`make test` installs PostgreSQL: {}", String::from_utf8_lossy(&made.stderr));
    made.stdout
});

/// A script that runs in `folder`, with one of PostgreSQL's programs as `$0`.
fn shell(folder: &TempDir, script: &str, program: &str) -> Command {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let installed = versions.map(|version| version.path().join("bin"));
    let programs: PathBuf = installed.filter(|folder| folder.join("initdb").exists()).max().unwrap_or_default();
    let mut shell = Command::new("sh");
    shell.args(["-ec", script]).arg(programs.join(program)).current_dir(folder);
    // PostgreSQL refuses to run as root.
    if rustix::process::geteuid().is_root() {
        chown(folder, Some(NOBODY), Some(NOBODY)).unwrap();
        shell.uid(NOBODY).gid(NOBODY);
    }
    shell
}

/// A real PostgreSQL server on a socket of its own, which stops when this is dropped or its process dies.
pub struct Postgres {
    pub url: String,
    keeper: Child,
    folder: TempDir,
}

impl Postgres {
    pub async fn start() -> Self {
        let folder = tempfile::tempdir_in("/tmp").unwrap();
        let mut cluster = tar::Archive::new(&EMPTY_CLUSTER[..]);
        cluster.set_preserve_ownerships(true);
        cluster.unpack(&folder).unwrap();
        // Each line of input stops the server or starts it again. A signal is lost on one that is still starting.
        let script = r#"while
                "$0" -D data -k "$PWD" -h '' -c fsync=off 2>log &
                read -r _ || :
                while kill -QUIT $! 2>/dev/null; do sleep 0.05; done
                rm -f log; read -r _
            do :; done"#;
        let keeper = shell(&folder, script, "postgres").stdin(Stdio::piped()).spawn().unwrap();
        let url = format!("postgres://test@localhost/postgres?host={}", folder.path().display());
        let mut server = Self { url, keeper, folder };
        server.until_ready().await;
        server
    }

    pub async fn crash(&mut self) {
        writeln!(self.keeper.stdin.as_ref().unwrap()).unwrap();
        eventually("PostgreSQL to stop", async || (!self.folder.path().join("log").exists()).then_some(())).await
    }

    pub async fn recover(&mut self) {
        writeln!(self.keeper.stdin.as_ref().unwrap()).unwrap();
        self.until_ready().await
    }

    async fn until_ready(&mut self) {
        eventually("PostgreSQL", async || {
            assert!(self.keeper.try_wait().unwrap().is_none(), "PostgreSQL did not start");
            fs::read_to_string(self.folder.path().join("log")).ok()?.contains("ready to accept").then_some(())
        })
        .await
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.keeper.wait().unwrap();
    }
}
