//! Ending the process with a dump: on SIGQUIT, and in a deadlock.

use std::ffi::{c_int, c_void};
use std::fs::File;
use std::io::Write;
use std::mem::ManuallyDrop;
use std::os::fd::FromRawFd;
use std::process;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::Duration;

use nix::errno::Errno;
use nix::libc::{self, siginfo_t};
use nix::sys::signal::Signal;

use crate::sched::Scheduler;
use crate::sys::clock::Time;
use crate::sys::signal::Chained;

/// Go's, for both.
const EXIT_STATUS: c_int = 2;
/// A SIGQUIT this soon after the first is taken for a copy, as when a process and its group are both
/// sent one. A later one has its default effect, in case the dump is stuck.
const ECHO: Duration = Duration::from_secs(1);

static QUIT: Chained = Chained::new(Signal::SIGQUIT);
/// A forked child has the handler, but no thread to make the dump.
static PROCESS: AtomicU32 = AtomicU32::new(0);
static FIRST_QUIT: AtomicU64 = AtomicU64::new(Time::NEVER.0);

/// Takes SIGQUIT, if the runtime runs and the signal has its default effect.
pub fn watch_for_quit() {
    if Scheduler::running().is_some() {
        PROCESS.store(process::id(), SeqCst);
        QUIT.stand_in_for_default(on_quit);
    }
}

extern "C" fn on_quit(_: c_int, _: *mut siginfo_t, _: *mut c_void) {
    let errno = Errno::last_raw();
    // Otherwise the program has taken the signal, with a handler that calls the one it replaced.
    if QUIT.is_in_front(on_quit) {
        let scheduler = Scheduler::running().filter(|_| PROCESS.load(SeqCst) == process::id());
        let now = Time::now();
        match (scheduler, FIRST_QUIT.compare_exchange(Time::NEVER.0, now.0, SeqCst, SeqCst)) {
            (Some(scheduler), Ok(_)) => scheduler.end_with(|| exit_with_dump("SIGQUIT")),
            (Some(_), Err(first)) if now - Time(first) < ECHO => {}
            _ => QUIT.act_by_default(libc::SI_USER),
        }
    }
    Errno::set_raw(errno);
}

pub fn report_deadlock() -> ! {
    exit_with_dump("deadlock: every goroutine and thread is waiting, and nothing can wake any")
}

/// Takes no lock that the program may be stuck with: not stderr's, and none in an exit handler.
fn exit_with_dump(cause: &str) -> ! {
    // SAFETY: it is never closed, and std takes this descriptor to be stderr's too.
    let mut stderr = ManuallyDrop::new(unsafe { File::from_raw_fd(libc::STDERR_FILENO) });
    _ = stderr.write_all(format!("goro: {cause}\n\n").as_bytes());
    _ = stderr.write_all(super::dump().as_bytes());
    super::trace::stop_at_exit();
    // SAFETY: it only ends the process.
    unsafe { libc::_exit(EXIT_STATUS) }
}
