//! Plain threads, one per P: the floor for pure computation, and for I/O. Fork-join is rayon's.

mod io;

use std::ops::Range;
use std::sync::LazyLock;
use std::thread::{self, JoinHandle};
use std::time::Instant;

use compare::child::{self, procs};
use compare::figure::{Figure, Figures};
use compare::flows::SHORT_STEPS;
use compare::shape::{JOB_STEPS, split};
use compare::work::{Job, check_digest, churn, digest_jobs, seed};
use rayon_core::{ThreadPool, ThreadPoolBuilder};

fn main() {
    child::main(|name, size| match name.as_str() {
        "compute" => compute(size),
        "fork-join" => fork_join(size),
        "serve-echo" => io::serve_echo(size),
        "pread" => io::pread(size),
        _ => child::unknown_workload(&name),
    });
}

fn compute(jobs_per_proc: u64) -> Figures {
    let procs = procs() as u64;
    let jobs = jobs_per_proc * procs;
    let start = Instant::now();
    let threads: Vec<JoinHandle<u64>> =
        split(0..jobs, procs).map(|share| thread::spawn(move || digest_jobs(share))).collect();
    let digest = threads.into_iter().fold(0, |digest, thread| digest ^ thread.join().unwrap());
    let elapsed = start.elapsed();
    check_digest(digest, jobs, JOB_STEPS);
    vec![Figure::millis(elapsed)]
}

fn fork_join(leaves: u64) -> Figures {
    static POOL: LazyLock<ThreadPool> =
        LazyLock::new(|| ThreadPoolBuilder::new().num_threads(procs()).build().unwrap());
    POOL.install(|| Job::start(leaves, SHORT_STEPS).finish(fork(0..leaves)))
}

fn fork(leaves: Range<u64>) -> u64 {
    if leaves.end - leaves.start == 1 {
        return churn(seed(leaves.start), SHORT_STEPS);
    }
    let middle = leaves.start.midpoint(leaves.end);
    let (left, right) =
        rayon_core::join(|| fork(leaves.start..middle), || fork(middle..leaves.end));
    left ^ right
}
