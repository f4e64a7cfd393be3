//! Signs that something outside a test may yet wake one of its goroutines.

use std::collections::BTreeSet;
use std::sync::{Mutex, MutexGuard, PoisonError};

use nix::libc::pid_t;

use crate::sys::observe::ThreadId;
use crate::sys::tasks;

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
        let is_known = |thread: ThreadId| {
            self.older_threads.contains(&thread.0)
                || supervisors().contains(&thread.0)
                || thread.is_goros()
        };
        let runs_code = |thread: ThreadId| thread.stat().is_some_and(|stat| !stat.runs_no_code);
        threads().map(ThreadId).any(|thread| !is_known(thread) && runs_code(thread))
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
    tasks::listed().unwrap_or_default().into_iter()
}
