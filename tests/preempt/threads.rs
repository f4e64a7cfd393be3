//! How many threads the runtime uses, and what it does when it cannot have more.

use std::sync::RwLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;
use std::{hint, thread};

use goro::runtime::{self, Config};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::unistd::{Uid, setuid};

use crate::load::{
    ENDLESS_SLICE, Hogs, SHORT_SLICE, compute_for, join_all, spawn_many, start_with_slice,
    wait_until,
};
use crate::probe::{Thread, confine_to_one_cpu, machines};
use crate::support::with_procs;

/// Goroutines block in the kernel while a test holds this for writing.
static GATE: RwLock<()> = RwLock::new(());
static AT_GATE: AtomicUsize = AtomicUsize::new(0);

fn pass_gate(number: usize) -> usize {
    AT_GATE.fetch_add(1, SeqCst);
    let pass = || drop(GATE.read().unwrap());
    if number.is_multiple_of(2) {
        pass()
    } else {
        goro::blocking(pass)
    }
    number
}

#[test]
fn many_long_jobs_need_few_threads() {
    with_procs(&[2], || {
        start_with_slice(SHORT_SLICE);
        let jobs = spawn_many(3000, |_| compute_for(4 * SHORT_SLICE));
        let mut most = 0;
        for (number, job) in jobs.into_iter().enumerate() {
            job.join().unwrap();
            if number % 500 == 499 {
                most = most.max(machines().len());
            }
        }
        assert!(most < 1000, "{most} threads");
    });
}

#[test]
fn every_one_of_many_endless_jobs_starts() {
    with_procs(&[1], || {
        start_with_slice(SHORT_SLICE);
        let hogs = Hogs::spinning(100);
        hogs.await_rounds(1);
        assert!(!hogs.finish().contains(&0));
    });
}

fn block_20_000_calls_against(limit: usize) {
    let closed = GATE.write().unwrap();
    let calls = spawn_many(20_000, pass_gate);
    wait_until(|| AT_GATE.load(SeqCst) >= limit);
    // Time for a thread too many to show up.
    thread::sleep(Duration::from_millis(100));
    assert_eq!((AT_GATE.load(SeqCst), machines().len()), (limit, limit));
    drop(closed);
    assert!(join_all(calls).into_iter().eq(0..20_000));
    wait_until(|| machines().len() <= runtime::procs() + 1);
}

#[test]
fn blocking_calls_wait_at_the_thread_limit_and_their_threads_retire() {
    with_procs(&[2], || {
        Config::new().max_threads(300).install().unwrap();
        block_20_000_calls_against(300);
    });
}

#[test]
#[ignore = "starts 10,000 threads, which many containers do not allow"]
fn blocking_calls_wait_at_the_default_thread_limit() {
    with_procs(&[2], || block_20_000_calls_against(10_000));
}

#[test]
fn threads_retire_in_a_program_that_is_busy_from_the_start() {
    with_procs(&[1], || {
        // So the first goroutine is likely to run before the monitor does.
        confine_to_one_cpu(Thread::current().0);
        Hogs::start(1, |_, _| goro::yield_now());
        join_all(spawn_many(20, |_| thread::sleep(Duration::from_millis(200))));
        wait_until(|| machines().len() <= 3);
    });
}

#[test]
fn raising_the_limit_lets_waiting_work_start() {
    with_procs(&[1, 8], || {
        Config::new().max_threads(2).install().unwrap();
        let closed = GATE.write().unwrap();
        let calls = spawn_many(20, pass_gate);
        wait_until(|| AT_GATE.load(SeqCst) == 2);
        assert_eq!(runtime::set_max_threads(20), 2);
        wait_until(|| AT_GATE.load(SeqCst) == 20);
        drop(closed);
        join_all(calls);
    });
}

/// Has more work than threads: jobs that are preempted, that block, and that wait while locked.
fn finish_mixed_jobs() {
    let numbers = join_all(spawn_many(60, |number| {
        compute_for(5 * SHORT_SLICE);
        match number % 4 {
            0 => thread::sleep(SHORT_SLICE),
            1 => goro::blocking(|| thread::sleep(SHORT_SLICE)),
            2 => goro::sleep(SHORT_SLICE),
            _ => {
                let _lock = goro::lock_os_thread();
                goro::sleep(SHORT_SLICE);
                goro::yield_now();
            }
        }
        number
    }));
    assert!(numbers.into_iter().eq(0..60));
}

#[test]
fn one_thread_is_enough_for_work_that_ends() {
    with_procs(&[1, 8], || {
        Config::new().max_threads(1).time_slice(SHORT_SLICE).install().unwrap();
        finish_mixed_jobs();
        assert_eq!(machines().len(), 1);
    });
}

#[test]
fn hogs_that_hold_every_thread_still_take_turns() {
    with_procs(&[1, 2], || {
        Config::new().max_threads(4).time_slice(SHORT_SLICE).install().unwrap();
        let hogs = Hogs::spinning(4);
        hogs.await_rounds(1);
        let waiting = spawn_many(10, |number| number);
        hogs.await_rounds(20);
        assert_eq!(machines().len(), 4);
        hogs.finish();
        assert!(join_all(waiting).into_iter().eq(0..10));
    });
}

#[test]
fn work_goes_on_while_the_system_refuses_threads() {
    const NOBODY: Uid = Uid::from_raw(65_534);
    with_procs(&[1, 2], || {
        // The limit does not bind root.
        if Uid::effective().is_root() {
            setuid(NOBODY).unwrap();
        }
        start_with_slice(SHORT_SLICE);
        let (soft, hard) = getrlimit(Resource::RLIMIT_NPROC).unwrap();
        setrlimit(Resource::RLIMIT_NPROC, 0, hard).unwrap();
        assert!(thread::Builder::new().spawn(|| ()).is_err());
        finish_mixed_jobs();

        let closed = GATE.write().unwrap();
        let calls = spawn_many(10, pass_gate);
        wait_until(|| AT_GATE.load(SeqCst) > 0);
        setrlimit(Resource::RLIMIT_NPROC, soft, hard).unwrap();
        wait_until(|| AT_GATE.load(SeqCst) == 10);
        drop(closed);
        join_all(calls);
    });
}

#[test]
fn threads_that_wait_for_a_cpu_are_not_taken_for_blocked() {
    with_procs(&[4], || {
        confine_to_one_cpu(Thread::current().0);
        start_with_slice(ENDLESS_SLICE);
        for _ in 0..4 {
            thread::spawn(|| {
                loop {
                    hint::spin_loop();
                }
            });
        }
        // Each processor that is taken away starts one more of them.
        let hogs = Hogs::spinning(100);
        let used = || machines().into_iter().map(Thread::cpu_time).sum::<Duration>();
        wait_until(|| used() > Duration::from_millis(200));
        let started = hogs.steps().into_iter().filter(|&steps| steps > 0).count();
        // A thread does block now and then as it starts, in a page fault.
        assert!(started <= 3 * runtime::procs(), "{started} hogs have started");
    });
}
