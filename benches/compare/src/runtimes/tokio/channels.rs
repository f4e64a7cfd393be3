//! Workloads that pass messages.

use std::ops::{Add, BitXor};
use std::pin::pin;
use std::thread;
use std::time::Instant;

use compare::check::check_sum_below;
use compare::figure::{Figure, Figures};
use compare::shape::{
    JOB_STEPS, MPMC_CAPACITY, MPMC_RECEIVERS, MPMC_SENDERS, PIPELINE_CAPACITY, PIPELINE_STAGES,
    REPLY_TIMEOUT, STAGE_STEPS, WORKERS, split,
};
use compare::work::{check_digest, churn, seed};
use kanal::{AsyncReceiver, AsyncSender};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time;

use crate::waiting::combine_results;

pub async fn ping_pong(round_trips: u64) -> Figures {
    let (request_sender, requests) = kanal::bounded_async::<u64>(0);
    let (reply_sender, replies) = kanal::bounded_async::<u64>(0);
    tokio::spawn(async move {
        while let Ok(request) = requests.recv().await {
            reply_sender.send(request + 1).await.unwrap();
        }
    });
    time_round_trips(round_trips, request_sender, replies).await
}

pub async fn thread_ping_pong(round_trips: u64) -> Figures {
    let (request_sender, requests) = kanal::bounded::<u64>(0);
    let (reply_sender, replies) = kanal::bounded::<u64>(0);
    thread::spawn(move || {
        for request in requests {
            reply_sender.send(request + 1).unwrap();
        }
    });
    time_round_trips(round_trips, request_sender.to_async(), replies.to_async()).await
}

async fn time_round_trips(
    count: u64,
    requests: AsyncSender<u64>,
    replies: AsyncReceiver<u64>,
) -> Figures {
    let start = Instant::now();
    for request in 0..count {
        requests.send(request).await.unwrap();
        assert_eq!(replies.recv().await.unwrap(), request + 1);
    }
    vec![Figure::nanos_each(start.elapsed(), count)]
}

pub async fn timeout(round_trips: u64) -> Figures {
    let (request_sender, mut requests) = mpsc::channel::<u64>(1);
    let (reply_sender, mut replies) = mpsc::channel::<u64>(1);
    tokio::spawn(async move {
        while let Some(request) = requests.recv().await {
            reply_sender.send(request + 1).await.unwrap();
        }
    });
    let start = Instant::now();
    // Postponing one timer takes no lock, unlike a fresh `time::timeout` for each reply.
    let mut timer = pin!(time::sleep(REPLY_TIMEOUT));
    for request in 0..round_trips {
        request_sender.send(request).await.unwrap();
        timer.as_mut().reset(time::Instant::now() + REPLY_TIMEOUT);
        tokio::select! {
            biased;
            reply = replies.recv() => assert_eq!(reply, Some(request + 1)),
            () = &mut timer => panic!("the reply timed out"),
        }
    }
    vec![Figure::nanos_each(start.elapsed(), round_trips)]
}

pub async fn mpmc(messages: u64) -> Figures {
    let start = Instant::now();
    let (sender, receiver) = kanal::bounded_async::<u64>(MPMC_CAPACITY);
    for share in split(0..messages, MPMC_SENDERS) {
        let sender = sender.clone();
        tokio::spawn(async move {
            for message in share {
                sender.send(message).await.unwrap();
            }
        });
    }
    drop(sender);
    let receivers: Vec<JoinHandle<u64>> = (0..MPMC_RECEIVERS)
        .map(|_| tokio::spawn(fold_messages(receiver.clone(), u64::add)))
        .collect();
    check_sum_below(combine_results(receivers, u64::add).await, messages);
    vec![Figure::nanos_each(start.elapsed(), messages)]
}

async fn fold_messages(receiver: AsyncReceiver<u64>, fold: impl Fn(u64, u64) -> u64) -> u64 {
    let mut folded = 0;
    while let Ok(message) = receiver.recv().await {
        folded = fold(folded, message);
    }
    folded
}

pub async fn pipeline(items: u64) -> Figures {
    let start = Instant::now();
    let (source, mut results) = mpsc::channel(PIPELINE_CAPACITY);
    tokio::spawn(async move {
        for index in 0..items {
            source.send(seed(index)).await.unwrap();
        }
    });
    for _ in 0..PIPELINE_STAGES {
        results = start_stage(results);
    }
    let mut digest = 0;
    while let Some(result) = results.recv().await {
        digest ^= result;
    }
    let elapsed = start.elapsed();
    check_digest(digest, items, PIPELINE_STAGES * STAGE_STEPS);
    vec![Figure::nanos_each(elapsed, items)]
}

fn start_stage(mut input: mpsc::Receiver<u64>) -> mpsc::Receiver<u64> {
    let (sender, output) = mpsc::channel(PIPELINE_CAPACITY);
    tokio::spawn(async move {
        while let Some(item) = input.recv().await {
            sender.send(churn(item, STAGE_STEPS)).await.unwrap();
        }
    });
    output
}

pub async fn workers(items: u64) -> Figures {
    let start = Instant::now();
    let (source, jobs) = kanal::bounded_async(0);
    tokio::spawn(async move {
        for index in 0..items {
            source.send(seed(index)).await.unwrap();
        }
    });
    let run_job = |digest: u64, job: u64| digest ^ churn(job, JOB_STEPS);
    let workers: Vec<JoinHandle<u64>> =
        (0..WORKERS).map(|_| tokio::spawn(fold_messages(jobs.clone(), run_job))).collect();
    let digest = combine_results(workers, u64::bitxor).await;
    let elapsed = start.elapsed();
    check_digest(digest, items, JOB_STEPS);
    vec![Figure::nanos_each(elapsed, items)]
}
