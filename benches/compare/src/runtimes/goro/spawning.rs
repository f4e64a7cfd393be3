//! Workloads that start and finish goroutines.

use std::ops::Range;
use std::time::Instant;

use compare::check::{Tally, check_sum_below};
use compare::figure::{Figure, Figures};
use compare::million::{Meter, SETTLING_TIME};
use compare::shape::{SKYNET_FAN_OUT, split};
use goro::sync::WaitGroup;
use goro::{chan, go};

pub fn spawn(goroutines: u64) -> Figures {
    let ran = Tally::default();
    let start = Instant::now();
    let finished = WaitGroup::new();
    for _ in 0..goroutines {
        finished.go(move || ran.increment());
    }
    finished.wait();
    ran.check(goroutines);
    vec![Figure::nanos_each(start.elapsed(), goroutines)]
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
    let (sender, sums) = chan::bounded::<u64>(SKYNET_FAN_OUT as usize);
    let mut children = 0;
    for subtree in split(leaves, SKYNET_FAN_OUT) {
        let sender = sender.clone();
        go!(move || sender.send(sum_subtree(subtree)).unwrap());
        children += 1;
    }
    (0..children).map(|_| sums.recv().unwrap()).sum()
}

pub fn join(goroutines: u64) -> Figures {
    let start = Instant::now();
    let sum = (0..goroutines).map(|index| go!(move || index).join().unwrap()).sum();
    check_sum_below(sum, goroutines);
    vec![Figure::nanos_each(start.elapsed(), goroutines)]
}

pub fn million(goroutines: u64) -> Figures {
    let released = Tally::default();
    let mut meter = Meter::start();
    let (gate_holder, gate) = chan::bounded::<()>(0);
    let (arrived, finished) = (WaitGroup::new(), WaitGroup::new());
    arrived.add(goroutines as usize);
    for _ in 0..goroutines {
        let (arrived, gate) = (arrived.clone(), gate.clone());
        finished.go(move || {
            arrived.done();
            gate.recv().unwrap_err();
            released.increment();
        });
    }
    arrived.wait();

    meter.pause();
    goro::sleep(SETTLING_TIME);
    released.check(0);
    meter.measure_memory_and_resume();

    drop(gate_holder);
    finished.wait();
    released.check(goroutines);
    meter.finish(goroutines)
}
