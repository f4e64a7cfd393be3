//! Waiting for many tasks.

use std::sync::atomic::{AtomicU64, Ordering};

use tokio::sync::Notify;
use tokio::task::JoinHandle;

/// A wait group for one waiter. Unlike kept `JoinHandle`s, it lets finished tasks be freed.
pub struct Countdown {
    remaining: AtomicU64,
    reached_zero: Notify,
}

impl Countdown {
    /// Leaked so that sharing it costs no reference counting, as in Go.
    pub fn leak(count: u64) -> &'static Self {
        Box::leak(Box::new(Self { remaining: AtomicU64::new(count), reached_zero: Notify::new() }))
    }

    pub fn add(&self, count: u64) {
        self.remaining.fetch_add(count, Ordering::Relaxed);
    }

    pub fn done(&self) {
        if self.remaining.fetch_sub(1, Ordering::AcqRel) == 1 {
            self.reached_zero.notify_one();
        }
    }

    pub async fn wait(&self) {
        self.reached_zero.notified().await;
    }
}

/// Waits for every task and folds the results, starting from zero.
pub async fn combine_results(tasks: Vec<JoinHandle<u64>>, combine: fn(u64, u64) -> u64) -> u64 {
    let mut combined = 0;
    for task in tasks {
        combined = combine(combined, task.await.unwrap());
    }
    combined
}
