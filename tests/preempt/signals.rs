//! The program's own signal handlers and child processes.

use std::ffi::{c_int, c_void};
use std::process::Command;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicPtr, AtomicUsize};
use std::thread;
use std::time::Duration;

use nix::libc::siginfo_t;
use nix::sys::mman::{MapFlags, ProtFlags, mmap_anonymous, mprotect};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, kill, sigaction};
use nix::unistd::getpid;

use crate::load::{
    Hogs, SHORT_SLICE, compute_for, join_all, spawn_many, start_with_slice, wait_until,
};
use crate::probe::usually_runnable;
use crate::support::with_procs;

static HANDLED: AtomicUsize = AtomicUsize::new(0);

fn handle(signal: Signal, handler: SigHandler) {
    let action = SigAction::new(handler, SaFlags::SA_RESTART, SigSet::empty());
    // SAFETY: the handlers in this file use only atomics and system calls.
    unsafe { sigaction(signal, &action) }.unwrap();
}

extern "C" fn count(_: c_int) {
    HANDLED.fetch_add(1, SeqCst);
}

fn assert_gets_every_sigurg_but_the_runtimes(hogs: &Hogs) {
    let before = HANDLED.load(SeqCst);
    for sent in 1..=30 {
        kill(getpid(), Signal::SIGURG).unwrap();
        wait_until(|| HANDLED.load(SeqCst) >= before + sent);
        hogs.await_rounds(1);
    }
    assert_eq!(HANDLED.load(SeqCst), before + 30);
}

#[test]
fn a_sigurg_handler_from_before_the_start_keeps_working() {
    with_procs(&[1, 2], || {
        handle(Signal::SIGURG, SigHandler::Handler(count));
        start_with_slice(SHORT_SLICE);
        assert_gets_every_sigurg_but_the_runtimes(&Hogs::spinning(Hogs::crowd()));
    });
}

#[test]
fn a_sigurg_handler_from_after_the_start_keeps_working() {
    with_procs(&[1, 2], || {
        start_with_slice(SHORT_SLICE);
        handle(Signal::SIGURG, SigHandler::Handler(count));
        assert_gets_every_sigurg_but_the_runtimes(&Hogs::spinning(Hogs::crowd()));
    });
}

#[test]
fn hogs_are_still_stopped_after_the_program_takes_over_sigurg() {
    with_procs(&[1], || {
        let hogs = Hogs::spinning(8);
        hogs.await_rounds(1);
        for handler in [SigHandler::Handler(count), SigHandler::SigIgn, SigHandler::SigDfl] {
            handle(Signal::SIGURG, handler);
            hogs.await_rounds(1);
        }
        let runnable = usually_runnable(|| thread::sleep(Duration::from_millis(5)));
        assert!(runnable <= 2, "{runnable} threads compute");
    });
}

#[test]
fn a_sigurg_that_the_program_sends_to_a_goroutines_thread_reaches_its_handler() {
    with_procs(&[1], || {
        handle(Signal::SIGURG, SigHandler::Handler(count));
        goro::run(|| nix::sys::signal::raise(Signal::SIGURG)).unwrap();
        assert_eq!(HANDLED.load(SeqCst), 1);
    });
}

/// As a garbage collector's write barrier does, the handler repairs the fault and returns.
fn assert_faults_are_repaired_under_preemption(install_and_start: fn(SigHandler)) {
    static PAGE: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());
    fn protect(flags: ProtFlags) {
        // SAFETY: the page is this test's own, and is used only through a raw pointer.
        unsafe { mprotect(NonNull::new(PAGE.load(SeqCst)).unwrap(), 1, flags) }.unwrap();
    }
    extern "C" fn repair(_: c_int, _: *mut siginfo_t, _: *mut c_void) {
        HANDLED.fetch_add(1, SeqCst);
        protect(ProtFlags::PROT_READ | ProtFlags::PROT_WRITE);
    }
    let length = 1.try_into().unwrap();
    // SAFETY: a new mapping, at an address of the kernel's choice.
    let page = unsafe { mmap_anonymous(None, length, ProtFlags::PROT_NONE, MapFlags::MAP_PRIVATE) };
    PAGE.store(page.unwrap().as_ptr(), SeqCst);

    install_and_start(SigHandler::SigAction(repair));
    let hogs = Hogs::start(3, |hog, _| {
        if hog == 0 {
            protect(ProtFlags::PROT_NONE);
            // SAFETY: the page is mapped, and the handler makes it writable.
            unsafe { PAGE.load(SeqCst).cast::<u8>().write_volatile(1) };
        }
    });
    hogs.await_rounds(50);
    assert_eq!(hogs.finish()[0], HANDLED.load(SeqCst) as u64);
}

#[test]
fn a_sigsegv_handler_from_before_the_start_keeps_working() {
    with_procs(&[1], || {
        assert_faults_are_repaired_under_preemption(|handler| {
            handle(Signal::SIGSEGV, handler);
            start_with_slice(SHORT_SLICE);
        });
    });
}

#[test]
fn a_sigsegv_handler_from_after_the_start_keeps_working() {
    with_procs(&[1], || {
        assert_faults_are_repaired_under_preemption(|handler| {
            start_with_slice(SHORT_SLICE);
            handle(Signal::SIGSEGV, handler);
        });
    });
}

#[test]
fn commands_run_while_hogs_are_preempted_in_the_allocator() {
    with_procs(&[1, 2], || {
        start_with_slice(SHORT_SLICE);
        let hogs = Hogs::start(2, |_, step| assert_eq!(vec![step; 500][499], step));
        join_all(spawn_many(2, |worker| {
            for number in 0..10 {
                compute_for(SHORT_SLICE);
                let mut command = Command::new("echo");
                if worker == 0 {
                    // This makes std use `fork`, which takes all the allocator's locks.
                    command.env("PATH", std::env::var_os("PATH").unwrap());
                }
                let output = command.arg(number.to_string()).output().unwrap();
                assert!(output.status.success());
                assert_eq!(output.stdout, format!("{number}\n").as_bytes());
            }
        }));
        hogs.finish();
    });
}
