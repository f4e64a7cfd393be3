//! Signals reach those who ask, and are given back as they were. Each test signals only itself.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::{env, mem, ptr, thread};

use goro::context::Context;
use goro::signal::{Received, Signal, notify, notify_context};
use nix::libc;
use nix::sys::signal::{self as system, SaFlags, SigAction, SigHandler, SigSet};

use crate::fixtures::{AN_HOUR, assert_killed_by};
use crate::support::{Child, on_each_procs, with_procs};

static CALLS: AtomicUsize = AtomicUsize::new(0);

extern "C" fn count(_: c_int) {
    CALLS.fetch_add(1, SeqCst);
}

fn to_system(signal: Signal) -> system::Signal {
    signal.number().try_into().unwrap()
}

/// The handler has run when this returns.
pub fn raise(signal: Signal) {
    system::raise(to_system(signal)).unwrap();
}

fn set_action(signal: Signal, handler: SigHandler, flags: SaFlags) -> SigAction {
    let action = SigAction::new(handler, flags, system::Signal::SIGALRM.into());
    // SAFETY: the handlers in this file only touch atomics and call goro's.
    unsafe { system::sigaction(to_system(signal), &action) }.unwrap()
}

/// The handler, the flags that a program can set, and the mask.
fn disposition(signal: Signal) -> (usize, c_int, Vec<system::Signal>) {
    // SAFETY: zeroes are a valid `sigaction`, which the call only fills in.
    let (action, mask) = unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal.number(), ptr::null(), &mut action);
        (action, SigSet::from_sigset_t_unchecked(action.sa_mask))
    };
    (action.sa_sigaction, action.sa_flags & SaFlags::all().bits(), mask.iter().collect())
}

/// Installs a handler that counts and then calls the one before it, as signal-hook's and tokio's do.
fn cover(signal: Signal) -> SigAction {
    static COVERED: OnceLock<SigAction> = OnceLock::new();
    extern "C" fn count_and_chain(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
        count(signal);
        if let Some(SigHandler::SigAction(covered)) = COVERED.get().map(SigAction::handler) {
            covered(signal, info, context);
        }
    }
    *COVERED.get_or_init(|| {
        set_action(signal, SigHandler::SigAction(count_and_chain), SaFlags::empty())
    })
}

#[track_caller]
fn assert_ends_in_death_by(signal: Signal, cases: &[&str], body: impl FnOnce(&str)) {
    let child = Child::running(|| {
        // A shell starts background jobs with SIGINT ignored.
        set_action(signal, SigHandler::SigDfl, SaFlags::empty());
        body(&env::var("CASE").unwrap());
    });
    for case in cases {
        assert_killed_by(
            child.run(&[("CASE", case)]).assert_stderr_has("alive"),
            to_system(signal),
        );
    }
}

#[test]
fn every_subscriber_gets_each_of_its_signals_and_no_other() {
    on_each_procs(|| {
        let both = notify(&[Signal::SIGUSR1, Signal::SIGTERM, Signal::SIGTERM]).unwrap();
        let one = notify(&[Signal::SIGTERM]).unwrap();
        let waiter = goro::go!(move || one.recv());
        (0..1000).for_each(|_| raise(Signal::SIGUSR1));
        raise(Signal::SIGTERM);
        assert_eq!(waiter.join().unwrap(), Ok(Signal::SIGTERM));
        assert_eq!(both.iter().take(1001).filter(|&signal| signal == Signal::SIGTERM).count(), 1);

        system::kill(nix::unistd::getpid(), system::Signal::SIGTERM).unwrap();
        assert_eq!(both.recv(), Ok(Signal::SIGTERM));
        let clone = both.clone();
        drop(both);
        assert!(clone.recv().is_err());
    });
}

#[test]
fn signals_get_through_whatever_they_interrupt() {
    on_each_procs(|| {
        let signals = notify(&[Signal::SIGUSR1]).unwrap();
        let (ctx, cancel) = Context::background().with_cancel();
        goro::scope(|s| {
            let (threads, known) = goro::chan::bounded(1);
            s.spawn(move || {
                let _lock = goro::lock_os_thread();
                threads.send(nix::sys::pthread::pthread_self()).unwrap();
                while !ctx.is_done() {
                    drop((notify(&[Signal::SIGUSR1, Signal::SIGUSR2]), ctx.with_cancel()));
                }
            });
            let victim = known.recv().unwrap();
            for _ in 0..200 {
                nix::sys::pthread::pthread_kill(victim, system::Signal::SIGUSR1).unwrap();
                assert_eq!(signals.recv(), Ok(Signal::SIGUSR1));
            }
            cancel.cancel();
        });
    });
}

#[test]
fn every_disposition_is_given_back_as_it_was_by_the_last_subscriber() {
    with_procs(&[1], || {
        for handler in [SigHandler::SigDfl, SigHandler::SigIgn, SigHandler::Handler(count)] {
            for signal in (0..70).filter_map(Signal::from_number) {
                set_action(signal, handler, SaFlags::SA_NODEFER);
                let before = disposition(signal);
                let (first, second) = (notify(&[signal]).unwrap(), notify(&[signal]).unwrap());
                drop(first);
                raise(signal);
                assert_eq!(second.recv(), Ok(signal));
                drop(second);
                assert_eq!(disposition(signal), before, "{signal}");
                let expected = usize::from(matches!(handler, SigHandler::Handler(_)));
                assert_eq!(CALLS.swap(0, SeqCst), expected, "{signal}");
            }
        }
    });
}

