//! Stacks: what fits, what happens when something does not, and what is given back.

mod address_space;
mod crowds;
mod fallback;
mod memory;
mod migration;
mod overflows;
mod packing;
mod room;
mod segfaults;
mod shrinking;
mod trespass;

use nix::sys::signal::Signal;

use crate::fixtures::{assert_killed_by, descend};
use crate::process::forbid_core_dump;
use crate::support::Outcome;

/// Recurses until the process is stopped.
pub fn overflow() {
    forbid_core_dump();
    descend(usize::MAX, || ());
}

#[track_caller]
pub fn assert_overflowed_at(outcome: &Outcome, limit_in_kib: usize) {
    outcome.assert_stderr_has("goro: stack overflow in goroutine ");
    outcome.assert_stderr_has(&format!("its limit of {limit_in_kib} KiB"));
    assert_killed_by(outcome, Signal::SIGABRT);
}
