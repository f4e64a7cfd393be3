//! Collects samples round by round, so that drift in the machine's speed falls on all runtimes.

use anyhow::Result;

use crate::build::binary_path;
use crate::options::Options;
use crate::runtime::Runtime;
use crate::sample::{self, Sample};
use crate::workload::Workload;

/// Discarded, because a machine's first touch of memory can be several times slower.
const WARM_UP_ROUND: usize = 0;
const FIRST_COUNTED_ROUND: usize = 1;

/// One workload on one number of Ps.
pub struct Contest {
    pub workload: &'static Workload,
    pub procs: usize,
    pub entrants: Vec<Entrant>,
}

/// One runtime's results in a contest.
pub struct Entrant {
    pub runtime: Runtime,
    samples: Vec<Sample>,
    failed: bool,
}

pub fn run(options: &Options, runtimes: &[Runtime]) -> Result<Vec<Contest>> {
    let mut contests: Vec<Contest> = options
        .workloads()
        .flat_map(|workload| {
            let procs = options.procs(workload).into_iter();
            procs.map(move |procs| Contest::new(workload, procs, runtimes))
        })
        .filter(|contest| !contest.entrants.is_empty())
        .collect();
    for round in WARM_UP_ROUND..=options.rounds.get() {
        match round {
            WARM_UP_ROUND => eprintln!("warm-up round"),
            _ => eprintln!("round {round} of {}", options.rounds),
        }
        for contest in &mut contests {
            contest.run_round(round, options.scale)?;
        }
    }
    Ok(contests)
}

impl Contest {
    fn new(workload: &'static Workload, procs: usize, runtimes: &[Runtime]) -> Self {
        let entrants = runtimes
            .iter()
            .filter(|&&runtime| workload.runs_on(runtime))
            .map(|&runtime| Entrant { runtime, samples: Vec::new(), failed: false })
            .collect();
        Self { workload, procs, entrants }
    }

    fn run_round(&mut self, round: usize, scale: f64) -> Result<()> {
        let Self { workload, procs, entrants } = self;
        for entrant in entrants.iter_mut() {
            let runtime = entrant.runtime;
            if entrant.failed
                || (workload.is_sampled_once_on(runtime) && round != FIRST_COUNTED_ROUND)
            {
                continue;
            }
            eprint!("  {:<22}{procs:>2} P  {runtime:<10}", workload.name);
            match sample::take(&binary_path(runtime)?, workload, *procs, scale) {
                Ok(sample) => {
                    eprintln!("{sample:.2?}");
                    if round != WARM_UP_ROUND {
                        entrant.samples.push(sample);
                    }
                }
                Err(reason) => {
                    eprintln!("fails: {reason:#}");
                    entrant.failed = true;
                }
            }
        }
        // So that no runtime always starts in the wake of another workload.
        entrants.rotate_left(1);
        Ok(())
    }

    pub fn entrant(&self, runtime: Runtime) -> Option<&Entrant> {
        self.entrants.iter().find(|entrant| entrant.runtime == runtime)
    }

    /// How many times better than `peer` `goro` is.
    pub fn ratio(&self, figure: usize, goro: Runtime, peer: Runtime) -> Option<f64> {
        let median = |runtime| self.entrant(runtime)?.median(figure);
        Some(median(peer)? / median(goro)?).filter(|ratio| ratio.is_finite())
    }

    /// The best of the runtimes that are not goro, and the ratio to it.
    pub fn ratio_to_best(&self, figure: usize, goro: Runtime) -> Option<(Runtime, f64)> {
        let peers = self.entrants.iter().map(|entrant| entrant.runtime);
        peers
            .filter(|peer| !peer.is_goro())
            .filter_map(|peer| Some((peer, self.ratio(figure, goro, peer)?)))
            .min_by(|(_, left), (_, right)| left.total_cmp(right))
    }

    pub fn goro_failed(&self) -> bool {
        self.entrants.iter().any(|entrant| entrant.runtime.is_goro() && entrant.failed)
    }
}

impl Entrant {
    /// The median of one of the workload's figures, or `None` if any run failed.
    pub fn median(&self, figure: usize) -> Option<f64> {
        if self.failed {
            return None;
        }
        let mut values: Vec<f64> = self.samples.iter().map(|sample| sample[figure]).collect();
        values.sort_by(f64::total_cmp);
        Some(values[(values.len() - 1) / 2].midpoint(values[values.len() / 2]))
    }
}
