//! A send arm makes its message only once it is chosen, and may then fail to.

use std::panic;

use goro::chan::{self, SendError, Sender};
use goro::{go, select};

use crate::fixtures::{A_MOMENT, AN_HOUR, Caller, in_strict_turns, start_until_it_waits};
use crate::support::on_each_procs;

fn send_if_some(sender: &Sender<u32>, message: Option<u32>) -> Option<()> {
    select!(send(sender, message?) -> sent => sent.ok())
}

#[test]
fn a_receiver_goes_on_waiting_if_the_message_panics_or_returns() {
    on_each_procs(|| {
        panic::set_hook(Box::new(|_| ()));
        for (capacity, caller) in [0, 1].into_iter().flat_map(|c| Caller::BOTH.map(|who| (c, who)))
        {
            let (sender, receiver) = chan::bounded(capacity);
            let receiving = caller.start(move || {
                let selected = || select!(recv(receiver) -> message => message.unwrap());
                (0..50).map(|_| receiver.recv().unwrap() + selected()).sum::<u32>()
            });
            for _ in 0..100 {
                assert_eq!(send_if_some(&sender, None), None);
                let failing = || select!(send(sender, "nothing".parse().unwrap()) -> _ => ());
                assert!(panic::catch_unwind(failing).is_err());
                assert_eq!(send_if_some(&sender, Some(1)), Some(()));
            }
            assert_eq!(receiving.finish(), 100);
        }
    });
}

#[test]
fn a_receiver_that_was_let_down_still_times_out() {
    in_strict_turns(|| {
        let (sender, receiver) = chan::bounded(0);
        let kept = sender.clone();
        let sending = start_until_it_waits(move || send_if_some(&kept, None));
        assert!(receiver.recv_timeout(A_MOMENT).unwrap_err().is_timeout());
        assert_eq!(sending.join().unwrap(), None);
    });
}

#[test]
fn a_receive_that_does_not_wait_still_meets_a_waiting_select() {
    in_strict_turns(|| {
        let (sender, receiver) = chan::bounded(0);
        let kept = sender.clone();
        start_until_it_waits(move || send_if_some(&kept, Some(1)));
        assert_eq!(receiver.try_recv(), Ok(1));
        start_until_it_waits(move || send_if_some(&sender, Some(2)));
        assert_eq!(select!(recv(receiver) -> message => message.ok(), default => None), Some(2));
    });
}

#[test]
fn room_is_set_aside_while_the_message_is_made_and_then_passed_on() {
    for_both_endings(|sender, receiver, finish| {
        assert!(sender.try_send(9).unwrap_err().is_full());
        let sending = start_until_it_waits(move || sender.send(2));
        let kept = receiver.clone();
        let first = start_until_it_waits(move || kept.recv_timeout(AN_HOUR).unwrap());
        let expected: Vec<_> = finish().into_iter().chain([2]).collect();
        sending.join().unwrap().unwrap();
        let received: Vec<_> = [first.join().unwrap()].into_iter().chain(receiver).collect();
        assert_eq!(received, expected);
    });
}

type Finish = Box<dyn FnOnce() -> Option<u32>>;

/// Gives `test` a channel whose one place is reserved, and a closure that has the select go on and
/// returns what it sent.
fn for_both_endings(test: fn(Sender<u32>, chan::Receiver<u32>, Finish)) {
    in_strict_turns(|| {
        for message in [Some(1), None] {
            let ((sender, receiver), (go_on, told)) = (chan::bounded(1), chan::bounded(0));
            let kept = sender.clone();
            let selecting = start_until_it_waits(
                move || select!(send(kept, told.recv().unwrap_or(None)?) -> sent => sent.ok().and(message)),
            );
            let finish = move || go_on.send(message).map(|()| selecting.join().unwrap()).unwrap();
            test(sender, receiver, Box::new(finish));
        }
    });
}

#[test]
fn a_message_may_use_the_runtime_and_even_close_its_own_channel() {
    on_each_procs(|| {
        goro::run(|| {
            let (sender, receiver) = chan::bounded(1);
            select!(send(sender, go!(|| 7).join().unwrap()) -> sent => sent.unwrap());
            assert_eq!(receiver.recv(), Ok(7));
            let sent = select!(send(sender, u8::from(sender.close())) -> sent => sent);
            assert_eq!(sent, Err(SendError(1)));
            assert!(receiver.recv().is_err());
        });
    });
}
