//! Putting one thread to sleep until another wakes it.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use crate::sys::clock::Time;
use crate::sys::sync::{AtomicU32, Bell, const_unless_loom, futex_wait, futex_wake};

const EMPTY: u32 = 0;
const ASLEEP: u32 = 1;
const TOKEN: u32 = 2;
/// Plus the number of the bell that wakes the thread.
const NEAR_BELL: u32 = 3;

/// Holds at most one token. Unlike `std::thread::park` it never returns without one, and it shares
/// no state with the program, which may be parked on the same thread under a signal handler.
#[derive(Default)]
pub struct Parker {
    state: AtomicU32,
}

impl Parker {
    const_unless_loom! {
        pub fn new() -> Self {
            Self { state: AtomicU32::new(EMPTY) }
        }
    }

    /// Waits for the token and takes it. Only one thread may wait.
    pub fn park(&self) {
        self.park_until(Time::NEVER);
    }

    /// As [`park`](Self::park), but gives up at `deadline`. Returns whether it took the token.
    pub fn park_until(&self, deadline: Time) -> bool {
        // Relaxed, twice: the final exchange does the ordering.
        if self.state.compare_exchange(EMPTY, ASLEEP, Relaxed, Relaxed).is_ok() {
            while futex_wait(&self.state, ASLEEP, deadline) && !self.has_token() {}
        }
        // Acquire pairs with the exchange in `unpark`.
        self.state.swap(EMPTY, Acquire) == TOKEN
    }

    /// Sleeps in `wait`, which must return once `bell` rings, and may for any other reason. Returns
    /// whether it took the token.
    pub fn park_with(&self, bell: Bell, wait: impl FnOnce()) -> bool {
        // Release and Acquire pair with the exchange in `unpark`.
        if self.state.compare_exchange(EMPTY, NEAR_BELL + bell.number(), Release, Relaxed).is_ok() {
            wait();
        }
        self.state.swap(EMPTY, Acquire) == TOKEN
    }

    /// Whether `park` would return at once. A hint, for spinning.
    pub fn has_token(&self) -> bool {
        self.state.load(Relaxed) == TOKEN
    }

    pub fn unpark(&self) {
        // SAFETY: the reference keeps the parker alive throughout.
        unsafe { Self::unpark_raw(self) }
    }

    /// As [`unpark`](Self::unpark), for a parker that its thread frees as soon as it has the token.
    ///
    /// # Safety
    ///
    /// The parker must be alive until it holds the token.
    pub unsafe fn unpark_raw(this: *const Self) {
        // SAFETY: the caller keeps the parker alive up to the exchange, the last access to it.
        let (state, previous) = unsafe {
            let state = &raw const (*this).state;
            // AcqRel pairs with the exchange in `park_until`.
            (state, (*state).swap(TOKEN, AcqRel))
        };
        match previous {
            ASLEEP => futex_wake(state),
            // SAFETY: `park_with` left that number.
            NEAR_BELL.. => unsafe { Bell::from_number(previous - NEAR_BELL) }.ring(),
            _ => {}
        }
    }
}
