//! Tied goroutines keep running, and are told when they cannot.

use std::hint::{self, black_box};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc;
use std::time::Duration;
use std::{fs, thread};

use goro::{chan, go, runtime};
use nix::unistd::{Pid, gettid};
use rand::Rng;

use crate::fixtures::{Mover, WAITS, mature, wait_until};
use crate::support::{Child, on_each_procs};

fn spin() {
    loop {
        hint::spin_loop();
    }
}

fn block() {
    loop {
        thread::park();
    }
}

fn goes_on_beside(nuisance: fn()) {
    for is_mature in [false, true] {
        goro::run(|| {
            if is_mature {
                mature();
            }
            let mut rng = rand::rng();
            let (started, has_started) = chan::bounded(1);
            go!(move || {
                goro::yield_now();
                started.send(()).unwrap();
                nuisance();
            });
            has_started.recv().unwrap();
            for _ in 0..WAITS {
                goro::sleep(Duration::from_micros(100));
                black_box(rng.next_u64());
            }
        });
    }
}

#[test]
fn a_tied_goroutine_goes_on_while_its_child_spins() {
    on_each_procs(|| goes_on_beside(spin));
}

#[test]
fn a_tied_goroutine_goes_on_while_its_child_blocks() {
    on_each_procs(|| goes_on_beside(block));
}

/// Runs `nuisance` on the thread of a tied goroutine, which is then woken and calls `afterwards`.
fn share_a_thread(nuisance: fn(), afterwards: fn()) -> goro::JoinHandle<()> {
    let (turn, turns) = chan::bounded::<Pid>(0);
    let (wake, woken) = chan::bounded(1);
    go!(move || {
        // Not `blocking`, nor young: nothing warns the runtime.
        mature();
        turns.iter().find(|&thread| thread == gettid()).unwrap();
        drop(turns);
        wake.send(()).unwrap();
        nuisance();
    });
    let tied = move || {
        let mut rng = rand::rng();
        while turn.send(gettid()).is_ok() {}
        woken.recv().unwrap();
        goro::sleep(Duration::from_millis(1));
        black_box(rng.next_u64());
        afterwards();
    };
    goro::Builder::new().name("victim").spawn(tied).unwrap()
}

#[test]
fn an_announced_call_leaves_the_thread_of_a_tied_goroutine() {
    on_each_procs(|| share_a_thread(|| goro::blocking(block), || ()).join().unwrap());
}

#[test]
fn a_goroutine_that_locks_a_thread_leaves_that_of_a_tied_goroutine() {
    let lock_for_ever = || {
        let _lock = goro::lock_os_thread();
        goro::sleep(Duration::MAX);
    };
    on_each_procs(|| share_a_thread(lock_for_ever, || ()).join().unwrap());
}

/// Even if there are idle processors, which would otherwise let it run on.
#[test]
fn a_goroutine_that_computes_between_calls_gives_way_to_a_tied_one() {
    let compute = || {
        let (sender, receiver) = chan::bounded(1);
        loop {
            sender.send(()).unwrap();
            receiver.recv().unwrap();
        }
    };
    on_each_procs(|| share_a_thread(compute, || ()).join().unwrap());
}

#[test]
fn a_long_wait_for_a_thread_is_reported_once_and_ends_when_the_thread_is_free() {
    static IS_RELEASED: AtomicBool = AtomicBool::new(false);
    static IS_SPINNING: AtomicBool = AtomicBool::new(false);
    let nuisance = || {
        while !IS_RELEASED.load(SeqCst) {
            if !IS_SPINNING.load(SeqCst) {
                thread::sleep(Duration::from_millis(5));
            }
        }
    };
    let child = Child::running(|| {
        IS_SPINNING.store(std::env::var_os("SPIN").is_some(), SeqCst);
        let tied = share_a_thread(nuisance, || assert!(IS_RELEASED.load(SeqCst)));
        let stderr = || fs::read_to_string("/proc/self/fd/2").unwrap();
        wait_until("the warning is printed", || stderr().contains("goro:"));
        // Long enough for the runtime to look again.
        thread::sleep(Duration::from_millis(1200));
        IS_RELEASED.store(true, SeqCst);
        tied.join().unwrap();
    });
    thread::scope(|scope| {
        for variables in [&[("GOMAXPROCS", "1")][..], &[("GOMAXPROCS", "2"), ("SPIN", "1")]] {
            scope.spawn(|| {
                let outcome = child.run(variables);
                outcome.assert_passed().assert_stderr_has("\"victim\" (spawned at");
                outcome.assert_stderr_has("which goroutine 1 (spawned at");
                outcome.assert_stderr_has("lock_os_thread");
                assert_eq!(outcome.stderr.matches("goro: ").count(), 1, "{}", outcome.context);
            });
        }
    });
}

#[test]
fn a_new_goroutine_starts_while_tied_ones_keep_every_processor_busy() {
    static IS_DONE: AtomicBool = AtomicBool::new(false);
    on_each_procs(|| {
        let (ready, are_ready) = mpsc::channel();
        for _ in 0..2 * runtime::procs() {
            let ready = ready.clone();
            go!(move || {
                let _rng = rand::rng();
                mature();
                ready.send(()).unwrap();
                while !IS_DONE.load(SeqCst) {
                    goro::yield_now();
                }
            });
        }
        are_ready.iter().take(2 * runtime::procs()).count();
        goro::run(|| Mover::new().assert_moves(1, || ()));
        IS_DONE.store(true, SeqCst);
        wait_until("all have finished", || runtime::num_goroutines() == 0);
    });
}
