//! Stack switching.
//!
//! A [`Fiber`] is a function running on a stack of its own. [`Fiber::resume`] runs it until it
//! calls [`Suspender::suspend`] or returns, and every switch carries one word across.
//!
//! `build.rs` picks the back end: corosensei, or with the `asm-switch` feature the assembly in
//! `arch/`. With either:
//!
//! - A switch is inlined and tells the compiler that it clobbers the registers, so only live values
//!   are saved. The enclosing function's prologue pays for the callee-saved ones, so a fast path
//!   that does not switch is best kept in a function of its own.
//! - All of a suspended fiber's registers are on its stack.
//! - A backtrace taken in a fiber continues into whoever resumed it last. The unwind tables do not
//!   describe the few instructions of the switch itself, so a signal handler must not unwind from
//!   there.
//! - The floating-point control registers belong to the thread and are not switched.

use std::ops::Range;

#[cfg_attr(switch = "corosensei", path = "corosensei.rs")]
#[cfg_attr(not(switch = "corosensei"), path = "assembly.rs")]
mod back_end;
#[path = "../../arch/call_on.rs"]
mod call_on;
#[cfg(test)]
mod tests;

/// A fiber's function. It is given the first message, and must not unwind.
pub type Entry = unsafe fn(Suspender, usize) -> usize;

/// Why [`Fiber::resume`] returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// The fiber passed this message to [`Suspender::suspend`].
    Suspended(usize),
    /// The fiber's function returned this value, and its stack is free.
    Finished(usize),
}

/// A function that runs on a stack of its own and can pause.
///
/// It does not own the stack. Dropping an unfinished fiber abandons its frames without running
/// their destructors.
pub struct Fiber(back_end::Fiber);

// SAFETY: a fiber that is not running is only data on its stack. Whether its frames can bear a
// change of thread is for the caller of `resume` to ensure.
unsafe impl Send for Fiber {}

impl Fiber {
    /// Prepares `entry` to run on `stack`, writing a few words at its top.
    ///
    /// # Safety
    ///
    /// `stack` must be at least 4 KiB of writable memory with a 16-byte aligned end, which nothing
    /// else uses until the fiber finishes or is abandoned.
    #[inline]
    pub unsafe fn new(stack: Range<usize>, entry: Entry) -> Fiber {
        debug_assert!(stack.end.is_multiple_of(16) && stack.len() >= 4096);
        // SAFETY: the back end has the same contract.
        Fiber(unsafe { back_end::Fiber::new(stack, entry) })
    }

    /// Runs the fiber until it suspends or finishes. The first `message` becomes the argument of
    /// its function, and each later one the result of [`Suspender::suspend`].
    ///
    /// # Safety
    ///
    /// - The fiber must not have finished, and `self` must stay in place until this returns.
    /// - Its stack must hold what it held when the fiber last stopped, and have a guard below it.
    /// - The first call must meet the contract of the fiber's function.
    /// - The thread may differ from last time only if the fiber's frames can bear that.
    #[inline(always)]
    pub unsafe fn resume(&mut self, message: usize) -> Step {
        // SAFETY: the back end has the same contract.
        unsafe { self.0.resume(message) }
    }

    /// The part of `stack`, on which it was suspended, that holds a fiber's frames and registers.
    pub fn frames(&self, stack: Range<usize>) -> Range<usize> {
        frames_from(self.0.stack_pointer(&stack), stack)
    }
}

/// The part of `stack` that is in use by a fiber that has left it at `stack_pointer`.
pub fn frames_from(stack_pointer: usize, stack: Range<usize>) -> Range<usize> {
    let end = stack.end - back_end::RESERVED;
    if stack.contains(&stack_pointer) { stack_pointer..end } else { stack.start..end }
}

/// How the registers of a suspended fiber lie at the start of its frames, in bytes.
pub struct Saved {
    pub program_counter: usize,
    pub frame_pointer: usize,
    /// The fiber's stack pointer is just above them.
    pub size: usize,
}

pub const SAVED: Saved = back_end::SAVED;

/// The code of every fiber's outermost frame, up to the return address that it leaves.
pub fn root_code() -> Range<usize> {
    let mut memory = vec![0u128; 256];
    let Range { start, end } = memory.as_mut_ptr_range();
    let stack = start.expose_provenance()..end.expose_provenance();
    // SAFETY: the memory is 4 KiB of our own, and the fiber is abandoned before it has run.
    let fiber = unsafe { Fiber::new(stack.clone(), |_, _| 0) };
    // SAFETY: a new fiber looks as if it had suspended just before its root.
    let root = unsafe { *((fiber.frames(stack).start + SAVED.program_counter) as *const usize) };
    root..root + back_end::ROOT_LENGTH
}

/// Whether `address` is in the frame by which [`call_on`] goes from one stack to another.
pub fn leaves_segment(address: usize) -> bool {
    let start = (call_on::call_on as *const ()).addr();
    address.wrapping_sub(start) < call_on::LENGTH
}

/// Runs `body` on `stack`, and gives it the point at which the caller's stack was left. A fiber may
/// suspend there. The process aborts if `body` unwinds.
///
/// # Safety
///
/// `stack` must be as for [`Fiber::new`], and have a guard below it whenever `body` runs.
#[inline]
pub unsafe fn call_on(stack: Range<usize>, mut body: &mut dyn FnMut(usize)) {
    extern "C" fn run(body: &mut &mut dyn FnMut(usize), stack_pointer: usize) {
        body(stack_pointer);
    }
    // SAFETY: passed on to the caller. What is reserved keeps the alignment.
    unsafe { call_on::call_on(&mut body, run, stack.end - back_end::RESERVED) }
}

/// A fiber's way back to its resumer: one non-null word, the same for the fiber's whole life.
#[derive(Clone, Copy)]
pub struct Suspender(back_end::Suspender);

// SAFETY: it moves between threads with its fiber, the only place where it may be used.
unsafe impl Send for Suspender {}

impl Suspender {
    /// Makes [`Fiber::resume`] return `message`, and returns the message of the next resume.
    ///
    /// # Safety
    ///
    /// The caller must be running on the fiber that was given this suspender.
    #[inline(always)]
    pub unsafe fn suspend(self, message: usize) -> usize {
        // SAFETY: the back end has the same contract.
        unsafe { self.0.suspend(message) }
    }
}
