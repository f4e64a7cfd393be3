//! Proving a deadlock, while the program may be running.
//!
//! One pass over everything proves nothing: what was passed as waiting may have been woken by
//! something that had gone to sleep by its own turn. So there are two, which must find the same
//! threads in the same waits, and no goroutine may get a turn from the start of one to the end of
//! the other. Then nothing has run since the first ended, and the second has seen all that was done.
//! No conclusion rests on how long anything took.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::CStr;
use std::sync::atomic::Ordering::SeqCst;

use nix::libc::pid_t;

use super::OUTSIDE_WAKERS;
use crate::sched::netpoll::Netpoll;
use crate::sched::registry::{Held, survey};
use crate::sched::status::Phase;
use crate::sched::{Scheduler, WaitReason, Waiter, thread_waits};
use crate::sys::clock::Time;
use crate::sys::observe::ThreadId;
use crate::sys::tasks;

const MACHINE: &CStr = c"goro-machine";
/// goro's threads that wake nobody of their own accord, or hold an `OutsideWaker` when they may.
/// Any other counts as one of the program's.
const BYSTANDERS: &[&CStr] = &[
    c"goro-monitor",
    c"goro-threads",
    c"goro-janitor",
    c"goro-signals",
    c"goro-debug",
    c"goro-profiler",
    c"goro-schedtrace",
    c"goro-trace",
];

/// Why the program may yet go on.
pub enum Hope {
    /// This thread is not waiting for a waker.
    Thread(ThreadId),
    UntilNudged,
    /// Something was changing, or could not be read.
    Unsettled,
}

/// What a pass found, all of it waiting.
#[derive(PartialEq)]
struct Standstill {
    threads: Vec<(ThreadId, Option<&'static CStr>)>,
    waits: Waits,
    turns: u64,
}

/// When each thread that needs a waker began to wait.
type Waits = BTreeMap<pid_t, Time>;

/// `None` if there is a deadlock.
pub fn find_hope() -> Option<Hope> {
    match pass().and_then(|first| Ok(first == pass()?)) {
        Ok(is_same) => (!is_same).then_some(Hope::Unsettled),
        Err(hope) => Some(hope),
    }
}

/// Whether a wait goes on until another goroutine or thread ends it, deadlines aside.
pub fn needs_waker(reason: WaitReason, waiter: &Waiter) -> bool {
    !waiter.is_claimed()
        && match reason {
            WaitReason::File | WaitReason::Readable | WaitReason::Writable => false,
            // Without a context, it has a timer or is meant to last for ever.
            WaitReason::Sleep => waiter.is_contested(),
            _ => true,
        }
}

/// Those who can wake others are looked at before those whom they would have woken.
fn pass() -> Result<Standstill, Hope> {
    let turns = count_turns();
    let threads = tasks::all().ok_or(Hope::Unsettled)?;
    if OUTSIDE_WAKERS.load(SeqCst) > 0 {
        return Err(Hope::UntilNudged);
    }
    let mut waits = Waits::new();
    thread_waits::for_each(|wait| {
        if wait.needs_waker() {
            waits.insert(wait.thread.0, wait.since);
        }
    });
    let others = || threads.iter().filter(|(thread, _)| !waits.contains_key(&thread.0));
    for &(thread, name) in others() {
        let is_known = name.is_some_and(|name| name == MACHINE || BYSTANDERS.contains(&name));
        if !is_known && !thread.stat().ok_or(Hope::Unsettled)?.runs_no_code {
            return Err(Hope::Thread(thread));
        }
    }
    if Scheduler::running().is_some_and(|scheduler| scheduler.may_go_on(&waits)) {
        return Err(Hope::UntilNudged);
    }
    // A machine can be delivering I/O without a processor.
    let mut machines = others().filter(|(_, name)| *name == Some(MACHINE));
    let are_asleep = machines.all(|(thread, _)| thread.stat().is_some_and(|stat| stat.is_asleep));
    if !are_asleep || turns != count_turns() {
        return Err(Hope::Unsettled);
    }
    Ok(Standstill { threads, waits, turns })
}

fn count_turns() -> u64 {
    let processors = Scheduler::running().into_iter().flat_map(Scheduler::processors);
    processors.map(|processor| processor.pulse.turn.get()).sum()
}

impl Scheduler {
    fn may_go_on(&self, waits: &Waits) -> bool {
        // Timers before processors: one that is no longer listed may be being fired.
        if self.outlook().next_timer != Time::NEVER
            || !self.idle.is_monitor_asleep()
            || Netpoll::may_wake_futures()
        {
            return true;
        }
        let pinned = self.threads.machines().filter(|it| waits.contains_key(&it.thread().0));
        let mut pinned: Vec<_> = pinned.map(|machine| machine.running_address()).collect();
        pinned.sort_unstable();
        let is_stuck = |held: &Held<'_>| match (held.phase, held.suspended()) {
            (Phase::OnStack, _) => pinned.binary_search(&held.address()).is_ok(),
            (Phase::Parked, Some(started)) => {
                held.wait_reason.get().is_some_and(|reason| needs_waker(reason, &started.waiter))
            }
            _ => false,
        };
        let has_hope = Cell::new(false);
        survey(|_| !has_hope.get(), |held| has_hope.set(has_hope.get() || !is_stuck(&held)));
        has_hope.get()
    }
}
