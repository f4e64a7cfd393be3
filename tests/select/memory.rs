//! What selects allocate, and what timers leave behind.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Waker};

use goro::chan::{self, Select};
use goro::time::{self, Ticker};
use goro::{go, select};

use crate::fixtures::{AN_HOUR, in_strict_turns};

static ALLOCATED: AtomicUsize = AtomicUsize::new(0);
static FREED: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    /// In strict turns all goroutines share a thread, apart from the runtime's helpers.
    static ALLOCATIONS_HERE: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: it passes every call on.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS_HERE.set(ALLOCATIONS_HERE.get() + 1);
        ALLOCATED.fetch_add(layout.size(), Relaxed);
        // SAFETY: the contract is the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        FREED.fetch_add(layout.size(), Relaxed);
        // SAFETY: the contract is the same.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

const ROUNDS: usize = 30_000;

/// How much `measure` grows over [`ROUNDS`], after a warm-up.
fn growth(measure: fn() -> usize, mut round: impl FnMut()) -> usize {
    (0..100).for_each(|_| round());
    let before = measure();
    (0..ROUNDS).for_each(|_| round());
    measure().saturating_sub(before)
}

#[test]
fn a_warm_select_allocates_nothing() {
    in_strict_turns(|| {
        let ((requests, inbox), (outbox, replies)) = (chan::bounded(0), chan::bounded(0));
        go!(move || inbox.iter().try_for_each(|request: u8| outbox.send(request)));
        let (idle, mut list) = (chan::after(AN_HOUR), Select::new());
        list.recv(&idle);
        list.recv(&replies);
        let round = || {
            select! {
                send(requests, 1) -> sent => sent.unwrap(),
                recv(idle) -> _ => unreachable!(),
                default(AN_HOUR) => unreachable!(),
            }
            list.select().recv(&replies).unwrap();
        };
        assert_eq!(growth(|| ALLOCATIONS_HERE.get(), round), 0);
    });
}

#[test]
fn abandoned_timers_do_not_pile_up() {
    in_strict_turns(|| {
        let (sender, receiver) = chan::bounded(0);
        go!(move || while sender.send(()).is_ok() {});
        // Keeps the others from being the first, which is the easy case.
        time::after_func(AN_HOUR / 2, || ());
        let round = || {
            let (timeout, later) = (chan::after(AN_HOUR), time::after_func(AN_HOUR, || ()));
            let mut future = std::pin::pin!(timeout.recv_async());
            assert!(future.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
            select! {
                recv(receiver) -> _ => assert!(later.stop()),
                recv(Ticker::new(AN_HOUR)) -> _ => unreachable!(),
            }
        };
        // Less than the smallest record of a timer.
        assert!(growth(|| ALLOCATED.load(Relaxed) - FREED.load(Relaxed), round) < 12 * ROUNDS);
    });
}
