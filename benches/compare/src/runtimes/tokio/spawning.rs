//! Workloads that start and finish tasks.

use std::ops::Range;
use std::time::Instant;

use compare::check::{Tally, check_sum_below};
use compare::figure::{Figure, Figures};
use compare::million::{Meter, SETTLING_TIME};
use compare::shape::{SKYNET_FAN_OUT, split};
use tokio::sync::{mpsc, watch};

use crate::waiting::Countdown;

pub async fn spawn(tasks: u64) -> Figures {
    let ran = Tally::default();
    let start = Instant::now();
    let finished = Countdown::leak(tasks);
    for _ in 0..tasks {
        tokio::spawn(async move {
            ran.increment();
            finished.done();
        });
    }
    finished.wait().await;
    ran.check(tasks);
    vec![Figure::nanos_each(start.elapsed(), tasks)]
}

pub async fn skynet(leaves: u64) -> Figures {
    let start = Instant::now();
    check_sum_below(sum_subtree(0..leaves).await, leaves);
    vec![Figure::millis(start.elapsed())]
}

async fn sum_subtree(leaves: Range<u64>) -> u64 {
    if leaves.end - leaves.start == 1 {
        return leaves.start;
    }
    // Unbounded is tokio's faster channel, and the others' buffers never fill either.
    let (sender, mut sums) = mpsc::unbounded_channel();
    let mut children = 0;
    for subtree in split(leaves, SKYNET_FAN_OUT) {
        spawn_subtree(subtree, sender.clone());
        children += 1;
    }
    let mut sum = 0;
    for _ in 0..children {
        sum += sums.recv().await.unwrap();
    }
    sum
}

/// Not `async`, so that the recursion needs no boxed future.
fn spawn_subtree(leaves: Range<u64>, parent: mpsc::UnboundedSender<u64>) {
    tokio::spawn(async move { parent.send(sum_subtree(leaves).await).unwrap() });
}

pub async fn join(tasks: u64) -> Figures {
    let start = Instant::now();
    let mut sum = 0;
    for index in 0..tasks {
        sum += tokio::spawn(async move { index }).await.unwrap();
    }
    check_sum_below(sum, tasks);
    vec![Figure::nanos_each(start.elapsed(), tasks)]
}

pub async fn million(tasks: u64) -> Figures {
    let released = Tally::default();
    let mut meter = Meter::start();
    let (gate_holder, gate) = watch::channel(());
    let (arrived, finished) = (Countdown::leak(tasks), Countdown::leak(tasks));
    for _ in 0..tasks {
        let mut gate = gate.clone();
        tokio::spawn(async move {
            arrived.done();
            gate.changed().await.unwrap_err();
            released.increment();
            finished.done();
        });
    }
    arrived.wait().await;

    meter.pause();
    tokio::time::sleep(SETTLING_TIME).await;
    released.check(0);
    meter.measure_memory_and_resume();

    drop(gate_holder);
    finished.wait().await;
    released.check(tasks);
    meter.finish(tasks)
}
