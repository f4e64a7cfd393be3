//! Seeing inside a running program. None of this costs anything until it is used.

mod dump;
mod goroutines;
mod json;
pub(crate) mod last_words;
mod noise;
pub mod profile;
mod schedtrace;
mod server;
mod symbols;
pub mod trace;

pub use dump::dump;
pub use server::{Server, serve};

use crate::sched::Scheduler;
use crate::sys::fatal::print_raw;

/// Sets up what needs no call from the program.
pub(crate) fn start() {
    last_words::watch_for_quit();
    let Some(scheduler) = Scheduler::running() else { return };
    let outcomes = [trace::start_for_process(scheduler), schedtrace::start(scheduler)];
    for error in outcomes.into_iter().filter_map(Result::err) {
        print_raw(format_args!("goro: going on without the trace that was asked for: {error}"));
    }
}
