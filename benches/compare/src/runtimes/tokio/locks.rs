//! Workloads in which tasks share a lock.

use std::array;
use std::ops::{BitXor, Range};
use std::time::Instant;

use compare::check::check_sum_below;
use compare::figure::{Figure, Figures};
use compare::flows::{Shard, TABLE_ROWS, TABLE_USERS, TINY_STEPS, prepare_update};
use compare::shape::{MUTEX_CONTENDERS, split};
use compare::work::Job;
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

/// With std's mutex, which tokio recommends where no guard is held across an `await`.
pub async fn table<const SHARDS: usize>(updates: u64) -> Figures {
    let new_shard = |_| Shard(std::sync::Mutex::new(vec![0; TABLE_ROWS / SHARDS]));
    let table: &[_; SHARDS] = Box::leak(Box::new(array::from_fn(new_shard)));
    let job = Job::start(updates, TINY_STEPS);
    let users = split(0..updates, TABLE_USERS).map(|share| {
        tokio::spawn(async move {
            for (row, value) in share.map(prepare_update) {
                table[row % SHARDS].0.lock().unwrap()[row / SHARDS] ^= value;
            }
        })
    });
    for user in users.collect::<Vec<_>>() {
        user.await.unwrap();
    }
    job.finish(table.iter().flat_map(|shard| shard.0.lock().unwrap().clone()).fold(0, u64::bitxor))
}
