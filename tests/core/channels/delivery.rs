//! Every message arrives once, and in order.

use goro::chan::{self, TryRecvError, TrySendError};

use super::{Case, Flavour, for_each_case, for_each_flavour};
use crate::fixtures::{A_MOMENT, in_strict_turns, start_until_it_waits};
use crate::support::with_procs;

#[test]
fn one_senders_messages_keep_their_order() {
    for_each_case(|Case { flavour, sending, receiving }| {
        let (sender, receiver) = flavour.channel();
        let received = receiving.start(|| Vec::from_iter(receiver));
        sending.start(move || (0..300).for_each(|number| sender.send(number).unwrap())).finish();
        assert_eq!(received.finish(), Vec::from_iter(0..300));
    });
}

#[test]
fn among_many_senders_and_receivers_each_message_arrives_once() {
    const SENDERS: usize = 4;
    const EACH: usize = 150;
    for_each_case(|Case { flavour, sending, receiving }| {
        let (sender, receiver) = flavour.channel();
        for origin in 0..SENDERS {
            let sender = sender.clone();
            sending.start(move || (0..EACH).try_for_each(|number| sender.send((origin, number))));
        }
        drop(sender);
        let shares = [(); 3].map(|()| {
            let receiver = receiver.clone();
            receiving.start(|| Vec::from_iter(receiver))
        });
        let shares = shares.map(|share| share.finish());
        for origin in 0..SENDERS {
            let mut numbers = Vec::new();
            for share in &shares {
                let from_origin = share.iter().filter(|message| message.0 == origin);
                assert!(from_origin.clone().is_sorted());
                numbers.extend(from_origin.map(|message| message.1));
            }
            numbers.sort_unstable();
            assert_eq!(numbers, Vec::from_iter(0..EACH));
        }
    });
}

#[test]
fn a_request_always_gets_its_own_reply() {
    for_each_case(|Case { flavour, sending, receiving }| {
        let ((ask, requests), (answer, replies)) = (flavour.channel(), flavour.channel());
        receiving.start(move || requests.iter().try_for_each(|number: i32| answer.send(-number)));
        let client = sending.start(move || {
            for number in 0..100 {
                ask.send(number).unwrap();
                assert_eq!(replies.recv(), Ok(-number));
            }
        });
        client.finish();
    });
}

#[test]
fn the_buffer_holds_exactly_its_capacity() {
    for_each_flavour(|flavour| {
        let (sender, receiver) = flavour.filled();
        assert_eq!([sender.capacity(), receiver.capacity()], [flavour.0; 2]);
        assert_eq!([sender.len(), receiver.len()], [flavour.room(); 2]);
        assert_eq!([sender.is_full(), receiver.is_full()], [flavour.0.is_some(); 2]);
        if flavour.0.is_some() {
            assert_eq!(sender.try_send(77), Err(TrySendError::Full(77)));
        }
        assert!(receiver.try_iter().eq(0..flavour.room()));
        assert_eq!(receiver.try_recv(), Err(TryRecvError::Empty));
        assert!(sender.is_empty() && receiver.is_empty());
    });
}

#[test]
fn clones_belong_to_the_same_channel() {
    for_each_flavour(|flavour| {
        let [(sender, receiver), other] = [(); 2].map(|()| flavour.channel::<()>());
        assert!(sender.same_channel(&sender.clone()) && receiver.same_channel(&receiver.clone()));
        assert!(!sender.same_channel(&other.0) && !receiver.same_channel(&other.1));
    });
}

#[test]
fn a_huge_capacity_takes_no_memory_in_advance() {
    with_procs(&[1], || {
        let (sender, receiver) = chan::bounded(usize::MAX / 2);
        sender.send([7u64; 8]).unwrap();
        assert_eq!(receiver.recv(), Ok([7; 8]));
    });
}

#[test]
fn waiting_receivers_are_served_in_order_of_arrival() {
    in_strict_turns(|| {
        for flavour in Flavour::ALL {
            let (sender, receiver) = flavour.channel();
            let waiting = [(); 10].map(|()| {
                let receiver = receiver.clone();
                start_until_it_waits(move || receiver.recv().unwrap())
            });
            (0..10).for_each(|number| sender.try_send(number).unwrap());
            assert_eq!(receiver.try_recv(), Err(TryRecvError::Empty), "a latecomer gets none");
            assert!(waiting.into_iter().map(|handle| handle.join().unwrap()).eq(0..10));
        }
    });
}

#[test]
fn waiting_senders_are_served_in_order_of_arrival() {
    in_strict_turns(|| {
        for flavour in Flavour::bounded() {
            let (sender, receiver) = flavour.filled();
            let total = flavour.room() + 10;
            for number in flavour.room()..total {
                let sender = sender.clone();
                start_until_it_waits(move || sender.send(number));
            }
            assert_eq!(receiver.try_recv(), Ok(0));
            assert_eq!(sender.try_send(77), Err(TrySendError::Full(77)), "a latecomer waits");
            assert!(receiver.try_iter().eq(1..total), "{flavour:?}");
        }
    });
}

#[test]
fn a_rendezvous_send_returns_only_once_received() {
    in_strict_turns(|| {
        let (sender, receiver) = chan::bounded(0);
        let sending = start_until_it_waits(move || sender.send(7));
        goro::sleep(A_MOMENT);
        assert!(!sending.is_finished() && receiver.is_empty());
        assert_eq!(receiver.recv(), Ok(7));
        assert_eq!(sending.join().unwrap(), Ok(()));
    });
}
