//! Waits that end with a context.

use goro::chan;
use goro::context::{Context, Error, RecvError, SendError};
use goro::signal::{self, Signal};
use goro::sync::{Mutex, RwLock, Semaphore};

use crate::fixtures::{A_MOMENT, AN_HOUR, Caller, as_thread_and_goroutine};
use crate::signals::raise;
use crate::support::on_each_procs;

/// Checks that `wait` fails for each way in which a context can end.
fn assert_ends_with_its_context(wait: impl Fn(&Context) -> Option<Error> + Sync) {
    as_thread_and_goroutine(|| {
        let timed = Context::background().with_timeout(A_MOMENT);
        assert_eq!(wait(&timed), Some(Error::DeadlineExceeded));
        let (ctx, cancel) = Context::background().with_cancel();
        goro::time::after_func(A_MOMENT, move || cancel.cancel());
        assert_eq!(wait(&ctx.with_timeout(AN_HOUR)), Some(Error::Canceled));
    });
}

#[test]
fn every_wait_ends_with_its_context_and_leaves_no_trace() {
    on_each_procs(|| {
        assert_ends_with_its_context(|ctx| ctx.sleep(AN_HOUR).err());

        let (sender, receiver) = chan::bounded(0);
        assert_ends_with_its_context(|ctx| match ctx.send(&sender, 7) {
            Err(SendError::Done(7, error)) => Some(error),
            _ => None,
        });
        assert_ends_with_its_context(|ctx| match ctx.recv(&receiver) {
            Err(RecvError::Done(error)) => Some(error),
            _ => None,
        });
        assert!(sender.try_send(1).is_err() && receiver.try_recv().is_err());

        let (mutex, lock, semaphore) = (Mutex::new(()), RwLock::new(()), Semaphore::new(2));
        let held = (mutex.lock(), lock.write(), semaphore.acquire());
        assert_ends_with_its_context(|ctx| ctx.lock(&mutex).err());
        assert_ends_with_its_context(|ctx| ctx.read(&lock).err());
        assert_ends_with_its_context(|ctx| ctx.write(&lock).err());
        assert_ends_with_its_context(|ctx| ctx.acquire_many(&semaphore, 2).err());
        drop(held);
        assert!(mutex.try_lock().is_some() && lock.try_write().is_some());
        assert_eq!(semaphore.available_permits(), 2);
    });
}

#[test]
fn what_is_ready_is_taken_only_while_the_context_lives() {
    on_each_procs(|| {
        let (ctx, cancel) = Context::background().with_cancel();
        let (sender, receiver) = chan::unbounded();
        let (mutex, lock, semaphore) = (Mutex::new(()), RwLock::new(()), Semaphore::new(1));
        sender.send(0).unwrap();
        let successes = || {
            [
                ctx.sleep(A_MOMENT).is_ok(),
                ctx.send(&sender, 1).is_ok(),
                ctx.recv(&receiver).is_ok(),
                ctx.lock(&mutex).is_ok_and(|_held| mutex.is_locked()),
                ctx.read(&lock).is_ok_and(|_held| lock.is_locked() && lock.try_read().is_some()),
                ctx.write(&lock).is_ok_and(|_held| lock.try_read().is_none()),
                ctx.acquire(&semaphore).is_ok_and(|_held| semaphore.available_permits() == 0),
            ]
        };
        assert_eq!(successes(), [true; 7]);
        cancel.cancel();
        assert_eq!((successes(), receiver.len()), ([false; 7], 1));
    });
}

#[test]
fn a_disconnection_is_told_from_the_contexts_end() {
    on_each_procs(|| {
        let ctx = Context::background().with_timeout(AN_HOUR);
        let (sender, receiver) = chan::bounded(0);
        sender.close();
        assert_eq!(ctx.recv(&receiver), Err(RecvError::Disconnected));
        assert_eq!(ctx.send(&sender, 7), Err(SendError::Disconnected(7)));
    });
}

#[test]
fn a_message_that_races_with_a_cancellation_is_delivered_or_given_back() {
    on_each_procs(|| {
        for round in 0..400 {
            let (ctx, cancel) = Context::background().with_cancel();
            let (sender, receiver) = chan::bounded(0);
            let (sending, receiving) = (ctx.clone(), ctx);
            let sent = Caller::BOTH[round % 2]
                .start(move || (0..).take_while(|_| sending.send(&sender, ()).is_ok()).count());
            let received = Caller::BOTH[round / 2 % 2]
                .start(move || (0..).take_while(|_| receiving.recv(&receiver).is_ok()).count());
            goro::sleep(A_MOMENT / 100 * (round as u32 % 7));
            cancel.cancel();
            assert_eq!(sent.finish(), received.finish());
        }
    });
}

#[test]
fn a_select_wakes_for_a_context_or_a_signal() {
    on_each_procs(|| {
        let signals = signal::notify(&[Signal::SIGHUP]).unwrap();
        let next_event = |ctx: &Context| {
            goro::select! {
                recv(ctx.done()) -> _ => ctx.err(),
                recv(signals) -> signal => signal.map(|_| None).unwrap(),
            }
        };
        assert_ends_with_its_context(next_event);
        raise(Signal::SIGHUP);
        assert_eq!(next_event(&Context::background()), None);
    });
}
