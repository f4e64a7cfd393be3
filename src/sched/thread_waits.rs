//! The threads that are asleep in one of goro's waits: plain ones, and those of pinned goroutines.
//!
//! A thread lists itself only once it has given up spinning, and so is about to make a system call.

use std::panic::Location;
use std::ptr::NonNull;
use std::time::Duration;

use nix::unistd::{Pid, getpid};

use super::{WaitReason, Waiter, deadlock};
use crate::base::spin::SpinLock;
use crate::sys::clock::Time;
use crate::sys::observe::ThreadId;
use crate::unwind::Registers;

/// By thread, so that few share a lock.
static SHARDS: [SpinLock<Vec<ThreadWait>>; 64] = [const { SpinLock::new(Vec::new()) }; 64];

pub type Site = &'static Location<'static>;

pub struct ThreadWait {
    pub thread: ThreadId,
    pub reason: WaitReason,
    pub site: Site,
    /// Different for each of a thread's waits.
    pub since: Time,
    /// Of a frame that stays while the wait is listed.
    pub registers: Registers,
    deadline: Time,
    waiter: NonNull<Waiter>,
    /// A forked child inherits the list, but not the threads.
    process: Pid,
}

// SAFETY: a waiter is made to be looked at from any thread.
unsafe impl Send for ThreadWait {}

impl ThreadWait {
    fn waiter(&self) -> &Waiter {
        // SAFETY: its thread takes the wait off the list, under the lock, before it goes on.
        unsafe { self.waiter.as_ref() }
    }

    /// How long it has lasted, unless the thread has been woken.
    pub fn waited(&self) -> Option<Duration> {
        (!self.waiter().is_claimed()).then(|| Time::now() - self.since)
    }

    /// Whether only another goroutine or thread can end it.
    pub fn needs_waker(&self) -> bool {
        self.deadline == Time::NEVER && deadlock::needs_waker(self.reason, self.waiter())
    }
}

fn shard(thread: ThreadId) -> &'static SpinLock<Vec<ThreadWait>> {
    &SHARDS[thread.0 as usize % SHARDS.len()]
}

/// Lists the calling thread while it is in `sleep`, which is told whether the thread is the one to
/// watch for a deadlock. Call it inside the runtime.
#[inline(never)]
pub fn listed(
    waiter: &Waiter,
    deadline: Time,
    (reason, site): (WaitReason, Site),
    sleep: impl FnOnce(bool),
) {
    let (thread, process, since) = (ThreadId::current(), getpid(), Time::now());
    let (registers, waiter) = (Registers::here(), NonNull::from(waiter));
    let wait = ThreadWait { thread, reason, site, since, registers, deadline, waiter, process };
    let needs_waker = wait.needs_waker();
    shard(thread).lock().push(wait);
    if needs_waker {
        deadlock::nudge();
    }
    sleep(needs_waker && thread.0 == process.as_raw());
    shard(thread).lock().retain(|wait| wait.thread != thread);
}

/// Looks at a thread's wait, which cannot end meanwhile. Call it where the caller is not stopped.
pub fn with_wait<R>(thread: ThreadId, look: impl FnOnce(&ThreadWait) -> R) -> Option<R> {
    let process = getpid();
    shard(thread)
        .lock()
        .iter()
        .find(|wait| wait.thread == thread && wait.process == process)
        .map(look)
}

/// The same for each in turn.
pub fn for_each(mut look: impl FnMut(&ThreadWait)) {
    let process = getpid();
    for shard in &SHARDS {
        shard.lock().iter().filter(|wait| wait.process == process).for_each(&mut look);
    }
}
