//! Plain threads, one per P: the floor for pure computation, and for I/O.

mod io;

use std::thread::{self, JoinHandle};
use std::time::Instant;

use compare::child::{self, procs};
use compare::figure::{Figure, Figures};
use compare::shape::{JOB_STEPS, split};
use compare::work::{check_digest, digest_jobs};

fn main() {
    child::main(|name, size| match name.as_str() {
        "compute" => compute(size),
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
