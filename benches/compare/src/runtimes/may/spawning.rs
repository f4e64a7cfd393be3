//! Workloads that start and finish coroutines.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use compare::check::{Tally, check_sum_below};
use compare::figure::{Figure, Figures};
use compare::million::{Meter, SETTLING_TIME};
use compare::shape::{SKYNET_FAN_OUT, split};
use may::sync::{SyncFlag, WaitGroup, mpsc};
use may::{coroutine, go};

pub fn spawn(coroutines: u64) -> Figures {
    let ran = Tally::default();
    let start = Instant::now();
    let finished = WaitGroup::new();
    for _ in 0..coroutines {
        let finished = finished.clone();
        go!(move || {
            ran.increment();
            drop(finished);
        });
    }
    finished.wait();
    ran.check(coroutines);
    vec![Figure::nanos_each(start.elapsed(), coroutines)]
}

pub fn skynet(leaves: u64) -> Figures {
    let start = Instant::now();
    check_sum_below(sum_subtree(0..leaves), leaves);
    vec![Figure::millis(start.elapsed())]
}

fn sum_subtree(leaves: Range<u64>) -> u64 {
    if leaves.end - leaves.start == 1 {
        return leaves.start;
    }
    let (sender, sums) = mpsc::channel::<u64>();
    let mut children = 0;
    for subtree in split(leaves, SKYNET_FAN_OUT) {
        let sender = sender.clone();
        go!(move || sender.send(sum_subtree(subtree)).unwrap());
        children += 1;
    }
    (0..children).map(|_| sums.recv().unwrap()).sum()
}

pub fn join(coroutines: u64) -> Figures {
    let start = Instant::now();
    let sum = (0..coroutines).map(|index| go!(move || index).join().unwrap()).sum();
    check_sum_below(sum, coroutines);
    vec![Figure::nanos_each(start.elapsed(), coroutines)]
}

pub fn million(coroutines: u64) -> Figures {
    let released = Tally::default();
    let mut meter = Meter::start();
    // A flag is may's way to wake every waiter at once.
    let gate = Arc::new(SyncFlag::new());
    let (arrived, finished) = (WaitGroup::new(), WaitGroup::new());
    for _ in 0..coroutines {
        let (arrived, gate, finished) = (arrived.clone(), gate.clone(), finished.clone());
        go!(move || {
            drop(arrived);
            gate.wait();
            released.increment();
            drop(finished);
        });
    }
    arrived.wait();

    meter.pause();
    coroutine::sleep(SETTLING_TIME);
    // may resumes a sleeper on its timer thread. This returns to a worker.
    coroutine::yield_now();
    released.check(0);
    meter.measure_memory_and_resume();

    gate.fire();
    finished.wait();
    released.check(coroutines);
    meter.finish(coroutines)
}
