//! Leaks, deadlocks and panics.

use std::hint::spin_loop;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};
use std::{panic, thread};

use goro::sync::{Barrier, Mutex};
use goro::{chan, go, time};
use nix::time::ClockId;

use super::{HOUR, assert_has, assert_takes, failure_of, impatient, patient};
use crate::support::{Child, on_each_procs, with_procs};

fn site(line: u32) -> String {
    format!("{}:{line}:", file!())
}

fn wait_for_ever() {
    _ = chan::never::<()>().recv();
}
const WAITS_AT: u32 = line!() - 2;

#[test]
fn leaks_are_listed_with_their_sites() {
    on_each_procs(|| {
        let line = line!();
        let message = failure_of(patient(), || {
            go!(wait_for_ever);
            goro::Builder::new().name("dozy").spawn(|| goro::sleep(HOUR)).unwrap();
            go!(|| chan::tick(Duration::from_millis(1)).iter().for_each(drop));
            time::after_func(Duration::ZERO, wait_for_ever);
            go!(|| ());
            goro::sleep(Duration::from_secs(1));
        });
        assert_has(&message, &["leaked 4 goroutines", "\"dozy\"", &site(WAITS_AT)]);
        assert_has(&message.to_lowercase(), &["receive", "sleep"]);
        (2..6).for_each(|offset| assert_has(&message, &[&site(line + offset)]));
    });
}

#[test]
fn goroutines_that_are_about_to_finish_are_no_leak() {
    on_each_procs(|| {
        let token = Arc::new(());
        let held = Arc::clone(&token);
        patient().run(move || {
            let (_sender, mut receiver) = chan::bounded::<()>(0);
            for _ in 0..200 {
                let (sender, next) = chan::bounded(0);
                let previous = std::mem::replace(&mut receiver, next);
                go!(move || drop((previous.recv(), sender)));
            }
            go!(|| thread::sleep(Duration::from_millis(20)));
            time::after_func(HOUR, move || panic!("{held:?} is never due"));
        });
        assert_eq!(Arc::strong_count(&token), 1);
    });
}

#[test]
fn a_deadlock_fails_its_test_alone() {
    on_each_procs(|| {
        let healthy = thread::spawn(|| {
            patient().run(|| assert_takes(500 * HOUR, || (0..500).for_each(|_| goro::sleep(HOUR))));
        });
        let line = line!();
        let message = failure_of(impatient(), || {
            let (locks, barrier) = ([Mutex::new(()), Mutex::new(())], Barrier::new(2));
            let take = |first: usize| {
                let _held = locks[first].lock();
                barrier.wait();
                drop(locks[1 - first].lock());
            };
            goro::scope(|s| (0..2).for_each(|first| _ = go!(s, move || take(first))));
        });
        assert_has(&message, &["deadlock", &site(line + 6), &site(line + 8)]);
        healthy.join().unwrap();
    });
}

#[test]
fn a_ticker_does_not_hide_a_deadlock() {
    with_procs(&[2], || {
        let message = failure_of(impatient(), || {
            go!(|| chan::tick(Duration::from_millis(1)).iter().for_each(drop));
            wait_for_ever();
        });
        assert_has(&message, &["deadlock", &site(WAITS_AT)]);
    });
}

#[test]
fn a_panic_fails_the_test_unless_it_is_joined() {
    on_each_procs(|| {
        let line = line!();
        let message = failure_of(patient(), || {
            let kept = go!(|| panic!("kept"));
            go!(|| panic!("detached"));
            goro::sleep(HOUR);
            std::mem::forget(kept);
        });
        assert_has(&message, &["nobody joined", "kept", "detached"]);
        assert_has(&message, &[&format!("panicked at {}", site(line + 3))]);

        patient().run(|| {
            let fail = || panic::resume_unwind(Box::new(()));
            let early = go!(fail);
            goro::sleep(HOUR);
            assert!(early.join().is_err());
            assert!(go!(fail).join().is_err());
            assert!(goro::block_on(go!(fail)).is_err());
            assert!(panic::catch_unwind(|| goro::scope(|s| _ = go!(s, fail))).is_err());
        });
    });
}

