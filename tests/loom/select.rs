//! Select on real channels: exactly one arm takes effect, and no message or wake-up is lost.

use std::rc::Rc;

use crate::chan::arm;
use crate::chan::channel::{Channel, Patience};
use crate::chan::select::arm::{Goal, Operation};
use crate::chan::select::choose::{Order, choose};
use crate::sys::clock::Time;
use crate::{check, spawn};

type Pair = [Channel<u32>; 2];

const SOON: Patience<'_> =
    Patience::Until(crate::sched::Limit { deadline: Time::SOON, cancellation: None });

fn pair(capacity: usize) -> Rc<Pair> {
    Rc::new([Channel::new(capacity), Channel::new(capacity)])
}

/// Biased, because a model has to repeat itself.
fn select(arms: &mut [&dyn Operation], deadline: Time) -> Option<usize> {
    choose(arms, Order::Biased, Goal::Completion, Some(deadline))
}

fn receive_either(channels: &Pair, deadline: Time) -> Option<u32> {
    let arms = channels.each_ref().map(arm::<_, false>);
    let chosen = select(&mut [&arms[0], &arms[1]], deadline)?;
    assert!(!arms[1 - chosen].is_chosen());
    arms[chosen].received().ok()
}

/// Without a message it gives its permit back.
fn send_lazily(channel: &Channel<u32>, message: Option<u32>, deadline: Time) -> Option<()> {
    let arm = arm::<_, true>(channel);
    select(&mut [&arm], deadline)?;
    arm.permit().send(message?).ok()
}

#[test]
fn of_two_senders_only_one_reaches_a_select() {
    check(2, || {
        let channels = pair(0);
        let senders = [0, 1].map(|index| {
            spawn(&channels, move |channels| {
                channels[index].send(index as u32, Patience::ENDLESS).is_ok()
            })
        });
        let received = receive_either(&channels, Time::NEVER).unwrap();
        channels[1 - received as usize].close();
        assert_eq!(senders.map(|sender| sender.join().unwrap()), [received == 0, received == 1]);
    });
}

#[test]
fn a_message_that_races_with_a_timeout_arrives_once_or_stays() {
    for capacity in [0, 1] {
        check(3, move || {
            let channels = pair(capacity);
            let sender = spawn(&channels, |channels| channels[0].send(7, SOON).is_ok());
            let received = receive_either(&channels, Time::SOON);
            let was_sent = sender.join().unwrap();
            let left_over = channels[0].recv(Patience::None).ok();
            assert_eq!(received.xor(left_over), was_sent.then_some(7));
        });
    }
}

#[test]
fn two_selects_meet_on_exactly_one_of_two_channels() {
    /// Returns what it received, if it did not send.
    fn trade(channels: &Pair, own: usize) -> Option<u32> {
        let (send, receive) = (arm::<_, true>(&channels[own]), arm::<_, false>(&channels[1 - own]));
        match select(&mut [&send, &receive], Time::NEVER).unwrap() {
            0 => send.permit().send(own as u32).map(|()| None).unwrap(),
            _ => Some(receive.received().unwrap()),
        }
    }
    check(3, || {
        let channels = pair(0);
        let other = spawn(&channels, |channels| trade(channels, 1));
        let outcomes = (trade(&channels, 0), other.join().unwrap());
        assert!(matches!(outcomes, (Some(1), None) | (None, Some(0))));
    });
}

#[test]
fn two_selects_that_can_both_time_out_agree() {
    check(3, || {
        let channels = pair(0);
        let sender = spawn(&channels, |channels| send_lazily(&channels[0], Some(7), Time::SOON));
        assert_eq!(receive_either(&channels, Time::SOON), sender.join().unwrap().map(|()| 7));
    });
}

#[test]
fn a_receiver_goes_on_waiting_after_a_permit_is_given_back() {
    for (capacity, selects) in [(0, false), (0, true), (1, true)] {
        check(3, move || {
            let channels = pair(capacity);
            let sender = spawn(&channels, |channels| {
                [None, Some(7)].map(|message| send_lazily(&channels[0], message, Time::NEVER))
            });
            let received = match selects {
                true => receive_either(&channels, Time::NEVER),
                false => channels[0].recv(Patience::ENDLESS).ok(),
            };
            assert_eq!((received, sender.join().unwrap()), (Some(7), [None, Some(())]));
        });
    }
}

#[test]
fn room_that_is_given_back_reaches_a_waiting_sender_and_receiver() {
    check(2, || {
        let channels = pair(1);
        let permit = arm::<_, true>(&channels[0]);
        select(&mut [&permit], Time::NEVER).unwrap();
        let sender = spawn(&channels, |channels| send_lazily(&channels[0], Some(7), Time::NEVER));
        let receiver = spawn(&channels, |channels| channels[0].recv(Patience::ENDLESS));
        drop(permit.permit());
        assert_eq!((sender.join().unwrap(), receiver.join().unwrap()), (Some(()), Ok(7)));
    });
}

#[test]
fn closing_and_sending_both_end_a_wait_for_readiness() {
    for closes in [false, true] {
        check(3, move || {
            let channels = pair(0);
            let other = spawn(&channels, move |channels| match closes {
                true => channels[0].close(),
                false => send_lazily(&channels[0], Some(7), Time::NEVER).is_some(),
            });
            let arms = channels.each_ref().map(arm::<_, false>);
            let arms: &mut [&dyn Operation] = &mut [&arms[0], &arms[1]];
            assert_eq!(choose(arms, Order::Biased, Goal::Readiness, Some(Time::NEVER)), Some(0));
            assert_eq!(channels[0].recv(Patience::None).ok(), (!closes).then_some(7));
            assert!(other.join().unwrap());
        });
    }
}
