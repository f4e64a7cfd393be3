//! `Condvar`.

use std::time::{Duration, Instant};

use goro::go;
use goro::sync::{Condvar, Mutex};

use crate::fixtures::{
    A_MOMENT, AN_HOUR, Caller, as_thread_and_goroutine, in_strict_turns, start_until_it_waits,
};
use crate::support::on_each_procs;
use crate::{in_crowd, settle, shared};

#[test]
fn waiters_are_notified_in_order_and_counted() {
    in_strict_turns(|| {
        let (woken, condvar) = (shared(Mutex::new(Vec::new())), shared(Condvar::new()));
        for number in 0..5 {
            start_until_it_waits(move || {
                let mut woken = woken.lock();
                condvar.wait(&mut woken);
                woken.push(number);
            });
        }
        for expected in [&[0][..], &[0, 1]] {
            assert!(condvar.notify_one());
            settle();
            assert_eq!(*woken.lock(), expected);
        }
        assert_eq!(condvar.notify_all(), 3);
        settle();
        assert_eq!(woken.lock().len(), 5);
        assert_eq!((condvar.notify_one(), condvar.notify_all()), (false, 0));
    });
}

#[test]
fn a_timeout_is_not_early_and_ends_with_the_mutex_held() {
    static CONDVAR: Condvar = Condvar::new();
    on_each_procs(|| {
        as_thread_and_goroutine(|| {
            let (lock, began) = (Mutex::new(()), Instant::now());
            let mut guard = lock.lock();
            assert!(!CONDVAR.notify_one(), "a notification is not kept for later");
            assert!(CONDVAR.wait_for(&mut guard, A_MOMENT).timed_out());
            assert!(CONDVAR.wait_while_for(&mut guard, |()| true, A_MOMENT).timed_out());
            assert!(began.elapsed() >= 2 * A_MOMENT && lock.is_locked());
            assert!(CONDVAR.wait_until(&mut guard, began).timed_out());
            assert!(!CONDVAR.wait_while_until(&mut guard, |()| false, began).timed_out());
        });
    });
}

#[test]
fn waiting_passes_the_mutex_to_one_who_is_queued_for_it() {
    in_strict_turns(|| {
        let (is_ready, condvar) = (shared(Mutex::new(false)), shared(Condvar::new()));
        let mut guard = is_ready.lock();
        start_until_it_waits(|| {
            *is_ready.lock() = true;
            condvar.notify_one();
        });
        assert!(!condvar.wait_for(&mut guard, Duration::MAX).timed_out());
        assert!(*guard);
    });
}

#[test]
fn a_stream_of_notifications_does_not_put_off_the_deadline() {
    in_strict_turns(|| {
        let condvar = shared(Condvar::new());
        let waiter =
            go!(|| condvar.wait_while_for(&mut Mutex::new(()).lock(), |()| true, A_MOMENT));
        while !waiter.is_finished() {
            condvar.notify_all();
            goro::yield_now();
        }
        assert!(waiter.join().unwrap().timed_out());
    });
}

#[test]
fn no_notification_is_lost_between_two_that_take_turns() {
    on_each_procs(|| {
        for callers in [[Caller::Goroutine; 2], Caller::BOTH, [Caller::Thread; 2]] {
            let (turn, changed) = (shared(Mutex::new(0)), shared(Condvar::new()));
            let play = move |side| {
                for _ in 0..300 {
                    let mut turn = turn.lock();
                    changed.wait_while(&mut turn, |turn| *turn % 2 != side);
                    *turn += 1;
                    drop(turn);
                    changed.notify_one();
                }
            };
            let players = [0, 1].map(|side| callers[side].start(move || play(side)));
            players.into_iter().for_each(|player| player.finish());
            assert_eq!(*turn.lock(), 600);
        }
    });
}

#[test]
fn each_notification_that_races_with_timeouts_reaches_exactly_one_waiter() {
    on_each_procs(|| {
        let (present, condvar) = (shared(Mutex::new(8)), shared(Condvar::new()));
        let notifier = go!(|| {
            let mut sent = 0;
            while *present.lock() > 0 {
                sent += usize::from(condvar.notify_one());
                goro::sleep(Duration::from_micros(10));
            }
            sent
        });
        let received = in_crowd(8, |number| {
            let patience = |round| if number == 0 { AN_HOUR } else { Duration::from_micros(round) };
            let mut present = present.lock();
            let waits = (0..100).map(|round| condvar.wait_for(&mut present, patience(round)));
            let received = waits.filter(|wait| !wait.timed_out()).count();
            *present -= 1;
            received
        });
        assert_eq!(notifier.join().unwrap(), received.iter().sum());
    });
}
