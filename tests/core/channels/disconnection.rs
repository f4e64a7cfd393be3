//! Closing, and losing the last of either end.

use goro::chan::{
    RecvError, RecvTimeoutError, SendError, SendTimeoutError, Sender, TryRecvError, TrySendError,
};

use super::{Case, Flavour, for_each_case, for_each_flavour};
use crate::fixtures::{AN_HOUR, as_thread_and_goroutine, in_strict_turns, start_until_it_waits};

#[track_caller]
fn assert_every_send_fails(sender: &Sender<usize>) {
    assert_eq!(sender.send(1), Err(SendError(1)));
    assert_eq!(sender.try_send(2), Err(TrySendError::Disconnected(2)));
    assert_eq!(sender.send_timeout(3, AN_HOUR), Err(SendTimeoutError::Disconnected(3)));
}

#[test]
fn the_buffer_outlives_the_last_sender() {
    for_each_flavour(|flavour| {
        as_thread_and_goroutine(|| {
            let (sender, receiver) = flavour.filled();
            drop(sender);
            assert!(receiver.iter().eq(0..flavour.room()));
            assert_eq!(receiver.recv(), Err(RecvError));
            assert_eq!(receiver.try_recv(), Err(TryRecvError::Disconnected));
            assert_eq!(receiver.recv_timeout(AN_HOUR), Err(RecvTimeoutError::Disconnected));
        });
    });
}

#[test]
fn sends_fail_without_a_receiver() {
    for_each_flavour(|flavour| {
        as_thread_and_goroutine(|| {
            let (sender, receiver) = flavour.filled();
            drop(receiver);
            assert_every_send_fails(&sender);
            assert!(!sender.close());
        });
    });
}

#[test]
fn close_stops_every_sender_and_keeps_the_buffer() {
    for_each_flavour(|flavour| {
        as_thread_and_goroutine(|| {
            let (sender, receiver) = flavour.filled();
            assert!(sender.clone().close());
            assert!(!sender.close());
            assert_every_send_fails(&sender.clone());
            assert!(receiver.iter().eq(0..flavour.room()));
        });
    });
}

#[test]
fn one_clone_of_each_end_keeps_the_channel_connected() {
    for_each_flavour(|flavour| {
        let (sender, receiver) = flavour.channel().clone();
        let sending = goro::go!(move || sender.send(7));
        assert_eq!(receiver.recv(), Ok(7));
        assert_eq!(sending.join().unwrap(), Ok(()));
    });
}

#[test]
fn disconnecting_wakes_every_waiting_receiver() {
    in_strict_turns(|| {
        for flavour in Flavour::ALL {
            for closes in [false, true] {
                let (sender, receiver) = flavour.channel::<()>();
                // More than a processor's queue holds.
                let waiting = [(); 300].map(|()| {
                    let receiver = receiver.clone();
                    start_until_it_waits(move || receiver.recv_timeout(AN_HOUR))
                });
                let _kept_if_closed = (closes && sender.close()).then_some(sender);
                for handle in waiting {
                    assert_eq!(handle.join().unwrap(), Err(RecvTimeoutError::Disconnected));
                }
            }
        }
    });
}

#[test]
fn disconnecting_gives_every_waiting_sender_its_message_back() {
    in_strict_turns(|| {
        for flavour in Flavour::bounded() {
            for closes in [false, true] {
                let (sender, receiver) = flavour.filled();
                let waiting = [71, 72, 73].map(|number| {
                    let sender = sender.clone();
                    start_until_it_waits(move || sender.send(number))
                });
                let kept_if_closed = (closes && sender.close()).then_some(receiver);
                let results = waiting.map(|handle| handle.join().unwrap());
                assert_eq!(results, [71, 72, 73].map(|number| Err(SendError(number))));
                if let Some(receiver) = kept_if_closed {
                    assert!(receiver.iter().eq(0..flavour.room()));
                }
            }
        }
    });
}

#[test]
fn a_close_amid_traffic_delivers_exactly_the_sends_that_succeeded() {
    for_each_case(|Case { flavour, sending, receiving }| {
        let (sender, receiver) = flavour.channel();
        let senders = [0, 1000, 2000].map(|first| {
            let sender = sender.clone();
            let numbers = (first..first + 1000).take_while(move |&next| sender.send(next).is_ok());
            sending.start(|| Vec::from_iter(numbers))
        });
        let received = receiving.start(move || {
            let mut received: Vec<_> = receiver.iter().take(50).collect();
            sender.close();
            received.extend(&receiver);
            received.sort_unstable();
            received
        });
        assert_eq!(received.finish(), senders.map(|sent| sent.finish()).concat());
    });
}

#[test]
fn the_last_receiver_leaving_amid_traffic_stops_the_sender() {
    for_each_case(|Case { flavour, sending, receiving }| {
        let (sender, receiver) = flavour.channel();
        let refused = sending.start(move || {
            (0..).try_for_each(|number| sender.send(number).map(|()| goro::yield_now()))
        });
        assert!(receiving.start(|| receiver.into_iter().take(20).eq(0..20)).finish());
        assert!(refused.finish().unwrap_err().into_inner() >= 20);
    });
}
