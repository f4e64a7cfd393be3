//! `sleep` is never early, and parks only its goroutine.

use std::time::{Duration, Instant};

use goro::{chan, go};

use crate::fixtures::{
    A_MOMENT, AN_HOUR, Caller, as_thread_and_goroutine, group_of, in_strict_turns,
    start_until_it_waits,
};
use crate::support::on_each_procs;

#[track_caller]
fn assert_sleeps_at_least(duration: Duration) {
    let began = Instant::now();
    goro::sleep(duration);
    let slept = began.elapsed();
    assert!(slept >= duration, "slept {slept:?} of {duration:?}");
}

#[test]
fn no_sleep_ends_early() {
    on_each_procs(|| {
        as_thread_and_goroutine(|| {
            for nanoseconds in [0, 1, 999, 50_000, 999_999, 1_000_001, 12_000_000] {
                assert_sleeps_at_least(Duration::from_nanos(nanoseconds));
            }
        });
    });
}

#[test]
fn many_sleepers_all_wake_and_none_early() {
    on_each_procs(|| {
        let sleeper = |number: u64| {
            let duration = Duration::from_micros(number * 7919 % 10_000);
            go!(move || (0..2).for_each(|_| assert_sleeps_at_least(duration)))
        };
        let sleepers: Vec<_> = (0..5000).map(sleeper).collect();
        sleepers.into_iter().for_each(|sleeper| sleeper.join().unwrap());
    });
}

#[test]
fn huge_durations_neither_wrap_nor_hold_up_short_ones() {
    let huge = [
        AN_HOUR,
        Duration::from_nanos(i64::MAX as u64),
        Duration::from_nanos(u64::MAX),
        Duration::from_nanos(u64::MAX) + Duration::from_nanos(2),
        Duration::from_secs(u64::MAX),
        Duration::MAX,
    ];
    on_each_procs(|| {
        let (started, (woken, wakings)) = (group_of(2 * huge.len()), chan::unbounded());
        for duration in huge {
            for caller in Caller::BOTH {
                let (started, woken) = (started.clone(), woken.clone());
                caller.start(move || {
                    started.done();
                    goro::sleep(duration);
                    woken.send((caller, duration))
                });
            }
        }
        drop(woken);
        started.wait();
        goro::run(|| assert_sleeps_at_least(10 * A_MOMENT));
        // A sleeper that panicked would be missing from the count.
        assert_eq!(goro::runtime::num_goroutines(), huge.len());
        let waking = wakings.try_recv();
        assert!(waking.is_err_and(|error| error.is_empty()), "{waking:?}");
    });
}

#[test]
fn a_sleeper_leaves_its_thread_to_others() {
    in_strict_turns(|| {
        let sleeper = start_until_it_waits(|| goro::sleep(AN_HOUR));
        assert_eq!(go!(|| 7).join().unwrap(), 7);
        assert!(!sleeper.is_finished());
    });
}

#[test]
fn a_cancelled_timeout_does_not_cut_a_later_sleep_short() {
    on_each_procs(|| {
        goro::run(|| {
            for _ in 0..5 {
                let (sender, receiver) = chan::bounded(0);
                go!(move || sender.send(()));
                // Mostly the message wins. Either way, this timer is over.
                _ = receiver.recv_timeout(A_MOMENT);
                assert_sleeps_at_least(3 * A_MOMENT);
            }
        });
    });
}
