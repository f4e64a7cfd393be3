//! Preemption inside the global allocator. Each allocator's test binary includes this.

use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::SeqCst;

use goro::{chan, go, runtime};

use crate::load::{Hogs, SHORT_SLICE, join_all, spawn_many, start_with_slice};
use crate::support::Child;

/// Runs `body` with the allocator as it comes, and with all threads contending for the same locks.
fn with_each_tuning(body: impl FnOnce()) {
    let child = Child::running(body);
    child.run(&[("GOMAXPROCS", "1")]).assert_passed();
    for procs in ["1", "2"] {
        let variables = [
            ("GOMAXPROCS", procs),
            ("GLIBC_TUNABLES", "glibc.malloc.arena_max=1:glibc.malloc.tcache_count=0"),
            ("_RJEM_MALLOC_CONF", "narenas:1,tcache:false"),
        ];
        child.run(&variables).assert_passed();
    }
}

/// Allocates a block, and checks and frees one that is most likely another thread's.
fn trade_block(seed: u64) {
    static SHELF: [AtomicPtr<Vec<u8>>; 251] = [const { AtomicPtr::new(ptr::null_mut()) }; 251];
    let random = (seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize;
    let length = 1 + random % (16 << (random % 11));
    let block = Box::into_raw(Box::new(vec![length as u8; length]));
    let old = SHELF[random % SHELF.len()].swap(block, SeqCst);
    if !old.is_null() {
        // SAFETY: the shelf holds only leaked boxes, and the swap has made this one ours.
        let old = unsafe { Box::from_raw(old) };
        assert_eq!([old[0], old[old.len() / 2], old[old.len() - 1]], [old.len() as u8; 3]);
    }
}

fn allocating_hogs() -> Hogs {
    start_with_slice(SHORT_SLICE);
    Hogs::start(Hogs::crowd(), |hog, step| trade_block(step * 8 + hog as u64))
}

#[test]
fn hogs_allocate_and_free_each_others_blocks() {
    with_each_tuning(|| {
        let hogs = allocating_hogs();
        hogs.await_rounds(60);
        hogs.finish();
    });
}

/// Queues, timers, large closures and new threads all allocate, where nothing can be preempted.
#[test]
fn the_runtime_allocates_while_hogs_are_stopped_in_the_allocator() {
    with_each_tuning(|| {
        let hogs = allocating_hogs();
        for _ in 0..10 {
            hogs.await_rounds(1);
            let sum = goro::run(|| {
                let (sender, receiver) = chan::unbounded();
                let senders = spawn_many(300, move |number| {
                    let large = [number; 64];
                    goro::sleep(SHORT_SLICE);
                    sender.send(go!(move || large[63]).join().unwrap()).unwrap();
                });
                join_all(senders);
                receiver.iter().sum::<usize>()
            });
            assert_eq!(sum, (0..300).sum());
        }
        hogs.finish();
    });
}

#[test]
fn the_world_stops_for_a_closure_that_allocates() {
    with_each_tuning(|| {
        let hogs = allocating_hogs();
        for _ in 0..15 {
            hogs.await_rounds(1);
            runtime::stop_the_world(|| (0..1000).for_each(trade_block));
        }
        hogs.finish();
    });
}
