//! Workloads in which tasks share a lock.

use std::ops::Range;
use std::time::Instant;

use compare::check::check_sum_below;
use compare::figure::{Figure, Figures};
use compare::shape::{MUTEX_CONTENDERS, split};
use tokio::sync::Mutex;

pub async fn mutex(count: u64) -> Figures {
    let sum: &Mutex<u64> = Box::leak(Box::default());
    let start = Instant::now();
    let contenders: Vec<_> =
        split(0..count, MUTEX_CONTENDERS).map(|share| tokio::spawn(add_each(share, sum))).collect();
    for contender in contenders {
        contender.await.unwrap();
    }
    check_sum_below(*sum.lock().await, count);
    vec![Figure::nanos_each(start.elapsed(), count)]
}

async fn add_each(numbers: Range<u64>, sum: &Mutex<u64>) {
    for number in numbers {
        *sum.lock().await += number;
    }
}
