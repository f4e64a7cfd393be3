//! Noticing that nothing can ever run again.
//!
//! There is no deadlock unless the main thread is waiting on goro too. So that thread keeps the
//! watch, from inside its wait, and it needs no runtime to do so. It has a look ([`evidence`]), finds
//! something that may still wake somebody, and sleeps until that could have changed:
//!
//! | It found | It is woken by |
//! |---|---|
//! | A thread that is not waiting on goro | That thread's end, or its next wait |
//! | A goroutine that can run, a timer or I/O | The monitor going to sleep, or a machine retiring |
//! | An [`OutsideWaker`] | Its drop |
//!
//! Those all [`nudge`] it. It rests between looks, so a busy program pays for one every two seconds
//! at most, and an idle one for none.

mod evidence;

use std::cell::Cell;
use std::os::fd::AsFd;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicUsize, fence};
use std::time::Duration;

use evidence::Hope;
pub use evidence::needs_waker;
use nix::errno::Errno;
use nix::unistd::{Pid, getpid};

use super::{Scheduler, Waiter};
use crate::poll::{self, Direction};
use crate::sys::bell::Bell;
use crate::sys::clock::Time;
use crate::sys::observe::ThreadId;

const FIRST_REST: Duration = Duration::from_millis(100);
const LONGEST_REST: Duration = Duration::from_secs(2);
/// Among very many goroutines or threads, the rest is this many times as long as the look was.
const REST_PER_WORK: u32 = 100;

const NOBODY: u32 = u32::MAX;
/// The number of the bell to ring for a nudge. Relaxed: whoever sets it, and whoever has changed
/// what it is about, fences before looking at the other's side.
static LISTENER: AtomicU32 = AtomicU32::new(NOBODY);
static OUTSIDE_WAKERS: AtomicUsize = AtomicUsize::new(0);

/// Says that something which could have woken somebody no longer can. It does not allocate.
pub fn nudge() {
    fence(SeqCst);
    let take = |number| (number != NOBODY).then_some(NOBODY);
    if let Ok(number) = LISTENER.fetch_update(Relaxed, Relaxed, take) {
        // SAFETY: only a bell's number is put there.
        unsafe { Bell::from_number(number) }.ring();
    }
}

/// While one exists there is no deadlock: something that the scheduler cannot see may end a wait.
pub struct OutsideWaker(());

impl OutsideWaker {
    pub fn new() -> Self {
        OUTSIDE_WAKERS.fetch_add(1, SeqCst);
        Self(())
    }
}

impl Drop for OutsideWaker {
    fn drop(&mut self) {
        OUTSIDE_WAKERS.fetch_sub(1, SeqCst);
        nudge();
    }
}

/// Waits for `waiter` to be woken, unless it turns out that it never will be. For the main thread.
pub fn watch(waiter: &Waiter) {
    let parker = waiter.parker();
    let (mut rest, mut retry) = (FIRST_REST, FIRST_REST);
    while !parker.park_until(Time::after(rest)) {
        let is_wanted = Scheduler::running().is_none_or(|it| it.settings.detect_deadlocks);
        let Some(bell) = is_wanted.then(own_bell).flatten() else { return parker.park() };
        bell.silence();
        LISTENER.store(bell.number(), Relaxed);
        fence(SeqCst);
        let cpu_before = ThreadId::current().cpu_time();
        let Some(hope) = evidence::find_hope() else { crate::on_deadlock() };
        let work = ThreadId::current().cpu_time().saturating_sub(cpu_before);
        rest = (2 * rest).min(LONGEST_REST).max(REST_PER_WORK * work);

        let (exit, deadline) = match hope {
            Hope::UntilNudged => (None, Time::NEVER),
            Hope::Unsettled => (None, Time::after(retry)),
            Hope::Thread(thread) => match thread.exit_notice() {
                Ok(exit) => (Some(exit), Time::NEVER),
                Err(Errno::ESRCH) => (None, Time::ZERO),
                Err(_) => (None, Time::after(retry)),
            },
        };
        let fds = [bell.fd(), exit.as_ref().map_or(bell.fd(), AsFd::as_fd)];
        let is_woken = parker.park_with(bell, || {
            poll::wait_for_any(fds.map(|fd| (fd, Direction::Read)), deadline);
        });
        let was_nudged = LISTENER.swap(NOBODY, Relaxed) == NOBODY;
        if is_woken {
            return;
        }
        if was_nudged {
            retry = FIRST_REST;
        } else if deadline != Time::NEVER {
            // Without bound, so that what cannot be watched does not become a periodic wake-up.
            retry = retry.saturating_mul(2);
        }
    }
}

/// A forked child must not share its parent's, or each would silence the other's wake-ups.
#[inline(never)]
fn own_bell() -> Option<Bell> {
    thread_local! {
        static BELL: Cell<Option<(Pid, Bell)>> = const { Cell::new(None) };
    }
    if BELL.get().is_none_or(|(owner, _)| owner != getpid()) {
        BELL.set(Some((getpid(), Bell::new().ok()?)));
    }
    BELL.get().map(|(_, bell)| bell)
}
