//! Workloads in which tasks compete for workers.

use std::ops::{Add, BitXor, Range};
use std::time::{Duration, Instant};

use compare::check::{Tally, check_sum_below};
use compare::child::procs;
use compare::figure::{Figure, Figures};
use compare::hog::{Lateness, spin_until, spinner_count};
use compare::shape::{
    COMPUTE_GOROUTINES_PER_PROC, HOG_SLEEP, JOB_STEPS, KERNEL_SLEEPS, YIELDERS, split,
};
use compare::work::{check_digest, digest_jobs, sleep_in_kernel};
use tokio::task::{self, JoinHandle};

use crate::waiting::{Countdown, combine_results};

pub async fn yields(count: u64) -> Figures {
    let start = Instant::now();
    let yielders: Vec<JoinHandle<u64>> =
        split(0..count, YIELDERS).map(|share| tokio::spawn(sum_with_yields(share))).collect();
    check_sum_below(combine_results(yielders, u64::add).await, count);
    vec![Figure::nanos_each(start.elapsed(), count)]
}

async fn sum_with_yields(numbers: Range<u64>) -> u64 {
    let mut sum = 0;
    for number in numbers {
        task::yield_now().await;
        sum += number;
    }
    sum
}

pub async fn hog(millis: u64) -> Figures {
    let mut sleep_start = Instant::now();
    let deadline = sleep_start + Duration::from_millis(millis);
    let spinners: Vec<JoinHandle<()>> =
        (0..spinner_count()).map(|_| tokio::spawn(async move { spin_until(deadline) })).collect();
    let mut lateness = Lateness::default();
    while sleep_start < deadline {
        tokio::time::sleep(HOG_SLEEP).await;
        sleep_start = lateness.record(sleep_start);
    }
    for spinner in spinners {
        spinner.await.unwrap();
    }
    vec![lateness.p99()]
}

pub async fn blocking(tasks: u64) -> Figures {
    time_sleepers(tasks, |sleeps| async move { sleep_in_kernel(sleeps) }).await
}

pub async fn blocking_announced(tasks: u64) -> Figures {
    time_sleepers(tasks, |sleeps| async move {
        task::spawn_blocking(move || sleep_in_kernel(sleeps)).await.unwrap();
    })
    .await
}

async fn time_sleepers<Sleep>(tasks: u64, sleep: fn(Tally) -> Sleep) -> Figures
where
    Sleep: Future<Output = ()> + Send + 'static,
{
    let sleeps = Tally::default();
    let start = Instant::now();
    let finished = Countdown::leak(tasks);
    for _ in 0..tasks {
        tokio::spawn(async move {
            for _ in 0..KERNEL_SLEEPS {
                sleep(sleeps).await;
            }
            finished.done();
        });
    }
    finished.wait().await;
    sleeps.check(tasks * KERNEL_SLEEPS);
    vec![Figure::millis(start.elapsed())]
}

pub async fn compute(jobs_per_proc: u64) -> Figures {
    let procs = procs() as u64;
    let jobs = jobs_per_proc * procs;
    let start = Instant::now();
    let tasks: Vec<JoinHandle<u64>> = split(0..jobs, COMPUTE_GOROUTINES_PER_PROC * procs)
        .map(|share| tokio::spawn(async move { digest_jobs(share) }))
        .collect();
    let digest = combine_results(tasks, u64::bitxor).await;
    let elapsed = start.elapsed();
    check_digest(digest, jobs, JOB_STEPS);
    vec![Figure::millis(elapsed)]
}
