//! Workloads that pass messages.

use std::ops::{Add, BitXor};
use std::pin::pin;
use std::thread;
use std::time::Instant;

use compare::check::check_sum_below;
use compare::figure::{Figure, Figures};
use compare::flows::{CLIENTS, Large, REQUEST_CAPACITY, SERVERS, STREAM_CAPACITY, TINY_STEPS};
use compare::shape::{MPMC_CAPACITY, MPMC_RECEIVERS, MPMC_SENDERS, REPLY_TIMEOUT, split};
use compare::work::{Job, churn, seed};
use kanal::{AsyncReceiver, AsyncSender};
use tokio::runtime::Builder;
use tokio::sync::{mpsc, oneshot};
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

pub async fn fold_messages(receiver: AsyncReceiver<u64>, fold: impl Fn(u64, u64) -> u64) -> u64 {
    let mut folded = 0;
    while let Ok(message) = receiver.recv().await {
        folded = fold(folded, message);
    }
    folded
}

pub async fn requests(count: u64) -> Figures {
    let job = Job::start(count, TINY_STEPS);
    let (sender, requests) = kanal::bounded_async::<(u64, oneshot::Sender<u64>)>(REQUEST_CAPACITY);
    for _ in 0..SERVERS {
        let requests = requests.clone();
        tokio::spawn(async move {
            while let Ok((item, reply)) = requests.recv().await {
                reply.send(churn(item, TINY_STEPS)).unwrap();
            }
        });
    }
    let clients = split(0..count, CLIENTS).map(|share| {
        let sender = sender.clone();
        tokio::spawn(async move {
            let mut digest = 0;
            for index in share {
                let (reply_sender, reply) = oneshot::channel();
                sender.send((seed(index), reply_sender)).await.unwrap();
                digest ^= time::timeout(REPLY_TIMEOUT, reply).await.unwrap().unwrap();
            }
            digest
        })
    });
    job.finish(combine_results(clients.collect(), u64::bitxor).await)
}

pub async fn large(messages: u64) -> Figures {
    let start = Instant::now();
    let (sender, receiver) = kanal::bounded_async(STREAM_CAPACITY);
    tokio::spawn(async move {
        for number in 0..messages {
            sender.send(Large::new(number)).await.unwrap();
        }
    });
    for number in 0..messages {
        receiver.recv().await.unwrap().check(number);
    }
    vec![Figure::nanos_each(start.elapsed(), messages)]
}

pub async fn from_thread(messages: u64) -> Figures {
    let start = Instant::now();
    let (sender, receiver) = kanal::bounded(STREAM_CAPACITY);
    thread::spawn(move || (0..messages).for_each(|number| sender.send(number).unwrap()));
    check_sum_below(fold_messages(receiver.to_async(), u64::add).await, messages);
    vec![Figure::nanos_each(start.elapsed(), messages)]
}

pub async fn to_future(messages: u64) -> Figures {
    let start = Instant::now();
    let (sender, receiver) = kanal::bounded_async(STREAM_CAPACITY);
    let (sum_sender, sum) = oneshot::channel();
    thread::spawn(move || {
        let other_runtime = Builder::new_current_thread().build().unwrap();
        sum_sender.send(other_runtime.block_on(fold_messages(receiver, u64::add))).unwrap();
    });
    for number in 0..messages {
        sender.send(number).await.unwrap();
    }
    drop(sender);
    check_sum_below(sum.await.unwrap(), messages);
    vec![Figure::nanos_each(start.elapsed(), messages)]
}
