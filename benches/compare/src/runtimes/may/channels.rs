//! Workloads that pass messages.
//!
//! may's channels are all unbounded. With one message in flight, that makes no difference.

use std::sync::Arc;
use std::thread;
use std::time::Instant;

use compare::check::check_sum_below;
use compare::figure::{Figure, Figures};
use compare::shape::{MPMC_CAPACITY, MPMC_RECEIVERS, MPMC_SENDERS, REPLY_TIMEOUT, split};
use may::coroutine::JoinHandle;
use may::go;
use may::sync::{Semphore, mpmc, mpsc, spsc};

pub fn ping_pong(round_trips: u64) -> Figures {
    let (requests, replies, server) = echo_server();
    go!(server);
    time_round_trips(round_trips, &requests, || replies.recv().unwrap())
}

pub fn thread_ping_pong(round_trips: u64) -> Figures {
    let (requests, replies, server) = echo_server();
    thread::spawn(server);
    time_round_trips(round_trips, &requests, || replies.recv().unwrap())
}

pub fn timeout(round_trips: u64) -> Figures {
    let (request_sender, requests) = spsc::channel();
    // The faster `spsc` has no receive with a timeout.
    let (reply_sender, replies) = mpsc::channel();
    go!(move || serve(&requests, |reply| reply_sender.send(reply).unwrap()));
    time_round_trips(round_trips, &request_sender, || replies.recv_timeout(REPLY_TIMEOUT).unwrap())
}

/// The client's two channel ends, and a server to start.
fn echo_server() -> (spsc::Sender<u64>, spsc::Receiver<u64>, impl FnOnce() + Send) {
    let (request_sender, requests) = spsc::channel();
    let (reply_sender, replies) = spsc::channel();
    let server = move || serve(&requests, |reply| reply_sender.send(reply).unwrap());
    (request_sender, replies, server)
}

fn serve(requests: &spsc::Receiver<u64>, send_reply: impl Fn(u64)) {
    for request in requests.iter() {
        send_reply(request + 1);
    }
}

fn time_round_trips(
    count: u64,
    requests: &spsc::Sender<u64>,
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
    let (sender, receiver) = mpmc::channel::<u64>();
    // Supplies the bound that the channel lacks.
    let free_slots = Arc::new(Semphore::new(MPMC_CAPACITY));
    for share in split(0..messages, MPMC_SENDERS) {
        let (sender, free_slots) = (sender.clone(), free_slots.clone());
        go!(move || {
            for message in share {
                free_slots.wait();
                sender.send(message).unwrap();
            }
        });
    }
    drop(sender);
    let receivers: Vec<JoinHandle<u64>> = (0..MPMC_RECEIVERS)
        .map(|_| {
            let (receiver, free_slots) = (receiver.clone(), free_slots.clone());
            go!(move || receiver.iter().inspect(|_| free_slots.post()).sum::<u64>())
        })
        .collect();
    let sum = receivers.into_iter().map(|receiver| receiver.join().unwrap()).sum();
    check_sum_below(sum, messages);
    vec![Figure::nanos_each(start.elapsed(), messages)]
}
