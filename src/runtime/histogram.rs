//! A distribution of waiting times.

use std::fmt;
use std::ops::Range;
use std::time::Duration;

use crate::sched::latency::{BUCKETS, Waits, bucket_start};

/// How long goroutines have waited, from becoming runnable until their turn.
///
/// A busy runtime times only a random sample of the waits, so the counts are estimates. Each bucket
/// ends at most a quarter above its start.
///
/// ```
/// goro::run(|| (0..100).for_each(|_| goro::yield_now()));
/// let latency = goro::runtime::stats().latency;
/// assert!(latency.count() > 0);
/// assert!(latency.quantile(0.5) <= latency.quantile(0.99));
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Histogram {
    counts: Box<[u64; BUCKETS]>,
    sum: Duration,
}

impl Histogram {
    pub(super) fn add(&mut self, waits: &Waits) {
        self.counts.iter_mut().zip(&waits.counts).for_each(|(count, more)| *count += more.get());
        self.sum += waits.sum();
    }

    /// The number of waits.
    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// The length of all waits together.
    pub fn sum(&self) -> Duration {
        self.sum
    }

    /// The wait that `share` of all waits did not exceed: 0.5 gives the median. It is rounded up to
    /// the end of its bucket, and is zero if there were no waits.
    ///
    /// # Panics
    ///
    /// Unless `share` is from 0 to 1.
    #[track_caller]
    pub fn quantile(&self, share: f64) -> Duration {
        assert!((0.0..=1.0).contains(&share), "a quantile is from 0 to 1, but this is {share}");
        let total = self.count();
        let rank = ((total as f64 * share).ceil() as u64).min(total).max(1);
        let mut seen = 0;
        let reached = self.buckets().find(|(_, count)| {
            seen += count;
            seen >= rank
        });
        reached.map_or(Duration::ZERO, |(range, _)| range.end)
    }

    /// Every bucket in order, with the number of waits in it. The ranges are always the same, and
    /// every power of two of nanoseconds ends one. The last also counts any longer waits.
    pub fn buckets(&self) -> impl Iterator<Item = (Range<Duration>, u64)> {
        let range = |index| bucket_start(index)..bucket_start(index + 1);
        self.counts.iter().enumerate().map(move |(index, &count)| (range(index), count))
    }

    /// The waits that have ended since `earlier` was taken.
    pub fn since(&self, earlier: &Self) -> Self {
        let count = |index: usize| self.counts[index].saturating_sub(earlier.counts[index]);
        Self {
            counts: Box::new(std::array::from_fn(count)),
            sum: self.sum.saturating_sub(earlier.sum),
        }
    }
}

impl Default for Histogram {
    fn default() -> Self {
        Self { counts: Box::new([0; BUCKETS]), sum: Duration::ZERO }
    }
}

impl fmt::Debug for Histogram {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Histogram")
            .field("count", &self.count())
            .field("p50", &self.quantile(0.5))
            .field("p99", &self.quantile(0.99))
            .field("max", &self.quantile(1.0))
            .finish()
    }
}
