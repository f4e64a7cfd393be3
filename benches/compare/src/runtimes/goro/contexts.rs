//! Workloads that derive and cancel contexts.

use std::hint::black_box;
use std::time::{Duration, Instant};

use compare::figure::{Figure, Figures};
use compare::shape::{CONTEXT_SHARERS, CONTEXT_TIMEOUT, split};
use goro::context::Context;
use goro::sync::WaitGroup;

pub fn with_cancel(count: u64) -> Figures {
    under_each_parent(count, |parent| {
        let (ctx, cancel) = parent.with_cancel();
        cancel.cancel();
        assert!(black_box(&ctx).is_done());
    })
}

pub fn with_timeout(count: u64) -> Figures {
    under_each_parent(count, |parent| {
        assert!(!black_box(parent.with_timeout(CONTEXT_TIMEOUT)).is_done());
    })
}

/// Asking for the channel is what makes goro start a timer, as Go always does.
pub fn with_timeout_watched(count: u64) -> Figures {
    under_each_parent(count, |parent| {
        let ctx = parent.with_timeout(CONTEXT_TIMEOUT);
        assert!(ctx.done().try_recv().unwrap_err().is_empty());
    })
}

pub fn is_done(count: u64) -> Figures {
    let (ctx, _cancel) = Context::background().with_timeout(CONTEXT_TIMEOUT).with_cancel();
    let start = Instant::now();
    (0..count).for_each(|_| assert!(!black_box(&ctx).is_done()));
    vec![Figure::nanos_each(start.elapsed(), count)]
}

/// Times `round` under the background, under a cancellable parent, and with that parent shared.
fn under_each_parent(count: u64, round: impl Fn(&Context) + Sync) -> Figures {
    let (root, _cancel) = Context::background().with_cancel();
    let time = |(parent, goroutines)| {
        let start = Instant::now();
        goro::scope(|s| {
            for share in split(0..count, goroutines) {
                s.spawn(|| share.for_each(|_| round(parent)));
            }
        });
        Figure::nanos_each(start.elapsed(), count)
    };
    [(&Context::background(), 1), (&root, 1), (&root, CONTEXT_SHARERS)].map(time).into()
}

pub fn cancel_many(children: u64) -> Figures {
    [cancel_idle(children), cancel_awaited(children)]
        .map(|time| Figure::nanos_each(time, children))
        .into()
}

fn cancel_idle(count: u64) -> Duration {
    let (root, cancel) = Context::background().with_cancel();
    let children: Vec<_> = (0..count).map(|_| root.with_cancel().0).collect();
    let start = Instant::now();
    cancel.cancel();
    let elapsed = start.elapsed();
    assert!(children.iter().all(Context::is_done));
    elapsed
}

/// Until every goroutine, each of which waits for a child of its own, has finished.
fn cancel_awaited(count: u64) -> Duration {
    let (root, cancel) = Context::background().with_cancel();
    let (arrived, finished) = (WaitGroup::new(), WaitGroup::new());
    arrived.add(count as usize);
    for _ in 0..count {
        let (child, arrived) = (root.with_cancel().0, arrived.clone());
        finished.go(move || {
            let done = child.done();
            arrived.done();
            done.recv().unwrap_err();
        });
    }
    arrived.wait();
    let start = Instant::now();
    cancel.cancel();
    finished.wait();
    start.elapsed()
}
