//! Goroutines that keep the processors busy.

#![allow(dead_code, reason = "each test binary uses a part")]

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;
use std::{hint, thread};

use goro::runtime::{self, Config};
use goro::{JoinHandle, go};
use nix::time::ClockId;

pub const SHORT_SLICE: Duration = Duration::from_micros(100);
/// For tests in which preemption must not come to the rescue.
pub const ENDLESS_SLICE: Duration = Duration::from_secs(3600);

pub fn start_with_slice(slice: Duration) {
    Config::new().time_slice(slice).install().unwrap();
}

/// Polls, from a plain thread.
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    while !condition() {
        thread::sleep(Duration::from_millis(1));
    }
}

/// Waits without a system call or a call to goro.
pub fn spin_until(condition: impl Fn() -> bool) {
    while !condition() {
        hint::spin_loop();
    }
}

/// Uses this much CPU time, without a call to goro.
pub fn compute_for(duration: Duration) {
    let used = || Duration::from(ClockId::CLOCK_THREAD_CPUTIME_ID.now().unwrap());
    let end = used() + duration;
    spin_until(|| used() >= end);
}

/// Starts `count` goroutines, and gives each its number.
pub fn spawn_many<T: Send + 'static>(
    count: usize,
    body: impl Fn(usize) -> T + Send + Sync + 'static,
) -> Vec<JoinHandle<T>> {
    let body = Arc::new(body);
    let spawn = |number| {
        let body = Arc::clone(&body);
        go!(move || body(number))
    };
    (0..count).map(spawn).collect()
}

pub fn join_all<T: Send + 'static>(handles: Vec<JoinHandle<T>>) -> Vec<T> {
    handles.into_iter().map(|handle| handle.join().unwrap()).collect()
}

/// Goroutines that repeat a step until they are told to finish, and never give way between steps.
pub struct Hogs {
    tally: Arc<Tally>,
    handles: Vec<JoinHandle<()>>,
}

struct Tally {
    steps: Vec<AtomicU64>,
    is_over: AtomicBool,
}

impl Hogs {
    /// `step` gets the hog's number, and how many steps it has made.
    pub fn start(count: usize, step: impl Fn(usize, u64) + Send + Sync + 'static) -> Self {
        let steps = (0..count).map(|_| AtomicU64::new(0)).collect();
        let tally = Arc::new(Tally { steps, is_over: AtomicBool::new(false) });
        let shared = Arc::clone(&tally);
        let handles = spawn_many(count, move |hog| {
            while !shared.is_over.load(SeqCst) {
                step(hog, shared.steps[hog].load(SeqCst));
                shared.steps[hog].fetch_add(1, SeqCst);
            }
        });
        Self { tally, handles }
    }

    pub fn spinning(count: usize) -> Self {
        Self::start(count, |_, _| hint::spin_loop())
    }

    /// So many that all can get on only by taking turns.
    pub fn crowd() -> usize {
        runtime::procs() + 3
    }

    pub fn steps(&self) -> Vec<u64> {
        self.tally.steps.iter().map(|steps| steps.load(SeqCst)).collect()
    }

    pub fn total_steps(&self) -> u64 {
        self.tally.steps.iter().map(|steps| steps.load(SeqCst)).sum()
    }

    /// Waits until every hog has got on, `rounds` times over. Each round takes a preemption or a
    /// hand-off for every hog that there is no processor for.
    pub fn await_rounds(&self, rounds: usize) {
        for _ in 0..rounds {
            for (hog, before) in self.steps().into_iter().enumerate() {
                wait_until(|| {
                    assert!(!self.handles[hog].is_finished(), "hog {hog} has panicked");
                    self.tally.steps[hog].load(SeqCst) > before
                });
            }
        }
    }

    /// Returns how many steps each has made.
    pub fn finish(mut self) -> Vec<u64> {
        self.tally.is_over.store(true, SeqCst);
        join_all(std::mem::take(&mut self.handles));
        self.steps()
    }
}

/// Has a crowd of hogs repeat `step` through hundreds of short slices. Returns each one's steps.
pub fn stress(step: impl Fn(usize, u64) + Send + Sync + 'static) -> Vec<u64> {
    start_with_slice(SHORT_SLICE);
    let hogs = Hogs::start(Hogs::crowd(), step);
    hogs.await_rounds(60);
    hogs.finish()
}
