//! Locks under strain: crowds, greedy holders, and holders that block or are preempted.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;
use std::{hint, thread};

use goro::runtime::Config;
use goro::sync::{Mutex, MutexGuard, RwLock, Semaphore, WaitGroup};
use goro::{chan, go, yield_now};

use crate::fixtures::{A_MOMENT, Caller, group_of, in_strict_turns, start_until_it_waits};
use crate::support::{on_each_procs, with_procs};
use crate::{in_crowd, settle, shared};

/// Adds one in a way that loses a count if anybody else does the same during `meanwhile`.
fn increment(counter: &mut usize, meanwhile: impl FnOnce()) {
    let before = hint::black_box(*counter);
    meanwhile();
    *counter = before + 1;
}

#[test]
fn two_to_ten_thousand_contenders_all_get_through_one_at_a_time() {
    on_each_procs(|| {
        for (size, rounds) in [(2, 2000), (10, 400), (100, 40), (10_000, 2)] {
            let (mutex, rw_lock) = (shared(Mutex::new(0)), shared(RwLock::new(0)));
            let (arrived, gate) = (shared(group_of(size)), mutex.lock());
            go!(move || {
                arrived.wait();
                drop(gate);
            });
            in_crowd(size, move |_| {
                arrived.done();
                for round in 0..rounds {
                    let pause = || (round % 64 == 0).then(yield_now).unwrap_or_default();
                    increment(&mut mutex.lock(), pause);
                    increment(&mut rw_lock.write(), pause);
                    assert!(*rw_lock.read() > round);
                }
            });
            assert_eq!([*mutex.lock(), *rw_lock.read()], [size * rounds; 2]);
        }
    });
}

/// Has `greedy` called without a break by several goroutines until `modest` has returned, once on a
/// goroutine and once on a thread. If that starves, the test hangs.
fn beside_the_greedy(
    greedy: impl Fn() + Copy + Send + 'static,
    modest: impl Fn() + Copy + Send + 'static,
) {
    let (is_over, started, finished) =
        (shared(AtomicBool::new(false)), shared(group_of(4)), WaitGroup::new());
    for _ in 0..4 {
        finished.go(move || {
            started.done();
            while !is_over.load(SeqCst) {
                greedy();
            }
        });
    }
    started.wait();
    Caller::BOTH.iter().for_each(|caller| caller.start(modest).finish());
    is_over.store(true, SeqCst);
    finished.wait();
}

/// Blocks while holding `guard`.
fn hold<G>(guard: G) {
    goro::sleep(Duration::from_micros(50));
    drop(guard);
}

#[test]
fn holders_that_lock_again_at_once_starve_nobody() {
    on_each_procs(|| {
        let lock = shared(Mutex::new(0));
        beside_the_greedy(|| hold(lock.lock()), || (0..5).for_each(|_| *lock.lock() += 1));
        assert_eq!(*lock.lock(), 10);
    });
}

#[test]
fn overlapping_readers_starve_no_writer() {
    on_each_procs(|| {
        let lock = shared(RwLock::new(0));
        beside_the_greedy(|| hold(lock.read()), || (0..5).for_each(|_| *lock.write() += 1));
        assert_eq!(*lock.read(), 10);
    });
}

#[test]
fn writers_starve_neither_a_reader_nor_another_writer() {
    on_each_procs(|| {
        let lock = shared(RwLock::new(0));
        let modest = || {
            let before = *lock.read();
            *lock.write() = before + 1;
        };
        beside_the_greedy(|| hold(lock.write()), modest);
        assert_eq!(*lock.read(), 2);
    });
}

#[test]
fn small_requests_starve_no_large_one() {
    on_each_procs(|| {
        let semaphore = shared(Semaphore::new(4));
        beside_the_greedy(|| hold(semaphore.acquire()), || drop(semaphore.acquire_many(4)));
        assert_eq!(semaphore.available_permits(), 4);
    });
}

