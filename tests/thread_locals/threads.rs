//! The threads that goroutines are tied to: retiring them, and doing without more.

use std::collections::HashSet;
use std::path::Path;
use std::sync::{Arc, Barrier};
use std::time::Duration;
use std::{mem, thread};

use goro::runtime::{self, Config};
use goro::{chan, go};
use nix::unistd::{Pid, gettid};
use rand::Rng;

use crate::fixtures::{WAITS, group_of, join_all, wait_until, wait_until_tied};
use crate::support::{on_each_procs, with_procs};

fn is_alive(thread: Pid) -> bool {
    Path::new(&format!("/proc/self/task/{thread}")).exists()
}

/// Has `count` goroutines each take a thread, and run `then` there. Returns the threads.
fn burst(count: usize, then: impl Fn() + Clone + Send + 'static) -> Vec<Pid> {
    let (all_blocked, (report, reports)) = (Arc::new(Barrier::new(count)), chan::unbounded());
    for _ in 0..count {
        let (all_blocked, report, then) = (all_blocked.clone(), report.clone(), then.clone());
        go!(move || {
            let rng = goro::blocking(|| {
                all_blocked.wait();
                report.send(gettid()).unwrap();
                rand::rng()
            });
            let thread = gettid();
            then();
            assert_eq!(gettid(), thread);
            drop(rng);
        });
    }
    reports.iter().take(count).collect()
}

/// There are more than the runtime reserves, so some hosts go idle and are dismissed.
#[test]
fn threads_stay_while_goroutines_are_tied_to_them_and_retire_afterwards() {
    with_procs(&[2], || {
        Config::new().abort_on_panic(true).install().unwrap();
        let gate = group_of(1);
        let wait = gate.clone();
        let hosts = burst(48, move || wait.wait());
        wait_until_tied(48);
        let others = burst(20, || ());
        let spare = || others.iter().filter(|&&other| !hosts.contains(&other) && is_alive(other));
        wait_until("idle threads have retired", || spare().count() <= 3);
        assert!(hosts.iter().all(|&host| is_alive(host)));

        gate.done();
        wait_until("the hosts have retired", || runtime::stats().threads <= 3);
        assert_eq!(runtime::num_goroutines(), 0);
    });
}

#[test]
fn a_thread_that_cannot_retire_is_used_again() {
    with_procs(&[1], || {
        let gate = group_of(1);
        let wait = gate.clone();
        burst(48, move || wait.wait());
        wait_until_tied(48);
        // With the limit exceeded no idle thread is kept, and no new one can be had.
        runtime::set_max_threads(1);
        wait_until("the idle threads have retired", || runtime::stats().threads == 48);
        assert_eq!(goro::run(|| 7), 7);
        gate.done();
        wait_until("all have finished", || runtime::num_goroutines() == 0);
    });
}

#[test]
fn a_thread_that_was_left_locked_outlives_the_goroutine_that_is_tied_to_it() {
    with_procs(&[1], || {
        Config::new().max_threads(1).install().unwrap();
        let thread = goro::run(|| {
            let (thread, mut rng) = (gettid(), rand::rng());
            go!(|| mem::forget(goro::lock_os_thread())).join().unwrap();
            goro::sleep(Duration::from_millis(1));
            rng.next_u64();
            thread == gettid()
        });
        assert!(thread);
    });
}

#[test]
fn at_the_thread_limit_tied_goroutines_share_threads_with_new_ones() {
    on_each_procs(|| {
        Config::new().max_threads(2).install().unwrap();
        let threads = join_all((0..8).map(|_| {
            go!(|| {
                let (thread, mut rng) = (gettid(), rand::rng());
                for _ in 0..WAITS {
                    go!(|| goro::blocking(thread::yield_now)).join().unwrap();
                    rng.next_u64();
                    assert_eq!(gettid(), thread);
                }
                thread
            })
        }));
        assert!(HashSet::<_>::from_iter(threads).len() <= 2);
    });
}
