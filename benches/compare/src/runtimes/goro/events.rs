//! Workloads that wait for several channels, or for the clock.

use std::array;
use std::time::Instant;

use compare::check::{Tally, check_sum_below};
use compare::cpu::cpu_time;
use compare::figure::{Figure, Figures};
use compare::shape::{NAPS, SELECT_CAPACITY, SELECT_SENDERS, nap_length};
use goro::sync::WaitGroup;
use goro::{chan, go, select};

pub fn selects(messages: u64) -> Figures {
    let start = Instant::now();
    // The senders kept here hold the channels open, as they are in Go.
    let channels: [_; SELECT_SENDERS] = array::from_fn(|_| chan::bounded(SELECT_CAPACITY));
    for (first, (sender, _)) in (0..).zip(&channels) {
        let (sender, share) = (sender.clone(), (first..messages).step_by(SELECT_SENDERS));
        go!(move || share.for_each(|message| sender.send(message).unwrap()));
    }
    let mut sum = 0;
    for _ in 0..messages {
        sum += select! {
            recv(channels[0].1) -> message => message.unwrap(),
            recv(channels[1].1) -> message => message.unwrap(),
            recv(channels[2].1) -> message => message.unwrap(),
            recv(channels[3].1) -> message => message.unwrap(),
        };
    }
    check_sum_below(sum, messages);
    vec![Figure::nanos_each(start.elapsed(), messages)]
}

pub fn timers(sleepers: u64) -> Figures {
    let start = cpu_time();
    let (group, finished) = (WaitGroup::new(), Tally::default());
    for sleeper in 0..sleepers {
        group.go(move || {
            (0..NAPS).for_each(|nap| goro::sleep(nap_length(sleeper, nap)));
            finished.increment();
        });
    }
    group.wait();
    finished.check(sleepers);
    vec![Figure::nanos_each(cpu_time() - start, sleepers * NAPS)]
}
