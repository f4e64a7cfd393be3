//! Checks that a function keeps the callee-saved registers.

use std::arch::naked_asm;

/// Calls `body` with `seed + 1`, `seed + 2`, ... in the callee-saved registers, and says whether
/// they all still hold those marks afterwards.
pub fn survive<F: FnMut()>(seed: usize, body: &mut F) -> bool {
    // Generic, so that `body` is inlined and no frame in between saves registers for it.
    extern "C" fn call<F: FnMut()>(body: *mut ()) {
        // SAFETY: this is the `&mut F` that `survive` passed.
        unsafe { (*body.cast::<F>())() }
    }
    // SAFETY: the assembly follows the C ABI, and only passes `body` to `call`.
    unsafe { damaged_bits((&raw mut *body).cast(), call::<F>, seed) == 0 }
}

#[cfg(target_arch = "x86_64")]
#[unsafe(naked)]
unsafe extern "C" fn damaged_bits(body: *mut (), call: extern "C" fn(*mut ()), seed: usize) -> u64 {
    naked_asm!(
        "push rdx",
        r".irp register, rbx, rbp, r12, r13, r14, r15",
        r"  push \register",
        r"  inc rdx",
        r"  mov \register, rdx",
        r".endr",
        "call rsi",
        "mov rdx, [rsp + 48]",
        "add rdx, 6",
        "xor eax, eax",
        r".irp register, r15, r14, r13, r12, rbp, rbx",
        r"  xor \register, rdx",
        r"  or rax, \register",
        r"  dec rdx",
        r"  pop \register",
        r".endr",
        "pop rdx",
        "ret",
    )
}

#[cfg(target_arch = "aarch64")]
#[unsafe(naked)]
unsafe extern "C" fn damaged_bits(body: *mut (), call: extern "C" fn(*mut ()), seed: usize) -> u64 {
    naked_asm!(
        "stp x2, x30, [sp, #-16]!",
        r".irp register, x19, x20, x21, x22, x23, x24, x25, x26, x27, x28, x29",
        r"  str \register, [sp, #-16]!",
        r"  add x2, x2, #1",
        r"  mov \register, x2",
        r".endr",
        r".irp register, d8, d9, d10, d11, d12, d13, d14, d15",
        r"  str \register, [sp, #-16]!",
        r"  add x2, x2, #1",
        r"  fmov \register, x2",
        r".endr",
        "blr x1",
        "ldr x2, [sp, #19 * 16]",
        "add x2, x2, #19",
        "mov x0, #0",
        r".irp register, d15, d14, d13, d12, d11, d10, d9, d8",
        r"  fmov x3, \register",
        r"  eor x3, x3, x2",
        r"  orr x0, x0, x3",
        r"  sub x2, x2, #1",
        r"  ldr \register, [sp], #16",
        r".endr",
        r".irp register, x29, x28, x27, x26, x25, x24, x23, x22, x21, x20, x19",
        r"  eor x3, \register, x2",
        r"  orr x0, x0, x3",
        r"  sub x2, x2, #1",
        r"  ldr \register, [sp], #16",
        r".endr",
        "ldp x2, x30, [sp], #16",
        "ret",
    )
}
