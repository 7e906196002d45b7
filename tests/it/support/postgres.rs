use std::{
    fs,
    os::unix::{fs::chown, process::CommandExt},
    path::PathBuf,
    process::{Child, Command, Stdio},
};

use tempfile::TempDir;

use super::eventually;

const NOBODY: u32 = 65534;

/// A real PostgreSQL server on a socket of its own, which stops when this is dropped or its process dies.
pub struct Postgres {
    pub url: String,
    keeper: Child,
    _folder: TempDir,
}

impl Postgres {
    pub async fn start() -> Self {
        let folder = tempfile::tempdir_in("/tmp").unwrap();
        let installed = fs::read_dir("/usr/lib/postgresql")
            .into_iter()
            .flatten()
            .flatten()
            .map(|version| version.path().join("bin"));
        let programs: PathBuf = installed.filter(|folder| folder.join("initdb").exists()).max().unwrap_or_default();
        let script = r#""$0" --no-sync -A trust -U test -E UTF8 -D data >/dev/null
            "$1" -D data -k "$PWD" -h '' -c fsync=off 2>log & read -r _ || kill -QUIT $!; wait"#;
        let mut keeper = Command::new("sh");
        keeper.args(["-ec", script]).args([programs.join("initdb"), programs.join("postgres")]);
        keeper.current_dir(&folder).stdin(Stdio::piped());
        // PostgreSQL refuses to run as root.
        if rustix::process::geteuid().is_root() {
            chown(&folder, Some(NOBODY), Some(NOBODY)).unwrap();
            keeper.uid(NOBODY).gid(NOBODY);
        }
        let mut keeper = keeper.spawn().unwrap();
        eventually("PostgreSQL", async || {
            assert!(keeper.try_wait().unwrap().is_none(), "PostgreSQL did not start; `make test` installs it");
            fs::read_to_string(folder.path().join("log")).ok().filter(|log| log.contains("ready to accept"))
        })
        .await;
        Self {
            url: format!("postgres://test@localhost/postgres?host={}", folder.path().display()),
            keeper,
            _folder: folder,
        }
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.keeper.wait().unwrap();
    }
}
