//! `lock_os_thread`.

use std::cell::Cell;
use std::time::Duration;
use std::{mem, thread};

use goro::{chan, go, lock_os_thread};

use crate::load::{
    ENDLESS_SLICE, Hogs, SHORT_SLICE, compute_for, join_all, spawn_many, start_with_slice,
    wait_until,
};
use crate::probe::Thread;
use crate::support::{on_each_procs, with_procs};

thread_local!(static IS_LOCKED: Cell<bool> = const { Cell::new(false) });

/// Not inlined, so that the compiler cannot keep the address from before a change of threads.
#[inline(never)]
fn replace_is_locked(is_locked: bool) -> bool {
    IS_LOCKED.replace(is_locked)
}

#[test]
fn a_locked_goroutine_has_its_thread_to_itself_through_every_kind_of_wait() {
    on_each_procs(|| {
        start_with_slice(SHORT_SLICE);
        let bystanders = Hogs::start(3, |_, _| {
            assert!(!replace_is_locked(false));
            goro::yield_now();
        });
        join_all(spawn_many(3, |_| {
            let outer = lock_os_thread();
            let thread = Thread::current();
            assert!(!replace_is_locked(true));
            drop(lock_os_thread());
            let waits: [fn(); 6] = [
                goro::yield_now,
                || goro::sleep(SHORT_SLICE),
                || thread::sleep(2 * SHORT_SLICE),
                || goro::blocking(|| thread::sleep(SHORT_SLICE)),
                || compute_for(5 * SHORT_SLICE),
                || assert!(!go!(|| replace_is_locked(false)).join().unwrap()),
            ];
            for wait in waits.iter().cycle().take(60) {
                wait();
                assert_eq!(Thread::current(), thread);
            }
            assert!(replace_is_locked(false));
            drop(outer);
        }));
        bystanders.finish();
    });
}

#[test]
fn two_locked_goroutines_take_turns_on_one_processor() {
    with_procs(&[1], || {
        start_with_slice(ENDLESS_SLICE);
        let (sender, receiver) = chan::bounded(0);
        go!(move || {
            let _lock = lock_os_thread();
            (0..500).for_each(|number| sender.send(number).unwrap());
        });
        goro::run(|| {
            let _lock = lock_os_thread();
            assert!(receiver.iter().eq(0..500));
        });
    });
}

#[test]
fn a_locked_goroutine_that_loops_on_yield_lets_others_run() {
    with_procs(&[1], || {
        start_with_slice(ENDLESS_SLICE);
        let answer = goro::run(|| {
            let _lock = lock_os_thread();
            let other = go!(|| {
                goro::sleep(Duration::from_millis(2));
                42
            });
            while !other.is_finished() {
                goro::yield_now();
            }
            other.join().unwrap()
        });
        assert_eq!(answer, 42);
    });
}

#[test]
fn a_forgotten_guard_ends_the_thread_with_the_goroutine() {
    on_each_procs(|| {
        for _ in 0..20 {
            let thread = goro::run(|| {
                mem::forget(lock_os_thread());
                assert!(!replace_is_locked(true));
                Thread::current()
            });
            wait_until(|| !thread.exists());
        }
    });
}