#[test]
fn the_closures_result_and_panic_pass_through() {
    let child = Child::running(|| {
        assert_eq!(goro::test(|| "x".parse::<u8>()), "x".parse());
        let payload = panic::catch_unwind(|| {
            patient().run(|| {
                go!(wait_for_ever);
                panic::panic_any(7_u8);
            })
        });
        assert_eq!(payload.unwrap_err().downcast_ref(), Some(&7_u8));
        let nested = panic::catch_unwind(|| goro::test(|| goro::test(|| ()))).unwrap_err();
        assert_has(nested.downcast_ref::<&str>().unwrap(), &["inside another goro::test"]);
    });
    child.run(&[]).assert_passed().assert_stderr_has("the closure panicked at tests/diag/clock");
}

// These two share the harness's own process, as users' tests do.
#[test]
#[should_panic(expected = "leaked 1 goroutine")]
fn a_leak_is_a_panic_of_the_test() {
    patient().run(|| _ = go!(wait_for_ever));
}

#[test]
fn a_test_may_return_a_result() -> Result<(), chan::RecvError> {
    patient().run(|| chan::after(HOUR).recv().map(drop))
}

/// Each of these would go on for ever, and counts its rounds.
const RUNAWAYS: [fn(&'static AtomicU64); 7] = [
    |rounds| repeat(rounds, goro::yield_now),
    |rounds| {
        let _lock = goro::lock_os_thread();
        repeat(rounds, goro::yield_now);
    },
    |rounds| {
        let (sender, receiver) = chan::bounded(0);
        go!(move || receiver.iter().for_each(drop));
        repeat(rounds, || sender.send(()).unwrap());
    },
    |rounds| {
        let (sender, receiver) = chan::bounded(1);
        repeat(rounds, || _ = (sender.send(()), receiver.recv()));
    },
    |rounds| repeat(rounds, || _ = chan::never::<()>().recv_timeout(Duration::ZERO)),
    |rounds| repeat(rounds, || goro::blocking(|| ())),
    respawn,
];

fn repeat(rounds: &AtomicU64, round: impl Fn()) {
    loop {
        rounds.fetch_add(1, Relaxed);
        round();
    }
}

fn respawn(rounds: &'static AtomicU64) {
    rounds.fetch_add(1, Relaxed);
    go!(move || respawn(rounds));
}

/// Returns once `measure` has grown by no more than `allowed` in `period`.
fn await_calm(period: Duration, allowed: u64, measure: impl Fn() -> u64) {
    let grows = || {
        let before = measure();
        thread::sleep(period);
        measure() - before > allowed
    };
    while grows() {}
}

#[test]
fn runaways_fail_their_test_and_are_halted() {
    static ROUNDS: AtomicU64 = AtomicU64::new(0);
    with_procs(&[1, 8], || {
        let message = failure_of(impatient(), || {
            RUNAWAYS.into_iter().for_each(|runaway| _ = go!(move || runaway(&ROUNDS)));
        });
        assert_has(&message, &["leaked", "is running"]);
        await_calm(Duration::from_millis(250), 0, || ROUNDS.load(Relaxed));
        patient().run(|| assert_takes(HOUR, || goro::sleep(HOUR)));
    });
}

#[test]
fn a_spinner_fails_its_test_and_is_throttled() {
    with_procs(&[1], || {
        let line = line!();
        let message = failure_of(goro::Test::new().patience(Duration::from_millis(5)), || {
            go!(|| repeat(&AtomicU64::new(0), spin_loop));
            go!(|| goro::blocking(|| repeat(&AtomicU64::new(0), spin_loop)));
            goro::sleep(HOUR);
        });
        assert_has(&message, &["cannot jump", &site(line + 2)]);
        let cpu_time = || Duration::from(ClockId::CLOCK_PROCESS_CPUTIME_ID.now().unwrap());
        await_calm(Duration::from_millis(400), 40, || cpu_time().as_millis() as u64);
        patient().run(|| assert_takes(HOUR, || goro::sleep(HOUR)));
    });
}

#[test]
fn a_clock_that_is_held_keeps_pace_with_the_real_one() {
    with_procs(&[1], || {
        const PATIENCE: Duration = Duration::from_millis(400);
        goro::Test::new().patience(PATIENCE).run(|| {
            let (start, must_stop) = (Instant::now(), AtomicBool::new(false));
            let step = Duration::from_millis(2);
            goro::scope(|s| {
                go!(s, || {
                    while !must_stop.load(Relaxed) {
                        thread::sleep(step);
                    }
                });
                // With a patience for each, these would be too many.
                assert_takes(30 * step, || (0..30).for_each(|_| goro::sleep(step)));
                must_stop.store(true, Relaxed);
            });
            assert!(start.elapsed() > PATIENCE);
        });
    });
}
