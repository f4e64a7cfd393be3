//! What is done to the runtime while it works.

use std::fs::File;
use std::time::Duration;
use std::{iter, thread};

use goro::{diag, go, runtime};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, kill, sigaction};
use nix::unistd::Pid;
use rand::{RngExt, SeedableRng};

use crate::lanes::{Dice, MOST_PROCS, moment};

/// Each call disturbs the child once. SIGWINCH is ignored until the child catches it.
pub fn from_outside(seed: u64) -> impl FnMut(Pid) {
    let mut dice = Dice::seed_from_u64(seed);
    move |child| match dice.random_range(0..100) {
        0 => {
            kill(child, Signal::SIGSTOP).unwrap();
            thread::sleep(Duration::from_millis(dice.random_range(0..40)));
            kill(child, Signal::SIGCONT).unwrap();
        }
        1..40 => kill(child, Signal::SIGURG).unwrap(),
        _ => kill(child, Signal::SIGWINCH).unwrap(),
    }
}

/// With no `SA_RESTART`, so that system calls fail with `EINTR`, and on whatever stack is in use.
pub fn catch_stray_signals() {
    extern "C" fn do_nothing(_: i32) {}
    let action = SigAction::new(SigHandler::Handler(do_nothing), SaFlags::empty(), SigSet::empty());
    // SAFETY: the handler does nothing.
    unsafe { sigaction(Signal::SIGWINCH, &action) }.unwrap();
}

pub fn meddle(dice: &mut Dice) {
    match dice.random_range(0..10) {
        0 => dump(),
        1 => exhaust_descriptors(dice),
        2 | 3 => {
            let other = runtime::stop_the_world(|| {
                let other = go!(|| ());
                thread::sleep(moment(dice));
                assert!(!other.is_finished());
                other
            });
            other.join().unwrap();
        }
        4 | 5 => assert!(runtime::stats().threads <= crate::THREADS),
        _ => _ = runtime::set_procs(dice.random_range(1..=MOST_PROCS)),
    }
}

fn dump() {
    let dump = goro::Builder::new().name("dumper").spawn(diag::dump).unwrap().join().unwrap();
    assert!(dump.contains("dumper"), "{dump}");
}

fn exhaust_descriptors(dice: &mut Dice) {
    let open = || File::open("/dev/null").ok();
    let _all: Vec<_> = iter::from_fn(open).take(crate::DESCRIPTORS as usize).collect();
    goro::sleep(moment(dice));
}
