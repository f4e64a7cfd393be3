//! Saying which goroutine overflowed its stack.

use super::machine::Machine;
use crate::stack;
use crate::sys::fatal::fatal;

pub fn install_handler() {
    stack::overflow::install_handler(report);
}

fn report(fault_address: usize) {
    let Some(goroutine) = Machine::current().and_then(|machine| machine.running.get()) else {
        return;
    };
    // SAFETY: the goroutine is running on this thread, so nothing is changing its stack's handle.
    let stack = unsafe { &*goroutine.started().stack.get() };
    if stack.guard_contains(fault_address) {
        fatal!(
            "stack overflow in {}: it reached its limit of {} KiB.\n\
             Raise the limit for this goroutine with `Builder::stack_size`, \
             or for all with GORO_STACK_SIZE or `runtime::Config::stack_size`.",
            *goroutine,
            stack.limit() >> 10,
        );
    }
}
