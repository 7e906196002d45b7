//! The files that make any image a sandbox: the runner, its user, and the folders that it may write.
//!
//! The runner is a Linux build of agent-fix. One that is linked dynamically brings its own loader and libraries, so
//! the image's C library, or its lack of one, does not matter.

use std::{
    fs::File,
    io::{self, Write},
    path::Path,
    process::Command,
};

use anyhow::{Context, Result};
use tar::{Builder, EntryType, Header};

use crate::adapters::sandbox::{HOME, WORKSPACE, accounts};

pub const FOLDER: &str = "/.agent-fix";
pub const WRITABLE: [&str; 4] = [WORKSPACE, HOME, "/tmp", "/var/tmp"];
/// A script for `sh`.
pub const LAUNCHER: &str = "/.agent-fix/launch";

/// Writes an archive to unpack at the root.
pub fn pack(program: &Path, user: u32, into: impl Write) -> Result<()> {
    let mut archive = Builder::new(into);
    for folder in [FOLDER].into_iter().chain(WRITABLE) {
        let (mode, owner) = match folder {
            FOLDER => (0o755, 0),
            WORKSPACE | HOME => (0o755, user),
            _ => (0o1777, 0),
        };
        archive.append_data(&mut header(EntryType::Directory, mode, owner, 0), &folder[1..], io::empty())?;
    }

    let libraries = libraries(program)?;
    let named = libraries.iter().map(|path| (Path::new(path), path.rsplit('/').next().unwrap_or(path)));
    let mut loader = String::new();
    for (source, name) in named.chain([(program, "agent-fix")]) {
        let file = File::open(source).with_context(|| format!("cannot read {}", source.display()))?;
        let mut header = header(EntryType::Regular, 0o755, 0, file.metadata()?.len());
        archive.append_data(&mut header, format!("{}/{name}", &FOLDER[1..]), file)?;
        if name.starts_with("ld-") {
            loader = format!("{FOLDER}/{name} --library-path {FOLDER} ");
        }
    }

    // Podman passes on its own proxy settings, which can hold a password.
    let launcher = format!(
        "unset http_proxy https_proxy ftp_proxy no_proxy HTTP_PROXY HTTPS_PROXY FTP_PROXY NO_PROXY\n\
        export PATH={HOME}/.local/bin:{HOME}/.cargo/bin:$PATH\n\
        exec {loader}{FOLDER}/agent-fix \"$@\"\n"
    );
    let texts = accounts(user).map(|(name, text)| (format!("/etc/{name}"), text));
    for (path, text) in texts.into_iter().chain([(LAUNCHER.into(), launcher)]) {
        archive.append_data(
            &mut header(EntryType::Regular, 0o644, 0, text.len() as u64),
            &path[1..],
            text.as_bytes(),
        )?;
    }
    Ok(archive.finish()?)
}

/// An archive that puts a link to `target` in the place of each path, whatever is there.
pub fn links(paths: &[&str], target: &str) -> Result<Vec<u8>> {
    let mut archive = Builder::new(vec![]);
    for path in paths {
        archive.append_link(&mut header(EntryType::Symlink, 0o777, 0, 0), path.trim_start_matches('/'), target)?;
    }
    Ok(archive.into_inner()?)
}

fn header(kind: EntryType, mode: u32, owner: u32, size: u64) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_uid(owner.into());
    header.set_gid(owner.into());
    header.set_size(size);
    header
}

/// Asks the program's loader, as `ldd` does. A static program prints its version instead.
fn libraries(program: &Path) -> Result<Vec<String>> {
    let listing = Command::new(program).arg("--version").env("LD_TRACE_LOADED_OBJECTS", "1").output()?.stdout;
    let path = |line: &str| Some(line[line.find('/')?..].rsplit_once(" (0x")?.0.to_owned());
    Ok(String::from_utf8_lossy(&listing).lines().filter_map(path).collect())
}
