//! Workloads that wait for several channels, or for the clock.

use std::array;
use std::time::Instant;

use compare::check::{Tally, check_sum_below};
use compare::cpu::cpu_time;
use compare::figure::{Figure, Figures};
use compare::shape::{NAPS, SELECT_CAPACITY, SELECT_SENDERS, nap_length};
use tokio::sync::mpsc;
use tokio::{select, time};

use crate::waiting::Countdown;

pub async fn selects(messages: u64) -> Figures {
    let start = Instant::now();
    // The senders kept here hold the channels open, as they are in Go.
    let mut channels: [_; SELECT_SENDERS] = array::from_fn(|_| mpsc::channel(SELECT_CAPACITY));
    for (first, (sender, _)) in (0..).zip(&channels) {
        let sender = sender.clone();
        tokio::spawn(async move {
            for message in (first..messages).step_by(SELECT_SENDERS) {
                sender.send(message).await.unwrap();
            }
        });
    }
    let [(_, first), (_, second), (_, third), (_, fourth)] = &mut channels;
    let mut sum = 0;
    for _ in 0..messages {
        sum += select! {
            message = first.recv() => message.unwrap(),
            message = second.recv() => message.unwrap(),
            message = third.recv() => message.unwrap(),
            message = fourth.recv() => message.unwrap(),
        };
    }
    check_sum_below(sum, messages);
    vec![Figure::nanos_each(start.elapsed(), messages)]
}

pub async fn timers(sleepers: u64) -> Figures {
    let start = cpu_time();
    let (countdown, finished) = (Countdown::leak(sleepers), Tally::default());
    for sleeper in 0..sleepers {
        tokio::spawn(async move {
            for nap in 0..NAPS {
                time::sleep(nap_length(sleeper, nap)).await;
            }
            finished.increment();
            countdown.done();
        });
    }
    countdown.wait().await;
    finished.check(sleepers);
    vec![Figure::nanos_each(cpu_time() - start, sleepers * NAPS)]
}
