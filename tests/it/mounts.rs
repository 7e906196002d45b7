//! What bubblewrap mounts.

use std::fs;

use agent_fix::{
    adapters::sandbox::{Command, backend_with},
    base::config::Settings,
};

use crate::support::{PROGRAM, scratch};

/// The cover is a file system in memory, which no limit would count.
#[tokio::test]
async fn a_private_folder_inside_a_toolchain_is_empty_and_takes_no_files() {
    let (folder, mut settings) = (scratch(), Settings::default());
    let tools = folder.path().join("tools");
    (settings.data, settings.private_key_file) = (tools.join("data"), Some(tools.join("data/key.pem")));
    fs::create_dir_all(&settings.data).unwrap();
    fs::write(tools.join("data/key.pem"), "").unwrap();
    settings.sandbox_settings.toolchains.push(tools);

    let mut sandbox = backend_with(&settings, PROGRAM.into()).unwrap().start(None).await.unwrap();
    let look = Command::script(r#"ls -A "$1"; touch "$1/file""#, &[settings.data.to_str().unwrap()]);
    let seen = sandbox.run(&look).await.unwrap();
    assert!(seen.stdout.is_empty() && seen.text().contains("Read-only"), "{}", seen.text());
}
