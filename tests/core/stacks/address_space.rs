//! Running out of address space gives an error, or a message that names the cause.

use std::env;
use std::io::ErrorKind;
use std::os::unix::process::ExitStatusExt;

use goro::{Builder, go};
use nix::libc;
use nix::sys::signal::Signal;

use crate::fixtures::{Crowd, Drops, assert_killed_by, group_of, wait_until};
use crate::process::{forbid_core_dump, is_skipped_as_emulator, limit_address_space};
use crate::support::{Child, PROCS, on_each_procs};

const NO_LIMIT: &str = "ignores RLIMIT_AS";
const CAUSE: &str = "ulimit -v";

/// Starts the runtime, and then limits the address space to `headroom` more bytes.
fn start_and_leave(headroom: usize) {
    // Otherwise glibc maps 128 MiB for a moment for each new thread, and would blur the limit.
    // SAFETY: no other thread is allocating, and the setting only affects threads yet to start.
    unsafe { libc::mallopt(libc::M_ARENA_MAX, 1) };
    go!(|| ()).join().unwrap();
    limit_address_space(headroom);
}

#[test]
fn a_stack_that_does_not_fit_is_an_error_and_the_runtime_goes_on() {
    if is_skipped_as_emulator(NO_LIMIT) {
        return;
    }
    on_each_procs(|| {
        start_and_leave(900 << 20);
        let drops = Drops::default();
        let token = drops.token();
        let error = Builder::new().stack_size(1 << 30).spawn(|| drop(token)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::OutOfMemory);
        assert!(error.to_string().contains(CAUSE), "{error}");
        assert_eq!((drops.count(), goro::runtime::num_goroutines()), (1, 0));
        assert_eq!(go!(|| 7).join().unwrap(), 7);
    });
}

#[test]
fn stacks_can_be_had_again_once_some_are_free() {
    if is_skipped_as_emulator(NO_LIMIT) {
        return;
    }
    on_each_procs(|| {
        start_and_leave(900 << 20);
        let gate = group_of(1);
        let spawn = || {
            let gate = gate.clone();
            Builder::new().stack_size(256 << 20).spawn(move || gate.wait())
        };
        let admitted: Vec<_> = (0..4).map_while(|_| spawn().ok()).collect();
        assert_eq!(admitted.len(), 3);
        gate.done();
        admitted.into_iter().for_each(|handle| handle.join().unwrap());
        // A stack is recycled just after its goroutine can be joined.
        wait_until("a stack is free", || spawn().is_ok());
    });
}

#[test]
fn no_room_for_a_default_stack_stops_the_process_with_the_cause() {
    if is_skipped_as_emulator(NO_LIMIT) {
        return;
    }
    let child = Child::running(|| {
        forbid_core_dump();
        start_and_leave(900 << 20);
        Crowd::gather(2);
    });
    for procs in PROCS {
        // So large that only the stack can be what does not fit.
        let outcome = child.run(&[("GOMAXPROCS", &procs.to_string()), ("GORO_STACK_SIZE", "1g")]);
        outcome.assert_stderr_has("no stack for goroutine ").assert_stderr_has(CAUSE);
        assert_killed_by(&outcome, Signal::SIGABRT);
    }
}

#[test]
fn whatever_runs_out_first_is_named() {
    if is_skipped_as_emulator(NO_LIMIT) {
        return;
    }
    let child = Child::running(|| {
        forbid_core_dump();
        let gate = group_of(1);
        limit_address_space(env::var("HEADROOM_KIB").unwrap().parse::<usize>().unwrap() << 10);
        let error = loop {
            let gate = gate.clone();
            if let Err(error) = Builder::new().spawn(move || gate.wait()) {
                break error;
            }
        };
        eprintln!("{error}");
    });
    // From too little for one thread, through each step of starting, to room for many stacks.
    let headrooms = (0..12 << 10).step_by(700).chain([20 << 10, 70 << 10, 200 << 10]);
    for (headroom, procs) in headrooms.zip(PROCS.into_iter().cycle()) {
        let (headroom, procs) = (headroom.to_string(), procs.to_string());
        let outcome = child.run(&[("HEADROOM_KIB", &headroom), ("GOMAXPROCS", &procs)]);
        if outcome.status.signal() != Some(Signal::SIGABRT as i32) {
            outcome.assert_passed();
        }
        // The others are how Rust and glibc say that the heap is what ran out.
        let causes = [CAUSE, "memory allocation of", "out of memory"];
        let is_named = causes.iter().any(|cause| outcome.stderr.contains(cause));
        assert!(is_named, "no cause is named {}", outcome.context);
    }
}
