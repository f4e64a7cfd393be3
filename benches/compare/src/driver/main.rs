//! Runs the same workloads on goro and its peers, and prints a table of the medians.

mod build;
mod environment;
mod load;
mod options;
mod report;
mod rounds;
mod runtime;
mod sample;
mod workload;

use anyhow::{Result, ensure};
use clap::Parser;

use crate::options::Options;
use crate::runtime::Runtime;

fn main() -> Result<()> {
    let options = Options::parse();
    let mut runtimes = options.runtimes();
    if runtimes.contains(&Runtime::Go) && environment::go_version().is_none() {
        eprintln!("skipping Go: there is no working `go` on PATH");
        runtimes.retain(|&runtime| runtime != Runtime::Go);
    }
    ensure!(!runtimes.is_empty(), "no runtime is left to run the chosen workloads");
    for &runtime in &runtimes {
        build::build(runtime)?;
    }

    let contests = rounds::run(&options, &runtimes)?;
    println!("{}\n", environment::describe(&runtimes));
    println!("{}\n", report::legend(&options, &contests));
    println!("{}", report::table(&contests, &runtimes));
    ensure!(!contests.iter().any(|contest| contest.goro_failed()), "goro failed a workload");
    Ok(())
}