#[test]
fn a_handler_for_one_use_is_not_revived() {
    with_procs(&[1], || {
        set_action(Signal::SIGUSR1, SigHandler::Handler(count), SaFlags::SA_RESETHAND);
        let signals = notify(&[Signal::SIGUSR1]).unwrap();
        [Signal::SIGUSR1; 2].into_iter().for_each(raise);
        assert_eq!((signals.iter().take(2).count(), CALLS.load(SeqCst)), (2, 1));
        drop(signals);
        assert_eq!(disposition(Signal::SIGUSR1).0, libc::SIG_DFL);
    });
}

#[test]
fn a_later_handler_keeps_its_signal_through_any_number_of_subscriptions() {
    with_procs(&[1], || {
        let mut signals = notify(&[Signal::SIGTERM, Signal::SIGPWR]).unwrap();
        cover(Signal::SIGTERM);
        let covered = disposition(Signal::SIGTERM);
        for _ in 0..3 {
            raise(Signal::SIGTERM);
            assert_eq!(signals.recv(), Ok(Signal::SIGTERM));
            // It came only once, or it would be ahead of this one.
            raise(Signal::SIGPWR);
            assert_eq!(signals.recv(), Ok(Signal::SIGPWR));
            drop(signals);
            raise(Signal::SIGTERM);
            assert_eq!((CALLS.swap(0, SeqCst), &disposition(Signal::SIGTERM)), (2, &covered));
            signals = notify(&[Signal::SIGTERM, Signal::SIGPWR]).unwrap();
        }
    });
}

#[test]
fn a_later_handler_that_does_not_chain_has_the_signal_until_the_next_subscription() {
    with_procs(&[1], || {
        let first = notify(&[Signal::SIGTERM, Signal::SIGPWR]).unwrap();
        set_action(Signal::SIGTERM, SigHandler::Handler(count), SaFlags::empty());
        let later = disposition(Signal::SIGTERM);
        [Signal::SIGTERM, Signal::SIGPWR].into_iter().for_each(raise);
        assert_eq!(first.recv(), Ok(Signal::SIGPWR));
        let second = notify(&[Signal::SIGTERM]).unwrap();
        raise(Signal::SIGTERM);
        assert_eq!([first.recv(), second.recv()], [Ok(Signal::SIGTERM); 2]);
        drop((first, second));
        assert_eq!((CALLS.load(SeqCst), disposition(Signal::SIGTERM)), (2, later));
    });
}

#[test]
fn a_signal_that_nobody_wants_any_more_has_its_default_effect() {
    assert_ends_in_death_by(Signal::SIGTERM, &["unread", "uncovered"], |case| {
        let signals = notify(&[Signal::SIGTERM]).unwrap();
        let covered = (case == "uncovered").then(|| cover(Signal::SIGTERM));
        (0..1000).for_each(|_| raise(Signal::SIGTERM));
        drop(signals);
        if let Some(covered) = covered {
            set_action(Signal::SIGTERM, covered.handler(), covered.flags());
        }
        // The courier has dealt with whatever was pending once it has brought a later signal.
        let later = notify(&[Signal::SIGPWR]).unwrap();
        raise(Signal::SIGPWR);
        later.recv().unwrap();
        eprintln!("alive");
        raise(Signal::SIGTERM);
    });
}

#[test]
fn a_context_takes_one_signal_and_only_while_it_lives() {
    assert_ends_in_death_by(Signal::SIGINT, &["second", "quick", "cancelled", "dropped"], |case| {
        let (parent, cancel) = Context::background().with_cancel();
        let ctx = notify_context(&parent, &[Signal::SIGINT, Signal::SIGUSR1]).unwrap();
        let _kept = (case != "dropped").then(|| ctx.clone());
        match case {
            "second" => {
                let derived = ctx.with_timeout(AN_HOUR);
                raise(Signal::SIGINT);
                goro::run(|| derived.wait());
                assert_eq!(
                    derived.cause().unwrap().downcast_ref(),
                    Some(&Received(Signal::SIGINT))
                );
                assert!(disposition(Signal::SIGUSR1).0 == libc::SIG_DFL && !parent.is_done());
            }
            "quick" => raise(Signal::SIGINT),
            "cancelled" => cancel.cancel(),
            _ => drop(ctx),
        }
        eprintln!("alive");
        raise(Signal::SIGINT);
        thread::sleep(AN_HOUR);
    });
}

#[test]
fn only_signals_that_can_be_shared_have_names() {
    let refused = [0, -1, libc::SIGKILL, libc::SIGSTOP, libc::SIGSEGV, libc::SIGURG, 1000];
    assert_eq!(refused.map(Signal::from_number), [None; 7]);
    assert_eq!(Received(Signal::SIGHUP).to_string(), "received SIGHUP");
}

/// `process::exit` unmaps the main thread's alternate stack, perhaps under a running handler.
#[test]
fn the_handler_keeps_off_the_alternate_stack_unless_the_programs_used_it() {
    with_procs(&[1], || {
        for flags in [SaFlags::empty(), SaFlags::SA_ONSTACK] {
            set_action(Signal::SIGUSR1, SigHandler::Handler(count), flags);
            let _signals = notify(&[Signal::SIGUSR1]).unwrap();
            assert_eq!(disposition(Signal::SIGUSR1).1 & libc::SA_ONSTACK, flags.bits());
        }
    });
}
