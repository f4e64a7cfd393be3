//! Measuring how long goroutines wait for their turn.
//!
//! Reading the clock costs more than a turn does, so only some waits are timed. Each is chosen with
//! a probability that was settled before it began, and stands for as many waits as that implies.
//! So the estimate is unbiased, although the probability falls as the program gets busier.

use std::cell::Cell;
use std::time::Duration;

use super::goroutine::Runnable;
use super::processor::Counter;
use crate::sys::clock::Time;
use crate::sys::random::Random;

/// Samples are kept about this far apart, which makes them cost about a thousandth of the time.
const SPACING: Duration = Duration::from_micros(100);
const MOST_WEIGHT: u32 = 4096;
/// With no sample for this long, the burst that made them rare is over.
const LULL: Duration = Duration::from_millis(10);

/// Each doubling of the wait is split into `1 << STEP_BITS` buckets.
const STEP_BITS: u32 = 2;
/// The last one begins at about half an hour.
pub const BUCKETS: usize = 40 << STEP_BITS;

/// The beginning of a timed wait.
#[derive(Clone, Copy)]
pub struct Sample {
    pub began: Time,
    /// How many waits it stands for.
    pub weight: u32,
}

#[derive(Clone, Copy)]
pub struct Sampler {
    /// The wait that takes this to zero is timed.
    countdown: u32,
    /// Each wait is timed with a probability of one in this many.
    weight: u32,
    last: Time,
}

impl Sampler {
    pub const NEW: Self = Self { countdown: 1, weight: 1, last: Time::ZERO };

    /// Call once for a goroutine that has just become runnable, before queueing it.
    #[inline(always)]
    pub fn offer(&mut self, goroutine: Runnable) -> Runnable {
        self.countdown -= 1;
        if self.countdown == 0 { self.take(goroutine) } else { goroutine }
    }

    /// The same, for a thread without a processor. Not inlined, because of the thread-local.
    #[inline(never)]
    pub fn offer_from_thread(goroutine: Runnable) -> Runnable {
        thread_local! {
            static SAMPLER: Cell<Sampler> = const { Cell::new(Sampler::NEW) };
        }
        let mut sampler = SAMPLER.get();
        let goroutine = sampler.offer(goroutine);
        SAMPLER.set(sampler);
        goroutine
    }

    #[cold]
    #[inline(never)]
    fn take(&mut self, goroutine: Runnable) -> Runnable {
        let (weight, now) = (self.weight, Time::now());
        self.weight = match now - self.last {
            gap if gap < SPACING / 2 => (weight * 2).min(MOST_WEIGHT),
            gap if gap > SPACING * 2 => weight.div_ceil(2),
            _ => weight,
        };
        self.last = now;
        self.countdown = trials_until_success(self.weight);
        goroutine.timed(Sample { began: now, weight })
    }

    pub fn notice_lull(&mut self, now: Time) {
        if now - self.last > LULL {
            *self = Self::NEW;
        }
    }
}

/// Draws from the geometric distribution, which cannot fall in step with the program's cycles.
fn trials_until_success(one_in: u32) -> u32 {
    const STEPS: usize = 1 << 30;
    let uniform = (Random::new().below(STEPS) + 1) as f64 / STEPS as f64;
    1 + (uniform.ln() / (-1.0 / f64::from(one_in)).ln_1p()) as u32
}

/// The waits that ended on one processor.
pub struct Waits {
    pub counts: [Counter; BUCKETS],
    /// In microseconds and the nanoseconds left over: a million queued goroutines would overflow a
    /// count of nanoseconds within hours.
    micros: Counter,
    nanos: Counter,
}

impl Default for Waits {
    fn default() -> Self {
        let counts = std::array::from_fn(|_| Counter::default());
        Self { counts, micros: Counter::default(), nanos: Counter::default() }
    }
}

impl Waits {
    pub fn record(&self, sample: Sample) {
        let (nanos, weight) = (Time::now().0.saturating_sub(sample.began.0), sample.weight.into());
        self.counts[bucket_of(nanos)].add(weight);
        self.micros.add(nanos / 1000 * weight);
        self.nanos.add(nanos % 1000 * weight);
    }

    pub fn sum(&self) -> Duration {
        Duration::from_micros(self.micros.get()) + Duration::from_nanos(self.nanos.get())
    }
}

fn bucket_of(nanos: u64) -> usize {
    let shift = (nanos | 1).ilog2().saturating_sub(STEP_BITS);
    (((shift as usize) << STEP_BITS) + (nanos >> shift) as usize).min(BUCKETS - 1)
}

/// The shortest wait that falls in `bucket`.
pub fn bucket_start(bucket: usize) -> Duration {
    let shift = (bucket >> STEP_BITS).saturating_sub(1);
    Duration::from_nanos(((bucket - (shift << STEP_BITS)) as u64) << shift)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buckets_meet_without_gaps() {
        for bucket in 1..BUCKETS {
            let start = bucket_start(bucket).as_nanos() as u64;
            assert_eq!((bucket_of(start - 1), bucket_of(start)), (bucket - 1, bucket));
        }
        assert_eq!(bucket_of(u64::MAX), BUCKETS - 1);
    }

    #[test]
    fn gaps_average_the_weight() {
        assert!((0..1000).all(|_| trials_until_success(1) == 1));
        for weight in [2, 64, MOST_WEIGHT] {
            let sum: f64 = (0..100_000).map(|_| f64::from(trials_until_success(weight))).sum();
            let ratio = sum / 100_000.0 / f64::from(weight);
            assert!((0.97..1.03).contains(&ratio), "{ratio} at {weight}");
        }
    }
}
