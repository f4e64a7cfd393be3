//! Monotonic time in one word, so that a deadline fits in an atomic.

use std::ops::{Add, Sub};
use std::time::{Duration, Instant};

use nix::time::ClockId;

/// Nanoseconds on the monotonic clock. Arithmetic saturates, so a huge timeout means "never".
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(pub u64);

impl Time {
    pub const ZERO: Self = Self(0);
    pub const NEVER: Self = Self(u64::MAX);

    #[inline]
    pub fn now() -> Self {
        let now = ClockId::CLOCK_MONOTONIC.now().expect("Linux has a monotonic clock");
        Self(now.tv_sec() as u64 * 1_000_000_000 + now.tv_nsec() as u64)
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

impl From<Instant> for Time {
    fn from(instant: Instant) -> Self {
        // Our clock is read second, so the result is never early.
        Self::after(instant.saturating_duration_since(Instant::now()))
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
