//! Guards made with `mprotect`, as on kernels before 6.13. Only recently run stacks have one.
//!
//! Under qemu-user, which ignores guard markers, every other test takes this path too.

use goro::{chan, go};

use super::{assert_overflowed_at, overflow};
use crate::fixtures::{Crowd, assert_printed_as_expected, expect_on_stderr, own_id};
use crate::process::{mapping_count, refuse_guard_markers};
use crate::support::{Child, PROCS, is_emulated};

/// The runtime keeps this many guards.
const GUARDS: usize = 16_384;

fn force_fallback() {
    // qemu-user has no seccomp, and needs none.
    if !is_emulated() {
        refuse_guard_markers();
    }
}

fn dive() {
    // Without a guard of its own, it would run on through its neighbours' stacks to another's.
    expect_on_stderr(format!("overflow in goroutine {} ", own_id()));
    overflow();
}

#[track_caller]
fn assert_dive_is_reported(procs: &[usize], body: impl FnOnce()) {
    let child = Child::running(|| {
        force_fallback();
        body();
    });
    for procs in procs {
        let outcome = child.run(&[("GOMAXPROCS", &procs.to_string())]);
        assert_overflowed_at(&outcome, 256);
        assert_printed_as_expected(&outcome);
    }
}

#[test]
fn the_first_stack_is_guarded() {
    assert_dive_is_reported(&PROCS, || go!(dive).join().unwrap());
}

#[test]
fn a_new_stack_is_guarded_when_all_guards_are_taken() {
    assert_dive_is_reported(&[2], || {
        let _crowd = Crowd::gather(GUARDS + 1000);
        assert!(mapping_count() > GUARDS, "the guards should be mappings");
        go!(dive).join().unwrap();
    });
}

#[test]
fn a_stack_that_lost_its_guard_while_parked_gets_it_back() {
    assert_dive_is_reported(&[2], || {
        let _neighbours = Crowd::gather(100);
        let (sender, receiver) = chan::bounded(0);
        let diver = go!(move || {
            receiver.iter().for_each(drop);
            dive();
        });
        sender.send(()).unwrap();
        let _crowd = Crowd::gather(GUARDS + 1000);
        drop(sender);
        diver.join().unwrap();
    });
}

#[test]
fn more_goroutines_fit_than_mappings_would_allow() {
    const COUNT: usize = 40_000;
    let child = Child::running(|| {
        force_fallback();
        let crowd = Crowd::gather(COUNT);
        assert_eq!(goro::runtime::num_goroutines(), COUNT);
        assert!(mapping_count() < 2 * GUARDS + 1000);
        crowd.dismiss();
    });
    child.run(&[]).assert_passed();
}
