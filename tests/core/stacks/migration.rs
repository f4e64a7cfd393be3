//! After a goroutine has moved, the runtime uses the new thread's state.
//!
//! The danger is a thread-local's address kept across a switch, so these tests bite hardest with
//! fat LTO, where the runtime's calls are inlined into the loop below.

use std::panic;
use std::sync::mpsc;
use std::time::Duration;

use goro::{chan, go};
use nix::unistd::gettid;

use super::{assert_overflowed_at, overflow};
use crate::fixtures::{AN_HOUR, Drops, assert_printed_as_expected, expect_on_stderr, own_id};
use crate::support::{Child, on_each_procs};

/// Calls `check` after each of 30 moves. A move is brought about by waking the caller from a
/// goroutine that then holds on to its own thread, which is mostly the one the caller left.
#[inline(always)]
fn after_each_move(mut check: impl FnMut()) {
    let mut moves = 0;
    while moves < 30 {
        let (thread, (wake, woken), (release, released)) =
            (gettid(), chan::bounded(0), mpsc::channel());
        let squatter = go!(move || {
            goro::blocking(|| {
                wake.send(()).unwrap();
                // Ends with an error if the caller unwinds.
                _ = released.recv();
            })
        });
        woken.recv().unwrap();
        if gettid() != thread {
            moves += 1;
            check();
        }
        release.send(()).unwrap();
        squatter.join().unwrap();
    }
}

#[test]
fn every_call_works_right_after_a_move() {
    on_each_procs(|| {
        let mover = || {
            let (id, (sender, receiver)) = (own_id(), chan::bounded(1));
            after_each_move(|| {
                assert_eq!(own_id(), id);
                let child = go!(own_id);
                assert_eq!(child.goroutine().id(), child.join().unwrap());
                sender.send(id).unwrap();
                goro::yield_now();
                goro::sleep(Duration::from_micros(1));
                assert_eq!(receiver.recv_timeout(AN_HOUR), Ok(own_id()));
            });
        };
        [go!(mover), go!(mover)].into_iter().for_each(|mover| mover.join().unwrap());
        assert_eq!(goro::runtime::num_goroutines(), 0);
    });
}

#[test]
fn a_panic_unwinds_frames_that_were_made_on_another_thread() {
    on_each_procs(|| {
        let drops = Drops::default();
        let token = drops.token();
        let mover = go!(move || {
            let _token = token;
            after_each_move(|| panic::resume_unwind(Box::new(own_id())));
        });
        let id = mover.goroutine().id();
        assert_eq!(mover.join().unwrap_err().downcast_ref(), Some(&id));
        assert_eq!(drops.count(), 1);
    });
}

#[test]
fn an_overflow_after_a_move_names_the_right_goroutine() {
    let child = Child::running(|| {
        let mover = || {
            expect_on_stderr(format!("overflow in goroutine {} ", own_id()));
            after_each_move(overflow);
        };
        go!(mover).join().unwrap();
    });
    let outcome = child.run(&[]);
    assert_overflowed_at(&outcome, 256);
    assert_printed_as_expected(&outcome);
}
