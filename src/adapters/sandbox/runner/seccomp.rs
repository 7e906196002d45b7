//! System calls that no build or test needs, and through which kernels have most often been attacked.

use std::collections::BTreeMap;

use anyhow::Result;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

const DENIED: &[libc::c_long] = &[
    libc::SYS_ptrace,
    libc::SYS_process_vm_readv,
    libc::SYS_process_vm_writev,
    libc::SYS_io_uring_setup,
    libc::SYS_io_uring_enter,
    libc::SYS_io_uring_register,
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    libc::SYS_userfaultfd,
    libc::SYS_keyctl,
    libc::SYS_add_key,
    libc::SYS_request_key,
    libc::SYS_mount,
    libc::SYS_open_by_handle_at,
    libc::SYS_syslog,
    libc::SYS_unshare,
    libc::SYS_setns,
    // Its flags lie in memory, where a filter cannot read them. C libraries fall back to `clone`.
    libc::SYS_clone3,
];

/// Binds this process and all that it starts. The calls fail as if the kernel lacked them, which programs expect.
pub fn apply() -> Result<()> {
    let first_argument = |test, value: libc::c_int| -> Result<_> {
        Ok(vec![SeccompRule::new(vec![SeccompCondition::new(0, SeccompCmpArgLen::Dword, test, value as u64)?])?])
    };
    let mut rules: BTreeMap<_, _> = DENIED.iter().map(|&call| (call, vec![])).collect();
    rules.insert(
        libc::SYS_clone,
        first_argument(SeccompCmpOp::MaskedEq(libc::CLONE_NEWUSER as u64), libc::CLONE_NEWUSER)?,
    );
    // A virtual machine's line to its host lies outside every network namespace.
    rules.insert(libc::SYS_socket, first_argument(SeccompCmpOp::Eq, libc::AF_VSOCK)?);
    // Linux shields process 1 by itself, and gVisor does not.
    rules.insert(libc::SYS_kill, first_argument(SeccompCmpOp::Eq, 1)?);
    if cfg!(target_arch = "x86_64") {
        const X32_ABI: libc::c_long = 0x4000_0000;
        rules.extend(rules.clone().into_iter().map(|(call, rule)| (call | X32_ABI, rule)));
    }
    let denial = SeccompAction::Errno(libc::ENOSYS as u32);
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, denial, std::env::consts::ARCH.try_into()?)?;
    Ok(seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?)
}
