//! Go's goroutines for Rust.
//!
//! Write [`go!`] and plain blocking code. Each goroutine has a guarded stack of its own that starts
//! at one page, so a million fit. A work-stealing scheduler runs them on all cores, and one that
//! computes without end or blocks in the kernel holds up no other.
//!
//! ```
//! use goro::{chan, go};
//!
//! let (sender, receiver) = chan::bounded(0);
//! for number in 0..10_000u64 {
//!     let sender = sender.clone();
//!     go!(move || sender.send(number).unwrap());
//! }
//! drop(sender);
//! assert_eq!(receiver.iter().sum::<u64>(), 49_995_000);
//! ```
//!
//! The runtime starts on first use, and every call works from plain threads too. A goroutine may
//! change threads whenever it waits: read [`thread_locals`] for what that means.

#[cfg(any(doc, doctest))]
#[doc = include_str!("../docs/thread-locals.md")]
pub mod thread_locals {}

#[cfg(any(doc, doctest))]
#[doc = include_str!("../docs/testing.md")]
pub mod testing_guide {}

// Each layer uses only those listed after it.
mod testing;

pub mod diag;
pub mod runtime;

#[cfg(feature = "hyper")]
pub mod hyper;

pub mod fs;
pub mod net;

pub mod io;
pub mod signal;

pub mod sync;

pub mod context;
pub mod time;

pub mod chan;
mod goroutine;

mod sched;

mod poll;
mod settings;
mod timer;

mod unwind;

mod stack;
mod switch;

mod base;

mod sys;

#[cfg(doctest)]
#[path = "../tests/context/escapes.rs"]
mod escapes;

#[doc(hidden)]
pub use chan::select::support as __select_support;
pub use goroutine::{
    AccessError, Builder, Goroutine, JoinHandle, LocalKey, OsThreadGuard, Scope, ScopedJoinHandle,
    block_on, blocking, current, grow_stack, lock_os_thread, run, scope, sleep, spawn, yield_now,
};
pub use testing::{Test, test};

// The lower layers may not know `diag`, so they call these.

/// The scheduler has started. This must not wait for a goroutine.
fn on_start() {
    diag::start();
}

/// A signal that the program had asked for has its earlier effect again.
fn on_signal_released() {
    diag::last_words::watch_for_quit();
}

fn on_deadlock() -> ! {
    diag::last_words::report_deadlock()
}
