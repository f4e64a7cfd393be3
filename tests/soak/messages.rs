//! Scenarios about channels: each message arrives exactly once, in whatever way it is sent.

use std::hint::black_box;
use std::time::Duration;

use goro::chan::{self, Receiver, RecvTimeoutError, SendTimeoutError, Sender, TryRecvError};
use goro::{Builder, block_on, go, runtime, scope, select, sleep, yield_now};
use rand::RngExt;

use crate::lanes::{Dice, fork, moment};

/// Boxed, so that a sanitizer or the heap's count sees one that is lost or doubled.
type Message = Box<u32>;

fn send(channels: &[Sender<Message>; 2], number: u32, dice: &mut Dice) {
    let one = &channels[dice.random_range(0..2)];
    match dice.random_range(0..4) {
        0 => one.send(Box::new(number)).unwrap(),
        1 => block_on(one.send_async(Box::new(number))).unwrap(),
        2 => match one.send_timeout(Box::new(number), moment(dice)) {
            Err(SendTimeoutError::Timeout(back)) => one.send(back).unwrap(),
            result => result.unwrap(),
        },
        _ => select! {
            send(channels[0], Box::new(number)) -> result => result.unwrap(),
            send(channels[1], Box::new(number)) -> result => result.unwrap(),
            default(moment(dice)) => one.send(Box::new(number)).unwrap(),
        },
    }
}

/// Until `own` is disconnected. It may take from `other` too.
fn receive(own: &Receiver<Message>, other: &Receiver<Message>, dice: &mut Dice) -> Vec<u32> {
    let mut numbers = Vec::new();
    loop {
        // The inner `None` is an attempt that got nothing.
        let attempt = match dice.random_range(0..5) {
            0 => own.recv().ok().map(Some),
            1 => block_on(own.recv_async()).ok().map(Some),
            2 => match own.recv_timeout(moment(dice)) {
                Err(RecvTimeoutError::Disconnected) => None,
                result => Some(result.ok()),
            },
            3 => match own.try_recv() {
                Err(TryRecvError::Disconnected) => None,
                result => Some(result.ok()),
            },
            _ => select! {
                recv(own) -> result => result.ok().map(Some),
                recv(other) -> result => Some(result.ok()),
                recv(chan::after(moment(dice))) -> _ => Some(None),
            },
        };
        match attempt {
            Some(message) => numbers.extend(message.map(|number| *number)),
            None => return numbers,
        }
    }
}

pub fn channels(dice: &mut Dice) {
    let [(first_in, first_out), (second_in, second_out)] =
        [(); 2].map(|()| match dice.random_range(0..5) {
            4 => chan::unbounded(),
            capacity => chan::bounded(capacity * capacity),
        });
    let (inlets, outlets) = ([first_in, second_in], [first_out, second_out]);
    let (senders, each) = (dice.random_range(1..6), dice.random_range(1..100));
    let mut received: Vec<u32> = scope(|scope| {
        for sender in 0..senders {
            let (inlets, mut dice) = (inlets.clone(), fork(dice));
            go!(scope, move || (0..each).for_each(|n| send(&inlets, sender * each + n, &mut dice)));
        }
        drop(inlets);
        let receivers: Vec<_> = (0..dice.random_range(2..6))
            .map(|index| {
                let (outlets, mut dice) = (&outlets, fork(dice));
                go!(scope, move || receive(&outlets[index % 2], &outlets[1 - index % 2], &mut dice))
            })
            .collect();
        receivers.into_iter().flat_map(|receiver| receiver.join().unwrap()).collect()
    });
    received.sort_unstable();
    assert!(received.into_iter().eq(0..senders * each));
}

/// Wakers race with the packer, and every stack comes back as it was.
pub fn packing(dice: &mut Dice) {
    let (requests, inbox) = chan::bounded::<Message>(0);
    let (outbox, replies) = chan::bounded::<Message>(0);
    let count = dice.random_range(1..40);
    let workers: Vec<_> = (0..count)
        .map(|index| {
            let (inbox, outbox, nap) = (inbox.clone(), outbox.clone(), moment(dice));
            let work = move || {
                let frame = black_box([index; 100]);
                sleep(nap);
                let message = match index % 3 {
                    0 => inbox.recv().unwrap(),
                    1 => inbox.recv_timeout(Duration::from_secs(3600)).unwrap(),
                    _ => select! {
                        recv(inbox) -> result => result.unwrap(),
                        recv(chan::never::<()>()) -> _ => unreachable!(),
                    },
                };
                outbox.send(message).unwrap();
                assert_eq!(black_box(&frame), &[index; 100]);
            };
            // SAFETY: it lends its stack to nobody.
            unsafe { Builder::new().pack_when_idle() }.spawn(work).unwrap()
        })
        .collect();
    let packer = go!(|| (0..3).for_each(|_| (yield_now(), runtime::trim()).0));
    sleep(moment(dice));
    (0..count).for_each(|number| requests.send(Box::new(number)).unwrap());
    let sum: u32 = replies.iter().take(count as usize).map(|number| *number).sum();
    assert_eq!(sum, (0..count).sum());
    workers.into_iter().chain([packer]).for_each(|goroutine| goroutine.join().unwrap());
}
