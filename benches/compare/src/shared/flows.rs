//! The dimensions of the workloads that do work between messages. Keep `go/flows.go` the same.

use std::time::Duration;

use crate::figure::Figure;
use crate::work::{churn, seed};

/// About 100 ns of [`churn`].
pub const TINY_STEPS: u64 = 70;
/// About 500 ns of [`churn`].
pub const SHORT_STEPS: u64 = 350;
/// About 2 µs of [`churn`].
pub const STAGE_STEPS: u64 = 1_400;

#[derive(Clone, Copy)]
pub struct Pipeline {
    pub stages: u64,
    pub steps: u64,
    pub capacity: usize,
}

pub const PIPELINE: Pipeline = Pipeline { stages: 4, steps: STAGE_STEPS, capacity: 16 };
pub const SHORT_PIPELINE: Pipeline = Pipeline { stages: 8, steps: TINY_STEPS, capacity: 16 };
pub const UNBUFFERED_PIPELINE: Pipeline = Pipeline { stages: 4, steps: SHORT_STEPS, capacity: 0 };

pub const WORKERS: u64 = 8;
pub const FAN_WORKERS: u64 = 16;
pub const FAN_CAPACITY: usize = 64;
pub const FAN_STEPS: u64 = 700;
pub const SCATTER_WIDTH: u64 = 16;
pub const BURST_WIDTH: u64 = 64;
pub const BURST_GAP: Duration = Duration::from_millis(2);
pub const CLIENTS: u64 = 100;
pub const SERVERS: u64 = 4;
pub const REQUEST_CAPACITY: usize = 64;
pub const SUBSCRIBERS: u64 = 10_000;
pub const STREAM_CAPACITY: usize = 128;
pub const TABLE_USERS: u64 = 64;
pub const TABLE_ROWS: usize = 1024;
pub const SHARDS: usize = 32;

/// A message of 1 KiB, which is passed by value.
pub struct Large([u64; 128]);

impl Large {
    #[inline]
    pub fn new(number: u64) -> Self {
        let mut words = [0; 128];
        words[number as usize % 128] = number;
        words[(number as usize + 1) % 128] = 1;
        Self(words)
    }

    /// Reads only two words, so that the row does not compare the compilers' loops.
    #[inline]
    pub fn check(&self, number: u64) {
        let word = |index: u64| self.0[index as usize % 128];
        assert_eq!((word(number), word(number + 1)), (number, 1), "wrong message");
    }
}

/// One lock's part of a table, on cache lines of its own.
#[repr(align(128))]
pub struct Shard<Lock>(pub Lock);

/// The work before update `number`, which decides its row and the value to put in.
#[inline]
pub fn prepare_update(number: u64) -> (usize, u64) {
    let value = churn(seed(number), TINY_STEPS);
    ((value >> 32) as usize % TABLE_ROWS, value)
}

pub fn median_nanos(mut durations: Vec<Duration>) -> Figure {
    durations.sort();
    Figure::nanos_each(durations[durations.len() / 2], 1)
}
