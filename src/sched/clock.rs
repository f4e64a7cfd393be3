//! The caller's clock: the real one, or the virtual one of its [`Bubble`](super::bubble::Bubble).
//!
//! Every deadline that a user asks for is made and read here. [`Time`]'s own functions are always
//! real, and are for the runtime's private business.

use std::time::{Duration, Instant};

use super::bubble;
use crate::sys::clock::{Stamp, Time};

#[inline]
pub fn now() -> Time {
    bubble::with_current(|bubble| bubble.now()).unwrap_or_else(Time::now)
}

/// The same, as users see it.
#[inline]
pub fn instant() -> Instant {
    bubble::with_current(|bubble| bubble.instant()).unwrap_or_else(Instant::now)
}

#[inline]
pub fn after(duration: Duration) -> Time {
    now() + duration
}

/// Never earlier than `instant`.
#[inline]
pub fn at(instant: Instant) -> Time {
    let in_bubble = bubble::with_current(|bubble| bubble.time_of(instant));
    // The runtime's clock is read second.
    in_bubble.unwrap_or_else(|| Time::after(instant.saturating_duration_since(Instant::now())))
}

/// Reads no clock for a deadline that is far off, so that asking a context is cheap.
#[inline]
pub fn has_passed(deadline: Time) -> bool {
    let really = || !Stamp::is_well_before(deadline) && deadline <= Time::now();
    deadline != Time::NEVER
        && bubble::with_current(|bubble| deadline <= bubble.now()).unwrap_or_else(really)
}
