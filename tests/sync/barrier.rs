//! `Barrier`.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use goro::sync::Barrier;

use crate::fixtures::{A_MOMENT, as_thread_and_goroutine};
use crate::support::on_each_procs;
use crate::{in_crowd, shared};

#[test]
fn nobody_leaves_a_round_before_all_have_arrived_and_one_leads() {
    on_each_procs(|| {
        for (size, rounds) in [(1, 3), (2, 300), (12, 50), (10_000, 2)] {
            let (barrier, arrivals) = (shared(Barrier::new(size)), shared(AtomicUsize::new(0)));
            let led = in_crowd(size, move |_| {
                let leads = |round: &usize| {
                    arrivals.fetch_add(1, Relaxed);
                    let is_leader = barrier.wait().is_leader();
                    assert_eq!(arrivals.load(Relaxed) / size, *round);
                    is_leader
                };
                (1..=rounds).filter(leads).collect::<Vec<_>>()
            });
            let mut led = led.concat();
            led.sort();
            assert_eq!(led, Vec::from_iter(1..=rounds));
        }
    });
}

#[test]
fn a_barrier_for_none_holds_nobody() {
    assert!(Barrier::new(0).wait().is_leader());
}

#[test]
fn a_party_that_gives_up_no_longer_counts() {
    static PAIR: Barrier = Barrier::new(2);
    on_each_procs(|| {
        as_thread_and_goroutine(|| {
            let began = Instant::now();
            assert!(PAIR.wait_timeout(A_MOMENT).is_none() && PAIR.wait_timeout(A_MOMENT).is_none());
            assert!(began.elapsed() >= 2 * A_MOMENT);
        });
    });
}

#[test]
fn a_round_that_races_with_timeouts_is_passed_by_all_or_none() {
    on_each_procs(|| {
        let barrier = shared(Barrier::new(3));
        let passes = in_crowd(6, |_| {
            let waits = (0..200).map(|round| barrier.wait_timeout(Duration::from_micros(round)));
            waits.flatten().map(|pass| pass.is_leader()).collect::<Vec<_>>()
        });
        let passes = passes.concat();
        assert_eq!(passes.len(), 3 * passes.iter().filter(|&&is_leader| is_leader).count());
    });
}
