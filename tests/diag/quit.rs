//! SIGQUIT prints a dump and ends the process, unless the program has other plans for it.

use std::ffi::c_int;
use std::os::unix::process::ExitStatusExt;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;
use std::{io, thread};

use goro::{go, runtime, signal};
use nix::sys::signal::Signal::SIGQUIT;
use nix::sys::signal::{SigHandler, raise};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, fork};

use crate::dumps::{await_entry, spin, start};
use crate::process::forbid_core_dump;
use crate::support::{Child, Outcome};

fn set_handler(handler: SigHandler) -> SigHandler {
    // SAFETY: the handlers here only touch atomics.
    unsafe { nix::sys::signal::signal(SIGQUIT, handler) }.unwrap()
}

/// A shell has its background jobs ignore the signal.
fn child(body: impl FnOnce()) -> Child {
    Child::running(|| {
        set_handler(SigHandler::SigDfl);
        forbid_core_dump();
        body();
    })
}

fn quit() {
    raise(SIGQUIT).unwrap();
    loop {
        thread::park();
    }
}

/// Outlasts a dump, if the signal has set one off.
fn survive_quit() {
    raise(SIGQUIT).unwrap();
    (0..3).for_each(|_| drop(goro::diag::dump()));
    thread::sleep(Duration::from_millis(200));
}

#[track_caller]
fn assert_dumped(outcome: &Outcome) -> &Outcome {
    assert_eq!(outcome.status.code(), Some(2), "{}", outcome.context);
    outcome.assert_stderr_has("goro: SIGQUIT\n")
}

#[track_caller]
fn assert_survived(outcome: &Outcome) {
    assert!(!outcome.assert_passed().stderr.contains("SIGQUIT"), "{}", outcome.context);
}

#[test]
fn it_dumps_while_every_processor_is_busy_and_stderr_is_locked() {
    let child = child(|| {
        (0..3).for_each(|_| start("hog", spin));
        await_entry("spin\n");
        let _lock = io::stderr().lock();
        raise(SIGQUIT).unwrap();
        quit();
    });
    for procs in ["1", "auto"] {
        let outcome = child.run(&[("GOMAXPROCS", procs)]);
        assert_dumped(&outcome).assert_stderr_has("3 goroutines\n").assert_stderr_has("spin\n");
    }
}

#[test]
fn it_dumps_while_the_world_is_stopped() {
    let child = child(|| {
        start("hog", spin);
        await_entry("spin\n");
        runtime::stop_the_world(|| {
            // Until the thread that makes the dump has come to its next round.
            thread::sleep(Duration::from_millis(1100));
            quit();
        });
    });
    assert_dumped(&child.run(&[])).assert_stderr_has(r#"goroutine 1 "hog" ["#);
}

#[test]
fn a_handler_or_ignoring_it_wins_whether_it_comes_first_or_last() {
    static IS_HANDLED: AtomicBool = AtomicBool::new(false);
    extern "C" fn handle(_: c_int) {
        IS_HANDLED.store(true, SeqCst);
    }
    let child = child(|| {
        let case = std::env::var("CASE").unwrap();
        let is_ignored = case.contains("ignore");
        if case.contains("last") {
            go!(|| ()).join().unwrap();
        }
        set_handler(if is_ignored { SigHandler::SigIgn } else { SigHandler::Handler(handle) });
        go!(|| ()).join().unwrap();
        survive_quit();
        assert_ne!(IS_HANDLED.load(SeqCst), is_ignored);
    });
    for case in ["handle first", "handle last", "ignore first", "ignore last"] {
        assert_survived(&child.run(&[("CASE", case)]));
    }
}

#[test]
fn a_handler_that_calls_the_one_it_replaced_wins_too() {
    let child = child(|| {
        use tokio::signal::unix::{SignalKind, signal};
        go!(|| ()).join().unwrap();
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            let mut quits = signal(SignalKind::quit()).unwrap();
            survive_quit();
            quits.recv().await.unwrap();
        });
    });
    assert_survived(&child.run(&[]));
}

#[test]
fn a_subscription_has_it_for_as_long_as_it_lasts() {
    let child = child(|| {
        if std::env::var("ORDER").unwrap() == "runtime first" {
            go!(|| ()).join().unwrap();
        }
        let quits = signal::notify(&[signal::Signal::SIGQUIT]).unwrap();
        go!(|| ()).join().unwrap();
        survive_quit();
        quits.recv().unwrap();
        drop(quits);
        eprintln!("unsubscribed");
        quit();
    });
    for order in ["runtime first", "subscription first"] {
        assert_dumped(&child.run(&[("ORDER", order)]))
            .assert_stderr_has("unsubscribed\ngoro: SIGQUIT");
    }
}

#[test]
fn it_has_its_default_effect_without_a_runtime() {
    assert_eq!(child(quit).run(&[]).status.signal(), Some(SIGQUIT as i32));
}

#[test]
fn it_has_its_default_effect_in_a_forked_child() {
    let child = child(|| {
        go!(|| ()).join().unwrap();
        // SAFETY: the child only makes system calls.
        match unsafe { fork() }.unwrap() {
            ForkResult::Child => {
                _ = raise(SIGQUIT);
                // SAFETY: it only ends the process.
                unsafe { nix::libc::_exit(0) }
            }
            ForkResult::Parent { child } => {
                let status = waitpid(child, None).unwrap();
                assert!(matches!(status, WaitStatus::Signaled(_, SIGQUIT, _)), "{status:?}");
            }
        }
    });
    child.run(&[]).assert_passed();
}
