//! Messages of awkward types, and who drops them.

use std::fmt::Debug;
use std::panic::{self, AssertUnwindSafe};
use std::time::Duration;

use goro::chan::{self, Sender};

use super::{Case, for_each_case, for_each_flavour};
use crate::fixtures::{Drops, OnDrop, as_thread_and_goroutine, panic_text};
use crate::support::on_each_procs;

fn assert_carries<T: Debug + PartialEq + Send + 'static>(case: Case, message: fn(u8) -> T) {
    let (sender, receiver) = case.flavour.channel();
    case.sending.start(move || (0..30).try_for_each(|number| sender.send(message(number))));
    let received = case.receiving.start(|| Vec::from_iter(receiver)).finish();
    assert_eq!(received, Vec::from_iter((0..30).map(message)));
}

#[test]
fn messages_may_be_empty_large_or_over_aligned() {
    #[derive(Debug, PartialEq)]
    #[repr(align(256))]
    struct Aligned(u8);
    for_each_case(|case| {
        assert_carries(case, |_| ());
        assert_carries(case, |number| [number; 5000]);
        assert_carries(case, Aligned);
        // Must not be taken for the absence of a message.
        assert_carries(case, |_| None::<Box<u8>>);
    });
}

#[test]
fn empty_messages_count_against_the_capacity() {
    for_each_flavour(|flavour| {
        let (sender, receiver) = flavour.channel();
        let accepted = (0..100).take_while(|_| sender.try_send(()).is_ok()).count();
        assert_eq!([accepted, receiver.try_iter().count()], [flavour.room(); 2]);
    });
}

#[test]
fn an_unbounded_channel_keeps_its_order_through_bursts() {
    on_each_procs(|| {
        let (sender, receiver) = chan::unbounded();
        for burst in [30_000, 3, 30_000] {
            (0..burst).for_each(|number: u64| sender.send(number).unwrap());
            assert!(receiver.try_iter().eq(0..burst));
        }
    });
}

#[test]
fn a_delivered_message_is_dropped_only_by_its_receiver() {
    for_each_case(|Case { flavour, sending, receiving }| {
        let (drops, (sender, receiver)) = (Drops::default(), flavour.channel());
        let tokens = [(); 50].map(|()| drops.token());
        let sent = sending.start(move || tokens.into_iter().try_for_each(|one| sender.send(one)));
        let received = receiving.start(|| Vec::from_iter(receiver)).finish();
        sent.finish().unwrap();
        assert_eq!(drops.count(), 0);
        drop(received);
        assert_eq!(drops.count(), 50);
    });
}

#[test]
fn undelivered_messages_go_with_the_last_receiver() {
    for_each_flavour(|flavour| {
        for sender_leaves_first in [false, true] {
            let (drops, (sender, receiver)) = (Drops::default(), flavour.channel());
            (0..flavour.room()).for_each(|_| sender.send(drops.token()).unwrap());
            let sender = (!sender_leaves_first).then_some(sender);
            drop(receiver.clone());
            assert_eq!(drops.count(), 0);
            drop(receiver);
            assert_eq!(drops.count(), flavour.room());
            drop(sender);
            assert_eq!(drops.count(), flavour.room());
        }
    });
}

#[test]
fn a_refused_message_is_dropped_only_with_its_error() {
    on_each_procs(|| {
        as_thread_and_goroutine(|| {
            let (drops, (sender, receiver)) = (Drops::default(), chan::bounded(0));
            let full = sender.try_send(drops.token()).unwrap_err();
            let timed_out = sender.send_timeout(drops.token(), Duration::ZERO).unwrap_err();
            drop(receiver);
            let disconnected = sender.send(drops.token()).unwrap_err();
            drop(sender);
            assert_eq!(drops.count(), 0);
            drop((full, timed_out, disconnected));
            assert_eq!(drops.count(), 3);
        });
    });
}

#[test]
fn both_ends_leaving_at_once_drop_each_message_once() {
    for_each_case(|Case { flavour, sending, receiving }| {
        let drops = Drops::default();
        for round in 1..=10 {
            let (sender, receiver) = flavour.channel();
            let tokens = [(); 8].map(|()| drops.token());
            let sent = sending.start(move || tokens.map(|token| sender.send(token).is_ok()));
            receiving.start(move || drop(receiver.recv())).finish();
            assert!(sent.finish()[0]);
            assert_eq!(drops.count(), 8 * round);
        }
    });
}

#[test]
fn a_message_may_use_its_own_channel_and_wait_in_its_drop() {
    struct Meddler(Sender<Option<Meddler>>, Sender<bool>);
    impl Drop for Meddler {
        fn drop(&mut self) {
            goro::go!(|| ()).join().unwrap();
            self.1.send(self.0.try_send(None).is_err_and(|error| error.is_disconnected())).unwrap();
        }
    }
    for_each_flavour(|flavour| {
        as_thread_and_goroutine(|| {
            let ((sender, receiver), (report, reports)) = (flavour.channel(), chan::unbounded());
            for _ in 0..flavour.room() {
                sender.send(Some(Meddler(sender.clone(), report.clone()))).unwrap();
            }
            // The messages now hold the last senders.
            drop((sender, report, receiver));
            assert_eq!(Vec::from_iter(reports), vec![true; flavour.room()]);
        });
    });
}

#[test]
fn a_message_that_panics_in_its_drop_spares_the_rest() {
    on_each_procs(|| {
        as_thread_and_goroutine(|| {
            let (drops, (sender, receiver)) = (Drops::default(), chan::unbounded());
            for number in 0..3 {
                let fuse = OnDrop(move || assert!(number != 1, "in a message's drop"));
                sender.send((fuse, drops.token())).unwrap();
            }
            let payload = panic::catch_unwind(AssertUnwindSafe(|| drop(receiver))).unwrap_err();
            assert_eq!(panic_text(payload), "in a message's drop");
            assert_eq!((drops.count(), sender.len()), (3, 0));
        });
    });
}
