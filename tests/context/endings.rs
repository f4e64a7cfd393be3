//! When a context ends, and why.

use std::sync::Barrier;
use std::time::{Duration, Instant};
use std::{io, thread};

use goro::context::{Context, Error};

use crate::fixtures::{A_MOMENT, AN_HOUR, Caller, as_thread_and_goroutine};
use crate::support::on_each_procs;

#[track_caller]
fn assert_ended(ctx: &Context, error: Error, cause: &str) {
    assert_eq!((ctx.err(), ctx.check(), ctx.wait()), (Some(error), Err(error), error));
    assert!(ctx.done().try_recv().unwrap_err().is_disconnected());
    assert_eq!(ctx.cause().unwrap().to_string(), cause);
}

#[track_caller]
fn assert_live(ctx: &Context) {
    assert!(!ctx.is_done() && ctx.cause().is_none());
    assert!(ctx.done().try_recv().unwrap_err().is_empty());
}

#[test]
fn a_cancellation_goes_down_and_never_up() {
    on_each_procs(|| {
        as_thread_and_goroutine(|| {
            let (root, _cancel_root) = Context::background().with_cancel();
            let (middle, cancel) = root.with_cancel();
            let sibling = root.with_timeout(AN_HOUR);
            let leaf = middle.with_value(1u8).with_timeout(AN_HOUR).with_cancel().0;
            let detached = leaf.without_cancel();
            [&middle, &leaf].into_iter().for_each(assert_live);

            cancel.cancel_with("first");
            cancel.cancel_with("second");
            let latecomers = [middle.with_cancel().0, leaf.with_timeout(Duration::ZERO)];
            for ctx in [&middle, &leaf].into_iter().chain(&latecomers) {
                assert_ended(ctx, Error::Canceled, "first");
            }
            [&root, &sibling, &detached, &Context::background()].into_iter().for_each(assert_live);
        });
    });
}

#[test]
fn only_a_guard_cancels_on_drop() {
    on_each_procs(|| {
        let (ctx, cancel) = Context::background().with_cancel();
        drop(cancel.clone());
        let cancel = cancel.into_guard().disarm();
        assert_live(&ctx);
        drop(cancel.into_guard());
        assert_ended(&ctx, Error::Canceled, "the context was cancelled");
    });
}

#[test]
fn the_earliest_deadline_applies_with_its_cause() {
    on_each_procs(|| {
        as_thread_and_goroutine(|| {
            let deadline = Instant::now() + A_MOMENT;
            let (root, cancel) = Context::background().with_timeout(AN_HOUR).with_cancel();
            let parent = root.with_deadline_cause(deadline, "parent");
            let child = parent.with_timeout_cause(AN_HOUR, "child").with_cancel().0;
            assert_eq!([parent.deadline(), child.deadline()], [Some(deadline); 2]);

            assert!(child.done().recv().is_err());
            assert!(Instant::now() >= deadline);
            assert_live(&root);
            // Nobody has asked the parent yet, but its deadline came first.
            cancel.cancel();
            assert_ended(&parent, Error::DeadlineExceeded, "parent");
            assert_ended(&child, Error::DeadlineExceeded, "parent");
        });
    });
}

#[test]
fn a_cancelled_context_stays_cancelled_after_its_deadline() {
    on_each_procs(|| {
        let (root, cancel) = Context::background().with_cancel();
        cancel.cancel();
        let ctx = root.with_timeout_cause(A_MOMENT, "late");
        goro::sleep(2 * A_MOMENT);
        assert_ended(&ctx, Error::Canceled, "the context was cancelled");
    });
}

#[test]
fn huge_timeouts_mean_never_and_past_deadlines_now() {
    on_each_procs(|| {
        let never = Context::background().with_timeout(Duration::MAX);
        assert_live(&never);
        assert_eq!(never.deadline(), None);
        let past = never.with_deadline(Instant::now() - A_MOMENT);
        assert_ended(&past, Error::DeadlineExceeded, "the context's deadline has passed");
    });
}

#[test]
fn io_errors_are_of_kinds_that_nobody_retries() {
    let kinds =
        [Error::Canceled, Error::DeadlineExceeded].map(|error| io::Error::from(error).kind());
    assert_eq!(kinds, [io::ErrorKind::Other, io::ErrorKind::TimedOut]);
}

#[test]
fn every_waiter_wakes_however_it_races_with_the_cancellation() {
    on_each_procs(|| {
        for round in 0..100 {
            let (root, cancel) = Context::background().with_cancel();
            let waiters: Vec<_> = (0..12)
                .map(|number| {
                    let root = root.clone();
                    Caller::BOTH[usize::from(number < 3)].start(move || {
                        let ctx = if round % 2 == 0 { root } else { root.with_timeout(AN_HOUR) };
                        match number % 3 {
                            0 => assert!(ctx.done().recv().is_err()),
                            1 => assert_eq!(ctx.wait(), Error::Canceled),
                            _ => assert_eq!(ctx.sleep(AN_HOUR), Err(Error::Canceled)),
                        }
                        assert_ended(&ctx, Error::Canceled, "over");
                    })
                })
                .collect();
            cancel.cancel_with("over");
            waiters.into_iter().for_each(|waiter| waiter.finish());
        }
    });
}

#[test]
fn children_come_and_go_while_their_parent_is_cancelled() {
    on_each_procs(|| {
        for _ in 0..100 {
            let (root, cancel) = Context::background().with_cancel();
            let start = Barrier::new(3);
            let churn = || {
                start.wait();
                let mut kept = Vec::new();
                for number in 0..100 {
                    let grandchild = root.with_cancel().0.with_timeout(AN_HOUR);
                    kept.extend((number % 10 == 0).then_some(grandchild));
                }
                kept
            };
            thread::scope(|scope| {
                let churners = [scope.spawn(churn), scope.spawn(churn)];
                start.wait();
                cancel.cancel();
                assert!(
                    churners
                        .into_iter()
                        .flat_map(|kept| kept.join().unwrap())
                        .all(|ctx| ctx.is_done())
                );
            });
        }
    });
}
