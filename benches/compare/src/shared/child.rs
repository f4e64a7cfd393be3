//! The command line of a runtime's binary.

use std::num::{NonZeroU64, NonZeroUsize};
use std::{env, panic, process, thread};

use clap::Parser;

use crate::figure::Figures;

/// Runs one workload on GOMAXPROCS Ps and prints its figures, one per line.
#[derive(Parser)]
struct Arguments {
    workload: String,
    size: NonZeroU64,
    /// Run at this size first, and discard the figures
    warm_up_size: Option<NonZeroU64>,
}

/// The whole of a runtime's `main`, given how to run a named workload at a size.
pub fn main(run_workload: impl Fn(String, u64) -> Figures) {
    let arguments = Arguments::parse();
    exit_on_any_panic();
    if let Some(size) = arguments.warm_up_size {
        run_workload(arguments.workload.clone(), size.get());
    }
    for figure in run_workload(arguments.workload, arguments.size.get()) {
        println!("{figure}");
    }
}

/// The number of Ps, which every runtime takes from Go's variable.
pub fn procs() -> usize {
    let procs: NonZeroUsize = match env::var("GOMAXPROCS") {
        Ok(text) => text.parse().expect("GOMAXPROCS must be a positive number"),
        Err(_) => thread::available_parallelism().unwrap_or(NonZeroUsize::MIN),
    };
    procs.get()
}

pub fn unknown_workload(name: &str) -> ! {
    eprintln!("this runtime has no workload named {name:?}");
    process::exit(2)
}

/// Runtimes contain a panic to its goroutine, which would turn a failed check into a hang.
fn exit_on_any_panic() {
    let print_panic = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        print_panic(info);
        process::exit(1);
    }));
}
