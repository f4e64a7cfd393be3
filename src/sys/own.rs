//! The thread-locals that goro itself uses on goroutines' stacks.
//!
//! Unoptimised code leaves their addresses all over a stack, where they would pass for a goroutine's
//! use of its thread. They lie together, so that the check can leave them out.

use std::cell::Cell;
use std::ops::Range;
use std::ptr;
use std::time::Duration;

use super::clock::Time;

/// The alignment keeps a stale address inside even when a flag has overwritten its lowest byte.
#[cfg_attr(debug_assertions, repr(align(256)))]
pub struct OwnLocals {
    pub machine: Cell<*const ()>,
    pub random: Cell<u64>,
    pub collisions: Cell<u32>,
    /// When the thread last came back to a lock, and for how long it had stood back.
    pub last_return: Cell<(Time, Duration)>,
}

thread_local! {
    /// Use it only in functions that are not inlined, since their callers may change threads.
    pub static OWN: OwnLocals = const {
        OwnLocals {
            machine: Cell::new(ptr::null()),
            random: Cell::new(0),
            collisions: Cell::new(0),
            last_return: Cell::new((Time::ZERO, Duration::ZERO)),
        }
    };
}

/// Where the calling thread's are.
pub fn range() -> Range<usize> {
    let start = OWN.with(|own| ptr::from_ref(own).addr());
    start..start + size_of::<OwnLocals>()
}
