//! Spawning, joining, yielding, wait groups and sleeping.
//!
//!     cargo bench --bench goroutines [--features asm-switch]
//!
//! `GOMAXPROCS` applies. With 1, a yield among several goroutines is sure to be a switch.

mod support;

use std::hint::black_box;
use std::time::Duration;

use criterion::Criterion;
use goro::go;
use goro::sync::WaitGroup;

use support::{bench, time, time_shared};

/// Bounds how many goroutines exist at once, so that the cost does not depend on the sample's size.
const BATCH: u64 = 1000;

fn batches(operations: u64) -> impl Iterator<Item = u64> {
    (0..operations).step_by(BATCH as usize).map(move |done| BATCH.min(operations - done))
}

fn spawning(criterion: &mut Criterion) {
    bench(criterion, "spawn/in a wait group", |operations| {
        let group = WaitGroup::new();
        time(|| {
            for batch in batches(operations) {
                (0..batch).for_each(|_| drop(group.go(|| ())));
                group.wait();
            }
        })
    });
    bench(criterion, "spawn/join each at once", |operations| {
        time(|| (0..operations).for_each(|number| _ = black_box(go!(move || number).join())))
    });
    bench(criterion, "spawn/join in batches", |operations| {
        let mut handles = Vec::with_capacity(BATCH as usize);
        time(|| {
            for batch in batches(operations) {
                handles.extend((0..batch).map(|number| go!(move || number)));
                handles.drain(..).for_each(|handle| _ = black_box(handle.join()));
            }
        })
    });
}

fn joining(criterion: &mut Criterion) {
    bench(criterion, "join/finished", |operations| {
        let join_batch = |batch| {
            let handles: Vec<_> = (0..batch).map(|number| go!(move || number)).collect();
            while !handles.iter().all(goro::JoinHandle::is_finished) {
                goro::yield_now();
            }
            time(|| handles.into_iter().for_each(|handle| _ = black_box(handle.join())))
        };
        batches(operations).map(join_batch).sum()
    });
}

fn yielding(criterion: &mut Criterion) {
    for goroutines in [1, 2, 100] {
        bench(criterion, &format!("yield/among {goroutines}"), |operations| {
            time_shared(operations, goroutines, |share| (0..share).for_each(|_| goro::yield_now()))
        });
    }
}

fn wait_groups(criterion: &mut Criterion) {
    for goroutines in [1, 8] {
        bench(criterion, &format!("wait group/add and done among {goroutines}"), |operations| {
            let group = WaitGroup::new();
            time_shared(operations, goroutines, move |share| {
                for _ in 0..share {
                    group.add(1);
                    group.done();
                }
            })
        });
    }
    bench(criterion, "wait group/wait at zero", |operations| {
        let group = WaitGroup::new();
        time(|| (0..operations).for_each(|_| group.wait()))
    });
}

fn sleeping(criterion: &mut Criterion) {
    let cases = [
        // The cost of a timer, which is due as soon as it is set.
        ("sleep/1 ns among 100", Duration::from_nanos(1), 100),
        // All beyond 50 µs is lateness.
        ("sleep/50 µs alone", Duration::from_micros(50), 1),
    ];
    for (name, duration, goroutines) in cases {
        bench(criterion, name, |operations| {
            let sleep = move |share| (0..share).for_each(|_| goro::sleep(duration));
            time_shared(operations, goroutines, sleep)
        });
    }
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    for topic in [spawning, joining, yielding, wait_groups, sleeping] {
        topic(&mut criterion);
    }
    criterion.final_summary();
}
