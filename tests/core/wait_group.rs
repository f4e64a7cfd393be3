//! `WaitGroup`.

use std::panic;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use goro::sync::WaitGroup;

use crate::fixtures::{
    A_MOMENT, AN_HOUR, Caller, Drops, as_thread_and_goroutine, group_of, in_strict_turns,
    panic_text, start_until_it_waits,
};
use crate::support::on_each_procs;

fn is_zero(group: &WaitGroup) -> bool {
    group.wait_timeout(Duration::ZERO)
}

#[test]
fn an_empty_group_holds_nobody() {
    on_each_procs(|| {
        as_thread_and_goroutine(|| {
            group_of(0).wait();
            assert!(is_zero(&WaitGroup::new()));
        });
    });
}

#[test]
fn only_the_last_done_releases_the_waiter() {
    in_strict_turns(|| {
        let group = group_of(2);
        let clone = group.clone();
        let waiter = start_until_it_waits(move || clone.wait());
        group.done();
        group.add(1);
        group.done();
        goro::sleep(A_MOMENT);
        assert!(!waiter.is_finished());
        group.done();
        waiter.join().unwrap();
    });
}

#[test]
fn a_waiter_is_released_though_the_group_is_reused_before_it_runs() {
    in_strict_turns(|| {
        let group = group_of(1);
        let clone = group.clone();
        let waiter = start_until_it_waits(move || clone.wait_timeout(AN_HOUR));
        group.done();
        group.add(1);
        assert!(waiter.join().unwrap());
    });
}

#[test]
fn each_round_of_a_reused_group_waits_for_all_its_work() {
    on_each_procs(|| {
        as_thread_and_goroutine(|| {
            let (group, finished) = (WaitGroup::new(), Arc::new(AtomicUsize::new(0)));
            for round in 1..=500 {
                for _ in 0..4 {
                    let finished = finished.clone();
                    group.go(move || finished.fetch_add(1, Relaxed));
                }
                group.wait();
                assert_eq!(finished.load(Relaxed), 4 * round);
            }
        });
    });
}

#[test]
fn many_waiters_of_both_kinds_see_the_work_of_both_kinds() {
    on_each_procs(|| {
        let (group, finished) = (group_of(8), Arc::new(AtomicUsize::new(0)));
        let start_waiter = |number: usize| {
            let (group, finished) = (group.clone(), finished.clone());
            let caller =
                if number.is_multiple_of(100) { Caller::Thread } else { Caller::Goroutine };
            caller.start(move || {
                group.wait();
                finished.load(Relaxed)
            })
        };
        let waiters: Vec<_> = (0..1000).map(start_waiter).collect();
        for worker in Caller::BOTH.repeat(4) {
            let (group, finished) = (group.clone(), finished.clone());
            worker.start(move || {
                finished.fetch_add(1, Relaxed);
                group.done();
            });
        }
        waiters.into_iter().for_each(|waiter| assert_eq!(waiter.finish(), 8));
    });
}

#[test]
fn a_timeout_is_not_early_and_leaves_the_group_usable() {
    on_each_procs(|| {
        as_thread_and_goroutine(|| {
            let (group, began) = (group_of(1), Instant::now());
            assert!(!group.wait_timeout(A_MOMENT));
            assert!(began.elapsed() >= A_MOMENT);
            let clone = group.clone();
            goro::go!(move || clone.done());
            assert!(group.wait_timeout(Duration::MAX));
        });
    });
}

#[test]
fn done_without_add_panics_and_leaves_the_count() {
    on_each_procs(|| {
        let group = WaitGroup::new();
        let text = panic_text(panic::catch_unwind(|| group.done()).unwrap_err());
        assert!(text.contains("WaitGroup::done was called more often"), "{text}");
        group.add(1);
        assert!(!is_zero(&group));
        group.done();
        assert!(is_zero(&group));
    });
}

#[test]
fn counting_too_high_panics_and_leaves_the_count() {
    on_each_procs(|| {
        let group = group_of(1);
        for count in [1 << 44, 1 << 63, usize::MAX] {
            let text = panic_text(panic::catch_unwind(|| group.add(count)).unwrap_err());
            assert!(text.contains("cannot count beyond"), "{text}");
        }
        assert!(!is_zero(&group));
        group.done();
        assert!(is_zero(&group));
    });
}

#[test]
fn go_counts_down_after_the_captures_are_dropped_even_on_a_panic() {
    on_each_procs(|| {
        let (group, drops) = (WaitGroup::new(), Drops::default());
        let [returning, failing] = [false, true].map(|fails| {
            let token = drops.token();
            group.go(move || {
                let _token = &token;
                assert!(!fails, "as planned");
                7
            })
        });
        group.wait();
        assert_eq!(drops.count(), 2);
        assert_eq!(returning.join().unwrap(), 7);
        assert_eq!(panic_text(failing.join().unwrap_err()), "as planned");
    });
}
