//! How long a thread spins before it sleeps.
//!
//! Waking a thread takes tens of microseconds. If two that answer each other spun for less, then
//! once either had slept, each would always be asleep by the time the other answered.

use std::cell::Cell;
use std::hint;
use std::sync::LazyLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::sys::clock::Time;
use crate::sys::cpus::affinity;

const MOST: Duration = Duration::from_micros(64);
/// For a plain thread: enough for a running goroutine to answer.
const LEAST: Duration = Duration::from_micros(4);

#[derive(Clone, Copy, Default)]
pub struct Patience(pub Duration);

impl Patience {
    /// Learns from a sleep that spinning led to: spinning pays only if such sleeps are short.
    pub fn after_sleeping(self, duration: Duration) -> Self {
        Self(if duration < MOST { (self.0 * 2 + duration).min(MOST) } else { self.0 / 2 })
    }
}

thread_local! {
    static OWN: Cell<Patience> = const { Cell::new(Patience(Duration::ZERO)) };
}

/// Spins for a while, and returns whether the wait `is_over` by then. If not, it has called `sleep`.
#[inline(never)]
pub fn spin_or_sleep(deadline: Time, is_over: impl Fn() -> bool, sleep: impl FnOnce()) -> bool {
    let (began, patience) = (Time::now(), OWN.get());
    let spin_for = |duration: Duration| {
        while !is_over() && !deadline.min(began + duration).has_passed() {
            hint::spin_loop();
        }
    };
    spin_for(LEAST);
    if !is_over() && patience.0 > LEAST {
        with_spare_cpu(|| spin_for(patience.0));
    }
    let is_in_time = is_over();
    if !is_in_time {
        sleep();
        // The whole wait counts, so that spinning in the way of the waker does not last.
        let waited = if deadline.has_passed() { Duration::MAX } else { Time::now() - began };
        OWN.set(patience.after_sleeping(waited));
    }
    is_in_time
}

/// Calls `spin`, unless that would leave fewer than half of the CPUs to those who are waited for.
fn with_spare_cpu(spin: impl FnOnce()) {
    static SPARE: LazyLock<AtomicUsize> = LazyLock::new(|| AtomicUsize::new(affinity() / 2));
    // Relaxed: the count guards no data.
    if SPARE.fetch_update(Relaxed, Relaxed, |spare| spare.checked_sub(1)).is_ok() {
        spin();
        SPARE.fetch_add(1, Relaxed);
    }
}
