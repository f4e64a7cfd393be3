//! Sleeping on a word. Neither call allocates, so signal handlers may use them.

use std::ptr;
use std::sync::atomic::AtomicU32;

use nix::libc;
use nix::sys::time::TimeSpec;

use super::clock::Time;

/// Sleeps while `word` holds `expected`, at most until `deadline`, and may return early for no
/// reason. Returns `false` if the deadline has passed.
pub fn futex_wait(word: &AtomicU32, expected: u32, deadline: Time) -> bool {
    let limit = (deadline != Time::NEVER).then(|| TimeSpec::from(deadline - Time::ZERO));
    let limit: *const libc::timespec = limit.as_ref().map_or(ptr::null(), |limit| limit.as_ref());
    // The bitset form is the one that takes an absolute time.
    let operation = libc::FUTEX_WAIT_BITSET | libc::FUTEX_PRIVATE_FLAG;
    // SAFETY: `word` and `limit` outlive the call, which only reads them.
    let result =
        unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), operation, expected, limit, 0, -1) };
    result == 0 || Time::now() < deadline
}

/// Wakes one thread that sleeps on `word`. The word may be gone by now: futex users must all
/// tolerate a stray wake-up.
pub fn futex_wake(word: *const AtomicU32) {
    let operation = libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG;
    // SAFETY: the kernel uses the address as a key and does not access it.
    unsafe { libc::syscall(libc::SYS_futex, word, operation, 1) };
}
