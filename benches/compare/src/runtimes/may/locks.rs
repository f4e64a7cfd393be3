//! Workloads in which coroutines share a lock.

use std::time::Instant;

use compare::check::check_sum_below;
use compare::figure::{Figure, Figures};
use compare::shape::{MUTEX_CONTENDERS, split};
use may::go;
use may::sync::Mutex;

pub fn mutex(count: u64) -> Figures {
    let sum: &Mutex<u64> = Box::leak(Box::default());
    let start = Instant::now();
    let contenders: Vec<_> = split(0..count, MUTEX_CONTENDERS)
        .map(|share| go!(move || share.for_each(|number| *sum.lock().unwrap() += number)))
        .collect();
    for contender in contenders {
        contender.join().unwrap();
    }
    check_sum_below(*sum.lock().unwrap(), count);
    vec![Figure::nanos_each(start.elapsed(), count)]
}
