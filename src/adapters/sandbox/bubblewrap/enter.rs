//! The short-lived process between the host and bubblewrap.
//!
//! It exists because distributions ship a bubblewrap that cannot mount overlays, and because root must become
//! a real user first, who could not reach a toolchain in root's home. In a mount namespace of its own it gathers
//! all that the sandbox needs under one staging folder, gives up its privileges, and becomes bubblewrap.

use std::{
    ffi::CString,
    fs::{self, Permissions},
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::{fs::PermissionsExt, process::CommandExt},
    },
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use rustix::{
    fs::{Mode, OFlags},
    mount::{MountFlags, MountPropagationFlags, mount, mount_bind_recursive, mount_change},
    process::{Gid, Uid},
    thread::UnshareFlags,
};
use serde::{Deserialize, Serialize};

use super::view::HostView;
use crate::{
    adapters::sandbox::{
        HOME, WORKSPACE, accounts,
        runner::{self, watch::WRITTEN},
    },
    base::config::ResourceLimits,
};

/// The first argument that makes the binary do this.
pub const ENTRY: &str = "__enter-sandbox";

/// Covered by a private tmpfs, so the host's own is neither seen nor touched.
const STAGE: &str = "/tmp";
pub const RUNNER: &str = "/run/agent-fix/runner";
const INSIDE_ID: u32 = 1000;

fn identity_files() -> impl Iterator<Item = (&'static str, String)> {
    accounts(INSIDE_ID).into_iter().chain([("hosts", "127.0.0.1 localhost sandbox\n::1 localhost\n".into())])
}

#[derive(Serialize, Deserialize)]
pub struct Plan {
    pub scratch: PathBuf,
    pub snapshot: Option<PathBuf>,
    pub user_id: Option<u32>,
    pub cgroups: Vec<PathBuf>,
    pub limits: ResourceLimits,
    pub view: HostView,
}

/// Returns only on failure. The process must still have a single thread.
pub fn enter(plan: &str) -> Result<()> {
    let plan: Plan = serde_json::from_str(plan)?;
    for cgroup in &plan.cgroups {
        fs::write(cgroup.join("cgroup.procs"), "0").context("cannot join the control group")?;
    }
    unshare(plan.user_id.is_none()).context("cannot create namespaces")?;
    stage(&plan).context("cannot mount the sandbox's files")?;
    if let Some(id) = plan.user_id {
        let (user, group) = (Uid::from_raw(id), Gid::from_raw(id));
        rustix::thread::set_thread_groups(&[])?;
        rustix::thread::set_thread_res_gid(group, group, group)?;
        rustix::thread::set_thread_res_uid(user, user, user)?;
    }
    Err(bubblewrap(&plan.view).arg(serde_json::to_string(&plan.limits)?).exec()).context("cannot run bubblewrap")
}

