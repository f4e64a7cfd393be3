//! Futures polled by hand, to see exactly what a poll, a wake-up and a drop do.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::{mem, thread};

use goro::chan::{self, Receiver, RecvError, SendError, Sender};
use goro::{block_on, go, select};

use crate::fixtures::{
    A_MOMENT, Caller, Drops, as_thread_and_goroutine, in_strict_turns, start_until_it_waits,
    wait_until,
};
use crate::support::{on_each_procs, with_procs};

/// A waker that runs a closure, which is free to call goro, and then reports on a channel.
struct Reporter(Box<dyn Fn() + Send + Sync>, Sender<()>);

impl Wake for Reporter {
    fn wake(self: Arc<Self>) {
        self.0();
        _ = self.1.send(());
    }
}

/// Polls a future that is not ready, and returns the channel of its wake-ups.
#[track_caller]
fn poll_with(
    future: &mut (impl Future + Unpin),
    on_wake: impl Fn() + Send + Sync + 'static,
) -> Receiver<()> {
    let (sender, wakeups) = chan::unbounded();
    let waker = Waker::from(Arc::new(Reporter(Box::new(on_wake), sender)));
    assert!(Pin::new(future).poll(&mut Context::from_waker(&waker)).is_pending());
    wakeups
}

#[track_caller]
fn poll(future: &mut (impl Future + Unpin)) -> Receiver<()> {
    poll_with(future, || ())
}

#[test]
fn block_on_polls_only_when_woken_and_leaves_the_thread_to_others() {
    on_each_procs(|| {
        as_thread_and_goroutine(|| {
            let mut polls = 0;
            block_on(poll_fn(|context| {
                polls += 1;
                let waker = context.waker().clone();
                match polls {
                    1 => waker.wake(),
                    2 => _ = thread::spawn(|| (goro::sleep(A_MOMENT), waker.wake())),
                    3 => _ = go!(|| waker.wake()),
                    _ => return Poll::Ready(()),
                }
                Poll::Pending
            }));
            assert_eq!(polls, 4);
        });
    });
}

#[test]
fn a_dropped_receive_leaves_its_message_and_its_wakeup_to_the_next() {
    in_strict_turns(|| {
        for capacity in [0, 1] {
            let (sender, receiver) = chan::bounded(capacity);
            let (mut first, mut second) = (receiver.recv_async(), receiver.recv_async());
            let (replaced, first_woken, second_woken) =
                (poll(&mut first), poll(&mut first), poll(&mut second));
            let kept = sender.clone();
            go!(move || kept.send(7));
            first_woken.recv().unwrap();
            assert!(replaced.recv().is_err() && second_woken.is_empty());
            drop(first);
            second_woken.try_recv().unwrap();
            assert_eq!(block_on(second), Ok(7));
        }
    });
}

#[test]
fn a_dropped_send_sends_nothing_and_leaves_its_room_to_the_next() {
    in_strict_turns(|| {
        let (sender, receiver) = chan::bounded(1);
        sender.send(0).unwrap();
        let [mut first, mut second, mut third] = [1, 2, 3].map(|number| sender.send_async(number));
        let [first_woken, _, third_woken] = [&mut first, &mut second, &mut third].map(poll);
        assert_eq!(second.cancel(), Some(2));
        assert_eq!(receiver.recv(), Ok(0));
        first_woken.try_recv().unwrap();
        assert!(receiver.is_empty() && third_woken.is_empty());
        drop(first);
        third_woken.try_recv().unwrap();
        block_on(third).unwrap();
        assert_eq!(Vec::from_iter(receiver.try_iter()), [3]);
    });
}

#[test]
fn an_offer_to_a_rendezvous_is_either_taken_or_given_back() {
    in_strict_turns(|| {
        let ((sender, receiver), drops) = (chan::bounded(0), Drops::default());
        let [mut dropped, mut taken, mut kept] = [(); 3].map(|()| sender.send_async(drops.token()));
        let [_, taken_woken, _] = [&mut dropped, &mut taken, &mut kept].map(poll);
        drop(dropped);
        let received = block_on(receiver.recv_async()).unwrap();
        taken_woken.try_recv().unwrap();
        let returned = kept.cancel();
        assert!(taken.cancel().is_none() && returned.is_some() && receiver.try_recv().is_err());
        assert_eq!(drops.count(), 1);
        drop((received, returned));
        assert_eq!(drops.count(), 3);
    });
}

