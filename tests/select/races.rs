//! Selects against each other, against plain calls and against the clock.

use std::time::Duration;

use goro::chan::{self, Receiver, Sender};
use goro::{block_on, select, select_biased};

use crate::fixtures::{A_MOMENT, Caller, as_thread_and_goroutine};
use crate::support::on_each_procs;

const INSTANT: Duration = Duration::from_micros(3);

/// Returns whether it was sent.
fn send_somehow([left, right]: &[Sender<u32>; 2], message: u32, way: u32) -> bool {
    match way % 5 {
        0 => select!(send(left, message) -> _ => true, send(right, message) -> _ => true),
        1 => select!(send(right, message) -> _ => true, default(INSTANT) => false),
        2 => select!(send(left, message) -> _ => true, default => false),
        3 => block_on(right.send_async(message)).is_ok(),
        _ => left.send_timeout(message, INSTANT).is_ok(),
    }
}

/// Fails once the channels are closed.
fn receive_somehow(
    [left, right]: &[Receiver<u32>; 2],
    way: u32,
) -> Result<Option<u32>, chan::RecvError> {
    match way % 4 {
        0 => {
            select!(recv(left) -> message => message.map(Some), recv(right) -> message => message.map(Some))
        }
        1 => select!(recv(left) -> message => message.map(Some), default(INSTANT) => Ok(None)),
        2 => select! {
            recv(right) -> message => message.map(Some),
            recv(chan::after(INSTANT)) -> _ => Ok(None),
        },
        _ => Ok(right.try_recv().ok()),
    }
}

#[test]
fn no_message_is_lost_or_repeated_among_arms_and_timeouts() {
    const EACH: u32 = 1500;
    on_each_procs(|| {
        for capacities in [[0, 0], [0, 1], [1, 3]] {
            let channels = capacities.map(chan::bounded);
            let callers = || [Caller::Goroutine, Caller::Thread, Caller::Goroutine].into_iter();
            let receiving = Vec::from_iter(callers().map(|caller| {
                let receivers = channels.each_ref().map(|(_, receiver)| receiver.clone());
                caller.start(move || {
                    let attempts = (0..).map_while(|way| receive_somehow(&receivers, way).ok());
                    Vec::from_iter(attempts.flatten())
                })
            }));
            let sending = Vec::from_iter(callers().zip(0..).map(|(caller, index)| {
                let senders = channels.each_ref().map(|(sender, _)| sender.clone());
                let messages = index * EACH..(index + 1) * EACH;
                caller.start(move || {
                    Vec::from_iter(
                        messages.filter(|&message| send_somehow(&senders, message, message)),
                    )
                })
            }));
            let sent = Vec::from_iter(sending.into_iter().flat_map(|sender| sender.finish()));
            let receivers = channels.map(|(_, receiver)| receiver);
            let mut received = Vec::from_iter(receiving.into_iter().flat_map(|one| one.finish()));
            received.extend(receivers.into_iter().flatten());
            received.sort_unstable();
            assert!(sent.len() as u32 >= EACH);
            assert_eq!(sent, received, "with capacities {capacities:?}");
        }
    });
}

#[test]
fn selects_that_both_send_and_receive_always_meet() {
    on_each_procs(|| {
        for caller in Caller::BOTH {
            let (sender, receiver) = chan::bounded(0);
            let parties = [(Caller::Goroutine, 0), (caller, 1)].map(|(caller, name)| {
                let (sender, receiver) = (sender.clone(), receiver.clone());
                let has_sent = move || {
                    select_biased! {
                        send(sender, name) -> sent => sent.is_ok(),
                        recv(receiver) -> from => from.unwrap() == name,
                    }
                };
                caller.start(move || Vec::from_iter((0..3000).map(|_| has_sent())))
            });
            let [first, second] = parties.map(|party| party.finish());
            assert!(first.iter().zip(second).all(|(first, second)| *first != second));
        }
    });
}

#[test]
fn a_select_does_not_meet_itself() {
    on_each_procs(|| {
        as_thread_and_goroutine(|| {
            let (sender, receiver) = chan::bounded(0);
            select! {
                send(sender, ()) -> _ => panic!("it sent to itself"),
                recv(receiver) -> _ => panic!("it received from itself"),
                default(A_MOMENT) => assert!(receiver.try_recv().is_err()),
            }
        });
    });
}
