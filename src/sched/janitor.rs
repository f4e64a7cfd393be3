//! Giving back what a burst of work left behind: stacks, records and threads.
//!
//! The janitor makes a round every second while there is activity or something left to give
//! back, and otherwise sleeps without a deadline.
//!
//! Stacks that a steady load keeps using never fall idle, and would stay as deep as their deepest
//! user made them. So now and then a round is *thorough*, and shrinks those too. The more that is
//! going to cost, in system calls and in pages that come straight back, the longer it is put off.

use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use std::time::Duration;
use std::{mem, thread};

use super::goroutine::RECORDS;
use super::processor::{Caches, Processor};
use super::{MAX_PROCS, Scheduler, blocking, enter, rest};
use crate::base::parker::Parker;
use crate::stack::{self, Stack};
use crate::sys::clock::Time;
use crate::sys::memory;

/// What goes unused for this long is given back, so a steady load keeps what it needs.
const PERIOD: Duration = Duration::from_secs(1);
/// How long a goroutine is parked before it is put to rest.
const PATIENCE: Duration = Duration::from_secs(2);

/// Thorough rounds are this far apart, for each goroutine that is awake and for each page fault
/// that followed the last one: some 200 times what those cost.
const PAUSE_PER_GOROUTINE: Duration = Duration::from_micros(50);
const PAUSE_PER_FAULT: Duration = Duration::from_micros(250);
const SHORTEST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// So many goroutines leave behind a heap that is worth trimming.
const CROWD: usize = 64 << 10;
/// How long [`Scheduler::trim`] waits for busy processors.
const TRIM_WAIT: Duration = Duration::from_millis(50);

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
    let (janitor, mut history) = (&scheduler.janitor, History::new());
    loop {
        while !janitor.has_seen_activity.load(SeqCst) {
            janitor.rest_until(Time::NEVER);
        }
        loop {
            janitor.has_seen_activity.store(false, SeqCst);
            scheduler.adapt_for(PERIOD);
            let is_busy = !scheduler.idle.is_monitor_asleep();
            let is_quiet = !is_busy && !janitor.has_seen_activity.load(SeqCst);
            if !(make_round(scheduler, &mut history, is_quiet) || is_busy) {
                break;
            }
        }
    }
}

/// What the janitor remembers of earlier rounds.
struct History {
    last_thorough: Time,
    /// The count of page faults after the last round, if that was thorough.
    faults_before: Option<u64>,
    /// How many there were from the last thorough round to the one after it.
    refaults: u32,
    awake: u32,
    /// Since the heap was last trimmed.
    most_records: usize,
}

impl History {
    fn new() -> Self {
        let last_thorough = Time::now();
        Self { last_thorough, faults_before: None, refaults: 0, awake: 0, most_records: 0 }
    }

    /// Returns whether a later round could give back more.
    fn shrink_stacks(&mut self, scheduler: &Scheduler, is_quiet: bool) -> bool {
        if let Some(before) = self.faults_before.take() {
            self.refaults = (memory::minor_faults() - before).try_into().unwrap_or(u32::MAX);
        }
        let pause = PAUSE_PER_GOROUTINE * self.awake + PAUSE_PER_FAULT * self.refaults;
        let is_thorough = !is_quiet
            && Time::now() - self.last_thorough >= pause.clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        if is_thorough {
            (self.last_thorough, self.faults_before) = (Time::now(), Some(memory::minor_faults()));
            ask_for_caches(scheduler);
            stack::shrink_free();
        }
        let remainder = rest::sweep(PATIENCE, is_thorough);
        self.awake = remainder.awake.try_into().unwrap_or(u32::MAX);
        remainder.has_parked
    }

    /// A crowd's closures, channels and queues are freed with it, but the allocator may keep them.
    fn trim_heap_after_crowd(&mut self, records_before: usize) {
        self.most_records = self.most_records.max(records_before);
        let records = RECORDS.lent();
        if records + CROWD < self.most_records && records < self.most_records / 4 {
            self.most_records = records;
            memory::trim_heap();
        }
    }
}

/// Returns whether another round could give back more. `is_quiet` says that nothing has run since
/// the last one, so nothing is needed.
fn make_round(scheduler: &'static Scheduler, history: &mut History, is_quiet: bool) -> bool {
    scheduler.follow_allowed_cpus();
    flush_idle_caches(scheduler);
    let has_spare_threads =
        scheduler.idle.dismiss_spare(scheduler.threads.spare(scheduler.procs()));
    scheduler.look_again();
    let records_before = RECORDS.lent();
    if is_quiet {
        stack::trim_all();
        RECORDS.trim_all();
    }
    let has_more = has_spare_threads
        | scheduler.review_mail()
        | stack::trim()
        | RECORDS.trim()
        | history.shrink_stacks(scheduler, is_quiet);
    history.trim_heap_after_crowd(records_before);
    has_more
}

impl Scheduler {
    /// Has the janitor's thread, which needs no processor, leave its work and end the process with
    /// `errand`. A signal handler may make the first call, and nobody may make a second.
    pub fn end_with(&self, errand: fn() -> !) {
        _ = self.janitor.last_errand.set(errand);
        self.janitor.parker.unpark();
    }

    /// Gives back at once all the memory that rounds ever would.
    pub fn trim(&self) {
        ask_for_caches(self);
        enter().processor().into_iter().for_each(Processor::give_up_caches_if_asked);
        blocking(|| {
            let give_up = Time::after(TRIM_WAIT);
            flush_idle_caches(self);
            // Acquire pairs with `give_up_caches_if_asked`.
            while self.processors().any(|it| it.pulse.owes_caches.load(Acquire))
                && !give_up.has_passed()
            {
                thread::sleep(TRIM_WAIT / 256);
                flush_idle_caches(self);
            }
            rest::sweep(Duration::ZERO, true);
            stack::trim_all();
            RECORDS.trim_all();
            memory::trim_heap();
        });
    }
}

fn ask_for_caches(scheduler: &Scheduler) {
    scheduler.processors().for_each(|processor| processor.pulse.owes_caches.store(true, SeqCst));
}

impl Processor {
    /// Call between turns, after the monitor has asked for attention.
    pub fn give_up_caches_if_asked(&mut self) {
        if self.shared.pulse.owes_caches.load(Acquire) {
            // Here, since it may well take the same stacks again before the janitor gets to them.
            self.caches.stacks.shrink();
            self.caches.segment.iter_mut().for_each(Stack::shrink);
            self.caches.flush();
            self.shared.pulse.owes_caches.store(false, Release);
        }
    }
}

fn flush_idle_caches(scheduler: &Scheduler) {
    // Flushing allocates, which must wait until the idle list is unlocked.
    let mut taken = Vec::with_capacity(MAX_PROCS);
    let empty = || Caches::new(scheduler.settings.stack_class);
    scheduler.idle.for_each_processor(|idle| {
        taken.push(mem::replace(&mut idle.caches, empty()));
        idle.shared.pulse.owes_caches.store(false, SeqCst);
    });
    taken.iter_mut().for_each(Caches::flush);
}
