//! Waiting for another thread that is only a few instructions from done.

use std::time::Duration;
use std::{hint, thread};

use super::clock::Time;
use super::own::OWN;

/// How often this thread has had to wait for another. It wraps around.
#[inline(never)]
pub fn collisions() -> u32 {
    OWN.with(|own| own.collisions.get())
}

/// Counts a delay that another thread has caused as so many collisions.
#[inline(never)]
pub fn count_collisions(count: u32) {
    OWN.with(|own| own.collisions.update(|before| before.wrapping_add(count)));
}

/// Spins, then yields, then naps: the other thread may have been descheduled, and with a lower
/// priority than ours a yield alone would never let it run.
#[derive(Default)]
pub struct Backoff {
    step: u32,
}

impl Backoff {
    const SPIN_STEPS: u32 = 8;
    const YIELD_STEPS: u32 = 32;
    const NAP: Duration = Duration::from_micros(50);

    /// Not inlined, since the caller may be about to change threads.
    #[inline(never)]
    pub fn snooze(&mut self) {
        count_collisions(1);
        if self.step < Self::SPIN_STEPS {
            (0..1 << self.step).for_each(|_| hint::spin_loop());
        } else if self.step < Self::YIELD_STEPS {
            thread::yield_now();
        } else {
            return thread::sleep(Self::NAP);
        }
        self.step += 1;
    }
}

/// Call on colliding at a lock. If that keeps happening at once, the threads do little but pass the
/// lock's cache lines to and fro. Then this waits, for longer each time, so that the other gets on.
#[inline(never)]
pub fn stand_back() {
    const AT_ONCE: Duration = Duration::from_nanos(1000);
    const SHORTEST: Duration = Duration::from_nanos(250);
    const LONGEST: Duration = Duration::from_micros(2);

    let (now, (returned, last_wait)) = (Time::now(), OWN.with(|own| own.last_return.get()));
    let wait = match now - returned < AT_ONCE {
        true => (last_wait * 2).clamp(SHORTEST, LONGEST),
        false => last_wait / 2,
    };
    OWN.with(|own| own.last_return.set((now + wait, wait)));
    count_collisions(wait.as_micros() as u32);
    if wait >= SHORTEST {
        spin_until(now + wait);
    }
}

/// Leaves a channel to another thread for as long as that needs to fill or empty a small buffer.
#[inline(never)]
pub fn await_batch() {
    spin_until(Time::after(Duration::from_micros(2)));
}

fn spin_until(end: Time) {
    while !end.has_passed() {
        hint::spin_loop();
    }
}

/// Tries `attempt` up to three times, or `most`, within about a microsecond, and returns whether it
/// succeeded. The pauses grow, so that the core that we wait for keeps its cache line.
#[inline]
pub fn spin_briefly(most: usize, mut attempt: impl FnMut() -> bool) -> bool {
    [2, 8, 24].into_iter().take(most).any(|pauses| {
        (0..pauses).for_each(|_| hint::spin_loop());
        attempt()
    })
}
