//! `Semaphore`.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use goro::sync::Semaphore;
use goro::{go, yield_now};

use crate::fixtures::{
    A_MOMENT, AN_HOUR, Caller, as_thread_and_goroutine, in_strict_turns, start_until_it_waits,
};
use crate::support::on_each_procs;
use crate::{in_crowd, settle, shared};

#[test]
fn permits_are_counted_out_and_back() {
    static SEMAPHORE: Semaphore = Semaphore::new(5);
    on_each_procs(|| {
        as_thread_and_goroutine(|| {
            let (one, three) = (SEMAPHORE.acquire(), SEMAPHORE.acquire_many(3));
            assert_eq!([one.num_permits(), three.num_permits()], [1, 3]);
            assert_eq!([SEMAPHORE.available_permits(), SEMAPHORE.capacity()], [1, 5]);
            assert!(SEMAPHORE.try_acquire_many(2).is_none());
            assert!(SEMAPHORE.try_acquire_many(usize::MAX).is_none());
            let began = Instant::now();
            assert!(SEMAPHORE.acquire_many_timeout(2, A_MOMENT).is_none());
            assert!(began.elapsed() >= A_MOMENT);
            assert!(SEMAPHORE.try_acquire().is_some());
            go!(move || drop((one, three)));
            assert!(SEMAPHORE.acquire_many_timeout(5, Duration::MAX).is_some());
        });
    });
}

#[test]
fn the_largest_capacity_can_be_taken_whole() {
    let semaphore = Semaphore::new(Semaphore::MAX_PERMITS);
    let all = semaphore.try_acquire_many(Semaphore::MAX_PERMITS).unwrap();
    assert!(semaphore.try_acquire().is_none());
    drop(all);
    assert_eq!(semaphore.available_permits(), Semaphore::MAX_PERMITS);
}

#[test]
fn owned_permits_come_back_from_wherever_they_go() {
    on_each_procs(|| {
        let semaphore = Arc::new(Semaphore::new(6));
        for caller in Caller::BOTH {
            let permits = [
                semaphore.clone().acquire_owned(),
                semaphore.clone().acquire_many_owned(2),
                semaphore.clone().try_acquire_owned().unwrap(),
                semaphore.clone().acquire_many_owned_timeout(2, AN_HOUR).unwrap(),
            ];
            assert!(semaphore.clone().acquire_owned_timeout(Duration::ZERO).is_none());
            caller.start(move || drop(permits)).finish();
            assert_eq!((semaphore.available_permits(), Arc::strong_count(&semaphore)), (6, 1));
        }
    });
}

#[test]
fn nobody_passes_a_waiter_and_one_release_serves_all_that_fit() {
    in_strict_turns(|| {
        let semaphore = shared(Semaphore::new(6));
        let (two, four) = (semaphore.acquire_many(2), semaphore.acquire_many(4));
        let waiters =
            [3, 1, 2, 1].map(|count| start_until_it_waits(move || semaphore.acquire_many(count)));
        let served = || {
            settle();
            waiters.each_ref().map(|waiter| waiter.is_finished())
        };
        drop(two);
        assert_eq!(served(), [false; 4]);
        assert!(semaphore.try_acquire().is_none());
        assert_eq!(semaphore.acquire_many(0).num_permits(), 0);
        drop(four);
        assert_eq!(served(), [true, true, true, false]);
        waiters.into_iter().for_each(|waiter| drop(waiter.join().unwrap()));
        assert!(semaphore.try_acquire_many(6).is_some());
    });
}

#[test]
fn a_large_request_that_gives_up_lets_in_the_small_one_behind_it() {
    in_strict_turns(|| {
        let semaphore = shared(Semaphore::new(2));
        let _held = semaphore.acquire();
        let large = go!(|| semaphore.acquire_many_timeout(2, 10 * A_MOMENT).is_some());
        settle();
        drop(semaphore.acquire());
        assert!(!large.join().unwrap());
    });
}

#[test]
fn a_crowd_with_timeouts_never_exceeds_the_capacity_or_loses_a_permit() {
    on_each_procs(|| {
        for (size, rounds) in [(12, 100), (10_000, 1)] {
            let (semaphore, in_use) = (shared(Semaphore::new(7)), shared(AtomicUsize::new(0)));
            in_crowd(size, move |number| {
                for round in 0..rounds {
                    let count = (number + round) % 7 + 1;
                    let patience = [AN_HOUR, Duration::from_micros(round as u64)][number % 2];
                    if let Some(_permit) = semaphore.acquire_many_timeout(count, patience) {
                        assert!(in_use.fetch_add(count, SeqCst) + count <= 7);
                        yield_now();
                        in_use.fetch_sub(count, SeqCst);
                    }
                }
            });
            assert!(semaphore.try_acquire_many(7).is_some());
            assert_eq!(semaphore.available_permits(), 7);
        }
    });
}
