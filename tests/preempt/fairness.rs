//! Goroutines that give way starve nobody, even with no preemption to help.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use goro::{chan, go, runtime};

use crate::load::{
    ENDLESS_SLICE, Hogs, SHORT_SLICE, join_all, spawn_many, spin_until, start_with_slice,
    wait_until,
};
use crate::support::with_procs;

static BUSY_TURNS: AtomicUsize = AtomicUsize::new(0);

/// Starts `busy` once for each processor, and then needs the global queue, a ring and a timer.
fn assert_others_get_turns(busy: fn()) {
    start_with_slice(ENDLESS_SLICE);
    spawn_many(runtime::procs(), move |_| busy());
    for _ in 0..10 {
        let before = BUSY_TURNS.load(SeqCst);
        wait_until(|| BUSY_TURNS.load(SeqCst) > before + 100);
        let numbers = goro::run(|| {
            goro::sleep(Duration::from_millis(1));
            join_all(spawn_many(3, |number| number))
        });
        assert_eq!(numbers, [0, 1, 2]);
    }
}

fn ping_pong() {
    let (sender, receiver) = chan::bounded(0);
    go!(move || receiver.iter().count());
    loop {
        sender.send(BUSY_TURNS.fetch_add(1, SeqCst)).unwrap();
    }
}

#[test]
fn a_ping_pong_pair_starves_nobody() {
    with_procs(&[1, 2], || assert_others_get_turns(ping_pong));
}

#[test]
fn a_goroutine_that_respawns_itself_starves_nobody() {
    fn respawn() {
        BUSY_TURNS.fetch_add(1, SeqCst);
        go!(respawn);
    }
    with_procs(&[1, 2], || assert_others_get_turns(respawn));
}

#[test]
fn goroutines_that_loop_on_yield_starve_nobody() {
    fn keep_yielding() {
        loop {
            BUSY_TURNS.fetch_add(1, SeqCst);
            goro::yield_now();
        }
    }
    with_procs(&[1, 2], || {
        assert_others_get_turns(|| {
            go!(keep_yielding);
            keep_yielding();
        });
    });
}

#[test]
fn short_work_and_hogs_do_not_starve_each_other() {
    with_procs(&[1, 2], || {
        start_with_slice(SHORT_SLICE);
        spawn_many(runtime::procs(), |_| ping_pong());
        let _sleepers = Hogs::start(10, |_, _| goro::sleep(Duration::from_micros(1)));
        let hogs = Hogs::spinning(Hogs::crowd());
        for _ in 0..10 {
            let before = BUSY_TURNS.load(SeqCst);
            hogs.await_rounds(1);
            wait_until(|| BUSY_TURNS.load(SeqCst) > before);
        }
        assert!(hogs.finish().into_iter().all(|steps| steps >= 10));
    });
}

#[test]
fn a_goroutine_that_a_timer_cut_short_does_not_wait_a_whole_slice() {
    static IS_ASLEEP: AtomicBool = AtomicBool::new(false);
    with_procs(&[1], || {
        start_with_slice(ENDLESS_SLICE);
        go!(ping_pong);
        let has_woken = goro::run(|| {
            let sleeper = go!(|| {
                IS_ASLEEP.store(true, SeqCst);
                goro::sleep(Duration::from_millis(20));
            });
            while !IS_ASLEEP.load(SeqCst) {
                goro::yield_now();
            }
            // A call that could block, but never has to, lets the timer end this turn.
            let (sender, receiver) = chan::bounded(1);
            while !sleeper.is_finished() {
                sender.send(()).unwrap();
                receiver.recv().unwrap();
            }
            sleeper.join().is_ok()
        });
        assert!(has_woken);
    });
}

fn assert_the_woken_run_while_their_waker_computes() {
    for number in 0..10 {
        let received = goro::run(|| {
            let (sender, receiver) = chan::bounded(1);
            let woken = go!(move || receiver.recv());
            goro::sleep(Duration::from_millis(1));
            sender.send(number).unwrap();
            spin_until(|| woken.is_finished());
            woken.join().unwrap()
        });
        assert_eq!(received, Ok(number));
    }
}

#[test]
fn run_next_is_stolen_from_a_waker_that_computes() {
    with_procs(&[2, 8], || {
        start_with_slice(ENDLESS_SLICE);
        assert_the_woken_run_while_their_waker_computes();
    });
}

#[test]
fn run_next_gets_the_only_processor_from_a_waker_that_computes() {
    with_procs(&[1], assert_the_woken_run_while_their_waker_computes);
}

#[test]
fn a_busy_processors_timers_are_fired_by_another() {
    with_procs(&[2, 8], || {
        start_with_slice(ENDLESS_SLICE);
        for _ in 0..20 {
            let has_woken = Arc::new(AtomicBool::new(false));
            let seen = Arc::clone(&has_woken);
            let hog = goro::run(|| {
                // It is next on this processor, whose timers are about to get ours.
                let hog = go!(move || spin_until(|| seen.load(SeqCst)));
                goro::sleep(Duration::from_millis(2));
                has_woken.store(true, SeqCst);
                hog
            });
            assert!(hog.join().is_ok());
        }
    });
}

#[test]
fn a_blocked_processors_timers_still_fire() {
    with_procs(&[1, 2], || {
        start_with_slice(ENDLESS_SLICE);
        for number in 0..20 {
            let (sender, receiver) = mpsc::channel();
            let received = goro::run(move || {
                let blocked = go!(move || receiver.recv());
                goro::sleep(Duration::from_millis(2));
                sender.send(number).unwrap();
                blocked.join().unwrap()
            });
            assert_eq!(received, Ok(number));
        }
    });
}
