//! Fetching the stacks of goroutines that have been away, a batch at a time.
//!
//! Each is on a page of its own, so each costs a miss in the TLB and several in the cache. Taken one
//! turn at a time, those would be most of a short turn.

use std::ops::Range;

use super::flags::Flag;
use super::goroutine::Runnable;
use crate::sys::prefetch::touch;

/// How much of a stack is fetched, at most: of the frames that the goroutine returns to, and below
/// them for the calls that it makes next.
const FRAMES: usize = 1024;
const BELOW: usize = 192;
const SMALLEST_PAGE: usize = 4096;
const AT_ONCE: usize = 48;

pub fn warm_stacks<'a>(mut goroutines: impl Iterator<Item = &'a Runnable>) {
    let mut ranges = [const { 0..0 }; AT_ONCE];
    loop {
        let mut count = 0;
        for (range, goroutine) in ranges.iter_mut().zip(&mut goroutines) {
            *range = hot_stack(goroutine).unwrap_or(0..0);
            count += 1;
        }
        // SAFETY: the stacks stay readable while we have the right to run their goroutines.
        unsafe { touch(&ranges[..count]) };
        if count < AT_ONCE {
            return;
        }
    }
}

/// The part of its stack that a short turn uses. It is really read, so it must have no guard on it.
#[inline]
fn hot_stack(runnable: &Runnable) -> Option<Range<usize>> {
    let goroutine = runnable.goroutine();
    let started = goroutine.try_started().filter(|_| goroutine.status.is_off_stack())?;
    if goroutine.flags.has(Flag::Packable) {
        return None;
    }
    // SAFETY: we have the right to run it, and it is off its stack.
    let Range { start, end } = unsafe { started.live_stack() }.next()?;
    Some(start - BELOW.min(start % SMALLEST_PAGE)..end.min(start + FRAMES))
}
