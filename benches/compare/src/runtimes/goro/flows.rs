//! Workloads that spread work over goroutines, and gather the results.

use std::ops::Range;
use std::time::Instant;

use compare::figure::{Figure, Figures};
use compare::flows::{
    BURST_GAP, BURST_WIDTH, FAN_CAPACITY, FAN_STEPS, FAN_WORKERS, Pipeline, SCATTER_WIDTH,
    SHORT_STEPS, STAGE_STEPS, SUBSCRIBERS, WORKERS, median_nanos,
};
use compare::work::{Job, check_digest, churn, seed};
use goro::chan::{self, Receiver, Sender};
use goro::sync::WaitGroup;
use goro::{JoinHandle, go};

pub fn pipeline(items: u64, Pipeline { stages, steps, capacity }: Pipeline) -> Figures {
    let job = Job::start(items, stages * steps);
    let mut results = start_source(items, capacity);
    for _ in 0..stages {
        let (sender, output) = chan::bounded(capacity);
        start_stage(results, sender, steps);
        results = output;
    }
    job.finish(results.iter().fold(0, |digest, result| digest ^ result))
}

fn start_source(items: u64, capacity: usize) -> Receiver<u64> {
    let (sender, output) = chan::bounded(capacity);
    go!(move || (0..items).for_each(|index| sender.send(seed(index)).unwrap()));
    output
}

fn start_stage(input: Receiver<u64>, output: Sender<u64>, steps: u64) {
    go!(move || input.iter().for_each(|item| output.send(churn(item, steps)).unwrap()));
}

pub fn fan(items: u64) -> Figures {
    let job = Job::start(items, FAN_STEPS);
    let inputs = start_source(items, FAN_CAPACITY);
    let (sender, results) = chan::bounded(FAN_CAPACITY);
    (0..FAN_WORKERS).for_each(|_| start_stage(inputs.clone(), sender.clone(), FAN_STEPS));
    drop(sender);
    job.finish(results.iter().fold(0, |digest, result| digest ^ result))
}

pub fn workers(items: u64, steps: u64) -> Figures {
    let job = Job::start(items, steps);
    let inputs = start_source(items, 0);
    let workers: Vec<JoinHandle<u64>> = (0..WORKERS)
        .map(|_| {
            let inputs = inputs.clone();
            go!(move || inputs.iter().fold(0, |digest, item| digest ^ churn(item, steps)))
        })
        .collect();
    job.finish(workers.into_iter().fold(0, |digest, worker| digest ^ worker.join().unwrap()))
}

pub fn per_item(items: u64, steps: u64) -> Figures {
    let job = Job::start(items, steps);
    job.finish(scatter_and_gather(0..items, steps))
}

/// Starts a goroutine for each item, and waits for them all.
fn scatter_and_gather(items: Range<u64>, steps: u64) -> u64 {
    let goroutines: Vec<JoinHandle<u64>> =
        items.map(|index| go!(move || churn(seed(index), steps))).collect();
    goroutines.into_iter().fold(0, |digest, goroutine| digest ^ goroutine.join().unwrap())
}

pub fn scatter(rounds: u64) -> Figures {
    let job = Job::start(rounds * SCATTER_WIDTH, FAN_STEPS);
    job.finish((0..rounds).fold(0, |digest, round| {
        digest ^ scatter_and_gather(round * SCATTER_WIDTH..(round + 1) * SCATTER_WIDTH, FAN_STEPS)
    }))
}

pub fn bursts(count: u64) -> Figures {
    let (mut digest, mut durations) = (0, Vec::new());
    for burst in 0..count {
        goro::sleep(BURST_GAP);
        let start = Instant::now();
        digest ^= scatter_and_gather(burst * BURST_WIDTH..(burst + 1) * BURST_WIDTH, STAGE_STEPS);
        durations.push(start.elapsed());
    }
    check_digest(digest, count * BURST_WIDTH, STAGE_STEPS);
    vec![median_nanos(durations)]
}

pub fn fork_join(leaves: u64) -> Figures {
    let job = Job::start(leaves, SHORT_STEPS);
    job.finish(fork(0..leaves))
}

fn fork(leaves: Range<u64>) -> u64 {
    if leaves.end - leaves.start == 1 {
        return churn(seed(leaves.start), SHORT_STEPS);
    }
    let middle = leaves.start.midpoint(leaves.end);
    let left = go!(move || fork(leaves.start..middle));
    fork(middle..leaves.end) ^ left.join().unwrap()
}

/// Every subscriber has a channel, and each message is sent once all have had the last.
pub fn broadcast(messages: u64) -> Figures {
    let pending: &WaitGroup = Box::leak(Box::default());
    let senders: Vec<Sender<u64>> = (0..SUBSCRIBERS)
        .map(|_| {
            let (sender, inbox) = chan::bounded(1);
            go!(move || {
                for (expected, message) in (0..).zip(inbox.iter()) {
                    assert_eq!(message, expected);
                    pending.done();
                }
            });
            sender
        })
        .collect();
    let publish = |message| {
        pending.add(senders.len());
        senders.iter().for_each(|sender| sender.send(message).unwrap());
        pending.wait();
    };
    // Untimed, since it starts the subscribers.
    publish(0);
    let start = Instant::now();
    (1..=messages).for_each(publish);
    vec![Figure::nanos_each(start.elapsed(), messages * SUBSCRIBERS)]
}
