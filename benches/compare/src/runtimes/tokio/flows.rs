//! Workloads that spread work over tasks, and gather the results.

use std::ops::{BitXor, Range};
use std::time::Instant;

use compare::figure::{Figure, Figures};
use compare::flows::{
    BURST_GAP, BURST_WIDTH, FAN_CAPACITY, FAN_STEPS, FAN_WORKERS, Pipeline, SCATTER_WIDTH,
    SHORT_STEPS, STAGE_STEPS, SUBSCRIBERS, WORKERS, median_nanos,
};
use compare::work::{Job, check_digest, churn, seed};
use kanal::{AsyncReceiver, AsyncSender};
use tokio::sync::watch;
use tokio::task::JoinHandle;

use crate::channels::fold_messages;
use crate::waiting::{Countdown, combine_results};

pub async fn pipeline(items: u64, Pipeline { stages, steps, capacity }: Pipeline) -> Figures {
    let job = Job::start(items, stages * steps);
    let mut results = start_source(items, capacity);
    for _ in 0..stages {
        let (sender, output) = kanal::bounded_async(capacity);
        start_stage(results, sender, steps);
        results = output;
    }
    job.finish(fold_messages(results, u64::bitxor).await)
}

fn start_source(items: u64, capacity: usize) -> AsyncReceiver<u64> {
    let (sender, output) = kanal::bounded_async(capacity);
    tokio::spawn(async move {
        for index in 0..items {
            sender.send(seed(index)).await.unwrap();
        }
    });
    output
}

fn start_stage(input: AsyncReceiver<u64>, output: AsyncSender<u64>, steps: u64) {
    tokio::spawn(async move {
        while let Ok(item) = input.recv().await {
            output.send(churn(item, steps)).await.unwrap();
        }
    });
}

pub async fn fan(items: u64) -> Figures {
    let job = Job::start(items, FAN_STEPS);
    let inputs = start_source(items, FAN_CAPACITY);
    let (sender, results) = kanal::bounded_async(FAN_CAPACITY);
    (0..FAN_WORKERS).for_each(|_| start_stage(inputs.clone(), sender.clone(), FAN_STEPS));
    drop(sender);
    job.finish(fold_messages(results, u64::bitxor).await)
}

pub async fn workers(items: u64, steps: u64) -> Figures {
    let job = Job::start(items, steps);
    let inputs = start_source(items, 0);
    let work = move |digest: u64, item: u64| digest ^ churn(item, steps);
    let workers = (0..WORKERS).map(|_| tokio::spawn(fold_messages(inputs.clone(), work)));
    job.finish(combine_results(workers.collect(), u64::bitxor).await)
}

pub async fn per_item(items: u64, steps: u64) -> Figures {
    let job = Job::start(items, steps);
    job.finish(scatter_and_gather(0..items, steps).await)
}

async fn scatter_and_gather(items: Range<u64>, steps: u64) -> u64 {
    let tasks = items.map(|index| tokio::spawn(async move { churn(seed(index), steps) }));
    combine_results(tasks.collect(), u64::bitxor).await
}

pub async fn scatter(rounds: u64) -> Figures {
    let (job, mut digest) = (Job::start(rounds * SCATTER_WIDTH, FAN_STEPS), 0);
    for first in (0..rounds).map(|round| round * SCATTER_WIDTH) {
        digest ^= scatter_and_gather(first..first + SCATTER_WIDTH, FAN_STEPS).await;
    }
    job.finish(digest)
}

pub async fn bursts(count: u64) -> Figures {
    let (mut digest, mut durations) = (0, Vec::new());
    for first in (0..count).map(|burst| burst * BURST_WIDTH) {
        tokio::time::sleep(BURST_GAP).await;
        let start = Instant::now();
        digest ^= scatter_and_gather(first..first + BURST_WIDTH, STAGE_STEPS).await;
        durations.push(start.elapsed());
    }
    check_digest(digest, count * BURST_WIDTH, STAGE_STEPS);
    vec![median_nanos(durations)]
}

pub async fn fork_join(leaves: u64) -> Figures {
    let job = Job::start(leaves, SHORT_STEPS);
    job.finish(fork(0..leaves).await.unwrap())
}

/// A loop stands for the recursion into the right half, which would need a boxed future.
fn fork(mut leaves: Range<u64>) -> JoinHandle<u64> {
    tokio::spawn(async move {
        let mut lefts = Vec::new();
        while leaves.end - leaves.start > 1 {
            let middle = leaves.start.midpoint(leaves.end);
            lefts.push(fork(leaves.start..middle));
            leaves.start = middle;
        }
        lefts.reverse();
        churn(seed(leaves.start), SHORT_STEPS) ^ combine_results(lefts, u64::bitxor).await
    })
}

/// One `watch` channel serves all, since no subscriber can fall behind.
pub async fn broadcast(messages: u64) -> Figures {
    let pending = Countdown::leak(0);
    let sender = watch::Sender::new(0);
    for _ in 0..SUBSCRIBERS {
        let mut inbox = sender.subscribe();
        tokio::spawn(async move {
            let mut expected = 0;
            while inbox.changed().await.is_ok() {
                assert_eq!(*inbox.borrow_and_update(), expected);
                expected += 1;
                pending.done();
            }
        });
    }
    let publish = async |message: u64| {
        pending.add(SUBSCRIBERS);
        sender.send_replace(message);
        pending.wait().await;
    };
    // Untimed, since it starts the subscribers.
    publish(0).await;
    let start = Instant::now();
    for message in 1..=messages {
        publish(message).await;
    }
    vec![Figure::nanos_each(start.elapsed(), messages * SUBSCRIBERS)]
}
