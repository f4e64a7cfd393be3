//! The first failure in a group cancels the rest and reaches the caller.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use goro::context::{Context, Error};
use goro::go;
use goro::sync::{Barrier, ErrGroup, ErrScope};

use crate::fixtures::{A_MOMENT, as_thread_and_goroutine, group_of};
use crate::scope::text_of_panic;
use crate::support::on_each_procs;

type Outcome = Result<(), &'static str>;

fn start_bystanders<'scope>(group: &'scope ErrScope<'scope, '_, &'static str>) {
    for _ in 0..20 {
        group.go(|| {
            assert_eq!(Context::current().wait(), Error::Canceled);
            Err("a consequence")
        });
    }
}

#[test]
fn a_group_that_succeeds_returns_the_bodys_value_and_ends_its_context() {
    on_each_procs(|| {
        as_thread_and_goroutine(|| {
            let mut squares = [0; 100];
            let ctx = ErrGroup::new().run(|group| {
                for (number, square) in squares.iter_mut().enumerate() {
                    go!(group, move || group
                        .context()
                        .sleep(A_MOMENT)
                        .map(|()| *square = number * number));
                }
                Ok(group.context().clone())
            });
            assert!(ctx.unwrap().is_done());
            assert!(squares.into_iter().eq((0..100).map(|number| number * number)));
        });
    });
}

#[test]
fn the_first_error_wins_whether_a_childs_or_the_bodys() {
    on_each_procs(|| {
        as_thread_and_goroutine(|| {
            for _ in 0..50 {
                let from_child: Outcome = ErrGroup::new().run(|group| {
                    start_bystanders(group);
                    group.go(|| Err("child"));
                    Context::current().wait();
                    Err("a consequence")
                });
                let from_body: Outcome = ErrGroup::new().run(|group| {
                    start_bystanders(group);
                    Err("body")
                });
                assert_eq!([from_child, from_body], [Err("child"), Err("body")]);
            }
        });
    });
}

#[test]
fn the_first_panic_cancels_the_rest_and_outranks_errors() {
    on_each_procs(|| {
        let from_child = text_of_panic(|| {
            ErrGroup::new().run(|group| {
                start_bystanders(group);
                group.go(|| panic!("after {}", group.context().wait()));
                group.go(|| panic!("child"));
                Ok(())
            })
        });
        let from_body = text_of_panic(|| -> Outcome {
            ErrGroup::new().run(|group| {
                start_bystanders(group);
                panic!("body")
            })
        });
        assert_eq!([from_child, from_body], ["child", "body"]);
    });
}

#[test]
fn a_group_ends_with_its_parents_and_never_ends_them() {
    on_each_procs(|| {
        for cancelled in 0..2 {
            let parents = [(); 2].map(|()| Context::background().with_cancel());
            let [(given, _), (ambient, _)] = &parents;
            let result = ambient.run(|| {
                ErrGroup::with_context(given).run(|group| {
                    group.go(|| Err(Context::current().wait()));
                    parents[cancelled].1.cancel();
                    Ok(())
                })
            });
            assert_eq!(result, Err(Error::Canceled));
            assert!(!parents[1 - cancelled].0.is_done());
        }
    });
}

#[test]
fn a_limit_is_reached_and_never_passed() {
    const LIMIT: usize = 3;
    on_each_procs(|| {
        let (running, full_house) = (AtomicUsize::new(0), Barrier::new(LIMIT));
        let result: Outcome = ErrGroup::new().limit(LIMIT).run(|group| {
            for _ in 0..100 * LIMIT {
                group.go(|| {
                    assert!(running.fetch_add(1, SeqCst) < LIMIT);
                    full_house.wait();
                    running.fetch_sub(1, SeqCst);
                    Ok(())
                });
            }
            Ok(())
        });
        assert_eq!(result, Ok(()));
    });
}

#[test]
fn try_go_gives_the_closure_back_at_the_limit() {
    on_each_procs(|| {
        let gate = group_of(1);
        let result: Outcome = ErrGroup::new().limit(1).run(|group| {
            let occupant = || {
                gate.wait();
                Ok(())
            };
            assert!(group.try_go(occupant).is_ok());
            let refused = group.try_go(|| Err("ran later")).err().unwrap();
            gate.done();
            group.go(refused);
            Ok(())
        });
        assert_eq!(result, Err("ran later"));
        assert_eq!(ErrGroup::new().limit(usize::MAX).run(|_| Outcome::Ok(())), Ok(()));
        assert!(text_of_panic(|| ErrGroup::new().limit(0)).contains("a limit of 0"));
    });
}
