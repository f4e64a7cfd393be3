//! Runs the same workloads on goro and its peers, and prints a table of the medians.

mod build;
mod chart;
mod environment;
mod load;
mod options;
mod page;
mod report;
mod rounds;
mod runtime;
mod sample;
mod score;
mod workload;

use std::fs;

use anyhow::{Context, Result, ensure};
use clap::Parser;

use crate::options::Options;
use crate::page::Page;
use crate::runtime::Runtime;

fn main() -> Result<()> {
    let options = Options::parse();
    let mut runtimes = options.runtimes();
    if runtimes.contains(&Runtime::Go) && environment::go_version().is_none() {
        eprintln!("skipping Go: there is no working `go` on PATH");
        runtimes.retain(|&runtime| runtime != Runtime::Go);
    }
    ensure!(!runtimes.is_empty(), "no runtime is left to run the chosen workloads");
    if !options.no_build {
        runtimes.iter().try_for_each(|&runtime| build::build(runtime))?;
    }
    // Before the rounds, which a mistyped name would waste.
    let page = options.page.as_deref().map(|path| Page::open(path, &options.workloads));
    let page = page.transpose()?;

    let contests = rounds::run(&options, &runtimes)?;
    // The ratios are those of the default switch, unless it was left out.
    let goro = runtimes.iter().copied().find(|runtime| runtime.is_goro());
    let scores = goro.map(|goro| score::of(&contests, goro)).unwrap_or_default();
    let mut parts = vec![environment::describe(&runtimes), report::legend(&options, &contests)];
    parts.extend(score::summary(&scores));
    parts.push(report::table(&contests, &runtimes, goro));
    let output = parts.join("\n\n");
    println!("{output}");
    ensure!(!contests.iter().any(|contest| contest.goro_failed()), "goro failed a workload");
    if let Some(page) = page {
        page.write(&output)?;
    }
    if let Some(path) = &options.chart {
        ensure!(!scores.is_empty(), "a chart needs a workload that ran on both goro and Go");
        fs::write(path, chart::svg(&scores)).with_context(|| path.display().to_string())?;
    }
    Ok(())
}
