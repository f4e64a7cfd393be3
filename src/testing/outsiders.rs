//! Signs that something outside a test may yet wake one of its goroutines.

use std::collections::BTreeSet;
use std::fs;
use std::sync::{Mutex, MutexGuard, PoisonError};

use nix::libc::pid_t;

use crate::sched::Scheduler;
use crate::sys::observe::ThreadId;

/// The threads that are in `goro::test`, once for each call.
static SUPERVISORS: Mutex<Vec<pid_t>> = Mutex::new(Vec::new());

pub struct Outsiders {
    older_threads: BTreeSet<pid_t>,
    supervisor: pid_t,
}

impl Outsiders {
    pub fn from_now_on() -> Self {
        let supervisor = ThreadId::current().0;
        supervisors().push(supervisor);
        Self { older_threads: threads().collect(), supervisor }
    }

    /// Whether another test is running.
    pub fn has_test(&self) -> bool {
        supervisors().len() > 1
    }

    /// Whether there is a thread that the test may have started.
    pub fn has_new_thread(&self) -> bool {
        let machines = Scheduler::expect_started().machine_threads().map(|thread| thread.0);
        let known: BTreeSet<pid_t> = machines.chain(supervisors().iter().copied()).collect();
        let is_new = |thread: &pid_t| !self.older_threads.contains(thread);
        threads().filter(is_new).any(|thread| !known.contains(&thread) && !is_service(thread))
    }
}

impl Drop for Outsiders {
    fn drop(&mut self) {
        let mut supervisors = supervisors();
        if let Some(own) = supervisors.iter().position(|&thread| thread == self.supervisor) {
            supervisors.swap_remove(own);
        }
    }
}

fn supervisors() -> MutexGuard<'static, Vec<pid_t>> {
    SUPERVISORS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// None without `/proc`.
fn threads() -> impl Iterator<Item = pid_t> {
    let entries = fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// Whether it is gone, or works for the runtime or io_uring. A machine's name proves nothing, since
/// a thread that a goroutine starts inherits it.
fn is_service(thread: pid_t) -> bool {
    fs::read_to_string(format!("/proc/self/task/{thread}/comm")).ok().is_none_or(|name| {
        name.starts_with("iou-") || (name.starts_with("goro-") && name.trim() != "goro-machine")
    })
}
