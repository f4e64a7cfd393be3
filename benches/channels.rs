//! Channels of each flavour.
//!
//!     cargo bench --bench channels [--features asm-switch]
//!
//! `GOMAXPROCS` applies.

mod support;

use std::hint::black_box;
use std::time::Duration;

use criterion::Criterion;
use goro::chan::{self, Receiver, Sender};
use goro::go;

use support::{bench, time, time_shared};

type Flavour = (&'static str, fn() -> (Sender<u64>, Receiver<u64>));

const RENDEZVOUS: Flavour = ("rendezvous", || chan::bounded(0));
const BOUNDED: Flavour = ("bounded", || chan::bounded(128));
const UNBOUNDED: Flavour = ("unbounded", chan::unbounded);

/// A send and a receive, with no waiting.
fn uncontended(criterion: &mut Criterion) {
    for (name, channel) in [BOUNDED, UNBOUNDED] {
        bench(criterion, &format!("uncontended/{name}"), |messages| {
            let (sender, receiver) = channel();
            time(|| {
                for message in 0..messages {
                    sender.send(message).unwrap();
                    black_box(receiver.recv().unwrap());
                }
            })
        });
    }
}

fn time_round_trips(trips: u64, receive: impl Fn(&Receiver<u64>) -> u64) -> Duration {
    let ((ping, pings), (pong, pongs)) = (chan::bounded(0), chan::bounded(0));
    go!(move || pings.iter().try_for_each(|message| pong.send(message)));
    time(|| {
        for message in 0..trips {
            ping.send(message).unwrap();
            black_box(receive(&pongs));
        }
    })
}

/// A round trip between two goroutines.
fn ping_pong(criterion: &mut Criterion) {
    bench(criterion, "ping-pong/plain", |trips| {
        time_round_trips(trips, |pongs| pongs.recv().unwrap())
    });
    bench(criterion, "ping-pong/with a timeout", |trips| {
        time_round_trips(trips, |pongs| pongs.recv_timeout(Duration::from_secs(3600)).unwrap())
    });
}

/// One message, between as many senders as receivers.
fn streams(criterion: &mut Criterion) {
    for (name, channel) in [RENDEZVOUS, BOUNDED, UNBOUNDED] {
        for pairs in [1, 4] {
            bench(criterion, &format!("{pairs} to {pairs}/{name}"), |messages| {
                let (sender, receiver) = channel();
                let send = move |share| (0..share).for_each(|number| sender.send(number).unwrap());
                let receive = move |_| _ = black_box(receiver.iter().count());
                time(|| {
                    go!(move || time_shared(messages, pairs, send));
                    time_shared(messages, pairs, receive);
                })
            });
        }
    }
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    for topic in [uncontended, ping_pong, streams] {
        topic(&mut criterion);
    }
    criterion.final_summary();
}
