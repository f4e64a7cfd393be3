//! `GOMAXPROCS=auto`: taking readings for the [`Policy`], on the janitor's thread. So it sleeps when
//! the janitor does, and the scheduler's own paths do nothing for it.

use std::collections::HashSet;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::default_procs;
use super::policy::Reading;
use crate::sched::Scheduler;
use crate::sys::clock::Time;
use crate::sys::cpus::{Quotas, RunnableTimes, process_cpu_time};

/// A cgroup's usual period, so that each window sees as much throttling as the next.
const WINDOW: Duration = Duration::from_millis(100);
/// With more threads than this beyond the processors, hand-offs are doing their job, and asking the
/// kernel about each thread would cost too much.
const MOST_EXTRA_THREADS: usize = 256;
/// From this idle share on, the next readings are not worth their wake-ups.
const QUIET: f64 = 0.95;

/// Running totals.
struct Totals {
    time: Time,
    offered: Duration,
    idle: Duration,
    turns: u64,
    used: Duration,
    throttled: Duration,
    runnable: Option<RunnableTimes>,
}

impl Scheduler {
    /// Sleeps for about `period`, but for adapting the number of processors if that is wanted.
    pub(in crate::sched) fn adapt_for(&'static self, period: Duration) {
        let end = Time::after(period);
        if self.resizer.adapts.load(Relaxed) {
            self.adapt_until(end);
        }
        self.janitor.rest(end - Time::now());
    }

    fn adapt_until(&'static self, end: Time) {
        let (cpus, quotas) = (default_procs(), Quotas::find());
        let mut before = self.totals(&quotas);
        while !end.has_passed() {
            self.janitor.rest(WINDOW);
            let after = self.totals(&quotas);
            let reading = self.reading(cpus, &before, &after);
            let Some(mut policy) = self.resizer.try_take_turn() else { return };
            if !self.resizer.adapts.load(Relaxed) {
                return;
            }
            let procs;
            (*policy, procs) = policy.next(reading);
            if procs != reading.procs {
                self.resize(procs);
            } else if procs == cpus && reading.idle >= QUIET {
                return;
            }
            before = after;
        }
    }

    fn totals(&self, quotas: &Quotas) -> Totals {
        let machines = || self.threads.machines().map(|it| it.thread().0).collect::<HashSet<_>>();
        let is_affordable = self.thread_count() <= self.procs() + MOST_EXTRA_THREADS;
        let runnable = is_affordable.then(|| RunnableTimes::of(&machines())).flatten();
        let (offered, idle) = self.total_and_idle_time();
        Totals {
            time: Time::now(),
            offered,
            idle,
            turns: self.processors().map(|processor| processor.pulse.turn.get()).sum(),
            used: process_cpu_time(),
            throttled: quotas.throttled_time(),
            runnable,
        }
    }

    fn reading(&self, cpus: usize, before: &Totals, after: &Totals) -> Reading {
        let window = after.time - before.time;
        let rate = |total: fn(&Totals) -> Duration| {
            total(after).saturating_sub(total(before)).div_duration_f64(window)
        };
        let census = self.census();
        let shared = census.global_queue + census.bound_to_threads + census.long_runners;
        let runnable = after.runnable.as_ref().zip(before.runnable.as_ref());
        Reading {
            window,
            procs: self.procs(),
            cpus,
            idle: rate(|totals| totals.idle) / rate(|totals| totals.offered),
            queued: shared + self.queue_lengths().sum::<usize>(),
            turns_per_second: (after.turns - before.turns) as f64 / window.as_secs_f64(),
            used: rate(|totals| totals.used),
            throttled: rate(|totals| totals.throttled),
            runnable: runnable.map(|(after, before)| after.since(before).div_duration_f64(window)),
        }
    }
}
