//! Clones of an `Rc` that a thread-local owns, such as `rand::rng()`.

use std::cell::Cell;
use std::hint::black_box;
use std::rc::Rc;
use std::sync::{Arc, Mutex};

use goro::go;
use nix::unistd::{Pid, gettid};
use rand::Rng;

use crate::fixtures::{
    MEETINGS, Mover, at_each_age, fail_fast, in_a_crowd, join_all, wipe_unused_stack,
};
use crate::support::{is_emulated, on_each_procs};

thread_local!(static OWNER: Rc<Cell<Pid>> = Rc::new(Cell::new(gettid())));

// Not inlined, so that the caller's frame has no address but the box's.
#[inline(never)]
fn boxed_rng() -> Box<dyn Rng> {
    black_box(Box::new(rand::rng()))
}

#[inline(never)]
#[expect(clippy::redundant_allocation, reason = "the box hides the clone from the stack")]
fn boxed_owner() -> Box<Rc<Cell<Pid>>> {
    black_box(Box::new(OWNER.with(Rc::clone)))
}

#[test]
fn a_goroutine_stays_while_it_holds_the_rng() {
    on_each_procs(|| {
        at_each_age(|mover| {
            let mut rng = rand::rng();
            mover.assert_stays(|| _ = rng.next_u64());
        });
    });
}

#[test]
fn a_goroutine_stays_while_it_holds_a_boxed_rng() {
    on_each_procs(|| {
        at_each_age(|mover| {
            let mut rng = boxed_rng();
            mover.assert_stays(|| _ = rng.next_u64());
        });
    });
}

#[test]
fn a_goroutine_stays_while_it_holds_any_clone() {
    on_each_procs(|| {
        at_each_age(|mover| {
            let owner = boxed_owner();
            mover.assert_stays(|| assert_eq!(owner.get(), gettid()));
        });
    });
}

#[test]
fn fifty_thousand_stay_and_share_a_few_threads() {
    on_each_procs(|| {
        fail_fast();
        // Emulated, the full crowd takes over a minute.
        in_a_crowd(if is_emulated() { 5_000 } else { 50_000 }, |index, meet| {
            let thread = gettid();
            let (mut plain, mut boxed) =
                ((index % 3 == 0).then(rand::rng), (index % 3 == 1).then(boxed_rng));
            let owner = (index % 3 == 2).then(boxed_owner);
            for _ in 0..MEETINGS {
                meet();
                assert_eq!(gettid(), thread, "the goroutine has moved");
                plain.as_mut().map(Rng::next_u64);
                boxed.as_mut().map(Rng::next_u64);
                assert!(owner.as_ref().is_none_or(|owner| owner.get() == thread));
            }
            assert!(index != 0 || goro::runtime::stats().threads < 1000);
        });
    });
}

/// The count often comes out the same although the clone has changed hands.
#[test]
fn goroutines_that_take_and_drop_clones_in_turn_each_stay_while_they_hold_one() {
    on_each_procs(|| {
        join_all((0..8).map(|index| {
            go!(move || {
                let mover = Mover::new();
                for round in index..index + 2000 {
                    let owner = (round % 3 != 0).then(boxed_owner);
                    if round % 101 == 0 {
                        mover.wait()
                    } else {
                        goro::yield_now()
                    }
                    assert!(owner.is_none_or(|owner| owner.get() == gettid()), "it has moved");
                }
            })
        }));
    });
}

#[test]
fn a_goroutine_moves_again_once_it_has_dropped_its_clone() {
    on_each_procs(|| {
        goro::run(|| {
            let (mover, owner) = (Mover::new(), boxed_owner());
            mover.assert_stays(|| ());
            drop(owner);
            mover.assert_moves(3, || ());
        });
    });
}

#[test]
fn a_clone_in_a_global_registry_does_not_tie_goroutines_for_good() {
    static REGISTRY: Mutex<Vec<Arc<[u64; 16]>>> = Mutex::new(Vec::new());
    thread_local! {
        static COUNTERS: Arc<[u64; 16]> = {
            let counters = Arc::new([u64::MAX; 16]);
            REGISTRY.lock().unwrap().push(counters.clone());
            counters
        };
    }
    #[inline(never)]
    fn count() {
        COUNTERS.with(|counters| black_box(counters[0]));
    }
    on_each_procs(|| {
        let is_tied_by_counting = || {
            count();
            wipe_unused_stack();
            black_box(goro::yield_now as fn())();
            goro::runtime::stats().tied_goroutines > 0
        };
        assert!((0..1000).any(|_| !goro::run(is_tied_by_counting)));
    });
}
