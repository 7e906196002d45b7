//! The kinds of sandbox. All but bubblewrap exist only under `scripts/engines/with.sh`.

use std::{env, path::Path, process::Command, sync::Arc};

use agent_fix::{
    adapters::sandbox::{Backend, backend_with},
    base::config::Settings,
};
use tempfile::TempDir;

use super::{PROGRAM, scratch};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Engine {
    Bubblewrap,
    Docker,
    Podman,
    /// Docker, with gVisor as its runtime.
    Gvisor,
    Kubernetes,
}

pub fn folder() -> String {
    env::var("ENGINES").expect("the engines are running, as under `make test-engines`")
}

impl Engine {
    fn name(self) -> &'static str {
        match self {
            Self::Bubblewrap => "bubblewrap",
            Self::Docker | Self::Gvisor => "docker",
            Self::Podman => "podman",
            Self::Kubernetes => "kubernetes",
        }
    }

    fn socket(self) -> String {
        format!("unix://{}/{}.sock", folder(), self.name())
    }

    /// A settings file that ends in the table `[sandboxes]`. Docker gets its runner from the binary, as on Linux, and
    /// Podman from an image, as on macOS.
    pub fn settings(self) -> String {
        let runner = "runner_image = 'localhost/runner:1'";
        let (kind, own) = match self {
            Self::Bubblewrap => return "[sandboxes]\n".into(),
            Self::Docker => ("docker", format!("docker.host = '{}'", self.socket())),
            Self::Gvisor => ("docker", format!("docker = {{ host = '{}', runtime = 'gvisor' }}", self.socket())),
            Self::Podman => ("docker", format!("docker.host = '{}'\n{runner}", self.socket())),
            Self::Kubernetes => {
                ("kubernetes", format!("kubernetes = {{ namespace = 'isolated', reserved_percent = 1 }}\n{runner}"))
            }
        };
        let images = "images = { python = 'localhost/tools:1', other = 'localhost/tools:1' }";
        format!("sandbox = '{kind}'\n[sandboxes]\n{images}\n{own}\n")
    }

    /// With further keys of `[sandboxes]`, and its data folder.
    pub fn backend(self, more: &str) -> (Arc<dyn Backend>, TempDir) {
        let (folder, mut settings) = (scratch(), toml::from_str::<Settings>(&(self.settings() + more)).unwrap());
        settings.data = folder.path().into();
        (backend_with(&settings, PROGRAM.into()).unwrap(), folder)
    }

    /// What the engine's own client prints.
    #[track_caller]
    pub fn ask(self, arguments: &str) -> String {
        let (client, place) = match self {
            Self::Kubernetes => ("kubectl", "--namespace=isolated".into()),
            _ => ("docker", format!("--host={}", self.socket())),
        };
        succeed(Command::new(client).arg(place).args(arguments.split(' ')))
    }

    /// Makes the image `name`, of the usual tools and what a script adds to them. The script runs at the image's root.
    #[track_caller]
    pub fn build(self, name: &str, script: &str) {
        let (root, import) = (scratch(), Path::new(env!("CARGO_MANIFEST_DIR")).join("scripts/engines/import.sh"));
        let script = format!("cp -a \"$ENGINES/folders/tools/.\" .\n{script}\n\"$0\" . {name} {}", self.name());
        succeed(Command::new("bash").args(["-ec", &script]).arg(import).current_dir(&root));
    }
}

#[track_caller]
fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}
