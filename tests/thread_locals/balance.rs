//! The guard ties those who need it, and leaves the others free.

use std::collections::HashSet;
use std::hint::{self, black_box};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use goro::{chan, go, runtime};
use nix::unistd::gettid;
use rand::Rng;

use crate::fixtures::{Mover, WAITS, group_of, join_all, mature, wait_until_tied};
use crate::support::{on_each_procs, with_procs};

#[test]
fn a_goroutine_that_uses_no_thread_local_moves() {
    on_each_procs(|| goro::run(|| Mover::new().assert_moves(WAITS, || ())));
}

/// Each computes until all do, which they can only on a thread each.
#[test]
fn eight_workers_that_hold_the_rng_can_all_run_at_once() {
    static COMPUTING: AtomicUsize = AtomicUsize::new(0);
    on_each_procs(|| {
        let all_hold_it = group_of(8);
        let threads = join_all((0..8).map(|_| {
            let all_hold_it = all_hold_it.clone();
            go!(move || {
                let mut rng = rand::rng();
                all_hold_it.done();
                all_hold_it.wait();
                COMPUTING.fetch_add(1, SeqCst);
                while COMPUTING.load(SeqCst) < 8 {
                    black_box(rng.next_u64());
                }
                gettid()
            })
        }));
        assert_eq!(HashSet::<_>::from_iter(threads).len(), 8);
    });
}

/// Changing threads for each message is what would make it slow.
#[test]
fn a_producer_that_holds_the_rng_shares_its_thread_with_its_consumer() {
    with_procs(&[1], || {
        let (sender, receiver) = chan::bounded(0);
        let producer = go!(move || {
            let mut rng = rand::rng();
            while sender.send((gettid(), rng.next_u64())).is_ok() {}
        });
        goro::run(move || {
            let mut in_a_row = 0;
            while in_a_row < 1000 {
                in_a_row = if receiver.recv().unwrap().0 == gettid() { in_a_row + 1 } else { 0 };
            }
        });
        producer.join().unwrap();
    });
}

#[test]
fn workers_are_not_tied_by_the_rng_of_the_producer_that_feeds_them() {
    on_each_procs(|| {
        let (sender, receiver) = chan::bounded(0);
        let (grown, fed) = (group_of(4), group_of(1));
        let workers = [(); 4].map(|()| {
            let (receiver, grown) = (receiver.clone(), grown.clone());
            go!(move || {
                mature();
                grown.done();
                for _ in receiver.iter() {
                    let began = Instant::now();
                    while began.elapsed() < Duration::from_micros(20) {
                        hint::spin_loop();
                    }
                }
            })
        });
        grown.wait();
        let (report, reports) = chan::bounded(1);
        let dismissal = fed.clone();
        go!(move || {
            let mut rng = rand::rng();
            goro::yield_now();
            (0..1000).for_each(|_| sender.send(rng.next_u64()).unwrap());
            report.send(()).unwrap();
            dismissal.wait();
        });
        reports.recv().unwrap();
        wait_until_tied(1);
        fed.done();
        join_all(workers);
    });
}

#[test]
fn stats_count_the_tied_goroutines() {
    on_each_procs(|| {
        assert_eq!(runtime::stats().tied_goroutines, 0);
        let (present, gate) = (group_of(10), group_of(1));
        let handles = [true, false].repeat(5).into_iter().map(|holds_rng| {
            let (present, gate) = (present.clone(), gate.clone());
            go!(move || {
                let _rng = holds_rng.then(rand::rng);
                present.done();
                gate.wait();
            })
        });
        let handles: Vec<_> = handles.collect();
        present.wait();
        wait_until_tied(5);
        gate.done();
        join_all(handles);
        wait_until_tied(0);
    });
}
