//! The `asm-switch` back end: what the files in `arch/` share. The contracts are those of the
//! parent module.
//!
//! The compiler saves whatever is live around a switch, except for four registers that inline
//! assembly cannot name as clobbered: the stack pointer, the frame pointer, LLVM's base pointer and
//! the program counter. [`Link`] holds those for the resumer, and [`Parked`] for the fiber.
//!
//! # Why both directions are jumps
//!
//! The processor predicts returns from its own stack of recent calls. If resuming were a call and
//! suspending a return, a fiber that wakes, leaves a function, calls it again and suspends would
//! miss twice: its return pops the resumer's entry, and its suspend pops the function's. Jumps
//! leave that stack alone. The fiber's returns then pop what the previous fiber pushed, which is
//! right whenever both stopped at the same place, as workers running the same code do. The jumps
//! themselves are predicted from branch history.

use std::mem::offset_of;
use std::ops::Range;
use std::ptr::{self, NonNull};

use super::{Entry, Saved, Step};

#[cfg_attr(switch = "x86_64", path = "../../arch/x86_64.rs")]
#[cfg_attr(switch = "aarch64", path = "../../arch/aarch64.rs")]
mod arch;

/// The latest resumer's registers, at the top of the fiber's stack.
///
/// It begins with a frame record, so profilers that follow frame pointers cross to the resumer too.
#[repr(C)]
struct Link {
    frame_pointer: usize,
    program_counter: usize,
    stack_pointer: usize,
    base_pointer: usize,
}

/// The lowest words in use on the stack of a fiber that is not running. Its stack pointer is the
/// address just above them.
#[repr(C)]
struct Parked {
    link: *mut Link,
    program_counter: *const (),
    frame_pointer: *const (),
    base_pointer: *const (),
}

/// The top of a stack, which holds the resumer's registers and none of the fiber's.
pub const RESERVED: usize = size_of::<Link>();

pub const SAVED: Saved = Saved {
    program_counter: offset_of!(Parked, program_counter),
    frame_pointer: offset_of!(Parked, frame_pointer),
    size: size_of::<Parked>(),
};

/// The bytes of [`arch::root`] before the return address that it leaves.
pub const ROOT_LENGTH: usize = if cfg!(target_arch = "x86_64") { 16 } else { 12 };

pub struct Fiber(NonNull<Parked>);

impl Fiber {
    /// Makes the stack look as if it had suspended just before [`arch::root`], so that the first
    /// resume is like any other.
    #[inline]
    pub unsafe fn new(stack: Range<usize>, entry: Entry) -> Fiber {
        let link = ptr::with_exposed_provenance_mut::<Link>(stack.end).wrapping_sub(1);
        let parked = link.cast::<Parked>().wrapping_sub(1);
        let registers = Parked {
            link,
            program_counter: arch::root as *const (),
            frame_pointer: link.cast(),
            base_pointer: entry as *const (),
        };
        // SAFETY: `parked` is an aligned address inside the stack, so it is writable and not null.
        unsafe {
            parked.write(registers);
            Fiber(NonNull::new_unchecked(parked))
        }
    }

    pub fn stack_pointer(&self, _: &Range<usize>) -> usize {
        self.0.addr().get()
    }

    #[inline(always)]
    pub unsafe fn resume(&mut self, message: usize) -> Step {
        // SAFETY: the fiber is unfinished, so `new` or its last suspend left a `Parked` there.
        let (message, parked) = unsafe { arch::resume(self.0, message) };
        match NonNull::new(parked) {
            Some(parked) => {
                self.0 = parked;
                Step::Suspended(message)
            }
            None => Step::Finished(message),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Suspender(NonNull<Link>);

impl Suspender {
    #[inline(always)]
    pub unsafe fn suspend(self, message: usize) -> usize {
        // SAFETY: the caller runs on this link's fiber, so a resumer is waiting behind the link.
        unsafe { arch::suspend(self.0, message) }
    }
}

/// A fiber's first Rust frame. Being `extern "C"`, it aborts if `entry` unwinds.
#[expect(improper_ctypes_definitions, reason = "the assembly only passes `entry` along")]
unsafe extern "C" fn start(message: usize, entry: Entry, link: NonNull<Link>) -> ! {
    // SAFETY: the first resumer vouches for the function's contract.
    let result = unsafe { entry(super::Suspender(Suspender(link)), message) };
    // SAFETY: this is the link's fiber, and nothing on its stack is left to drop.
    unsafe { arch::finish(link, result) }
}
