//! What profiles are made of: amounts of time, by stack.
//!
//! [`waits`] times parks, and [`contention`] the queues at locks. Each has a [`Meter`], which is off
//! until somebody opens a [`Tally`] on it.

pub mod contention;
mod tally;
pub mod waits;

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crossbeam_utils::CachePadded;

pub use tally::{Amount, Labels, MAX_LABELLED, Tally};

use super::{WaitReason, enter};
use crate::base::spin::SpinLock;
use crate::sys::random::Random;
use crate::unwind::{Registers, pool};

/// A walk costs far more than a quick wait. So a shorter time than this is recorded with a chance
/// in proportion to its length, and then stands for those that were not.
const ALWAYS_RECORDED: Duration = Duration::from_micros(100);

pub struct Meter {
    /// Relaxed: a wait that is missed, or timed in vain, does no harm.
    is_on: CachePadded<AtomicBool>,
    /// By ticket, so the oldest comes first.
    tallies: SpinLock<BTreeMap<u64, Tally>>,
}

impl Meter {
    const fn new() -> Self {
        Self {
            is_on: CachePadded::new(AtomicBool::new(false)),
            tallies: SpinLock::new(BTreeMap::new()),
        }
    }

    #[inline(always)]
    fn is_on(&self) -> bool {
        self.is_on.load(Relaxed)
    }

    /// Begins a tally, and returns the ticket for it. Call [`pool::prepare`] first.
    pub fn open(&self) -> u64 {
        let tally = Tally::default();
        self.edit(|tallies| {
            let ticket = tallies.last_key_value().map_or(0, |(last, _)| last + 1);
            tallies.insert(ticket, tally);
            ticket
        })
    }

    pub fn close(&self, ticket: u64) -> Option<Tally> {
        self.edit(|tallies| tallies.remove(&ticket))
    }

    /// A copy of the tally that has been open longest.
    pub fn oldest(&self) -> Option<Tally> {
        self.edit(|tallies| tallies.values().next().cloned())
    }

    fn edit<R>(&self, edit: impl FnOnce(&mut BTreeMap<u64, Tally>) -> R) -> R {
        let _entered = enter();
        let mut tallies = self.tallies.lock();
        let result = edit(&mut tallies);
        self.is_on.store(!tallies.is_empty(), Relaxed);
        result
    }

    /// Charges `time` to the caller's stack. Call it inside the runtime.
    #[inline(never)]
    fn record(&self, time: Duration, reason: Option<WaitReason>) {
        let Some(amount) = sample(time) else { return };
        let mut add = |stack: &[usize]| {
            let labels = Labels { reason: reason.map(WaitReason::label), ..Labels::of_goroutine() };
            self.tallies.lock().values_mut().for_each(|tally| tally.add(stack, &labels, amount));
        };
        // SAFETY: this is no signal handler.
        if !unsafe { pool::walk(Registers::here(), &mut add) } {
            add(&[]);
        }
    }
}

/// What to record for one event, so that counts and times are both right on average.
fn sample(time: Duration) -> Option<Amount> {
    if time >= ALWAYS_RECORDED {
        return Some(Amount { count: 1.0, time });
    }
    let is_chosen =
        Random::new().below(ALWAYS_RECORDED.as_nanos() as usize) < time.as_nanos() as usize;
    is_chosen
        .then(|| Amount { count: ALWAYS_RECORDED.div_duration_f64(time), time: ALWAYS_RECORDED })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sampling_keeps_counts_and_times_right_on_average() {
        let mut total = Amount::default();
        for amount in (0..200_000).filter_map(|_| sample(Duration::from_micros(15))) {
            total += amount;
        }
        // Nine standard deviations.
        assert!((190_000.0..210_000.0).contains(&total.count), "{}", total.count);
        assert!((2_850..3_150).contains(&total.time.as_millis()), "{:?}", total.time);
    }
}
