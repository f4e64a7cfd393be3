//! `Context::run`, `Context::current` and `shield`.

use std::panic;

use goro::context::{Context, Error, shield};

use crate::fixtures::{A_MOMENT, AN_HOUR, as_thread_and_goroutine};
use crate::support::on_each_procs;

fn label() -> Option<u8> {
    Context::current().value().copied()
}

#[test]
fn a_run_lasts_until_its_closure_returns_or_panics() {
    on_each_procs(|| {
        as_thread_and_goroutine(|| {
            let [outer, inner] = [1u8, 2].map(|label| Context::background().with_value(label));
            outer.run(|| {
                assert_eq!([inner.run(label), shield(label), label()], [Some(2), None, Some(1)]);
                panic::catch_unwind(|| inner.run(|| panic::resume_unwind(Box::new(()))))
                    .unwrap_err();
                panic::catch_unwind(|| shield(|| panic::resume_unwind(Box::new(())))).unwrap_err();
                assert_eq!([shield(|| inner.run(label)), label()], [Some(2), Some(1)]);
            });
            assert_eq!(label(), None);
        });
    });
}

#[test]
fn nested_runs_all_apply() {
    on_each_procs(|| {
        for cancelled in 0..3 {
            let [outer, middle, inner] = [(); 3].map(|()| Context::background().with_cancel());
            let all = outer.0.with_value(1u8).with_value(1u16).run(|| {
                middle.0.with_value(2u8).run(|| {
                    Context::background().run(|| inner.0.with_value(3u32).run(Context::current))
                })
            });
            assert_eq!(
                (all.value(), all.value(), all.value()),
                (Some(&2u8), Some(&1u16), Some(&3u32))
            );
            assert!(!all.is_done());
            let levels = [outer, middle, inner];
            levels[cancelled].1.cancel_with("this one");
            assert_eq!(all.cause().unwrap().to_string(), "this one");
            assert_eq!(levels.iter().filter(|(ctx, _)| ctx.is_done()).count(), 1);
        }
    });
}

#[test]
fn the_earlier_deadline_of_two_runs_applies() {
    on_each_procs(|| {
        let [soon, late] = [A_MOMENT, AN_HOUR].map(|time| Context::background().with_timeout(time));
        for (outer, inner) in [(&soon, &late), (&late, &soon)] {
            let both = outer.run(|| inner.run(Context::current));
            assert_eq!((both.deadline(), both.wait()), (soon.deadline(), Error::DeadlineExceeded));
        }
    });
}

#[test]
fn a_run_follows_its_goroutine_and_reaches_no_other() {
    on_each_procs(|| {
        let start = |own: u8| {
            goro::go!(move || {
                Context::background().with_value(own).run(|| {
                    for _ in 0..20 {
                        assert_eq!((goro::go!(label).join().unwrap(), label()), (None, Some(own)));
                        assert_eq!(goro::blocking(label), Some(own));
                    }
                });
            })
        };
        let goroutines: Vec<_> = (0..50).map(start).collect();
        goroutines.into_iter().for_each(|goroutine| goroutine.join().unwrap());
    });
}

#[test]
fn a_main_goroutine_inherits_its_callers_context() {
    on_each_procs(|| {
        let context = Context::background().with_value(7u8);
        assert_eq!(context.run(|| goro::run(label)), Some(7));
    });
}
