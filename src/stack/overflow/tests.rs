use std::hint::black_box;
use std::io::{self, Read};

use corosensei::stack::StackPointer;
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{SigHandler, raise, signal};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{self, ForkResult};

use super::*;
use crate::stack::Stack;
use crate::stack::tests::{activate_without_markers, exclusively, new_stack};
use crate::sys::fatal::fatal;
use crate::sys::signal::AlternateStack;

/// Set only in child processes.
static RUNNING: OnceLock<Stack> = OnceLock::new();

struct Running;

// SAFETY: the stack is active, aligned and used for nothing else.
unsafe impl corosensei::stack::Stack for Running {
    fn base(&self) -> StackPointer {
        StackPointer::new(RUNNING.get().unwrap().range().end).unwrap()
    }

    fn limit(&self) -> StackPointer {
        StackPointer::new(RUNNING.get().unwrap().guard().start).unwrap()
    }
}

fn report(address: usize) {
    if RUNNING.get().is_some_and(|stack| stack.guard_contains(address)) {
        // Longer than the buffer that `fatal!` prints from.
        fatal!("{:>3000}", "overflow");
    }
}

/// Forks, calls `prepare`, installs the handler and runs `body` on a guarded stack. Returns the
/// signal that ended the child, and its stderr.
fn crash(activate: fn(&mut Stack), prepare: fn(), body: fn()) -> (Signal, String) {
    let _exclusive = exclusively();
    let mut stack = new_stack(0);
    activate(&mut stack);
    let alternate = AlternateStack::new().unwrap();
    let (mut reader, writer) = io::pipe().unwrap();
    // SAFETY: the child takes no lock that another thread could have held.
    let ForkResult::Parent { child } = unsafe { unistd::fork() }.unwrap() else {
        unistd::alarm::set(60);
        unistd::dup2_stderr(writer).unwrap();
        setrlimit(Resource::RLIMIT_CORE, 0, 0).unwrap();
        RUNNING.set(stack).unwrap();
        alternate.enable();
        prepare();
        install_handler(report);
        corosensei::on_stack(Running, body);
        // SAFETY: the child has nothing to clean up.
        unsafe { libc::_exit(0) }
    };
    drop(writer);
    stack.deactivate();
    stack.free();
    let mut stderr = String::new();
    reader.read_to_string(&mut stderr).unwrap();
    match waitpid(child, None).unwrap() {
        WaitStatus::Signaled(_, signal, _) => (signal, stderr),
        status => panic!("{status:?}: {stderr}"),
    }
}

fn set_handler(which: Signal, handler: SigHandler) {
    // SAFETY: the handlers in this file are async-signal-safe.
    unsafe { signal(which, handler) }.unwrap();
}

fn recurse(at_each_level: fn()) {
    at_each_level();
    black_box(recurse as fn(fn()))(at_each_level);
    black_box([0u8; 64]);
}

fn wild_write() {
    // SAFETY: none is needed: the child is meant to die of this.
    unsafe { black_box(std::ptr::dangling_mut::<u8>()).write_volatile(0) }
}

#[track_caller]
fn assert_overflowed((signal, stderr): (Signal, String)) {
    assert_eq!(signal, Signal::SIGABRT, "{stderr}");
    assert!(stderr.starts_with(&format!("goro: {:>3000}\n", "overflow")), "{stderr}");
}

#[test]
fn an_overflow_is_reported_with_both_kinds_of_guard() {
    for activate in [Stack::activate, activate_without_markers] {
        assert_overflowed(crash(activate, || {}, || recurse(|| {})));
    }
}

#[test]
fn a_signal_that_does_not_fit_on_the_stack_is_an_overflow() {
    extern "C" fn nothing(_: c_int) {}
    assert_overflowed(crash(
        Stack::activate,
        || set_handler(Signal::SIGUSR1, SigHandler::Handler(nothing)),
        || recurse(|| _ = raise(Signal::SIGUSR1)),
    ));
}

#[test]
fn other_segfaults_get_the_previous_treatment() {
    extern "C" fn programs_own(_: c_int) {
        fatal!("the program's own");
    }
    let rusts: fn() = || {};
    let default: fn() = || set_handler(Signal::SIGSEGV, SigHandler::SigDfl);
    let ignored: fn() = || set_handler(Signal::SIGSEGV, SigHandler::SigIgn);
    let own: fn() = || set_handler(Signal::SIGSEGV, SigHandler::Handler(programs_own));

    for cause in [wild_write, || _ = raise(Signal::SIGSEGV)] {
        assert_eq!(crash(Stack::activate, rusts, cause).0, Signal::SIGSEGV);
        assert_eq!(crash(Stack::activate, default, cause).0, Signal::SIGSEGV);
        assert!(crash(Stack::activate, own, cause).1.contains("the program's own"));
    }
    assert_eq!(crash(Stack::activate, ignored, wild_write).0, Signal::SIGSEGV);
}
