//! What only a select over a list can do, or do wrong.

use std::panic::{self, AssertUnwindSafe};
use std::time::Instant;

use goro::chan::{self, Select};

use crate::fixtures::{A_MOMENT, Caller, Drops, in_strict_turns, panic_text, start_until_it_waits};
use crate::support::{on_each_procs, with_procs};

fn panic_of<T>(body: impl FnOnce() -> T) -> String {
    panic_text(panic::catch_unwind(AssertUnwindSafe(body)).err().expect("it should panic"))
}

#[test]
fn a_thousand_channels_are_drained_by_selecting_or_by_readiness() {
    on_each_procs(|| {
        for (caller, by_readiness) in Caller::BOTH.into_iter().zip([true, false]) {
            let (senders, receivers): (Vec<_>, Vec<_>) =
                (0..1000).map(|n| chan::bounded(n % 2)).unzip();
            let draining = caller.start(move || {
                let mut select = Select::new();
                receivers.iter().for_each(|receiver| _ = select.recv(receiver));
                while !select.is_empty() {
                    let operation = (!by_readiness).then(|| select.select());
                    let index = operation.as_ref().map_or_else(|| select.ready(), |op| op.index());
                    let receiver = &receivers[index];
                    let message = operation
                        .map_or_else(|| receiver.try_recv().ok(), |op| op.recv(receiver).ok());
                    assert_eq!(message, Some(index));
                    select.remove(index);
                }
            });
            for (index, sender) in senders.into_iter().enumerate() {
                goro::go!(move || sender.send(index));
            }
            draining.finish();
        }
    });
}

#[test]
fn readiness_hears_of_room_receivers_ticks_and_closing() {
    in_strict_turns(|| {
        for (capacity, closes) in [(0, false), (1, false), (0, true)] {
            let (sender, receiver) = chan::bounded(capacity);
            _ = sender.try_send(0);
            let sending = start_until_it_waits(move || {
                let mut select = Select::new();
                select.send(&sender);
                select.ready();
                sender.try_send(1).is_ok()
            });
            let received = (!closes).then(move || receiver.iter().last());
            assert_eq!(
                (sending.join().unwrap(), received.flatten()),
                (!closes, (!closes).then_some(1))
            );
        }
        let (tick, mut select) = (chan::after(A_MOMENT), Select::new());
        let index = select.recv(&tick);
        assert_eq!(select.ready(), index);
        assert!(tick.try_recv().is_ok());
        assert!(select.try_ready().is_err() && select.ready_timeout(A_MOMENT).is_err());
        assert!(select.ready_deadline(Instant::now()).is_err());
        assert!(select.select_deadline(Instant::now()).is_err());
    });
}

#[test]
fn a_list_can_be_used_again_before_its_operation_is_completed() {
    with_procs(&[1], || {
        let (sender, receiver) = chan::unbounded();
        (1..=3).for_each(|number| sender.send(number).unwrap());
        let mut select = Select::new();
        select.recv(&receiver);
        let operations = [select.select(), select.clone().select(), select.select()];
        assert!(select.select_timeout(A_MOMENT).is_err());
        drop(select);
        assert_eq!(operations.map(|operation| operation.recv(&receiver).unwrap()), [1, 2, 3]);
    });
}

#[test]
fn misuse_panics_and_leaves_the_channel_whole() {
    with_procs(&[1], || {
        let ((sender, receiver), drops) = (chan::bounded(1), Drops::default());
        let mut select = Select::new();
        assert!(panic_of(|| select.select()).contains("no operations"));
        assert!(panic_of(|| select.remove(0)).contains("no operation with index 0"));
        select.send(&sender);
        select.recv(&receiver);
        assert!(panic_of(|| drop(select.select())).contains("without being completed"));
        assert!(panic_of(|| select.select().recv(&receiver)).contains("not the operation"));
        select.select().send(&sender, drops.token()).unwrap();
        assert!(
            panic_of(|| select.select().recv(&chan::never::<u8>())).contains("not the operation")
        );
        assert_eq!(drops.count(), 1);
    });
}
