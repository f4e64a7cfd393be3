//! Saying which goroutine overflowed its stack.

use std::{io, process};

use nix::unistd;

use super::machine::Machine;
use super::rest::report_trespass;
use super::segments::with_thread_segment;
use crate::stack;
use crate::sys::fatal::fatal;

const OFF_A_SEGMENT: &str = "it ran off the end of a segment.\n\
    Call `goro::grow_stack` at each level of the recursion, and keep large values on the heap.";

pub fn install_handler() {
    stack::overflow::install_handler(report);
}

fn report(fault_address: usize) {
    let Some(goroutine) = Machine::current().and_then(|machine| machine.running.get()) else {
        return report_for_thread(fault_address);
    };
    // SAFETY: the goroutine is running on this thread, and changes its stack's handle only at the
    // top of a segment, where nothing faults.
    let (own, stack) = unsafe { (goroutine.started(), &*goroutine.started().stack.get()) };
    if !stack.guard_contains(fault_address) {
        // Unless packing caused it, it is the previous handler's business.
        if !stack.range().contains(&fault_address) {
            report_trespass(fault_address);
        }
    } else if own.locals.get().is_some_and(|locals| !locals.outer_stacks.is_empty()) {
        fatal!("stack overflow in {}: {OFF_A_SEGMENT}", *goroutine);
    } else {
        fatal!(
            "stack overflow in {}: it reached its limit of {} KiB.\n\
             Raise the limit for this goroutine with `Builder::stack_size`, \
             or for all with GORO_STACK_SIZE or `runtime::Config::stack_size`. \
             For recursion without a bound, use `goro::grow_stack`.",
            *goroutine,
            stack.limit() >> 10,
        );
    }
}

/// Formats nothing: unoptimised, that does not fit on the signal stack that std gives a thread.
fn report_for_thread(fault_address: usize) {
    if with_thread_segment(|segment| segment.guard_contains(fault_address)) == Some(true) {
        for part in ["goro: stack overflow in a thread: ", OFF_A_SEGMENT, "\n"] {
            _ = unistd::write(io::stderr(), part.as_bytes());
        }
        process::abort();
    }
    if with_thread_segment(|segment| segment.range().contains(&fault_address)) != Some(true) {
        report_trespass(fault_address);
    }
}
