//! What contexts keep in memory, and on the stack.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use goro::Builder;
use goro::context::Context;

use crate::fixtures::{AN_HOUR, Drops};
use crate::support::with_procs;

static HEAP_BYTES: AtomicUsize = AtomicUsize::new(0);

struct Counting;

// SAFETY: it passes every call on.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        HEAP_BYTES.fetch_add(layout.size(), Relaxed);
        // SAFETY: the contract is the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        HEAP_BYTES.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the contract is the same.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn a_long_lived_parent_keeps_nothing_of_its_children_or_their_timers() {
    with_procs(&[2], || {
        goro::run(|| {
            const CHILDREN: usize = 20_000;
            let (root, _cancel) = Context::background().with_cancel();
            let before = HEAP_BYTES.load(Relaxed);
            for number in 0..CHILDREN {
                let (child, cancel) = root.with_timeout(AN_HOUR).with_cancel();
                assert!(child.done().is_empty());
                if number % 2 == 0 {
                    cancel.cancel();
                }
            }
            let kept = HEAP_BYTES.load(Relaxed).saturating_sub(before);
            assert!(kept < 8 * CHILDREN, "{kept} bytes are kept");
        });
    });
}

#[test]
fn a_deep_chain_is_cancelled_and_dropped_on_a_small_stack() {
    const DEPTH: usize = 50_000;
    with_procs(&[1], || {
        let body = || {
            let drops = Drops::default();
            let (root, cancel) = Context::background().with_cancel();
            let grow = |ctx: Context, level: usize| {
                let other = Context::background().with_cancel().0;
                match level % 3 {
                    0 => ctx.with_cancel().0,
                    1 => ctx.run(|| other.run(Context::current)),
                    _ => other.run(|| ctx.run(Context::current)),
                }
                .with_value(drops.token())
            };
            let leaf = (0..DEPTH).fold(root, grow);
            assert!(!leaf.is_done());
            cancel.cancel();
            assert!(leaf.is_done());
            drop(leaf);
            assert_eq!(drops.count(), DEPTH);
        };
        Builder::new().stack_size(64 << 10).spawn(body).unwrap().join().unwrap();
    });
}