#[test]
fn a_future_meets_a_select() {
    in_strict_turns(|| {
        let (sender, receiver) = chan::bounded(0);
        let (kept, mut receiving) = (sender.clone(), receiver.recv_async());
        let woken = poll(&mut receiving);
        go!(move || select!(send(kept, 1) -> sent => sent));
        woken.recv().unwrap();
        assert_eq!(block_on(receiving), Ok(1));
        let selecting = start_until_it_waits(move || select!(recv(receiver) -> message => message));
        block_on(sender.send_async(2)).unwrap();
        assert_eq!(selecting.join().unwrap(), Ok(2));
    });
}

#[test]
fn closing_wakes_every_future_despite_leaked_ones_and_wakers_that_panic() {
    with_procs(&[1], || {
        let ((sender, receiver), (full, _kept)) = (chan::bounded::<u8>(1), chan::bounded(0));
        let mut receiving = [(); 4].map(|()| receiver.recv_async());
        let woken = [poll(&mut receiving[0]), poll(&mut receiving[3])];
        poll_with(&mut receiving[1], || panic!("a broken waker"));
        poll(&mut receiving[2]);
        let [first, _, leaked, _] = receiving;
        mem::forget(leaked);
        let mut sending = full.send_async(7);
        let sender_woken = poll(&mut sending);
        assert!(sender.close() && full.close());
        assert!(woken.iter().chain([&sender_woken]).all(|woken| woken.try_recv().is_ok()));
        assert_eq!((block_on(first), block_on(sending)), (Err(RecvError), Err(SendError(7))));
    });
}

#[test]
fn a_waker_may_use_the_channel_and_wait_whoever_wakes_it() {
    fn meddle<T: Send + 'static>(channel: &Receiver<T>) -> impl Fn() + Send + Sync + use<T> {
        let channel = channel.clone();
        move || (channel.len(), goro::sleep(A_MOMENT), go!(|| ()).join().unwrap()).2
    }
    on_each_procs(|| {
        for (capacity, caller) in [0, 1].into_iter().flat_map(|c| Caller::BOTH.map(|who| (c, who)))
        {
            let (sender, receiver) = chan::bounded(capacity);
            let mut receiving = receiver.recv_async();
            let woken = poll_with(&mut receiving, meddle(&receiver));
            let mut sending = go!(move || caller.start(move || sender.send(1)).finish());
            woken.recv().unwrap();
            assert_eq!(block_on(receiving), Ok(1));
            block_on(&mut sending).unwrap().unwrap();
        }
        // The first poll may come too late to find the tick pending.
        let (ticks, (finish, told)) = (chan::tick(A_MOMENT), chan::bounded::<()>(0));
        let mut handle = go!(move || told.recv());
        let woken = poll_with(&mut handle, meddle(&ticks));
        let waker = Waker::from(Arc::new(Reporter(Box::new(meddle(&ticks)), finish)));
        let mut ticking = ticks.recv_async();
        while Pin::new(&mut ticking).poll(&mut Context::from_waker(&waker)).is_ready() {
            ticking = ticks.recv_async();
        }
        // The tick's waker ends the goroutine, whose waker is next.
        woken.recv().unwrap();
        assert_eq!(block_on(handle).unwrap(), Ok(()));
    });
}

#[test]
fn a_polled_handle_can_still_be_joined_or_dropped() {
    on_each_procs(|| {
        let drops = Drops::default();
        for round in 0..900 {
            let ((go_on, told), token) = (chan::bounded::<()>(0), drops.token());
            let mut handle = go!(move || (told.recv(), token));
            let woken = poll(&mut handle);
            drop(go_on);
            match round % 3 {
                0 => drop(handle),
                1 => drop(handle.join().unwrap()),
                _ => drop(block_on(&mut handle).unwrap()),
            }
            assert!(woken.iter().count() <= 1);
        }
        wait_until("every result is dropped", || drops.count() == 900);
        assert!(block_on(go!(|| panic!("on purpose"))).is_err());
    });
}
