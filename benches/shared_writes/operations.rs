//! What is counted. Each function does about `count` operations, and shares nothing with other calls.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use goro::sync::WaitGroup;
use goro::{chan, go, select};

type Operation = (&'static str, fn(u64));

pub const ALL: [Operation; 10] = [
    ("control: a static counter, once in 1,000 yields", control),
    ("spawn, finish and join, one at a time", |count| spawn(count, 1)),
    ("the same, 100 at a time", |count| spawn(count, 100)),
    ("the same, 10,000 at a time", |count| spawn(count, 10_000)),
    ("yield, among 100", |count| in_crowd(count, 100, goro::yield_now)),
    ("yield, among 2,000", |count| in_crowd(count, 2_000, goro::yield_now)),
    ("park and wake", |count| round_trips(count, |replies| replies.recv().unwrap())),
    ("the same, with a timeout", |count| {
        round_trips(count, |replies| replies.recv_timeout(Duration::from_secs(60)).unwrap());
    }),
    ("the same, in a select", |count| {
        let never = chan::never::<()>();
        round_trips(count, |replies| {
            select! { recv(replies) -> reply => reply.unwrap(), recv(never) -> _ => unreachable!() }
        });
    }),
    ("sleep, among 2,000", |count| {
        in_crowd(count, 2_000, || goro::sleep(Duration::from_millis(1)))
    }),
];

/// Shows that the method finds what is there.
fn control(count: u64) {
    static COUNTER: AtomicU64 = AtomicU64::new(0);
    for _ in 0..count / 1000 {
        (0..1000).for_each(|_| goro::yield_now());
        COUNTER.fetch_add(1, Relaxed);
    }
}

fn spawn(count: u64, at_a_time: u64) {
    let mut goroutines = Vec::new();
    for _ in 0..count / at_a_time {
        goroutines.extend((0..at_a_time).map(|_| go!(|| ())));
        goroutines.drain(..).for_each(|goroutine| goroutine.join().unwrap());
    }
}

fn in_crowd(count: u64, size: u64, operation: fn()) {
    let group = WaitGroup::new();
    (0..size).for_each(|_| drop(group.go(move || (0..count / size).for_each(|_| operation()))));
    group.wait();
}

fn round_trips(count: u64, receive: impl Fn(&chan::Receiver<()>)) {
    let ((requests, inbox), (outbox, replies)) = (chan::bounded(0), chan::bounded(0));
    go!(move || inbox.iter().for_each(|()| outbox.send(()).unwrap()));
    for _ in 0..count {
        requests.send(()).unwrap();
        receive(&replies);
    }
}
