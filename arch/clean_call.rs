//! A call that hands down nothing in the callee-saved registers.
//!
//! The C library starts a thread with its thread pointer in some of them. Code that never uses a
//! register passes it on untouched, all the way into each goroutine's saved registers, where it
//! would look like a use of thread-locals.

use std::arch::naked_asm;

/// Runs `body` with zeros in the callee-saved integer registers.
pub fn clean_call(mut body: &mut dyn FnMut()) {
    extern "C" fn run(body: &mut &mut dyn FnMut()) {
        body();
    }
    trampoline(&mut body, run);
}

#[cfg(target_arch = "x86_64")]
#[unsafe(naked)]
extern "C" fn trampoline<T>(argument: &mut T, function: extern "C" fn(&mut T)) {
    naked_asm!(
        ".cfi_startproc",
        ".irp register, rbp, rbx, r12, r13, r14, r15",
        "push \\register",
        ".cfi_adjust_cfa_offset 8",
        ".cfi_rel_offset \\register, 0",
        "xor \\register, \\register",
        ".endr",
        "push rax", // Aligns the stack.
        ".cfi_adjust_cfa_offset 8",
        "call rsi",
        ".irp register, rax, r15, r14, r13, r12, rbx, rbp",
        "pop \\register",
        ".cfi_adjust_cfa_offset -8",
        ".cfi_restore \\register",
        ".endr",
        "ret",
        ".cfi_endproc",
    )
}

#[cfg(target_arch = "aarch64")]
#[unsafe(naked)]
extern "C" fn trampoline<T>(argument: &mut T, function: extern "C" fn(&mut T)) {
    naked_asm!(
        ".cfi_startproc",
        "sub sp, sp, 96",
        ".cfi_def_cfa_offset 96",
        ".irp number, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30",
        "str x\\number, [sp, 8 * (\\number - 19)]",
        ".cfi_rel_offset x\\number, 8 * (\\number - 19)",
        "mov x\\number, xzr",
        ".endr",
        "add x29, sp, 80", // Links our frame record, for frame-pointer walkers.
        "blr x1",
        ".irp number, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30",
        "ldr x\\number, [sp, 8 * (\\number - 19)]",
        ".cfi_restore x\\number",
        ".endr",
        "add sp, sp, 96",
        ".cfi_def_cfa_offset 0",
        "ret",
        ".cfi_endproc",
    )
}
