//! What each processor counts, and the points at which the scheduler tells it.
//!
//! Only whoever owns the [`Processor`] writes here: its machine, or the monitor that has just taken
//! it. The clock is read when it turns busy or idle, and not for turns in between.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::events::{self, Event, Stop};
use super::goroutine::{Goroutine, Runnable, TIMED};
use super::latency::Waits;
use super::machine::Machine;
use super::processor::{Counter, Processor, Shared};
use crate::sys::clock::Time;

const BUSY: u64 = 1;

#[derive(Default)]
pub struct Meter {
    /// Above the `BUSY` bit: the nanoseconds that it has been busy or, while it is, the clock less
    /// those. One word, so that a reader sees both together. Relaxed: it guards no data.
    busy: AtomicU64,
    pub steals: Counter,
    pub stolen: Counter,
    pub preemptions: Counter,
    pub hand_offs: Counter,
    pub waits: Waits,
}

impl Meter {
    #[inline]
    pub fn is_busy(&self) -> bool {
        self.busy.load(Relaxed) & BUSY != 0
    }

    pub fn busy_time(&self, now: Time) -> Duration {
        let word = self.busy.load(Relaxed);
        if word & BUSY == 0 { Duration::from_nanos(word >> 1) } else { now - Time(word >> 1) }
    }

    fn flip(&self, now: Time) {
        let word = self.busy.load(Relaxed);
        self.busy.store(now.0.saturating_sub(word >> 1) << 1 | (!word & BUSY), Relaxed);
    }
}

impl Processor {
    #[inline]
    pub fn note_busy(&mut self) {
        if !self.shared.meter.is_busy() {
            self.shared.meter.flip(Time::now());
        }
    }

    /// It has nothing to run, or no machine.
    pub fn note_idle(&mut self) {
        if self.shared.meter.is_busy() {
            let now = Time::now();
            self.shared.meter.flip(now);
            self.sampler.notice_lull(now);
        }
    }

    /// `machine` has got it, and may be in the middle of a goroutine.
    pub fn note_installed(&mut self, machine: &Machine) {
        self.note_busy();
        if let Some(goroutine) = machine.running.get() {
            self.note_run(&goroutine);
        }
    }

    /// `machine` gives it up by itself.
    pub fn note_vacated(&mut self, machine: &Machine) {
        match machine.running.get() {
            None => self.note_idle(),
            Some(_) if machine.is_announced() => self.note_lost(Stop::Blocking),
            Some(_) if machine.lease.notice().is_expired() => self.note_lost(Stop::Interrupted),
            Some(_) => self.note_lost(Stop::WaitsOnThread),
        }
    }

    /// It leaves a goroutine behind on its thread.
    pub fn note_lost(&mut self, stop: Stop) {
        self.note_stop(stop);
        match stop {
            Stop::Interrupted => self.note_preemption(),
            Stop::Blocking | Stop::Blocked => self.shared.meter.hand_offs.add(1),
            _ => {}
        }
        self.note_idle();
    }

    pub fn note_preemption(&mut self) {
        self.shared.meter.preemptions.add(1);
    }

    pub fn note_steal(&mut self, victim: &Shared, goroutines: usize) {
        if goroutines > 0 {
            self.shared.meter.steals.add(1);
            self.shared.meter.stolen.add(goroutines as u64);
            if events::are_on() {
                self.shared.log.record(|| Event::Steal { victim: victim.index, goroutines });
            }
        }
    }

    /// A turn begins that is timed or traced.
    #[cold]
    #[inline(never)]
    pub fn note_turn(&mut self, runnable: Runnable) {
        let goroutine = runnable.goroutine();
        if runnable.has_any(TIMED) {
            // SAFETY: this is the right to run it, and it is timed.
            self.shared.meter.waits.record(unsafe { goroutine.sample() });
        }
        self.note_run(goroutine);
    }

    fn note_run(&mut self, goroutine: &Goroutine) {
        if events::are_on() {
            self.shared.log.record(|| Event::run(goroutine));
        }
    }

    #[cold]
    pub fn note_stop(&mut self, stop: Stop) {
        if events::are_on() {
            self.shared.log.record(|| Event::Stop(stop));
        }
    }
}
