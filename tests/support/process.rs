//! Measuring and restricting the test's own process. Restrict only a child: it cannot be undone.

#![allow(dead_code, reason = "each test binary uses a part")]

use std::io::{self, Write};
use std::mem::offset_of;
use std::{fs, ptr};

use nix::errno::Errno;
use nix::libc::{self, seccomp_data, sock_filter, sock_fprog};
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use nix::sys::prctl;
use nix::sys::resource::{Resource, setrlimit};

use crate::support;

/// Whether the test has to be skipped because it runs in qemu-user, which `shortcoming`.
pub fn is_skipped_as_emulator(shortcoming: &str) -> bool {
    if support::is_emulated() {
        let test = std::thread::current().name().unwrap_or_default().to_owned();
        // Not `eprintln!`, whose output is hidden when a test passes.
        _ = writeln!(io::stderr(), "skipping {test}: qemu-user {shortcoming}");
    }
    support::is_emulated()
}

/// Resident memory and page tables, in bytes.
pub fn memory_in_use() -> usize {
    status_bytes("VmRSS:") + status_bytes("VmPTE:")
}

fn status_bytes(field: &str) -> usize {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let value = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    value.trim_end_matches("kB").trim().parse::<usize>().unwrap() << 10
}

pub fn mapping_count() -> usize {
    fs::read_to_string("/proc/self/maps").unwrap().lines().count()
}

/// As `ulimit -v`, leaving `headroom` bytes beyond what is mapped now.
pub fn limit_address_space(headroom: usize) {
    let limit = (status_bytes("VmSize:") + headroom) as u64;
    setrlimit(Resource::RLIMIT_AS, limit, limit).unwrap();
}

/// For this thread and those that it starts, an empty tree in memory takes the place of `directory`.
/// Returns `false` if the test has to be skipped.
pub fn cover_with_tmpfs(directory: &str) -> bool {
    match unshare(CloneFlags::CLONE_NEWNS) {
        Err(Errno::EPERM) => {
            println!("skipped: a mount namespace needs privilege");
            return false;
        }
        result => result.unwrap(),
    }
    let none = None::<&str>;
    mount(none, "/", none, MsFlags::MS_REC | MsFlags::MS_PRIVATE, none).unwrap();
    mount(Some("fixture"), directory, Some("tmpfs"), MsFlags::empty(), none).unwrap();
    true
}

/// For a child that is meant to crash.
pub fn forbid_core_dump() {
    setrlimit(Resource::RLIMIT_CORE, 0, 0).unwrap();
}

/// Has `madvise(MADV_GUARD_INSTALL)` fail as it does before Linux 6.13, for this thread and those
/// that it starts.
pub fn refuse_guard_markers() {
    const MADV_GUARD_INSTALL: u32 = 102;
    // Both architectures are little-endian, so this is the lower half of the third argument.
    const ADVICE: usize = offset_of!(seccomp_data, args) + 2 * size_of::<u64>();

    let call = (offset_of!(seccomp_data, nr), libc::SYS_madvise as u32);
    refuse(&[call, (ADVICE, MADV_GUARD_INSTALL)], Errno::EINVAL);
    // SAFETY: the range is empty.
    let probe = unsafe { libc::madvise(ptr::null_mut(), 0, MADV_GUARD_INSTALL as i32) };
    assert_eq!(Errno::result(probe), Err(Errno::EINVAL), "the filter should be in force");
}

/// Has a system call fail, for this thread and those that it starts.
pub fn refuse_call(number: libc::c_long, errno: Errno) {
    refuse(&[(offset_of!(seccomp_data, nr), number as u32)], errno);
}

/// Fails the calls whose `seccomp_data` has each of these words at its offset.
fn refuse(words: &[(usize, u32)], errno: Errno) {
    let instruction = |code: u32, k, jf| sock_filter { code: code as u16, jt: 0, jf, k };
    let mut filter = Vec::new();
    for (index, &(offset, word)) in words.iter().enumerate() {
        let to_last = 2 * (words.len() - index) as u8 - 1;
        filter.push(instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset as u32, 0));
        filter.push(instruction(libc::BPF_JMP | libc::BPF_JEQ, word, to_last));
    }
    let verdicts = [libc::SECCOMP_RET_ERRNO | errno as u32, libc::SECCOMP_RET_ALLOW];
    filter.extend(verdicts.map(|verdict| instruction(libc::BPF_RET, verdict, 0)));
    let program = sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };

    prctl::set_no_new_privs().unwrap();
    let mode = libc::c_ulong::from(libc::SECCOMP_MODE_FILTER);
    // SAFETY: the kernel only copies the program, which outlives the call.
    Errno::result(unsafe { libc::prctl(libc::PR_SET_SECCOMP, mode, &raw const program) }).unwrap();
}
