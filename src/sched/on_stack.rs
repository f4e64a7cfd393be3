//! Whether a goroutine is still on its stack.
//!
//! A goroutine can be claimed and queued in the few instructions between unlocking a queue and
//! switching away. Whoever would run or free it waits those out, which spares every park a
//! compare-and-swap. One that has more to do in between *lingers*, and is not waited for.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::sys::sync::{AtomicU32, Backoff};

const OFF: u32 = 0;
const ON: u32 = 1;
const LINGERING: u32 = 2;
/// It was picked while it lingered, and has been given back the right to run.
const PICKED: u32 = 3;

#[derive(Default)]
pub struct OnStack(AtomicU32);

impl OnStack {
    /// Waits until the goroutine is off its stack. Returns `false` instead if it lingers: then the
    /// caller has lost its right to run it.
    #[inline(always)]
    pub fn wait(&self) -> bool {
        self.is_off() || self.wait_slowly()
    }

    #[inline(always)]
    pub fn is_off(&self) -> bool {
        // Acquire pairs with the Release in `clear`.
        self.0.load(Acquire) == OFF
    }

    #[cold]
    fn wait_slowly(&self) -> bool {
        let mut backoff = Backoff::default();
        loop {
            // Release pairs with `stop_lingering`, and passes on what the waker wrote. Acquire
            // pairs with `clear`.
            match self.0.compare_exchange(LINGERING, PICKED, Release, Acquire) {
                Ok(_) => return false,
                Err(OFF) => return true,
                Err(_) => backoff.snooze(),
            }
        }
    }

    #[inline(always)]
    pub fn set(&self) {
        // Relaxed: others learn of the goroutine only through a lock or queue that orders this.
        self.0.store(ON, Relaxed);
    }

    /// The goroutine may run elsewhere, or be gone, as soon as this is called.
    #[inline(always)]
    pub fn clear(&self) {
        // Release pairs with the Acquire in `wait`.
        self.0.store(OFF, Release);
    }
}

#[cfg(feature = "tracing")]
impl OnStack {
    pub fn linger(&self) {
        // Relaxed: whoever sees this touches nothing of the goroutine's.
        self.0.store(LINGERING, Relaxed);
    }

    /// Returns whether the goroutine was picked meanwhile, and so has to queue itself.
    pub fn stop_lingering(&self) -> bool {
        // Acquire pairs with the Release in `wait_slowly`.
        self.0.swap(ON, Acquire) == PICKED
    }
}
