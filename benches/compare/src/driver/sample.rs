//! Takes one sample, in a fresh process.

use std::fs::File;
use std::io::{self, Seek};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use memmap2::{Advice, MmapMut};
use wait_timeout::ChildExt;

use crate::workload::Workload;

/// The limit at scale 1 and below. It grows with larger scales.
const TIME_LIMIT: Duration = Duration::from_secs(60);
/// More than any runtime takes for each goroutine of a workload that runs cold.
const COLD_BYTES_EACH: usize = 6_000;
const STDERR_LINES_SHOWN: usize = 20;

/// One value for each of the workload's units.
pub type Sample = Vec<f64>;

/// Fails if the process crashes, finds its result wrong, or takes too long.
pub fn take(binary: &Path, workload: &Workload, procs: usize, scale: f64) -> Result<Sample> {
    if let Some(load) = workload.load {
        return load.take(binary, procs, workload.size(scale));
    }
    if workload.warm_up_size(scale).is_none() {
        warm_machine_memory(workload.size(scale) as usize * COLD_BYTES_EACH)?;
    }
    // Files, since a child that filled a pipe would block until the time limit.
    let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
    let mut child = Command::new(binary)
        .arg(workload.name)
        .arg(workload.size(scale).to_string())
        .args(workload.warm_up_size(scale).map(|size| size.to_string()))
        .env("GOMAXPROCS", procs.to_string())
        .stdout(stdout.try_clone()?)
        .stderr(stderr.try_clone()?)
        .spawn()?;

    let time_limit = TIME_LIMIT.mul_f64(scale.max(1.0));
    let Some(status) = child.wait_timeout(time_limit)? else {
        child.kill()?;
        child.wait()?;
        bail!("timed out after {time_limit:?}{}", quote_start(stderr)?);
    };
    ensure!(status.success(), "{status}{}", quote_start(stderr)?);

    let output = read_from_start(stdout)?;
    parse_figures(&output)
        .filter(|sample| sample.len() == workload.units.len())
        .with_context(|| format!("unexpected output {output:?}"))
}

/// A virtual machine returns free memory to its host within seconds, and then takes several times
/// longer to touch it. That would swamp a run that has no warm-up of its own, so before each such
/// sample, for every runtime alike, this process touches as much and frees it again.
fn warm_machine_memory(bytes: usize) -> io::Result<()> {
    let mut memory = MmapMut::map_anon(bytes)?;
    // Only to be quicker about it.
    _ = memory.advise(Advice::HugePage);
    memory.iter_mut().step_by(4096).for_each(|byte| *byte = 1);
    Ok(())
}

fn parse_figures(output: &str) -> Option<Sample> {
    output.lines().map(|line| line.split_whitespace().next()?.parse().ok()).collect()
}

fn quote_start(file: File) -> io::Result<String> {
    let text = read_from_start(file)?;
    let lines = text.trim().lines().take(STDERR_LINES_SHOWN);
    Ok(lines.flat_map(|line| ["\n    ", line]).collect())
}

fn read_from_start(mut file: File) -> io::Result<String> {
    file.rewind()?;
    io::read_to_string(file)
}