#[expect(unsafe_code, reason = "rustix cannot know which flags are passed")]
fn unshare(needs_user_namespace: bool) -> Result<()> {
    let (user, group) = (rustix::process::getuid().as_raw(), rustix::process::getgid().as_raw());
    let user_flag = if needs_user_namespace { UnshareFlags::NEWUSER } else { UnshareFlags::empty() };
    // SAFETY: only unsharing the file table is unsound, and that flag is not set.
    unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWNS | user_flag) }?;
    if needs_user_namespace {
        fs::write("/proc/self/setgroups", "deny")?;
        fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
        fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
    }
    Ok(mount_change("/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)?)
}

fn stage(plan: &Plan) -> Result<()> {
    // Opened before the stage covers them. Naming them by descriptor also keeps commas out of mount options.
    let open = |path: &Path| rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
    let scratch = open(&plan.scratch)?;
    let snapshot = plan.snapshot.as_deref().map(open).transpose()?;
    let bwrap = open(&plan.view.bwrap)?;
    let toolchains = plan.view.toolchains.iter().map(|(source, _)| open(source)).collect::<Result<Vec<_>, _>>()?;
    let program = std::env::current_exe().ok().and_then(|path| open(&path).ok());

    rustix::process::umask(Mode::from_raw_mode(0o022));
    mount("tmpfs", STAGE, "tmpfs", MountFlags::NODEV, c"mode=755")?;
    std::env::set_current_dir(STAGE)?;
    let scratch_path = path_of(&scratch);
    match &snapshot {
        None => bind(&format!("{scratch_path}/files"), "files")?,
        Some(snapshot) => {
            // `volatile` skips every sync: the layer is thrown away in any case.
            let layers =
                format!("lowerdir={},upperdir={scratch_path}/files,workdir={scratch_path}/work", path_of(snapshot));
            let options = CString::new(format!("{layers},userxattr,volatile"))?;
            fs::create_dir("files")?;
            mount("overlay", "files", "overlay", MountFlags::empty(), &*options)?;
        }
    }
    bind(&format!("{scratch_path}/tmp"), "tmp")?;
    bind(&scratch_path, "written")?;
    bind(&path_of(&bwrap), "bwrap")?;
    for (number, toolchain) in toolchains.iter().enumerate() {
        bind(&path_of(toolchain), &number.to_string())?;
    }
    for (name, content) in identity_files() {
        fs::write(name, content)?;
    }
    match program.filter(|program| fs::metadata(path_of(program)).is_ok_and(|data| runs_for_everyone(&data))) {
        Some(program) => bind(&path_of(&program), "runner")?,
        // An upgrade has replaced the file, or only its owner may run it.
        None => {
            fs::copy("/proc/self/exe", "runner")?;
            fs::set_permissions("runner", Permissions::from_mode(0o755))?;
        }
    }
    Ok(())
}

fn runs_for_everyone(program: &fs::Metadata) -> bool {
    program.permissions().mode() & 0o005 == 0o005
}

fn path_of(descriptor: &OwnedFd) -> String {
    format!("/proc/self/fd/{}", descriptor.as_raw_fd())
}

fn bind(source: &str, name: &str) -> Result<()> {
    if Path::new(source).is_dir() { fs::create_dir(name) } else { fs::write(name, "") }?;
    Ok(mount_bind_recursive(source, name)?)
}

fn bubblewrap(view: &HostView) -> Command {
    let staged = |name: &str| format!("{STAGE}/{name}");
    let mut bwrap = Command::new(staged("bwrap"));
    bwrap.args(["--unshare-all", "--unshare-user", "--die-with-parent", "--new-session", "--as-pid-1"]);
    let id = INSIDE_ID.to_string();
    bwrap.args(["--cap-drop", "ALL", "--uid", &id, "--gid", &id, "--hostname", "sandbox"]);
    bwrap.args(["--proc", "/proc", "--dev", "/dev"]);
    for (name, inside) in [("tmp", "/tmp"), ("files/workspace", WORKSPACE), ("files/home", HOME)] {
        bwrap.args(["--bind", &staged(name), inside]);
    }
    for path in &view.system {
        match fs::read_link(path) {
            Ok(target) if path.parent() == Some(Path::new("/")) => bwrap.arg("--symlink").args([&target, path]),
            _ => bwrap.arg("--ro-bind").args([path, path]),
        };
    }
    for (number, (_, inside)) in view.toolchains.iter().enumerate() {
        bwrap.args(["--ro-bind", &staged(&number.to_string())]).arg(inside);
    }
    for (path, is_folder) in &view.hidden {
        match *is_folder {
            // Left writable, it would hold half the machine's memory, which nothing counts.
            true => bwrap.arg("--tmpfs").arg(path).arg("--remount-ro").arg(path),
            false => bwrap.args(["--ro-bind", "/dev/null"]).arg(path),
        };
    }
    for (name, _) in identity_files() {
        bwrap.args(["--ro-bind", &staged(name), &format!("/etc/{name}")]);
    }
    bwrap.args(["--ro-bind", &staged("written"), WRITTEN]);
    bwrap.args(["--ro-bind", &staged("runner"), RUNNER, "--remount-ro", "/", "--chdir", "/", "--clearenv"]);
    for (name, value) in &view.env {
        bwrap.args(["--setenv", name, value]);
    }
    bwrap.args(["--", RUNNER, runner::ENTRY]);
    bwrap
}
