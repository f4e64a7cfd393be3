//! Telling AddressSanitizer about stacks. In other builds all of this is nothing.

use std::ops::Range;
use std::ptr;

unsafe extern "C" {
    fn __sanitizer_start_switch_fiber(fake_stack: *mut *mut u8, bottom: usize, size: usize);
    fn __sanitizer_finish_switch_fiber(fake_stack: *mut u8, bottom: *mut usize, size: *mut usize);
    fn __asan_unpoison_memory_region(start: usize, size: usize);
}

/// Calls `switch`, which runs code on `stack` and comes back.
#[inline(always)]
pub fn visit_stack<R>(stack: impl FnOnce() -> Range<usize>, switch: impl FnOnce() -> R) -> R {
    if !cfg!(address_sanitizer) {
        return switch();
    }
    let own = declare_stack(stack());
    let result = switch();
    declare_stack(own);
    result
}

/// Returns the stack that was declared before. Unwinding needs it, to clear the frames that it skips.
#[inline(always)]
fn declare_stack(stack: Range<usize>) -> Range<usize> {
    let (mut fake_stack, mut bottom, mut size) = (ptr::null_mut(), 0, 0);
    // SAFETY: the calls come as a pair, and write only these locals and the sanitizer's own state.
    unsafe {
        __sanitizer_start_switch_fiber(&mut fake_stack, stack.start, stack.len());
        __sanitizer_finish_switch_fiber(fake_stack, &mut bottom, &mut size);
    }
    bottom..bottom + size
}

/// Forgets the red zones that frames have left in `stack`, so that it may be written as a whole.
#[inline(always)]
pub fn forget_frames(stack: Range<usize>) {
    if cfg!(address_sanitizer) {
        // SAFETY: it changes only the sanitizer's own state.
        unsafe { __asan_unpoison_memory_region(stack.start, stack.len()) };
    }
}
