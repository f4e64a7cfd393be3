//! When a timer's channel has a message.
//!
//! Nothing sends these. A receiver looks at the clock, and waits no longer than until the next tick.
//! So a timer that nobody waits for costs nothing, and a tick cannot be left over from before a reset.

use std::time::{Duration, Instant};

use crate::sched::clock;
use crate::sys::clock::Time;

pub struct Schedule<T> {
    /// The next tick, for the runtime and as its receiver sees it. `None` after the last.
    next: Option<(Time, Instant)>,
    period: Option<Duration>,
    /// The identity, which shows that `T` is `Instant`.
    to_message: fn(Instant) -> T,
}

impl Schedule<Instant> {
    pub fn at(instant: Instant) -> Self {
        Self {
            next: Some((clock::at(instant), instant)),
            period: None,
            to_message: |instant| instant,
        }
    }

    pub fn after(delay: Duration) -> Self {
        // The runtime's clock is read second, so a tick never lies in its receiver's future.
        let now = clock::instant();
        let next = Some(postpone((clock::now(), now), delay));
        Self { next, period: None, to_message: |instant| instant }
    }

    #[track_caller]
    pub fn every(period: Duration) -> Self {
        assert!(!period.is_zero(), "a ticker's period must not be zero");
        Self { period: Some(period), ..Self::after(period) }
    }
}

impl<T> Schedule<T> {
    pub fn has_ticks(&self) -> bool {
        self.next.is_some()
    }

    pub fn due(&self) -> Time {
        self.next.map_or(Time::NEVER, |(due, _)| due)
    }

    /// Takes the next tick if it is due, and skips any others that are.
    pub fn take_tick(&mut self) -> Option<T> {
        let (tick @ (due, instant), now) = (self.next?, clock::now());
        if due > now {
            return None;
        }
        self.next = self.period.map(|period| {
            let late = now - due;
            let into_period = Duration::from_nanos((late.as_nanos() % period.as_nanos()) as u64);
            postpone(tick, (late - into_period).saturating_add(period))
        });
        Some((self.to_message)(instant))
    }
}

fn postpone((time, instant): (Time, Instant), delay: Duration) -> (Time, Instant) {
    instant.checked_add(delay).map_or((Time::NEVER, instant), |later| (time + delay, later))
}
