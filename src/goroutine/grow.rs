//! Recursion that is bounded only by memory.

use std::panic::{self, AssertUnwindSafe};

use crate::sched;

/// Twice what real libraries were seen to use in debug builds.
const ROOM: usize = 128 << 10;

/// Runs `body` with about 128 KiB of stack at least, on a fresh segment if less is left.
///
/// Wrap the recursive step in it, and depth is bounded only by memory. The body may block, panic and
/// borrow as usual. A segment is 1 MiB, is guarded like any stack, and is given back afterwards.
/// This works on plain threads too.
///
/// A goroutine's frames are searched now and then when it parks, for signs that it uses its
/// thread's state, so parking is slower far down a recursion.
///
/// # Panics
///
/// If the system has no room for a segment.
///
/// ```
/// fn sum_to(number: u64) -> u64 {
///     if number == 0 { 0 } else { number + goro::grow_stack(|| sum_to(number - 1)) }
/// }
///
/// assert_eq!(goro::go!(|| sum_to(100_000)).join().unwrap(), 5_000_050_000);
/// ```
#[inline]
#[track_caller]
pub fn grow_stack<T>(body: impl FnOnce() -> T) -> T {
    with_room(ROOM, body)
}

/// The same for a `body` that needs `bytes`, which must be well under a segment.
#[inline(always)]
#[track_caller]
pub(crate) fn with_room<T>(bytes: usize, body: impl FnOnce() -> T) -> T {
    if sched::stack_room() >= bytes { body() } else { on_segment(body) }
}

/// Not inlined, or its variables would be in every frame of the recursion.
#[cold]
#[inline(never)]
#[track_caller]
fn on_segment<T>(body: impl FnOnce() -> T) -> T {
    let (mut body, mut result) = (Some(body), None);
    let mut call = || result = body.take().map(|body| panic::catch_unwind(AssertUnwindSafe(body)));
    sched::on_segment(&mut call).expect("cannot grow the stack");
    result.expect("the body has run").unwrap_or_else(|payload| panic::resume_unwind(payload))
}
