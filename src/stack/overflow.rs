//! Turning a fault in a stack's guard into a report.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;

use nix::libc::{self, siginfo_t, ucontext_t};
use nix::sys::signal::Signal;

use super::class::MIN_GUARD;
use crate::sys::signal::Chained;

/// Both kinds of guard raise SIGSEGV, never SIGBUS.
static SEGFAULT: Chained = Chained::new(Signal::SIGSEGV);
static REPORTER: OnceLock<Reporter> = OnceLock::new();

struct Reporter {
    report: fn(usize),
    /// How far below the stack pointer the kernel may write to deliver a signal.
    signal_frame_size: usize,
}

/// Has `report` called for each fault, on the faulting thread's alternate stack. It must be
/// async-signal-safe, and stop the process if the address is in the running goroutine's guard. If
/// it returns, the fault goes to the previous handler. Calls after the first do nothing.
pub fn install_handler(report: fn(fault_address: usize)) {
    const RED_ZONE: usize = 128;
    /// Holds the frames of kernels too old to state their size.
    const USUAL_FRAME: usize = 5 << 10;
    const AT_MINSIGSTKSZ: libc::c_ulong = 51;

    REPORTER.get_or_init(|| {
        SEGFAULT.install(on_segfault);
        // SAFETY: `getauxval` has no preconditions.
        let stated = unsafe { libc::getauxval(AT_MINSIGSTKSZ) } as usize;
        Reporter { report, signal_frame_size: (stated + RED_ZONE).clamp(USUAL_FRAME, MIN_GUARD) }
    });
}

extern "C" fn on_segfault(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    if let Some(reporter) = REPORTER.get() {
        // SAFETY: a `SA_SIGINFO` handler is given a valid `info`.
        match unsafe { (*info).si_code } {
            // Sent by a process, so there is no address.
            ..=0 => {}
            // No address either, but perhaps another signal's frame did not fit on the stack.
            libc::SI_KERNEL => {
                // SAFETY: such a handler is also given the interrupted context.
                let interrupted = unsafe { stack_pointer(context.cast()) };
                (reporter.report)(interrupted.wrapping_sub(reporter.signal_frame_size));
            }
            // SAFETY: the other codes come with an address.
            _ => (reporter.report)(unsafe { (*info).si_addr() }.addr()),
        }
    }
    // SAFETY: these are the installed handler's arguments.
    unsafe { SEGFAULT.forward(signal, info, context) }
}

/// # Safety
/// `context` is a signal handler's third argument.
unsafe fn stack_pointer(context: *const ucontext_t) -> usize {
    // SAFETY: the kernel has filled in the registers.
    let registers = unsafe { &(*context).uc_mcontext };
    #[cfg(target_arch = "x86_64")]
    return registers.gregs[libc::REG_RSP as usize] as usize;
    #[cfg(target_arch = "aarch64")]
    return registers.sp as usize;
}

#[cfg(test)]
mod tests;
