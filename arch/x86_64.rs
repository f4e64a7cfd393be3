//! Stack switching for x86_64. `src/switch/assembly.rs` explains the scheme.
//!
//! ```text
//!   top of the fiber's stack
//!   +-----------------+
//!   | resumer's rbx   | +24  \
//!   | resumer's rsp   | +16   | Link: rewritten by every resume
//!   | resumer's rip   | +8    |
//!   | resumer's rbp   | +0   /  <- Suspender
//!   +-----------------+
//!   | address in root |      \
//!   | start           |       | absent until the first resume
//!   | entry, ...      |      /
//!   +-----------------+                                    at first:
//!   | fiber's rbx     | +24  \                             entry
//!   | fiber's rbp     | +16   | Parked: absent while       the link
//!   | fiber's rip     | +8    | the fiber runs             root
//!   | the link        | +0   /  <- Fiber                   the link
//!   +-----------------+
//! ```
//!
//! At every jump between the two sides, `rdi` holds the message and `rdx` the link. On the way to
//! the resumer, `rsi` holds the new `Parked`, or null if the fiber has finished.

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
    // SAFETY: the fiber comes back only through `suspend` or `finish`, to label 2. There rsp, rbp
    // and rbx are restored, and every other register is an output or a clobber.
    unsafe {
        asm!(
            "mov rdx, [rsi]",       // Find the link, so that a fiber can be one word.
            "lea rax, [rip + 2f]",  // Where the fiber is to come back.
            "mov [rdx], rbp",       // Fill in the link: the frame record,
            "mov [rdx + 8], rax",
            "mov [rdx + 16], rsp",  // our stack,
            "mov [rdx + 24], rbx",  // and the base pointer.
            "mov rax, [rsi + 8]",   // Read all of `Parked` while it is still in use:
            "mov rbp, [rsi + 16]",  // where to go on, the frame pointer
            "mov rbx, [rsi + 24]",  // and the base pointer.
            "lea rsp, [rsi + 32]",  // Change stacks and pop it in one step.
            "jmp rax",              // Not a call, to spare the return predictor.
            "2:",
            "mov rsp, [rdx + 16]",  // Restore here rather than in `suspend`, which is
            "mov rbp, [rdx]",       // inlined in many more places.
            "mov rbx, [rdx + 24]",
            inout("rdi") message,
            inout("rsi") parked,
            out("r12") _, out("r13") _, out("r14") _, out("r15") _,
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
    // SAFETY: `resume` restores rsp, rbp and rbx before it jumps to label 2, and every other
    // register is an output or a clobber. Without `nostack`, the compiler keeps nothing below rsp.
    unsafe {
        asm!(
            "lea rax, [rip + 2f]",  // Where the next resume is to go on.
            "push rbx",             // Build `Parked` from its last field: the base pointer,
            "push rbp",             // the frame pointer,
            "push rax",             // the program counter
            "push rdx",             // and the link.
            "mov rsi, rsp",         // Tell the resumer where it is.
            "jmp [rdx + 8]",        // Not a return, to spare the return predictor.
            "2:",
            inout("rdi") message,
            in("rdx") link.as_ptr(),
            out("r12") _, out("r13") _, out("r14") _, out("r15") _,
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
            "jmp [rdx + 8]",        // As in `suspend`, with nothing to save.
            in("rdi") result,
            in("rsi") 0usize,
            in("rdx") link.as_ptr(),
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
        // rbp is the link throughout. No directive can say "stored at rbp + n", so these are raw
        // DWARF: 0x0f defines the caller's stack pointer and 0x10 a register's address, each by an
        // expression of the given length, in which 0x76 is rbp + n and 0x06 is a load.
        ".cfi_escape 0x0f, 3, 0x76, 16, 0x06",  // rsp is [rbp + 16].
        ".cfi_escape 0x10, 6, 2, 0x76, 0",      // rbp is at rbp + 0.
        ".cfi_escape 0x10, 16, 2, 0x76, 8",     // rip is at rbp + 8.
        ".cfi_escape 0x10, 3, 2, 0x76, 24",     // rbx is at rbp + 24.
        "mov rsi, rbx",         // The entry function. The other two arguments are in place.
        "lea rax, [rip + 2f]",  // A return address for unwinders,
        "push rax",             // which also aligns the stack as a call would.
        "jmp {start}",          // A call that never returns would unbalance the predictor.
        "2:",
        "ud2",                  // Keeps the return address inside this function.
        ".cfi_endproc",
        start = sym start,
    )
}
