//! Loom models of the scheduler's lock-free parts.
//!
//! The real source files are compiled here against `shim/`, which stands in for `src/sys`. A lost
//! wake-up shows as a deadlock, and a missing ordering as a race on a cell.
//!
//! Each model has a preemption bound that keeps it quick. For a deeper search:
//!
//!     LOOM_MAX_PREEMPTIONS=4 cargo test --release --test loom

#[path = "../../src/base"]
#[allow(dead_code, reason = "the models need only part of each file")]
mod base {
    pub mod list;
    pub mod parker;
    pub mod spin;
}

#[path = "../../src/sched"]
#[allow(dead_code, reason = "the models need only part of each file")]
mod sched {
    pub mod flags;
    pub mod idle;
    pub mod lease;
    pub mod run_queue;
    pub mod status;
    pub mod waiter;

    pub use crate::sys::entered::*;
}

#[path = "../../src/sync"]
#[allow(dead_code, reason = "the models need only part of each file")]
mod sync {
    pub mod lock_word;
    pub mod permits;
}

#[path = "../../src/chan"]
#[allow(dead_code, reason = "the models need only part of each file")]
mod chan {
    pub mod channel;
    pub mod error;
    pub mod extras;
    pub mod lock;
    pub mod permit;
    pub mod slot;
    pub mod select {
        pub mod arm;
        pub mod choose;
    }

    use crate::sys::schedule;

    pub fn arm<T, const SENDS: bool>(on: &channel::Channel<T>) -> select::arm::Arm<'_, T, SENDS> {
        select::arm::Arm::on(on)
    }
}

#[path = "shim"]
mod sys {
    pub mod clock;
    pub mod entered;
    #[path = "../../../src/sys/own.rs"]
    #[allow(dead_code, reason = "the models need only part of it")]
    pub mod own;
    #[path = "../../../src/sys/random.rs"]
    pub mod random;
    pub mod schedule;
    pub mod sync;
}

mod idle;
mod lease;
mod locks;
mod packing;
mod park;
mod run_queue;
mod select;
mod status;
mod tenant;

use std::rc::Rc;

use loom::thread::JoinHandle;

/// Runs `model` in every order that takes at most `preemptions` forced switches.
fn check(preemptions: usize, model: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(preemptions);
    builder.check(move || {
        sys::sync::forget_futexes();
        model();
    });
}

/// Starts a thread that uses `shared`. Loom's threads all run on one real thread, so `Rc` will do,
/// and it adds no ordering that could hide a fault. Join the thread before dropping `shared`.
fn spawn<S: 'static, R: 'static>(
    shared: &Rc<S>,
    body: impl FnOnce(&S) -> R + 'static,
) -> JoinHandle<R> {
    let shared = Rc::clone(shared);
    loom::thread::spawn(move || body(&shared))
}
