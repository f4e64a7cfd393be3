//! A segfault that is no overflow goes where it would have gone without goro.

use std::env;
use std::ffi::{c_int, c_void};
use std::num::NonZeroUsize;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use goro::go;
use nix::libc::{self, siginfo_t};
use nix::sys::mman::{MapFlags, ProtFlags, mmap_anonymous};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};

use super::{assert_overflowed_at, overflow};
use crate::fixtures::{Caller, assert_killed_by};
use crate::process::forbid_core_dump;
use crate::support::{Child, on_each_procs};

static LAST_FAULT: AtomicUsize = AtomicUsize::new(0);

/// Maps a page that cannot be read, reads it, and returns its address.
fn read_forbidden_page() -> usize {
    // SAFETY: the kernel picks an unused address.
    let page = unsafe {
        mmap_anonymous(None, NonZeroUsize::MIN, ProtFlags::PROT_NONE, MapFlags::MAP_PRIVATE)
    };
    let page = page.unwrap().cast::<u8>();
    // SAFETY: the page is ours. The fault ends the process, or a handler makes the page readable.
    unsafe { page.read_volatile() };
    page.addr().get()
}

/// Repairs faults, as a garbage collector would.
fn install_repairing_handler() {
    extern "C" fn repair(_: c_int, info: *mut siginfo_t, _: *mut c_void) {
        // SAFETY: a `SA_SIGINFO` handler is given a valid `info`.
        let address = unsafe { (*info).si_addr() };
        LAST_FAULT.store(address.addr(), SeqCst);
        // SAFETY: it only allows more.
        unsafe { libc::mprotect(address, 1, libc::PROT_READ) };
    }
    let action = SigAction::new(SigHandler::SigAction(repair), SaFlags::empty(), SigSet::empty());
    // SAFETY: the handler is async-signal-safe.
    unsafe { sigaction(Signal::SIGSEGV, &action) }.unwrap();
}

#[test]
fn without_a_handler_it_stays_a_segfault() {
    let child = Child::running(|| {
        forbid_core_dump();
        go!(|| ()).join().unwrap();
        let index: usize = env::var("CALLER").unwrap().parse().unwrap();
        Caller::BOTH[index].start(read_forbidden_page).finish();
    });
    for caller in ["0", "1"] {
        let outcome = child.run(&[("CALLER", caller)]);
        assert_killed_by(&outcome, Signal::SIGSEGV);
        assert!(!outcome.stderr.contains("overflow"), "{}", outcome.context);
    }
}

#[test]
fn the_previous_handler_gets_each_fault_with_its_address() {
    on_each_procs(|| {
        install_repairing_handler();
        for caller in Caller::BOTH.repeat(3) {
            let address = caller.start(read_forbidden_page).finish();
            assert_eq!(LAST_FAULT.load(SeqCst), address);
        }
    });
}

#[test]
fn an_overflow_is_still_reported_after_a_fault_was_passed_on() {
    let child = Child::running(|| {
        install_repairing_handler();
        go!(read_forbidden_page).join().unwrap();
        go!(overflow).join().unwrap();
    });
    assert_overflowed_at(&child.run(&[]), 256);
}
