//! Whoever touches a packed stack stops the process, at whatever step the packing is.

use std::hint::{black_box, spin_loop};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use goro::runtime::stack_usage;
use nix::sys::signal::Signal;

use super::packing::{cannot_pack, pack_until, packable};
use crate::fixtures::{AN_HOUR, assert_killed_by, wait_until};
use crate::process::forbid_core_dump;
use crate::support::Child;

/// Runs `trespass` on a thread that borrows from a goroutine, which waits and so is packed.
#[track_caller]
fn assert_trespass_is_reported(trespass: fn(&AtomicUsize)) {
    if cannot_pack() {
        return;
    }
    let child = Child::running(|| {
        forbid_core_dump();
        let _bystanders = [(); 3].map(|()| packable().spawn(|| goro::sleep(AN_HOUR)));
        let lend = move || {
            let lent = AtomicUsize::new(1);
            thread::scope(|scope| {
                scope.spawn(|| trespass(&lent));
                goro::sleep(AN_HOUR);
            });
        };
        let lender = packable().name("lender").spawn(lend).unwrap();
        pack_until(4);
        _ = lender.join();
    });
    let outcome = child.run(&[]);
    outcome.assert_stderr_has("the stack of goroutine ");
    outcome.assert_stderr_has("\"lender\" (spawned at tests/core/stacks/trespass.rs");
    outcome.assert_stderr_has("was used from outside while it was packed");
    assert_killed_by(&outcome, Signal::SIGABRT);
}

#[test]
fn reading_a_packed_stack_stops_the_process() {
    assert_trespass_is_reported(|lent| {
        wait_until("it is packed", || stack_usage().packed_stacks == 4);
        loop {
            black_box(lent.load(Relaxed));
        }
    });
}

#[test]
fn a_writer_is_stopped_before_the_copy_can_lose_a_write() {
    assert_trespass_is_reported(|lent| {
        for expected in 1.. {
            if lent.fetch_add(1, Relaxed) != expected {
                std::process::exit(1);
            }
        }
    });
}

#[test]
fn a_reader_never_sees_the_page_half_gone() {
    assert_trespass_is_reported(|lent| {
        while lent.load(Relaxed) == 1 {
            spin_loop();
        }
        std::process::exit(1);
    });
}