/// A lock that has collapsed changes hands, at the cost of a switch, on every unlock.
#[test]
fn a_long_queue_that_has_been_overtaken_does_not_take_turns_ever_after() {
    const WAITERS: usize = 10_000;
    in_strict_turns(|| {
        let (holders, finished) = (shared(Mutex::new(Vec::new())), WaitGroup::new());
        let arrived = shared(group_of(WAITERS));
        let mut guard = holders.lock();
        for number in 0..WAITERS {
            finished.go(move || {
                arrived.done();
                (0..10).for_each(|_| holders.lock().push(number));
            });
        }
        arrived.wait();
        goro::sleep(A_MOMENT);
        while guard.is_empty() {
            MutexGuard::unlocked(&mut guard, || ());
            settle();
        }
        drop(guard);
        finished.wait();
        assert_eq!(holders.lock().chunk_by(|left, right| left == right).count(), WAITERS);
    });
}

#[test]
fn a_queue_of_writers_does_not_take_turns_ever_after() {
    in_strict_turns(|| {
        let holders = shared(RwLock::new(Vec::new()));
        let guard = holders.read();
        let write = move |number| (0..100).for_each(|_| holders.write().push(number));
        let writers: Vec<_> =
            (0..100).map(|number| start_until_it_waits(move || write(number))).collect();
        drop(guard);
        writers.into_iter().for_each(|writer| writer.join().unwrap());
        assert_eq!(holders.read().chunk_by(|left, right| left == right).count(), 100);
    });
}

#[test]
fn guards_may_be_held_through_every_kind_of_blocking() {
    const BLOCKING: [fn(); 5] = [
        yield_now,
        || goro::sleep(Duration::from_micros(100)),
        || thread::sleep(Duration::from_micros(100)),
        || goro::blocking(|| thread::sleep(Duration::from_micros(100))),
        || {
            let (sender, receiver) = chan::bounded(0);
            go!(move || sender.send(()));
            receiver.recv().unwrap();
        },
    ];
    on_each_procs(|| {
        let (mutex, rw_lock) = (shared(Mutex::new(0)), shared(RwLock::new(0)));
        in_crowd(12, |number| {
            let _pinned = (number % 4 == 0).then(goro::lock_os_thread);
            for block in BLOCKING {
                increment(&mut mutex.lock(), block);
                increment(&mut rw_lock.write(), block);
                let seen = rw_lock.read();
                let before = hint::black_box(*seen);
                block();
                assert_eq!(*hint::black_box(&*seen), before);
            }
        });
        assert_eq!([*mutex.lock(), *rw_lock.read()], [12 * BLOCKING.len(); 2]);
    });
}

#[test]
fn a_holder_that_is_preempted_keeps_the_lock_and_gets_to_unlock() {
    with_procs(&[1], || {
        let (lock, others_have_run) = (shared(Mutex::new(0)), shared(AtomicBool::new(false)));
        goro::run(|| {
            let mut guard = lock.lock();
            let waiter = go!(|| {
                others_have_run.store(true, SeqCst);
                *lock.lock()
            });
            while !others_have_run.load(SeqCst) {
                hint::spin_loop();
            }
            *guard = 7;
            drop(guard);
            assert_eq!(waiter.join().unwrap(), 7);
        });
    });
}

#[test]
fn preemption_at_any_point_of_locking_loses_nothing() {
    const ROUNDS: usize = 10_000;
    on_each_procs(|| {
        Config::new().time_slice(Duration::from_micros(100)).install().unwrap();
        let (mutex, rw_lock) = (shared(Mutex::new(0)), shared(RwLock::new(0)));
        let semaphore = shared(Semaphore::new(5));
        in_crowd(8, |_| {
            for round in 0..ROUNDS {
                increment(&mut mutex.lock(), || ());
                increment(&mut rw_lock.write(), || ());
                assert!(*rw_lock.read() > round);
                drop(semaphore.try_acquire_many(2));
            }
        });
        assert_eq!([*mutex.lock(), *rw_lock.read()], [8 * ROUNDS; 2]);
        assert_eq!(semaphore.available_permits(), 5);
    });
}
