//! Workloads in which goroutines share a lock or another of the `sync` primitives.

use std::array;
use std::hint::black_box;
use std::ops::BitXor;
use std::time::{Duration, Instant};

use compare::check::check_sum_below;
use compare::figure::{Figure, Figures};
use compare::flows::{Shard, TABLE_ROWS, TABLE_USERS, TINY_STEPS, prepare_update};
use compare::shape::{
    CROWDS, LOCKED_STEPS, MUTEX_CONTENDERS, READS_PER_WRITE, SEMAPHORE_PERMITS, UNLOCKED_STEPS,
    split,
};
use compare::work::{Job, churn, seed};
use goro::sync::{Barrier, Condvar, Mutex, Once, OnceLock, RwLock, Semaphore, WaitGroup};
use goro::yield_now;

/// Shares a value without counting references, as in Go.
fn shared<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}

pub fn mutex(count: u64) -> Figures {
    let sum = shared(Mutex::new(0));
    let start = Instant::now();
    let finished = WaitGroup::new();
    for share in split(0..count, MUTEX_CONTENDERS) {
        finished.go(move || share.for_each(|number| *sum.lock() += number));
    }
    finished.wait();
    check_sum_below(*sum.lock(), count);
    vec![Figure::nanos_each(start.elapsed(), count)]
}

/// Updates rows all over a table that has `SHARDS` locks.
pub fn table<const SHARDS: usize>(updates: u64) -> Figures {
    let new_shard = |_| Shard(Mutex::new(vec![0; TABLE_ROWS / SHARDS]));
    let table: &[_; SHARDS] = Box::leak(Box::new(array::from_fn(new_shard)));
    let job = Job::start(updates, TINY_STEPS);
    let finished = WaitGroup::new();
    for share in split(0..updates, TABLE_USERS) {
        finished.go(move || {
            for (row, value) in share.map(prepare_update) {
                table[row % SHARDS].0.lock()[row / SHARDS] ^= value;
            }
        });
    }
    finished.wait();
    job.finish(table.iter().flat_map(|shard| shard.0.lock().clone()).fold(0, u64::bitxor))
}

/// Goroutines that each do the same number of rounds.
#[derive(Clone, Copy)]
pub struct Crowd {
    size: u64,
    rounds: u64,
}

/// Times about `count` rounds in all, for each size of crowd.
pub fn in_crowds(count: u64, workload: fn(Crowd) -> Duration) -> Figures {
    let time = |size| {
        let rounds = count.div_ceil(size);
        Figure::nanos_each(workload(Crowd { size, rounds }), size * rounds)
    };
    CROWDS.map(time).into()
}

impl Crowd {
    fn total(self) -> u64 {
        self.size * self.rounds
    }

    /// Starts the goroutines, and times them from when all are there. Each round says how many
    /// events it saw, and `expected` is their sum.
    fn time(self, expected: u64, round: impl Fn(u64) -> u64 + Copy + Send + 'static) -> Duration {
        let [arrived, gate] = [self.size as usize, 1].map(|count| {
            let group = shared(WaitGroup::new());
            group.add(count);
            group
        });
        let (finished, events) = (WaitGroup::new(), shared(Mutex::new(0)));
        for _ in 0..self.size {
            finished.go(move || {
                arrived.done();
                gate.wait();
                let seen: u64 = (0..self.rounds).map(round).sum();
                *events.lock() += seen;
            });
        }
        arrived.wait();
        let start = Instant::now();
        gate.done();
        finished.wait();
        let elapsed = start.elapsed();
        assert_eq!(*events.lock(), expected, "wrong count");
        elapsed
    }

    /// For rounds that each take the next number, and return it.
    fn time_counting(self, round: impl Fn(u64) -> u64 + Copy + Send + 'static) -> Duration {
        self.time(self.total() * (self.total() - 1) / 2, round)
    }
}

#[inline]
fn next(counter: &mut u64) -> u64 {
    *counter += 1;
    *counter - 1
}

pub fn mutex_tight(crowd: Crowd) -> Duration {
    let counter = shared(Mutex::new(0));
    crowd.time_counting(|_| next(&mut counter.lock()))
}

