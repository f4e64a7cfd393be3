//! Borrows of which only the `RefCell`'s flag tells. Optimised x86 code reaches the cell relative to
//! the current thread and keeps no address, so nothing here may pass a reference to `black_box`.

use std::cell::RefCell;

use nix::unistd::gettid;

use crate::fixtures::{Mover, WAITS, join_all, mature, wipe_unused_stack};
use crate::support::on_each_procs;

/// Runs `borrow`, which returns whether it stayed on its thread, in a young and a mature goroutine.
/// Afterwards each must be free again.
fn assert_stays_in(borrow: fn(&Mover) -> bool, initialise: fn()) {
    on_each_procs(|| {
        for is_mature in [false, true] {
            join_all([goro::go!(move || {
                let mover = Mover::new();
                if is_mature {
                    mature();
                }
                for _ in 0..WAITS {
                    initialise();
                    wipe_unused_stack();
                    assert!(borrow(&mover), "the goroutine has moved");
                }
                mover.assert_moves(2, initialise);
            })]);
        }
    });
}

#[inline(never)]
fn stays(mover: &Mover) -> bool {
    let thread = gettid();
    mover.wait();
    gettid() == thread
}

macro_rules! cases {
    ($($name:ident: $with:ident($type:ty = $($initial:tt)+);)*) => {$(
        #[test]
        fn $name() {
            thread_local!(static CELL: RefCell<$type> = $($initial)+);
            #[inline(never)]
            fn borrow(mover: &Mover) -> bool {
                CELL.$with(|_| stays(mover))
            }
            #[inline(never)]
            fn initialise() {
                CELL.take();
            }
            assert_stays_in(std::hint::black_box(borrow), initialise);
        }
    )*};
}

cases! {
    a_mutable_borrow_of_a_const_number_ties: with_borrow_mut(u64 = const { RefCell::new(0) });
    a_mutable_borrow_of_a_const_vector_ties: with_borrow_mut(Vec<u8> = const { RefCell::new(Vec::new()) });
    a_mutable_borrow_of_a_lazy_number_ties: with_borrow_mut(u64 = RefCell::default());
    a_mutable_borrow_of_a_lazy_vector_ties: with_borrow_mut(Vec<u8> = RefCell::default());
    a_shared_borrow_of_a_const_number_ties: with_borrow(u64 = const { RefCell::new(0) });
    a_shared_borrow_of_a_const_vector_ties: with_borrow(Vec<u8> = const { RefCell::new(Vec::new()) });
    a_shared_borrow_of_a_lazy_number_ties: with_borrow(u64 = RefCell::default());
    a_shared_borrow_of_a_lazy_vector_ties: with_borrow(Vec<u8> = RefCell::default());
}
