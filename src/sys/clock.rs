//! Monotonic time in one word, so that a deadline fits in an atomic.

use std::ops::{Add, Sub};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::time::Duration;

use crossbeam_utils::CachePadded;
use nix::time::ClockId;

/// Nanoseconds on the monotonic clock. Arithmetic saturates, so a huge timeout means "never".
///
/// The functions here read the real clock. Users' deadlines go through `sched::clock` instead.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(pub u64);

impl Time {
    pub const ZERO: Self = Self(0);
    pub const NEVER: Self = Self(u64::MAX);

    #[inline]
    pub fn now() -> Self {
        let now = ClockId::CLOCK_MONOTONIC.now().expect("Linux has a monotonic clock");
        let now = Self(now.tv_sec() as u64 * 1_000_000_000 + now.tv_nsec() as u64);
        Stamp::advance(now);
        now
    }

    #[inline]
    pub fn after(duration: Duration) -> Self {
        Self::now() + duration
    }

    /// Whether this time has come. Reads no clock for [`Time::NEVER`].
    #[inline]
    pub fn has_passed(self) -> bool {
        self != Self::NEVER && self <= Self::now()
    }
}

impl Add<Duration> for Time {
    type Output = Self;

    #[inline]
    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(duration.as_nanos().try_into().unwrap_or(u64::MAX)))
    }
}

impl Sub for Time {
    type Output = Duration;

    #[inline]
    fn sub(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}

/// A rough time, for paths that cannot afford to read the clock. It counts ticks of 67 ms, and
/// wraps after nine years.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp(u32);

static LATEST: CachePadded<Latest> =
    CachePadded::new(Latest { tick: AtomicU64::new(0), is_fresh: AtomicBool::new(false) });

struct Latest {
    /// Of the latest time that any thread has read. Relaxed: it only rises, and orders nothing.
    tick: AtomicU64,
    /// Whether some thread reads the clock many times a tick.
    is_fresh: AtomicBool,
}

impl Stamp {
    const TICK_BITS: u32 = 26;

    fn at(time: Time) -> Self {
        Self((time.0 >> Self::TICK_BITS) as u32)
    }

    /// It writes to shared memory only once a tick.
    #[inline]
    fn advance(now: Time) {
        let tick = now.0 >> Self::TICK_BITS;
        if LATEST.tick.load(Relaxed) < tick {
            LATEST.tick.fetch_max(tick, Relaxed);
        }
    }

    /// Says whether the caller will be reading the clock every few milliseconds.
    pub fn keep_fresh(is_fresh: bool) {
        Time::now();
        // Release pairs with `is_well_before`, which then sees that reading.
        LATEST.is_fresh.store(is_fresh, Release);
    }

    /// Whether `deadline` is known, without the clock, to be over a tick away. It is never true of
    /// one that the caller, or whoever woke it, has seen pass.
    #[inline]
    pub fn is_well_before(deadline: Time) -> bool {
        LATEST.is_fresh.load(Acquire)
            && LATEST.tick.load(Relaxed) + 1 < deadline.0 >> Self::TICK_BITS
    }

    pub fn elapsed(self) -> Duration {
        self.elapsed_at(Time::now())
    }

    /// Zero if the stamp is the later of the two.
    pub fn elapsed_at(self, now: Time) -> Duration {
        let ticks = Self::at(now).0.wrapping_sub(self.0).cast_signed().max(0);
        Duration::from_nanos(u64::from(ticks.cast_unsigned()) << Self::TICK_BITS)
    }
}

/// A stamp that one thread writes and any may read.
pub struct SharedStamp(AtomicU32);

impl SharedStamp {
    #[inline(always)]
    pub fn set_to_now(&self) {
        self.0.store(LATEST.tick.load(Relaxed) as u32, Relaxed);
    }

    #[inline]
    pub fn get(&self) -> Stamp {
        Stamp(self.0.load(Relaxed))
    }
}
