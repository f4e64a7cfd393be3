//! `stop_the_world`.

use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};
use std::{panic, thread};

use goro::go;
use goro::runtime::{self, stop_the_world};

use crate::load::{
    Hogs, SHORT_SLICE, compute_for, join_all, spawn_many, spin_until, start_with_slice, wait_until,
};
use crate::support::{Child, on_each_procs, with_procs};

#[test]
fn nothing_gets_on_until_the_closure_returns() {
    on_each_procs(|| {
        let load = Hogs::start(8, |hog, _| match hog % 4 {
            0 => {}
            1 => goro::yield_now(),
            2 => goro::sleep(SHORT_SLICE),
            _ => go!(|| ()).join().unwrap(),
        });
        for round in 0..6 {
            load.await_rounds(1);
            let stop = || {
                let began = Instant::now();
                stop_the_world(|| {
                    // Nothing here allocates: waiting for the allocator's lock would let hogs go.
                    let before = load.total_steps();
                    thread::sleep(Duration::from_millis(10));
                    // So does a stop that lasts half a second.
                    assert!(load.total_steps() == before || began.elapsed().as_millis() >= 500);
                });
            };
            if round % 2 == 0 { stop() } else { goro::run(stop) }
        }
        load.finish();
    });
}

#[test]
fn the_closure_may_allocate_and_print_while_hogs_that_do_are_stopped() {
    let child = Child::running(|| {
        start_with_slice(SHORT_SLICE);
        let hogs = Hogs::start(Hogs::crowd(), |_, step| {
            let block = vec![step; 500];
            println!("{}", block[499].to_string().len());
        });
        for round in 0..20 {
            hogs.await_rounds(1);
            let stop = || stop_the_world(|| println!("stop {}", vec![round; 500][499]));
            if round % 2 == 0 { stop() } else { goro::run(stop) }
        }
        hogs.finish();
    });
    for procs in ["1", "2"] {
        let outcome = child.run(&[("GOMAXPROCS", procs), ("MALLOC_ARENA_MAX", "1")]);
        assert!(outcome.status.success(), "{}: {}", outcome.status, outcome.stderr);
        let stops = outcome.stdout.lines().filter_map(|line| line.strip_prefix("stop "));
        assert!(stops.map(|round| round.parse::<i32>().unwrap()).eq(0..20));
    }
}

#[test]
fn the_closure_gets_a_lock_that_a_stopped_hog_holds() {
    static LOCK: Mutex<u32> = Mutex::new(0);
    static IS_WANTED: AtomicBool = AtomicBool::new(false);
    with_procs(&[1, 2], || {
        let holder = Hogs::start(1, |_, step| {
            if step == 1 {
                let mut held = LOCK.lock().unwrap();
                *held += 1;
                spin_until(|| IS_WANTED.load(SeqCst));
                // Long enough to be stopped again a few times.
                compute_for(Duration::from_millis(20));
                *held += 1;
            }
        });
        wait_until(|| LOCK.try_lock().is_err());
        let seen = stop_the_world(|| {
            IS_WANTED.store(true, SeqCst);
            *LOCK.lock().unwrap()
        });
        assert_eq!(seen, 2);
        holder.finish();
    });
}

/// Allocators and the runtime have locks of this kind, whose waiters the kernel knows nothing of.
#[test]
fn the_closure_gets_a_spin_lock_that_a_stopped_hog_holds() {
    static IS_HELD: AtomicBool = AtomicBool::new(false);
    static IS_WANTED: AtomicBool = AtomicBool::new(false);
    with_procs(&[1], || {
        let holder = go!(|| {
            IS_HELD.store(true, SeqCst);
            spin_until(|| IS_WANTED.load(SeqCst));
            IS_HELD.store(false, SeqCst);
        });
        wait_until(|| IS_HELD.load(SeqCst));
        stop_the_world(|| {
            IS_WANTED.store(true, SeqCst);
            wait_until(|| !IS_HELD.load(SeqCst));
        });
        holder.join().unwrap();
    });
}

#[test]
fn stops_from_many_goroutines_take_turns() {
    static IS_STOPPED: AtomicBool = AtomicBool::new(false);
    on_each_procs(|| {
        let hogs = Hogs::spinning(2);
        join_all(spawn_many(4, |_| {
            for _ in 0..5 {
                stop_the_world(|| {
                    assert!(!IS_STOPPED.swap(true, SeqCst));
                    thread::sleep(SHORT_SLICE);
                    IS_STOPPED.store(false, SeqCst);
                });
            }
        }));
        hogs.finish();
    });
}

#[test]
fn the_closure_may_nest_resize_spawn_and_panic() {
    with_procs(&[2], || {
        let spawned = stop_the_world(|| {
            let spawned = go!(runtime::procs);
            assert_eq!(stop_the_world(|| runtime::set_procs(3)), 2);
            thread::sleep(Duration::from_millis(10));
            assert!(!spawned.is_finished());
            spawned
        });
        assert_eq!(spawned.join().unwrap(), 3);
        assert!(panic::catch_unwind(|| stop_the_world(|| panic!("on purpose"))).is_err());
        assert_eq!(goro::run(|| stop_the_world(|| 42)), 42);
    });
}
