//! `Mutex`: its forms, its order and its timeouts.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::time::{Duration, Instant};

use goro::sync::{Mutex, MutexGuard, const_mutex};
use goro::{go, yield_now};

use crate::fixtures::{
    A_MOMENT, AN_HOUR, Caller, as_thread_and_goroutine, in_strict_turns, start_until_it_waits,
};
use crate::support::on_each_procs;
use crate::{in_crowd, settle, shared};

#[test]
fn a_held_lock_refuses_every_attempt_and_none_ends_early() {
    static LOCK: Mutex<()> = const_mutex(());
    on_each_procs(|| {
        as_thread_and_goroutine(|| {
            let guard = LOCK.try_lock().unwrap();
            let began = Instant::now();
            assert!(LOCK.is_locked() && LOCK.try_lock().is_none());
            assert!(LOCK.try_lock_for(Duration::ZERO).is_none());
            assert!(LOCK.try_lock_until(began).is_none());
            assert!(LOCK.try_lock_for(A_MOMENT).is_none());
            assert!(began.elapsed() >= A_MOMENT);
            assert!(LOCK.try_lock_until(began + 3 * A_MOMENT).is_none());
            assert!(began.elapsed() >= 3 * A_MOMENT);
            go!(move || {
                goro::sleep(A_MOMENT);
                drop(guard);
            });
            drop(LOCK.try_lock_for(Duration::MAX).unwrap());
            drop(LOCK.try_lock_until(began).expect("a free lock is taken however late"));
        });
    });
}

#[test]
fn a_panic_unlocks_and_does_not_poison() {
    on_each_procs(|| {
        as_thread_and_goroutine(|| {
            let lock = Mutex::new(1);
            let failure = panic::catch_unwind(AssertUnwindSafe(|| {
                let mut value = lock.lock();
                *value = 2;
                panic!("as planned");
            }));
            assert!(failure.is_err());
            assert_eq!(*lock.try_lock().unwrap(), 2);
        });
    });
}

#[test]
fn an_arc_guard_unlocks_wherever_it_is_dropped() {
    on_each_procs(|| {
        let lock = Arc::new(Mutex::new(0));
        for caller in Caller::BOTH.repeat(20) {
            let mut guard = lock.lock_arc();
            caller.start(move || *guard += 1);
        }
        assert_eq!(*lock.lock(), 40);
    });
}

#[test]
fn waiters_are_served_in_order_though_they_are_overtaken() {
    in_strict_turns(|| {
        let order = shared(Mutex::new(Vec::new()));
        let mut guard = order.lock();
        for number in 0..5 {
            start_until_it_waits(move || order.lock().push(number));
        }
        while guard.len() < 5 {
            MutexGuard::unlocked(&mut guard, || ());
            settle();
        }
        assert_eq!(*guard, [0, 1, 2, 3, 4]);
    });
}

#[test]
fn a_waiter_is_overtaken_only_twice() {
    in_strict_turns(|| {
        let was_served = shared(Mutex::new(false));
        let mut guard = was_served.lock();
        start_until_it_waits(|| *was_served.lock() = true);
        for expected in [false, false, true] {
            MutexGuard::unlocked(&mut guard, || ());
            assert_eq!(*guard, expected);
            settle();
        }
    });
}

#[test]
fn a_fair_unlock_goes_to_the_waiter_whether_asleep_or_on_its_way() {
    in_strict_turns(|| {
        for is_on_its_way in [false, true] {
            let was_served = shared(Mutex::new(false));
            let mut guard = was_served.lock();
            start_until_it_waits(|| *was_served.lock() = true);
            if is_on_its_way {
                MutexGuard::unlocked(&mut guard, || ());
            }
            MutexGuard::unlock_fair(guard);
            assert!(was_served.try_lock().is_none());
            let guard = was_served.lock();
            assert!(*guard);
            MutexGuard::unlock_fair(guard);
            assert!(!was_served.is_locked());
        }
    });
}

#[test]
fn a_waiter_that_times_out_strands_nobody_behind_it() {
    in_strict_turns(|| {
        let lock = shared(Mutex::new(()));
        let mut guard = lock.lock();
        let hasty = go!(|| lock.try_lock_for(10 * A_MOMENT).is_some());
        settle();
        let patient = start_until_it_waits(|| lock.try_lock_for(AN_HOUR).is_some());
        // It loses once, and leaves from the front of the queue.
        MutexGuard::unlocked(&mut guard, || ());
        assert!(!hasty.join().unwrap());
        drop(guard);
        assert!(patient.join().unwrap());
    });
}

#[test]
fn timeouts_that_race_with_unlocks_neither_share_nor_lose_the_lock() {
    on_each_procs(|| {
        let counter = shared(Mutex::new(0));
        let successes = in_crowd(12, |number| {
            let attempt = |round: &u64| {
                let patience = match number % 3 {
                    0 => AN_HOUR,
                    _ => Duration::from_micros(round % 40),
                };
                let Some(mut guard) = counter.try_lock_for(patience) else { return false };
                let before = *guard;
                yield_now();
                *guard = before + 1;
                if round.is_multiple_of(7) {
                    MutexGuard::unlock_fair(guard);
                }
                true
            };
            (0..100).filter(attempt).count()
        });
        assert_eq!(*counter.try_lock().unwrap(), successes.iter().sum::<usize>());
        assert!(successes.iter().step_by(3).all(|&count| count == 100));
    });
}