/// The work outside the lock varies, so that the goroutines cannot fall into step.
pub fn mutex_work(crowd: Crowd) -> Duration {
    let counter = shared(Mutex::new(0));
    crowd.time_counting(|round| {
        black_box(churn(round, (seed(round) >> 32) % (2 * UNLOCKED_STEPS)));
        let mut counter = counter.lock();
        black_box(churn(round, black_box(LOCKED_STEPS)));
        next(&mut counter)
    })
}

/// The yield, here and below, makes the whole crowd queue even on one P.
pub fn mutex_yield(crowd: Crowd) -> Duration {
    let counter = shared(Mutex::new(0));
    crowd.time_counting(|_| {
        let mut counter = counter.lock();
        yield_now();
        next(&mut counter)
    })
}

pub fn rwlock_read(crowd: Crowd) -> Duration {
    let one = shared(RwLock::new(1));
    crowd.time(crowd.total(), |_| *one.read())
}

pub fn rwlock_write(crowd: Crowd) -> Duration {
    let counter = shared(RwLock::new(0));
    crowd.time_counting(|_| next(&mut counter.write()))
}

pub fn rwlock_mixed(crowd: Crowd) -> Duration {
    read_and_write(crowd, || ())
}

pub fn rwlock_yield(crowd: Crowd) -> Duration {
    read_and_write(crowd, yield_now)
}

fn read_and_write(crowd: Crowd, while_locked: impl Fn() + Copy + Send + 'static) -> Duration {
    let one = shared(RwLock::new(1));
    crowd.time(crowd.total(), move |round| {
        if round % (READS_PER_WRITE + 1) == READS_PER_WRITE {
            let mut one = one.write();
            *one = 0;
            while_locked();
            *one = 1;
            *one
        } else {
            let one = one.read();
            while_locked();
            *one
        }
    })
}

/// Each round wakes another goroutine and then waits, unless it is the last or the others are gone.
pub fn condvar(crowd: Crowd) -> Duration {
    let (state, turn) = (shared(Mutex::new((0, crowd.size))), shared(Condvar::new()));
    crowd.time_counting(move |round| {
        let mut state = state.lock();
        turn.notify_one();
        let (_, present) = &mut *state;
        if round + 1 == crowd.rounds {
            *present -= 1;
        } else if *present > 1 {
            turn.wait(&mut state);
        }
        next(&mut state.0)
    })
}

/// Each round has a `Once` of its own, so a goroutine that is alone runs every closure.
pub fn once(crowd: Crowd) -> Duration {
    let onces: &[Once] = Vec::from_iter((0..crowd.rounds).map(|_| Once::new())).leak();
    crowd.time(crowd.rounds, |round| {
        let mut runs = 0;
        onces[round as usize].call_once(|| runs += 1);
        runs
    })
}

/// One cell for all rounds, as a lazy static is used.
pub fn once_lock(crowd: Crowd) -> Duration {
    let one = shared(OnceLock::new());
    crowd.time(crowd.total(), |_| *one.get_or_init(|| 1))
}

pub fn barrier(crowd: Crowd) -> Duration {
    let barrier = shared(Barrier::new(crowd.size as usize));
    crowd.time(crowd.rounds, |_| barrier.wait().is_leader().into())
}

pub fn semaphore(crowd: Crowd) -> Duration {
    hold_permits(crowd, || ())
}

pub fn semaphore_yield(crowd: Crowd) -> Duration {
    hold_permits(crowd, yield_now)
}

fn hold_permits(crowd: Crowd, while_held: impl Fn() + Copy + Send + 'static) -> Duration {
    let semaphore = shared(Semaphore::new(SEMAPHORE_PERMITS));
    crowd.time(crowd.total(), move |_| {
        let _permit = semaphore.acquire();
        while_held();
        1
    })
}

pub fn wait_group(crowd: Crowd) -> Duration {
    let group = shared(WaitGroup::new());
    let elapsed = crowd.time(crowd.total(), |_| {
        group.add(1);
        group.done();
        1
    });
    group.wait();
    elapsed
}

/// Each round has a group of its own, which all count down and wait for.
pub fn wait_group_wait(crowd: Crowd) -> Duration {
    let groups: &[WaitGroup] = Vec::from_iter((0..crowd.rounds).map(|_| WaitGroup::new())).leak();
    for group in groups {
        group.add(crowd.size as usize);
    }
    crowd.time(crowd.total(), |round| {
        groups[round as usize].done();
        groups[round as usize].wait();
        1
    })
}
