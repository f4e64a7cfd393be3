//! `Once` and `OnceLock`.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use goro::sync::{Once, OnceLock, OnceState};

use crate::fixtures::{A_MOMENT, Drops, group_of, in_strict_turns, start_until_it_waits};
use crate::support::on_each_procs;
use crate::{in_crowd, settle, shared};

#[test]
fn a_crowd_waits_for_the_one_closure_that_runs() {
    static ONCE: Once = Once::new();
    static RUNS: AtomicUsize = AtomicUsize::new(0);
    on_each_procs(|| {
        let seen = in_crowd(1000, |_| {
            ONCE.call_once(|| {
                goro::sleep(A_MOMENT);
                RUNS.fetch_add(1, Relaxed);
            });
            RUNS.load(Relaxed)
        });
        assert_eq!(seen, [1; 1000]);
        assert!(ONCE.is_completed() && ONCE.state().done());
    });
}

#[test]
fn racers_agree_on_every_cell() {
    on_each_procs(|| {
        let cells = shared([const { OnceLock::new() }; 500]);
        let seen = in_crowd(8, |number| {
            let initialise = || {
                goro::yield_now();
                number
            };
            let visit = |cell: &OnceLock<usize>| match number {
                0 | 1 => *cell.wait(),
                _ => *cell.get_or_init(initialise),
            };
            cells.iter().map(visit).collect::<Vec<_>>()
        });
        assert!(seen.iter().all(|values| *values == seen[0]));
    });
}

#[test]
fn after_a_panic_a_waiting_caller_runs_its_own_closure() {
    in_strict_turns(|| {
        let (once, gate) = (shared(Once::new()), shared(group_of(1)));
        let onlooker = start_until_it_waits(|| once.wait());
        assert_eq!(once.state(), OnceState::New);
        let first = start_until_it_waits(|| {
            once.call_once(|| {
                gate.wait();
                panic!("as planned");
            });
        });
        let second = start_until_it_waits(|| {
            let mut before = None;
            once.call_once_force(|state| {
                settle();
                before = Some((state, onlooker.is_finished()));
            });
            onlooker.join().unwrap();
            before
        });
        assert_eq!(once.state(), OnceState::InProgress);
        gate.done();
        assert!(first.join().is_err());
        assert_eq!(second.join().unwrap(), Some((OnceState::Poisoned, false)));
    });
}

#[test]
fn a_cell_behaves_as_std_s_does() {
    let mut cell = OnceLock::new();
    assert!(std::panic::catch_unwind(|| cell.get_or_init(|| panic!("as planned"))).is_err());
    assert_eq!((cell.get(), cell.clone().into_inner()), (None, None));
    assert_eq!([cell.set(1), cell.set(2)], [Ok(()), Err(2)]);
    *cell.get_mut().unwrap() += 2;
    assert_eq!(cell.clone(), OnceLock::from(3));
    assert_eq!(format!("{cell:?}"), "OnceLock(3)");
    assert_eq!([cell.take(), cell.take()], [Some(3), None]);
    assert_eq!(*cell.get_or_init(|| 4), 4);
}

#[test]
fn a_cell_drops_its_value_once() {
    let (drops, cell) = (Drops::default(), OnceLock::new());
    assert!(cell.set(drops.token()).is_ok() && cell.set(drops.token()).is_err());
    assert_eq!(drops.count(), 1);
    drop(cell);
    assert_eq!(drops.count(), 2);
}
