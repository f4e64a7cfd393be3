//! Giving back what a burst of work left behind: stacks, records and threads.
//!
//! The janitor makes a round every second while there is activity or something left to give
//! back, and otherwise sleeps without a deadline.

use std::mem;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use super::goroutine::RECORDS;
use super::processor::Caches;
use super::{MAX_PROCS, Scheduler};
use crate::base::parker::Parker;
use crate::stack;
use crate::sys::clock::Time;

/// What goes unused for this long is given back, so a steady load keeps what it needs.
const PERIOD: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Janitor {
    parker: Parker,
    has_seen_activity: AtomicBool,
    last_errand: OnceLock<fn() -> !>,
}

impl Janitor {
    /// Says that the runtime is in use.
    pub fn schedule(&self) {
        if !self.has_seen_activity.swap(true, SeqCst) {
            self.parker.unpark();
        }
    }

    /// How the janitor's thread sleeps, so that it is on call for an errand.
    pub fn rest(&self, duration: Duration) {
        let deadline = Time::after(duration);
        while self.rest_until(deadline) {}
    }

    /// Returns whether it was woken before `deadline`.
    fn rest_until(&self, deadline: Time) -> bool {
        let is_woken = self.parker.park_until(deadline);
        self.last_errand.get().inspect(|errand| errand());
        is_woken
    }
}

pub fn run(scheduler: &'static Scheduler) {
    let janitor = &scheduler.janitor;
    loop {
        while !janitor.has_seen_activity.load(SeqCst) {
            janitor.rest_until(Time::NEVER);
        }
        loop {
            janitor.has_seen_activity.store(false, SeqCst);
            scheduler.adapt_for(PERIOD);
            let is_busy = !scheduler.idle.is_monitor_asleep();
            let is_quiet = !is_busy && !janitor.has_seen_activity.load(SeqCst);
            if !(make_round(scheduler, is_quiet) || is_busy) {
                break;
            }
        }
    }
}

/// Returns whether another round could give back more. `is_quiet` says that nothing has run since
/// the last one, so nothing is needed.
fn make_round(scheduler: &'static Scheduler, is_quiet: bool) -> bool {
    scheduler.follow_allowed_cpus();
    flush_idle_caches(scheduler);
    let has_spare_threads =
        scheduler.idle.dismiss_spare(scheduler.threads.spare(scheduler.procs()));
    scheduler.look_again();
    if is_quiet {
        stack::trim_all();
        RECORDS.trim_all();
    }
    has_spare_threads | scheduler.review_mail() | stack::trim() | RECORDS.trim()
}

impl Scheduler {
    /// Has the janitor's thread, which needs no processor, leave its work and end the process with
    /// `errand`. A signal handler may make the first call, and nobody may make a second.
    pub fn end_with(&self, errand: fn() -> !) {
        _ = self.janitor.last_errand.set(errand);
        self.janitor.parker.unpark();
    }

    /// Gives back at once all that a round ever would.
    pub fn trim(&self) {
        super::blocking(|| {
            flush_idle_caches(self);
            stack::trim_all();
            RECORDS.trim_all();
        });
    }
}

fn flush_idle_caches(scheduler: &Scheduler) {
    // Flushing allocates, which must wait until the idle list is unlocked.
    let mut taken = Vec::with_capacity(MAX_PROCS);
    let empty = || Caches::new(scheduler.settings.stack_class);
    scheduler.idle.for_each_processor(|idle| taken.push(mem::replace(&mut idle.caches, empty())));
    taken.iter_mut().for_each(Caches::flush);
}
