//! No goroutine stalls the others, whether it computes without end or blocks in the kernel.
//!
//! Nothing here judges speed. A test waits for progress that only a working scheduler can make, and
//! the watchdog catches the hang. Where it needs a quantity, it counts CPU time or threads.

#[path = "../support/process.rs"]
mod process;
#[path = "../support/mod.rs"]
mod support;

mod load;
mod probe;

mod allocator;
mod any_instruction;
mod auto;
mod blocking;
mod fairness;
mod hogs;
mod idle;
mod locked_thread;
mod procs;
mod registers;
mod sandbox;
mod signals;
mod stop_the_world;
mod threads;
mod unwinding;
