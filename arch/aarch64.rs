//! Stack switching for aarch64. `src/switch/assembly.rs` explains the scheme.
//!
//! ```text
//!   top of the fiber's stack
//!   +-----------------+
//!   | resumer's x19   | +24  \
//!   | resumer's sp    | +16   | Link: rewritten by every resume
//!   | resumer's pc    | +8    |
//!   | resumer's x29   | +0   /  <- Suspender
//!   +-----------------+
//!   | start           |      \  absent until the first resume
//!   | entry, ...      |      /
//!   +-----------------+                                    at first:
//!   | fiber's x19     | +24  \                             entry
//!   | fiber's x29     | +16   | Parked: absent while       the link
//!   | fiber's pc      | +8    | the fiber runs             root
//!   | the link        | +0   /  <- Fiber                   the link
//!   +-----------------+
//! ```
//!
//! At every jump between the two sides, `x0` holds the message and `x2` the link. On the way to the
//! resumer, `x1` holds the new `Parked`, or null if the fiber has finished.
//!
//! `clobber_abi("C")` covers `x30` and every vector register, the callee-saved `d8` to `d15`
//! included.

use std::arch::{asm, naked_asm};
use std::ptr::NonNull;

use super::{Link, Parked, start};

/// Continues a fiber. Returns its message, and where it parked unless it finished.
///
/// # Safety
///
/// `parked` must be the current `Parked` of a fiber with an intact stack.
#[inline(always)]
pub(super) unsafe fn resume(parked: NonNull<Parked>, mut message: usize) -> (usize, *mut Parked) {
    let mut parked = parked.as_ptr();
    // SAFETY: the fiber comes back only through `suspend` or `finish`, to label 2. There sp, x29
    // and x19 are restored, and every other register is an output or a clobber.
    unsafe {
        asm!(
            "ldp x2, x3, [x1]",         // Find the link, and where the fiber goes on.
            "adr x4, 2f",               // Where the fiber is to come back.
            "mov x5, sp",               // A store cannot take sp as its value.
            "stp x29, x4, [x2]",        // Fill in the link: the frame record,
            "stp x5, x19, [x2, #16]",   // our stack and the base pointer.
            "ldp x29, x19, [x1, #16]",  // Read the rest of `Parked` before a signal can reuse it.
            "add sp, x1, #32",          // Change stacks and pop it in one step.
            "br x3",                    // Not a call, to spare the return predictor.
            "2:",
            "ldp x5, x19, [x2, #16]",   // Restore here rather than in `suspend`, which is
            "ldr x29, [x2]",            // inlined in many more places.
            "mov sp, x5",               // A load cannot target sp.
            inout("x0") message,
            inout("x1") parked,
            out("x20") _, out("x21") _, out("x22") _, out("x23") _, out("x24") _,
            out("x25") _, out("x26") _, out("x27") _, out("x28") _,
            clobber_abi("C"),
        );
    }
    (message, parked)
}

/// Parks the running fiber and continues its resumer. Returns the next resume's message.
///
/// # Safety
///
/// `link` must belong to the running fiber.
#[inline(always)]
pub(super) unsafe fn suspend(link: NonNull<Link>, mut message: usize) -> usize {
    // SAFETY: `resume` restores sp, x29 and x19 before it jumps to label 2, and every other
    // register is an output or a clobber.
    unsafe {
        asm!(
            "ldr x3, [x2, #8]",         // Where the resumer goes on.
            "adr x4, 2f",               // Where the next resume is to go on.
            "stp x2, x4, [sp, #-32]!",  // Push `Parked`: the link, the program counter,
            "stp x29, x19, [sp, #16]",  // the frame pointer and the base pointer.
            "mov x1, sp",               // Tell the resumer where it is.
            "br x3",                    // Not a return, to spare the return predictor.
            "2:",
            inout("x0") message,
            in("x2") link.as_ptr(),
            out("x20") _, out("x21") _, out("x22") _, out("x23") _, out("x24") _,
            out("x25") _, out("x26") _, out("x27") _, out("x28") _,
            clobber_abi("C"),
        );
    }
    message
}

/// Leaves the running fiber for good and continues its resumer.
///
/// # Safety
///
/// `link` must belong to the running fiber.
#[inline(always)]
pub(super) unsafe fn finish(link: NonNull<Link>, result: usize) -> ! {
    // SAFETY: the link leads to label 2 of `resume`, which expects these three registers.
    unsafe {
        asm!(
            "ldr x3, [x2, #8]",         // As in `suspend`,
            "br x3",                    // with nothing to save.
            in("x0") result,
            in("x1") 0usize,
            in("x2") link.as_ptr(),
            options(noreturn, nostack),
        );
    }
}

/// A fiber's outermost frame, whose unwind table names the latest resumer as its caller.
///
/// # Safety
///
/// Only `resume` may enter it, with the `Parked` of a new fiber.
#[unsafe(naked)]
pub(super) unsafe extern "C" fn root() -> ! {
    naked_asm!(
        ".cfi_startproc",
        // gdb takes a caller at a lower address for a corrupt stack, except across a signal frame.
        ".cfi_signal_frame",
        // x29 is the link throughout. No directive can say "stored at x29 + n", so these are raw
        // DWARF: 0x0f defines the caller's stack pointer and 0x10 a register's address, each by an
        // expression of the given length, in which 0x8d is x29 + n and 0x06 is a load.
        ".cfi_escape 0x0f, 3, 0x8d, 16, 0x06",  // sp is [x29 + 16].
        ".cfi_escape 0x10, 29, 2, 0x8d, 0",     // x29 is at x29 + 0.
        ".cfi_escape 0x10, 30, 2, 0x8d, 8",     // The return address is at x29 + 8.
        ".cfi_escape 0x10, 19, 2, 0x8d, 24",    // x19 is at x29 + 24.
        "mov x1, x19",  // The entry function. The other two arguments are in place.
        "adr x30, 2f",  // A return address for unwinders.
        "b {start}",    // A call that never returns would unbalance the predictor.
        "2:",
        "udf #0",       // Keeps the return address inside this function.
        ".cfi_endproc",
        start = sym start,
    )
}
