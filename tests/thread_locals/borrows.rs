//! Addresses of thread-locals that live across a wait.

use std::cell::{Cell, RefCell};
use std::hint::black_box;
use std::rc::Rc;

use nix::unistd::{Pid, gettid};

use crate::fixtures::{Mover, WAITS, at_each_age};
use crate::support::on_each_procs;

/// The optimiser computes each address once, before the loop.
#[test]
fn a_loop_uses_the_thread_locals_of_the_thread_that_it_is_on() {
    thread_local! {
        static LIST: RefCell<Vec<Pid>> = const { RefCell::new(Vec::new()) };
        static OWNER: Cell<Option<Pid>> = const { Cell::new(None) };
    }
    on_each_procs(|| {
        at_each_age(|mover| {
            for _ in 0..black_box(WAITS) {
                let thread = gettid();
                LIST.with_borrow_mut(|list| {
                    list.push(thread);
                    assert_eq!(list[0], thread, "this is another thread's list");
                });
                let owner = OWNER.replace(Some(thread));
                assert_eq!(owner.unwrap_or(thread), thread, "this is another thread's cell");
                mover.wait();
            }
        });
    });
}

/// Without `black_box`, x86 code may keep no address and use the cell of whichever thread it is on.
#[test]
fn a_goroutine_stays_while_it_waits_inside_with() {
    thread_local!(static COUNT: Cell<u64> = const { Cell::new(0) });
    on_each_procs(|| {
        at_each_age(|mover| {
            COUNT.with(|count| {
                let count = black_box(count);
                mover.assert_stays(|| count.update(|n| n + 1));
            })
        });
    });
}

#[test]
fn a_goroutine_stays_while_it_shares_a_borrow() {
    thread_local!(static NAME: RefCell<String> = RefCell::new("name".into()));
    on_each_procs(|| {
        at_each_age(|mover| {
            NAME.with_borrow(|name| mover.assert_stays(|| assert_eq!(name, "name")))
        });
    });
}

/// Waits for its turn to borrow `cell`, which others on the same thread may have, and keeps it.
#[inline(always)]
fn keep_borrowed(mover: &Mover, cell: &RefCell<Vec<usize>>) {
    let thread = gettid();
    let mut list = loop {
        match cell.try_borrow_mut() {
            Ok(list) => break list,
            Err(_) => mover.wait(),
        }
        assert_eq!(gettid(), thread, "the goroutine has moved");
    };
    list.clear();
    mover.assert_stays(|| list.push(0));
    assert_eq!(list.len(), WAITS);
}

#[test]
fn a_goroutine_stays_while_it_borrows_mutably() {
    thread_local!(static LIST: RefCell<Vec<usize>> = RefCell::default());
    on_each_procs(|| at_each_age(|mover| LIST.with(|list| keep_borrowed(mover, list))));
}

#[test]
fn a_goroutine_stays_while_it_borrows_through_a_box() {
    thread_local!(static LIST: Box<RefCell<Vec<usize>>> = Box::default());
    /// Leaves no address of the thread-local itself behind.
    #[inline(never)]
    fn list() -> *const RefCell<Vec<usize>> {
        LIST.with(|list| &raw const **list)
    }
    // SAFETY: this is what the optimiser makes of a wait inside `with`.
    on_each_procs(|| at_each_age(|mover| keep_borrowed(mover, unsafe { &*list() })));
}

#[test]
fn a_goroutine_stays_while_it_borrows_through_an_rc() {
    thread_local!(static LIST: Rc<RefCell<Vec<usize>>> = Rc::default());
    #[inline(never)]
    fn list() -> *const RefCell<Vec<usize>> {
        LIST.with(Rc::as_ptr)
    }
    // SAFETY: as above.
    on_each_procs(|| at_each_age(|mover| keep_borrowed(mover, unsafe { &*list() })));
}

#[test]
fn a_second_borrower_on_the_same_thread_gets_the_usual_panic() {
    thread_local!(static CELL: RefCell<u32> = RefCell::default());
    on_each_procs(|| {
        goro::runtime::Config::new().max_threads(1).install().unwrap();
        goro::run(|| {
            CELL.with_borrow_mut(|value| {
                assert!(goro::go!(|| CELL.with_borrow_mut(|value| *value += 10)).join().is_err());
                *value += 1;
            });
            assert_eq!(CELL.take(), 1);
        });
    });
}
