//! The driver's command line.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::builder::PossibleValuesParser;
use clap::{Parser, ValueEnum};

use crate::runtime::Runtime;
use crate::workload::{WORKLOADS, Workload};

/// Runs the same workloads on goro and its peers, and prints a table of the medians.
#[derive(Parser)]
#[command(bin_name = "cargo compare")]
pub struct Options {
    /// Workloads or groups of them to run [default: all that are in no group]
    #[arg(value_name = "WORKLOAD", value_parser = workload_names())]
    pub workloads: Vec<String>,

    /// Numbers of Ps to run each workload on [default: 1,2, and for some also 8,64]
    #[arg(long, value_delimiter = ',')]
    procs: Vec<NonZeroUsize>,

    /// Rounds to take the median of, after one that is discarded
    #[arg(long, default_value = "5")]
    pub rounds: NonZeroUsize,

    /// Runtimes to build and run [default: all]
    #[arg(long, value_name = "RUNTIMES", value_delimiter = ',')]
    only: Vec<Runtime>,

    /// Factor to multiply every workload's size by
    #[arg(long, default_value = "1", value_parser = parse_scale)]
    pub scale: f64,

    /// Run the binaries that were built last
    #[arg(long)]
    pub no_build: bool,

    /// Also put the output in this page, after `<!-- cargo compare WORKLOADS -->` and up to `<!-- end -->`
    #[arg(long, value_name = "FILE")]
    pub page: Option<PathBuf>,

    /// Draw goro's ratios to Go in this SVG file
    #[arg(long, value_name = "FILE")]
    pub chart: Option<PathBuf>,
}

impl Options {
    pub fn workloads(&self) -> impl Iterator<Item = &'static Workload> {
        WORKLOADS.iter().filter(|workload| {
            let is_named = |name: &String| name == workload.name || workload.group == Some(name);
            let is_default = self.workloads.is_empty() && workload.group.is_none();
            is_default || self.workloads.iter().any(is_named)
        })
    }

    pub fn procs(&self, workload: &Workload) -> Vec<usize> {
        match (&self.procs[..], workload.is_crowded) {
            ([], false) => vec![1, 2],
            ([], true) => vec![1, 2, 8, 64],
            (chosen, _) => chosen.iter().map(|procs| procs.get()).collect(),
        }
    }

    /// The chosen runtimes that have any of the chosen workloads, in column order.
    pub fn runtimes(&self) -> Vec<Runtime> {
        Runtime::value_variants()
            .iter()
            .copied()
            .filter(|runtime| self.only.is_empty() || self.only.contains(runtime))
            .filter(|&runtime| self.workloads().any(|workload| workload.runs_on(runtime)))
            .collect()
    }
}

fn workload_names() -> PossibleValuesParser {
    let names = WORKLOADS.iter().map(|workload| workload.name);
    let groups: BTreeSet<_> = WORKLOADS.iter().flat_map(|workload| workload.group).collect();
    PossibleValuesParser::new(names.chain(groups))
}

fn parse_scale(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|scale: &f64| scale.is_finite() && *scale > 0.0)
        .ok_or("expected a positive number")
}
