//! `goroutine_local!`.

use std::cell::{Cell, RefCell};
use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;
use std::{mem, panic, thread};

use goro::{chan, go, goroutine_local};

use crate::fixtures::{Mover, join_all, wait_until};
use crate::support::on_each_procs;

/// Calls a function when dropped.
struct OnDrop(fn());

impl Drop for OnDrop {
    fn drop(&mut self) {
        self.0();
    }
}

static LOG: Mutex<Vec<&str>> = Mutex::new(Vec::new());

fn log(entry: &'static str) {
    LOG.lock().unwrap().push(entry);
}

fn take_log() -> Vec<&'static str> {
    mem::take(&mut LOG.lock().unwrap())
}

/// Runs `body` in a goroutine and on a plain thread. After each, the log must be `expected`.
#[track_caller]
fn assert_logs(body: fn(), expected: &[&str]) {
    go!(body).join().unwrap();
    assert_eq!(take_log(), expected, "in a goroutine");
    thread::spawn(body).join().unwrap();
    assert_eq!(take_log(), expected, "on a thread");
}

#[test]
fn a_value_and_a_borrow_of_it_follow_their_goroutine() {
    goroutine_local!(static OWNERS: RefCell<Vec<usize>> = RefCell::default());
    on_each_procs(|| {
        join_all((0..8).map(|index| {
            go!(move || {
                let mover = Mover::new();
                mover.assert_moves(2, || OWNERS.with_borrow_mut(|owners| owners.push(index)));
                OWNERS.with_borrow_mut(|owners| mover.assert_moves(2, || owners.push(index)));
                let owners = OWNERS.take();
                assert!(owners.len() >= 4 && owners.iter().all(|&owner| owner == index));
            })
        }));
    });
}

#[test]
fn each_goroutine_and_each_thread_makes_its_own_value_on_first_use() {
    static MADE: AtomicUsize = AtomicUsize::new(0);
    goroutine_local! {
        static NUMBER: Cell<usize> = Cell::new(MADE.fetch_add(1, SeqCst));
        /// Keys with the same definition are still two.
        pub static LEFT: Cell<u8> = const { Cell::new(0) };
        static RIGHT: Cell<u8> = const { Cell::new(0) }
    }
    on_each_procs(|| {
        let read = || {
            LEFT.set(1);
            assert_eq!((LEFT.replace(2), RIGHT.get(), LEFT.take(), LEFT.get()), (1, 0, 2, 0));
            [NUMBER.get(), NUMBER.get()]
        };
        goro::run(|| ());
        assert_eq!(read(), [0, 0]);
        assert_eq!(goro::run(read), [1, 1]);
        assert_eq!(goro::run(read), [2, 2]);
        assert_eq!(thread::spawn(read).join().unwrap(), [3, 3]);
        assert_eq!(read(), [0, 0]);
    });
}

#[test]
fn destructors_run_newest_first_and_may_wait_before_join_returns() {
    goroutine_local! {
        static SECOND: OnDrop = OnDrop(|| log("second"));
        static FIRST: OnDrop = OnDrop(|| {
            goro::sleep(Duration::from_millis(5));
            log("first");
        });
        static UNUSED: OnDrop = OnDrop(|| log("unused"));
    }
    on_each_procs(|| {
        let body = || {
            let _on_stack = OnDrop(|| log("stack"));
            FIRST.with(|_| SECOND.with(|_| ()));
        };
        assert_logs(body, &["stack", "second", "first"]);
        assert_logs(|| UNUSED.with(|_| ()), &["unused"]);
    });
}

#[test]
fn a_destructor_may_use_older_and_new_values_but_not_dropped_ones() {
    goroutine_local! {
        static OLD: Cell<&'static str> = Cell::new("unset");
        static USER: OnDrop = OnDrop(|| {
            log(OLD.get());
            LATE.with(|_| ());
            assert!(USER.try_with(|_| ()).is_err() && GONE.try_with(|_| ()).is_err());
            assert!(panic::catch_unwind(|| GONE.with(|_| ())).is_err());
        });
        static GONE: () = ();
        static LATE: OnDrop = OnDrop(|| log("late"));
    }
    on_each_procs(|| {
        let body = || {
            OLD.set("old");
            USER.with(|_| GONE.with(|()| ()));
        };
        assert_logs(body, &["old", "late"]);
    });
}

#[test]
fn panics_skip_no_destructor_and_the_first_one_is_the_result() {
    goroutine_local! {
        static CALM: OnDrop = OnDrop(|| log("calm"));
        static FAILING: OnDrop = OnDrop(|| panic!("destructor"));
    }
    on_each_procs(|| {
        for expected in ["destructor", "body"] {
            let failed = go!(move || {
                CALM.with(|_| FAILING.with(|_| ()));
                assert!(expected != "body", "body");
            });
            assert_eq!(failed.join().unwrap_err().downcast_ref(), Some(&expected));
            assert_eq!(take_log(), ["calm"]);
        }
    });
}

#[test]
fn an_initialiser_that_panics_is_tried_again() {
    static TRIES: AtomicUsize = AtomicUsize::new(0);
    goroutine_local!(static VALUE: () = assert!(TRIES.fetch_add(1, SeqCst) > 0));
    on_each_procs(|| {
        goro::run(|| {
            assert!(panic::catch_unwind(|| VALUE.with(|()| ())).is_err());
            VALUE.with(|()| VALUE.with(|()| ()));
        });
        assert_eq!(TRIES.load(SeqCst), 2);
    });
}

#[test]
fn a_value_made_while_a_detached_result_is_dropped_is_dropped_in_the_goroutine() {
    goroutine_local! {
        static LAST: OnDrop = OnDrop(|| {
            goro::yield_now();
            log(if goro::current().is_some() { "inside" } else { "outside" });
        });
    }
    on_each_procs(|| {
        let (detached, is_detached) = chan::bounded(1);
        drop(go!(move || {
            is_detached.recv().unwrap();
            OnDrop(|| LAST.with(|_| ()))
        }));
        detached.send(()).unwrap();
        wait_until("it has finished", || goro::runtime::num_goroutines() == 0);
        assert_eq!(take_log(), ["inside"]);
    });
}

#[test]
fn setting_a_value_first_skips_its_initialiser() {
    goroutine_local!(static NUMBER: Cell<u8> = panic!("it has no default"));
    on_each_procs(|| {
        let set_twice = || {
            NUMBER.set(1);
            NUMBER.set(NUMBER.get() + 1);
            NUMBER.get()
        };
        assert_eq!([set_twice(), goro::run(set_twice)], [2, 2]);
    });
}
