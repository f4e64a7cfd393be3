//! Ending the process with a dump: on SIGQUIT, and in a deadlock.

use std::ffi::{c_int, c_void};
use std::os::fd::AsFd;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::Duration;
use std::{io, process};

use nix::errno::Errno;
use nix::libc::{self, siginfo_t};
use nix::sys::signal::Signal;
use nix::unistd;

use crate::poll::{self, Direction};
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
    write_to_stderr(&format!("goro: {cause}\n\n"));
    write_to_stderr(&super::dump());
    super::trace::stop_at_exit();
    // SAFETY: it only ends the process.
    unsafe { libc::_exit(EXIT_STATUS) }
}

/// Whoever shares the pipe or terminal may have made it non-blocking, and a dump can fill it.
fn write_to_stderr(text: &str) {
    let (stderr, mut rest) = (io::stderr(), text.as_bytes());
    while !rest.is_empty() {
        match unistd::write(&stderr, rest) {
            Ok(written @ 1..) => rest = &rest[written..],
            Err(Errno::EAGAIN | Errno::EINTR) => {
                poll::wait_for_any([(stderr.as_fd(), Direction::Write)], Time::NEVER);
            }
            _ => return,
        }
    }
}
