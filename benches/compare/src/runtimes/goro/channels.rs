//! Workloads that pass messages.

use std::thread;
use std::time::Instant;

use compare::check::check_sum_below;
use compare::figure::{Figure, Figures};
use compare::shape::{
    JOB_STEPS, MPMC_CAPACITY, MPMC_RECEIVERS, MPMC_SENDERS, PIPELINE_CAPACITY, PIPELINE_STAGES,
    REPLY_TIMEOUT, STAGE_STEPS, WORKERS, split,
};
use compare::work::{check_digest, churn, seed};
use goro::chan::{self, Receiver, Sender};
use goro::{JoinHandle, go};

pub fn ping_pong(round_trips: u64) -> Figures {
    let (requests, replies, server) = echo_server(0);
    go!(server);
    time_round_trips(round_trips, &requests, || replies.recv().unwrap())
}

pub fn thread_ping_pong(round_trips: u64) -> Figures {
    let (requests, replies, server) = echo_server(0);
    thread::spawn(server);
    time_round_trips(round_trips, &requests, || replies.recv().unwrap())
}

pub fn timeout(round_trips: u64) -> Figures {
    let (requests, replies, server) = echo_server(1);
    go!(server);
    time_round_trips(round_trips, &requests, || replies.recv_timeout(REPLY_TIMEOUT).unwrap())
}

/// The client's two channel ends, and a server to start that answers each number with the next.
fn echo_server(capacity: usize) -> (Sender<u64>, Receiver<u64>, impl FnOnce() + Send) {
    let (request_sender, requests) = chan::bounded::<u64>(capacity);
    let (reply_sender, replies) = chan::bounded::<u64>(capacity);
    let server = move || {
        for request in requests.iter() {
            reply_sender.send(request + 1).unwrap();
        }
    };
    (request_sender, replies, server)
}

fn time_round_trips(
    count: u64,
    requests: &Sender<u64>,
    receive_reply: impl Fn() -> u64,
) -> Figures {
    let start = Instant::now();
    for request in 0..count {
        requests.send(request).unwrap();
        assert_eq!(receive_reply(), request + 1);
    }
    vec![Figure::nanos_each(start.elapsed(), count)]
}

pub fn mpmc(messages: u64) -> Figures {
    let start = Instant::now();
    let (sender, receiver) = chan::bounded::<u64>(MPMC_CAPACITY);
    for share in split(0..messages, MPMC_SENDERS) {
        let sender = sender.clone();
        go!(move || share.for_each(|message| sender.send(message).unwrap()));
    }
    drop(sender);
    let receivers: Vec<JoinHandle<u64>> = (0..MPMC_RECEIVERS)
        .map(|_| {
            let receiver = receiver.clone();
            go!(move || receiver.iter().sum::<u64>())
        })
        .collect();
    let sum = receivers.into_iter().map(|receiver| receiver.join().unwrap()).sum();
    check_sum_below(sum, messages);
    vec![Figure::nanos_each(start.elapsed(), messages)]
}

pub fn pipeline(items: u64) -> Figures {
    let start = Instant::now();
    let mut results = start_source(items, PIPELINE_CAPACITY);
    for _ in 0..PIPELINE_STAGES {
        results = start_stage(results);
    }
    let digest = results.iter().fold(0, |digest, result| digest ^ result);
    let elapsed = start.elapsed();
    check_digest(digest, items, PIPELINE_STAGES * STAGE_STEPS);
    vec![Figure::nanos_each(elapsed, items)]
}

fn start_source(items: u64, capacity: usize) -> Receiver<u64> {
    let (sender, output) = chan::bounded(capacity);
    go!(move || (0..items).for_each(|index| sender.send(seed(index)).unwrap()));
    output
}

fn start_stage(input: Receiver<u64>) -> Receiver<u64> {
    let (sender, output) = chan::bounded(PIPELINE_CAPACITY);
    go!(move || {
        for item in input.iter() {
            sender.send(churn(item, STAGE_STEPS)).unwrap();
        }
    });
    output
}

pub fn workers(items: u64) -> Figures {
    let start = Instant::now();
    let jobs = start_source(items, 0);
    let workers: Vec<JoinHandle<u64>> = (0..WORKERS)
        .map(|_| {
            let jobs = jobs.clone();
            go!(move || jobs.iter().fold(0, |digest, job| digest ^ churn(job, JOB_STEPS)))
        })
        .collect();
    let digest = workers.into_iter().fold(0, |digest, worker| digest ^ worker.join().unwrap());
    let elapsed = start.elapsed();
    check_digest(digest, items, JOB_STEPS);
    vec![Figure::nanos_each(elapsed, items)]
}
