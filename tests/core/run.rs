//! `run`: a main goroutine that may borrow.

use std::panic::{self, AssertUnwindSafe};

use crate::fixtures::{A_MOMENT, Drops, descend, own_id, panic_text};
use crate::support::{Child, on_each_procs};

#[test]
fn the_closure_and_its_result_may_borrow() {
    on_each_procs(|| {
        let (words, mut visits) = (["first".to_owned(), "second".to_owned()], 0);
        let last: &str = goro::run(|| {
            goro::sleep(A_MOMENT);
            visits += 1;
            &words[1]
        });
        assert_eq!((last, visits), ("second", 1));
    });
}

#[test]
fn a_panic_reaches_the_caller_after_the_closure_is_dropped() {
    on_each_procs(|| {
        let drops = Drops::default();
        let token = drops.token();
        let failing = move || {
            let _token = &token;
            panic!("in main");
        };
        let payload = panic::catch_unwind(AssertUnwindSafe(|| goro::run(failing))).unwrap_err();
        assert_eq!((panic_text(payload).as_str(), drops.count()), ("in main", 1));
        assert_eq!(goro::run(|| 7), 7);
    });
}

#[test]
fn the_stack_holds_8_mib() {
    on_each_procs(|| assert_eq!(goro::run(|| descend((8 << 20) - (16 << 10), || 7)), 7));
}

#[test]
fn the_stack_is_no_smaller_than_the_default() {
    let child = Child::running(|| assert_eq!(goro::run(|| descend(12 << 20, || 7)), 7));
    child.run(&[("GORO_STACK_SIZE", "16 MiB")]).assert_passed();
}

#[test]
fn runs_nest() {
    on_each_procs(|| {
        let (outer, inner) = goro::run(|| (own_id(), goro::run(own_id)));
        assert_ne!(outer, inner);
    });
}

#[test]
fn threads_that_run_at_once_share_the_runtime() {
    on_each_procs(|| {
        let (sender, receiver) = goro::chan::bounded(0);
        std::thread::scope(|scope| {
            for number in 1..=8 {
                let sender = &sender;
                scope.spawn(move || goro::run(|| sender.send(number).unwrap()));
            }
            assert_eq!(goro::run(|| receiver.iter().take(8).sum::<u32>()), 36);
        });
    });
}

#[test]
fn run_does_not_wait_for_the_goroutines_it_started() {
    on_each_procs(|| {
        let (sender, receiver) = goro::chan::bounded(0);
        goro::run(|| drop(goro::go!(move || sender.send(7))));
        assert_eq!(receiver.recv(), Ok(7));
    });
}
