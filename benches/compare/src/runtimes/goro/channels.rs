//! Workloads that pass messages.

use std::thread;
use std::time::Instant;

use compare::check::check_sum_below;
use compare::figure::{Figure, Figures};
use compare::flows::{CLIENTS, Large, REQUEST_CAPACITY, SERVERS, STREAM_CAPACITY, TINY_STEPS};
use compare::shape::{MPMC_CAPACITY, MPMC_RECEIVERS, MPMC_SENDERS, REPLY_TIMEOUT, split};
use compare::work::{Job, churn, seed};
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

/// Each request brings a channel for its reply.
pub fn requests(count: u64) -> Figures {
    let job = Job::start(count, TINY_STEPS);
    let (sender, requests) = chan::bounded::<(u64, Sender<u64>)>(REQUEST_CAPACITY);
    for _ in 0..SERVERS {
        let requests = requests.clone();
        go!(move || {
            for (item, reply) in requests.iter() {
                reply.send(churn(item, TINY_STEPS)).unwrap();
            }
        });
    }
    let clients: Vec<JoinHandle<u64>> = split(0..count, CLIENTS)
        .map(|share| {
            let sender = sender.clone();
            go!(move || share.fold(0, |digest, index| {
                let (reply_sender, reply) = chan::bounded(1);
                sender.send((seed(index), reply_sender)).unwrap();
                digest ^ reply.recv_timeout(REPLY_TIMEOUT).unwrap()
            }))
        })
        .collect();
    job.finish(clients.into_iter().fold(0, |digest, client| digest ^ client.join().unwrap()))
}

pub fn large(messages: u64) -> Figures {
    let start = Instant::now();
    let (sender, receiver) = chan::bounded(STREAM_CAPACITY);
    go!(move || (0..messages).for_each(|number| sender.send(Large::new(number)).unwrap()));
    (0..messages).for_each(|number| receiver.recv().unwrap().check(number));
    vec![Figure::nanos_each(start.elapsed(), messages)]
}

pub fn from_thread(messages: u64) -> Figures {
    let start = Instant::now();
    let (sender, receiver) = chan::bounded(STREAM_CAPACITY);
    thread::spawn(move || (0..messages).for_each(|number| sender.send(number).unwrap()));
    check_sum_below(receiver.iter().sum(), messages);
    vec![Figure::nanos_each(start.elapsed(), messages)]
}

/// The future has a thread to itself, as under another runtime.
pub fn to_future(messages: u64) -> Figures {
    let start = Instant::now();
    let (sender, receiver) = chan::bounded(STREAM_CAPACITY);
    let (sum_sender, sum) = chan::bounded(1);
    let receive_all = async move {
        let mut sum = 0;
        while let Ok(number) = receiver.recv_async().await {
            sum += number;
        }
        sum_sender.send_async(sum).await.unwrap();
    };
    thread::spawn(|| goro::block_on(receive_all));
    (0..messages).for_each(|number| sender.send(number).unwrap());
    drop(sender);
    check_sum_below(sum.recv().unwrap(), messages);
    vec![Figure::nanos_each(start.elapsed(), messages)]
}
