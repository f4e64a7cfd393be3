//! An ordinary call, but with the stack pointer somewhere else. Both back ends use it.
//!
//! The frame pointer keeps the way back, and the unwind table says so, which lets backtraces cross.

use std::arch::naked_asm;

/// The bytes of [`call_on`] before the address that its callee returns to.
pub(super) const LENGTH: usize = if cfg!(target_arch = "x86_64") { 15 } else { 24 };

/// Not generic, so that there is one copy of the code for stack walks to recognise.
type Body<'a> = &'a mut dyn FnMut(usize);

/// Calls `function` with `argument` and the lowest address in use on the caller's stack.
///
/// # Safety
///
/// `top` must be the 16-byte aligned end of a guarded stack that nothing else uses.
#[cfg(target_arch = "x86_64")]
#[unsafe(naked)]
pub(super) unsafe extern "C" fn call_on(
    argument: &mut Body<'_>,
    function: extern "C" fn(&mut Body<'_>, usize),
    top: usize,
) {
    naked_asm!(
        ".cfi_startproc",
        // gdb takes a caller at a lower address for a corrupt stack, except across a signal frame.
        ".cfi_signal_frame",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "mov rax, rsi", // The function, whose second argument
        "mov rsi, rsp", // is where we leave off.
        "mov rsp, rdx",
        "call rax",
        "leave",
        ".cfi_def_cfa rsp, 8",
        ".cfi_restore rbp",
        "ret",
        ".cfi_endproc",
    )
}

/// As for x86_64.
#[cfg(target_arch = "aarch64")]
#[unsafe(naked)]
pub(super) unsafe extern "C" fn call_on(
    argument: &mut Body<'_>,
    function: extern "C" fn(&mut Body<'_>, usize),
    top: usize,
) {
    naked_asm!(
        ".cfi_startproc",
        ".cfi_signal_frame",
        "stp x29, x30, [sp, -16]!",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset x29, -16",
        ".cfi_offset x30, -8",
        "mov x29, sp",
        ".cfi_def_cfa_register x29",
        "mov x3, x1", // The function, whose second argument
        "mov x1, sp", // is where we leave off.
        "mov sp, x2",
        "blr x3",
        "mov sp, x29",
        ".cfi_def_cfa_register sp",
        "ldp x29, x30, [sp], 16",
        ".cfi_def_cfa_offset 0",
        ".cfi_restore x29",
        ".cfi_restore x30",
        "ret",
        ".cfi_endproc",
    )
}
