//! The default back end, on corosensei. The contracts are those of the parent module.

use std::mem::ManuallyDrop;
use std::ops::Range;
use std::ptr::{self, NonNull};

use corosensei::stack::{STACK_ALIGNMENT, Stack, StackPointer};
use corosensei::{Coroutine, CoroutineResult, Yielder};

use super::{Entry, Saved, Step};

/// The resumer keeps its registers on its own stack, so a fiber has all of this one.
pub const RESERVED: usize = 0;

/// What corosensei pushes when it suspends. The tests of `unwind` check this and the next.
pub const SAVED: Saved = if cfg!(target_arch = "x86_64") {
    Saved { program_counter: 0, frame_pointer: 16, size: 24 }
} else {
    Saved { program_counter: 16, frame_pointer: 8, size: 32 }
};

/// The bytes of its trampoline before the return address that it leaves.
pub const ROOT_LENGTH: usize = if cfg!(target_arch = "x86_64") { 30 } else { 40 };

/// Never dropped, because corosensei would try to unwind an unfinished coroutine.
pub struct Fiber(ManuallyDrop<Coroutine<usize, usize, usize, BorrowedStack>>);

impl Fiber {
    #[inline]
    pub unsafe fn new(stack: Range<usize>, entry: Entry) -> Fiber {
        // SAFETY: the caller lends us the stack.
        let stack = unsafe { BorrowedStack::new(stack) };
        let coroutine = Coroutine::with_stack(stack, move |yielder, message| {
            let suspender = super::Suspender(Suspender(NonNull::from(yielder)));
            // SAFETY: the first resumer vouches for the function's contract.
            unsafe { entry(suspender, message) }
        });
        Fiber(ManuallyDrop::new(coroutine))
    }

    /// corosensei has no accessor for the stack pointer, which is the lowest address inside the
    /// stack that a coroutine holds. A test checks that, and so does the size below.
    pub fn stack_pointer(&self, stack: &Range<usize>) -> usize {
        // SAFETY: a coroutine is four pointers, with no padding.
        let words = unsafe { &*ptr::from_ref(self).cast::<[usize; 4]>() };
        const { assert!(size_of::<Self>() == size_of::<[usize; 4]>()) };
        let inside = words.iter().copied().filter(|word| stack.contains(word));
        // Two of them always point at the top of the first stack. Alone, they say that the fiber has
        // gone on to one that we do not know.
        let is_elsewhere = inside.clone().count() == 2;
        inside.min().filter(|_| !is_elsewhere).unwrap_or(stack.start)
    }

    #[inline(always)]
    pub unsafe fn resume(&mut self, message: usize) -> Step {
        // SAFETY: the caller promises an unfinished fiber. Saying so removes corosensei's check.
        unsafe { std::hint::assert_unchecked(!self.0.done()) };
        match self.0.resume(message) {
            CoroutineResult::Yield(message) => Step::Suspended(message),
            CoroutineResult::Return(result) => Step::Finished(result),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Suspender(NonNull<Yielder<usize, usize>>);

impl Suspender {
    #[inline(always)]
    pub unsafe fn suspend(self, message: usize) -> usize {
        // SAFETY: the yielder stays at the top of the stack that the caller is running on.
        unsafe { self.0.as_ref() }.suspend(message)
    }
}

/// A stack in one word. Its limit, which only sanitizer builds ask for, is stored at its base to
/// keep it out of every goroutine's record.
struct BorrowedStack {
    base: NonNull<StackPointer>,
}

impl BorrowedStack {
    /// # Safety
    ///
    /// As for [`super::Fiber::new`].
    #[inline]
    unsafe fn new(stack: Range<usize>) -> BorrowedStack {
        let base = ptr::with_exposed_provenance_mut::<usize>(stack.end - STACK_ALIGNMENT);
        // SAFETY: `base` is an aligned address inside the stack, so it is writable and not null.
        let base = unsafe {
            base.write(stack.start.next_multiple_of(STACK_ALIGNMENT));
            NonNull::new_unchecked(base)
        };
        BorrowedStack { base: base.cast() }
    }
}

// SAFETY: the callers of `Fiber::new` and `Fiber::resume` vouch for the memory and its guard.
unsafe impl Stack for BorrowedStack {
    #[inline(always)]
    fn base(&self) -> StackPointer {
        self.base.addr()
    }

    #[inline]
    fn limit(&self) -> StackPointer {
        // SAFETY: `new` stored a non-zero address there, above all that the coroutine writes.
        unsafe { self.base.read() }
    }
}
