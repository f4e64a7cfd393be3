//! A scope never ends while a child can still use what it borrows.

use std::cell::Cell;
use std::mem;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use goro::context::{Context, shield};
use goro::{Builder, Scope, go, scope};

use crate::fixtures::{A_MOMENT, Drops, OnDrop, as_thread_and_goroutine, group_of, panic_text};
use crate::support::on_each_procs;

/// Counts, after long enough for a scope that does not wait to have ended.
fn count_late(counter: &AtomicUsize) {
    goro::sleep(A_MOMENT);
    counter.fetch_add(1, SeqCst);
}

#[track_caller]
pub fn text_of_panic<T>(body: impl FnOnce() -> T) -> String {
    panic_text(panic::catch_unwind(AssertUnwindSafe(body)).err().expect("it should panic"))
}

#[test]
fn children_borrow_and_start_children_of_their_own() {
    fn fill<'scope>(s: &'scope Scope<'scope, '_>, numbers: &'scope mut [usize], first: usize) {
        if let [number] = numbers {
            return *number = first;
        }
        let middle = numbers.len() / 2;
        let (left, right) = numbers.split_at_mut(middle);
        go!(s, move || fill(s, left, first));
        go!(s, move || fill(s, right, first + middle));
    }
    on_each_procs(|| {
        as_thread_and_goroutine(|| {
            let before = goro::runtime::num_goroutines();
            for length in (1..200).chain([5000]) {
                let mut numbers = vec![0; length];
                scope(|s| fill(s, &mut numbers, 0));
                assert!(numbers.into_iter().eq(0..length));
                assert_eq!(goro::runtime::num_goroutines(), before);
            }
        });
    });
}

#[test]
fn it_waits_when_the_parent_panics_or_forgets_a_handle() {
    on_each_procs(|| {
        as_thread_and_goroutine(|| {
            let counter = AtomicUsize::new(0);
            scope(|s| mem::forget(s.spawn(|| count_late(&counter))));
            assert_eq!(counter.load(SeqCst), 1);
            let text = text_of_panic(|| {
                scope(|s| {
                    s.spawn(|| count_late(&counter));
                    s.spawn(|| panic!("child"));
                    panic!("parent");
                })
            });
            assert_eq!((text.as_str(), counter.load(SeqCst)), ("parent", 2));
        });
    });
}

#[test]
fn it_waits_in_a_destructor_during_a_panic() {
    on_each_procs(|| {
        as_thread_and_goroutine(|| {
            let counter = AtomicUsize::new(0);
            text_of_panic(|| {
                let _cleanup = OnDrop(|| scope(|s| drop(s.spawn(|| count_late(&counter)))));
                panic!("unwinding");
            });
            assert_eq!(counter.load(SeqCst), 1);
        });
    });
}

#[test]
fn it_waits_for_the_destructors_of_locals_and_of_unclaimed_results() {
    static LOCALS_DROPPED: AtomicUsize = AtomicUsize::new(0);
    goro::goroutine_local! {
        static LOCAL: OnDrop<fn()> = OnDrop(|| count_late(&LOCALS_DROPPED));
    }
    on_each_procs(|| {
        let results_dropped = AtomicUsize::new(0);
        scope(|s| {
            for _ in 0..50 {
                s.spawn(|| LOCAL.with(|_| ()));
            }
        });
        assert_eq!(LOCALS_DROPPED.load(SeqCst), 50);
        scope(|s| {
            for _ in 0..50 {
                s.spawn(|| OnDrop(|| count_late(&results_dropped)));
            }
        });
        assert_eq!(results_dropped.load(SeqCst), 50);
    });
}

#[test]
fn a_result_is_dropped_once_however_its_handle_races_with_it() {
    on_each_procs(|| {
        goro::run(|| {
            let drops = Drops::default();
            for round in 0..5000 {
                scope(|s| {
                    let handle = s.spawn(|| drops.token());
                    (0..round % 3).for_each(|_| goro::yield_now());
                    drop(handle);
                });
                assert_eq!(drops.count(), round + 1);
            }
        });
    });
}

#[test]
fn a_panic_reaches_whoever_joins_or_else_the_scopes_caller() {
    on_each_procs(|| {
        let joined = scope(|s| s.spawn(|| panic!("joined")).join()).unwrap_err();
        assert_eq!(panic_text(joined), "joined");
        assert_eq!(text_of_panic(|| scope(|s| drop(s.spawn(|| panic!("dropped"))))), "dropped");
        assert_eq!(text_of_panic(|| scope(|s| mem::forget(s.spawn(|| panic!("lost"))))), "lost");

        let first_unjoined = text_of_panic(|| {
            scope(|s| {
                let handles = ["first", "second", "third"].map(|text| {
                    let handle = s.spawn(move || panic!("{text}"));
                    while !handle.is_finished() {
                        goro::yield_now();
                    }
                    handle
                });
                let [first, ..] = handles;
                first.join().unwrap_err();
            })
        });
        assert_eq!(first_unjoined, "second");
    });
}

#[test]
fn a_builder_names_a_child_or_fails_without_holding_the_scope_up() {
    on_each_procs(|| {
        let unshared = Cell::new(0);
        scope(|s| {
            let named = Builder::new().name("named").spawn_scoped(s, goro::current).unwrap();
            assert_eq!(named.goroutine().name(), Some("named"));
            assert_eq!(named.join().unwrap().unwrap().name(), Some("named"));
            Builder::new().stack_size(usize::MAX).spawn_scoped(s, || ()).unwrap_err();
            unshared.set(1);
        });
        assert_eq!(unshared.get(), 1);
    });
}

#[test]
fn children_inherit_the_context_of_whoever_starts_them() {
    let label = || Context::current().value::<u8>().copied();
    on_each_procs(|| {
        as_thread_and_goroutine(|| {
            let [outer, inner] = [1u8, 2].map(|label| Context::background().with_value(label));
            let run_has_ended = group_of(1);
            outer.run(|| {
                scope(|s| {
                    let handles = [
                        s.spawn(move || s.spawn(label).join().unwrap()),
                        shield(|| s.spawn(label)),
                        inner.run(|| {
                            s.spawn(|| {
                                run_has_ended.wait();
                                label()
                            })
                        }),
                    ];
                    run_has_ended.done();
                    assert_eq!(
                        handles.map(|child| child.join().unwrap()),
                        [Some(1), None, Some(2)]
                    );
                });
            });
        });
    });
}
