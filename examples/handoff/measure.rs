//! Running one case in this process.

use std::time::{Duration, Instant};
use std::{fs, io, thread};

use goro::runtime::{self, Config, IoBackend};
use goro::{chan, go};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

use crate::case::{Case, Way};
use crate::measuring::{Result, allow_many_files};
use crate::options::Options;
use crate::work::{self, Operation};

const THREAD_COUNT_PERIOD: Duration = Duration::from_millis(10);

/// In the order of [`Figures::COLUMNS`].
pub struct Figures(pub [f64; 6]);

impl Figures {
    /// For each figure, its key in JSON, its heading, and how many decimals are worth showing.
    pub const COLUMNS: [(&str, &str, usize); 6] = [
        ("operations_per_second", "ops/s", 0),
        ("p50_micros", "p50 µs", 1),
        ("p99_micros", "p99 µs", 1),
        ("cpu_micros_per_operation", "CPU µs/op", 2),
        ("peak_threads", "threads", 0),
        ("context_switches_per_operation", "switches/op", 3),
    ];

    pub fn throughput(&self) -> f64 {
        self.0[0]
    }

    pub fn to_line(&self) -> String {
        self.0.map(|figure| figure.to_string()).join(" ")
    }
}

pub fn run(case: Case, options: &Options) -> Result<Figures> {
    start_runtime(case)?;
    let operations = work::prepare(case, &options.directory)?;
    let (gate, opening) = chan::unbounded();
    let start = |operation| {
        let opening = opening.clone();
        go!(move || repeat(operation, opening.recv().expect("everybody is sent the deadline")))
    };
    let workers: Vec<_> = operations.into_iter().map(start).collect();

    let (began, before) = (Instant::now(), usage()?);
    workers.iter().try_for_each(|_| gate.send(began + options.duration))?;
    let collector = go!(move || {
        let results: Vec<_> = workers.into_iter().map(|worker| worker.join().unwrap()).collect();
        (began.elapsed(), usage(), results)
    });
    let mut peak_threads = thread_count()?;
    while !collector.is_finished() {
        thread::sleep(THREAD_COUNT_PERIOD);
        peak_threads = peak_threads.max(thread_count()?);
    }
    let (elapsed, after, results) = collector.join().map_err(|_| "a goroutine panicked")?;

    let mut latencies = results.into_iter().collect::<io::Result<Vec<_>>>()?.concat();
    latencies.sort_unstable_by(f32::total_cmp);
    let percentile = |percent: usize| f64::from(latencies[latencies.len() * percent / 100]);
    let (count, after) = (latencies.len() as f64, after?);
    let [cpu, switches] = [0, 1].map(|index| (after[index] - before[index]) as f64 / count);
    let throughput = count / elapsed.as_secs_f64();
    Ok(Figures([throughput, percentile(50), percentile(99), cpu, peak_threads, switches]))
}

fn start_runtime(case: Case) -> Result<()> {
    allow_many_files()?;
    // Enough for every goroutine to block at once.
    let config = Config::new().max_threads(case.goroutines + 1000);
    match case.way {
        Way::Epoll => config.io_backend(IoBackend::Epoll),
        Way::Uring => config.io_backend(IoBackend::Uring),
        Way::HandOff | Way::Auto => config,
    }
    .install()?;
    if case.way == Way::Uring && runtime::io_backend().backend != IoBackend::Uring {
        return Err(runtime::io_backend().reason.into());
    }
    Ok(())
}

/// Returns how many microseconds each time took. There is at least one.
fn repeat(mut operation: Operation, deadline: Instant) -> io::Result<Vec<f32>> {
    let mut latencies = Vec::new();
    let mut began = Instant::now();
    while latencies.is_empty() || began < deadline {
        operation()?;
        latencies.push(began.elapsed().as_secs_f32() * 1e6);
        // Otherwise, where calls never wait, the first few goroutines would do all the work.
        goro::yield_now();
        began = Instant::now();
    }
    Ok(latencies)
}

/// The process's microseconds of CPU and its context switches. The ring's workers count too.
fn usage() -> nix::Result<[i64; 2]> {
    let usage = getrusage(UsageWho::RUSAGE_SELF)?;
    let switches = usage.voluntary_context_switches() + usage.involuntary_context_switches();
    Ok([(usage.user_time() + usage.system_time()).num_microseconds(), switches])
}

fn thread_count() -> Result<f64> {
    let status = fs::read_to_string("/proc/self/status")?;
    let count = status.lines().find_map(|line| line.strip_prefix("Threads:"));
    Ok(count.ok_or("/proc gives no count of threads")?.trim().parse()?)
}
