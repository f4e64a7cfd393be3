//! What `docs/embedding.md` says of tokio, signal handlers, `fork` and `exit`.

use std::process::Command;
use std::{env, process, thread};

use goro::context::Context;
use goro::signal::{self, Signal};
use goro::{chan, go};
use nix::libc;
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, fork};
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::signal::unix::{self, SignalKind};

use crate::fixtures::{A_MOMENT, AN_HOUR, OnDrop, group_of};
use crate::process::is_skipped_as_emulator;
use crate::signals::raise;
use crate::support::{Child, on_each_procs, with_procs};

/// With one thread, any call that blocked it would hang the test.
fn one_threaded_tokio() -> Runtime {
    Builder::new_current_thread().enable_all().build().unwrap()
}

/// A library's function, which knows nothing of its caller.
fn sum_in_parallel(numbers: &[u64]) -> u64 {
    goro::scope(|s| {
        let parts: Vec<_> =
            numbers.chunks(10).map(|part| go!(s, || part.iter().sum::<u64>())).collect();
        parts.into_iter().map(|part| part.join().unwrap()).sum()
    })
}

#[test]
fn a_library_that_uses_goroutines_works_on_any_of_tokios_threads() {
    on_each_procs(|| {
        let sum = || sum_in_parallel(&Vec::from_iter(1..=100));
        let several_threads = Builder::new_multi_thread().worker_threads(2).build().unwrap();
        for tokio in [several_threads, one_threaded_tokio()] {
            tokio.block_on(async {
                let in_task = tokio::spawn(async move { sum() });
                let aside = tokio::task::spawn_blocking(sum);
                assert_eq!([sum(), in_task.await.unwrap(), aside.await.unwrap()], [5050; 3]);
            });
        }
    });
}

#[test]
fn tasks_and_goroutines_wait_for_each_other_without_blocking_a_thread() {
    on_each_procs(|| {
        one_threaded_tokio().block_on(async {
            let ((ask, questions), (answer, answers)) = (chan::bounded(0), chan::bounded(0));
            let (ctx, cancel) = Context::background().with_cancel();
            let tokio = Handle::current();
            let doubler = go!(move || {
                assert!(Handle::try_current().is_err());
                for number in questions.iter() {
                    let task = tokio.spawn(async move {
                        tokio::time::sleep(A_MOMENT).await;
                        2 * number
                    });
                    answer.send(goro::block_on(task).unwrap()).unwrap();
                }
                cancel.cancel();
                "finished"
            });
            for number in 0..10 {
                ask.send_async(number).await.unwrap();
                assert_eq!(answers.recv_async().await, Ok(2 * number));
            }
            drop(ask);
            assert!(ctx.done().recv_async().await.is_err());
            assert_eq!(doubler.await.unwrap(), "finished");
        });
    });
}

#[test]
fn tokio_and_goro_both_get_a_signal_whoever_asked_first() {
    with_procs(&[2], || {
        one_threaded_tokio().block_on(async {
            let listen =
                |signal: Signal| unix::signal(SignalKind::from_raw(signal.number())).unwrap();
            let earlier = listen(Signal::SIGUSR1);
            let ours = signal::notify(&[Signal::SIGUSR1, Signal::SIGUSR2]).unwrap();
            let mut theirs =
                [(Signal::SIGUSR1, earlier), (Signal::SIGUSR2, listen(Signal::SIGUSR2))];
            for (signal, stream) in &mut theirs {
                raise(*signal);
                assert_eq!((stream.recv().await, ours.recv()), (Some(()), Ok(*signal)));
            }
            drop(ours);
            for (signal, stream) in &mut theirs {
                raise(*signal);
                assert_eq!(stream.recv().await, Some(()));
            }
        });
    });
}

#[test]
fn the_runtime_starts_on_first_use_and_then_handles_just_three_signals() {
    fn status(field: &str, radix: u32) -> u64 {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let value = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
        u64::from_str_radix(value.trim(), radix).unwrap()
    }
    if is_skipped_as_emulator("handles every signal itself") {
        return;
    }
    with_procs(&[2], || {
        let observe = || (status("Threads:", 10), status("SigCgt:", 16));
        let before = observe();
        let (sender, receiver) = chan::bounded(1);
        let ctx = Context::background().with_timeout(AN_HOUR).with_cancel().0;
        ctx.send(&sender, *goro::sync::Mutex::new(1).lock()).unwrap();
        assert_eq!((ctx.recv(&receiver), observe()), (Ok(1), before));

        go!(|| ()).join().unwrap();
        let bit = |signal: i32| 1 << (signal - 1);
        let quit = bit(libc::SIGQUIT) & !status("SigIgn:", 16);
        assert_eq!(observe().1, before.1 | bit(libc::SIGURG) | bit(libc::SIGSEGV) | quit);
    });
}

/// Runs `body` in a forked child, and returns how that ended.
fn in_fork(body: impl FnOnce() -> i32) -> WaitStatus {
    // SAFETY: the body is async-signal-safe, or else the only other thread is libtest's, which is
    // waiting and holds no lock.
    match unsafe { fork() }.unwrap() {
        // SAFETY: `_exit` has no preconditions.
        ForkResult::Child => unsafe { libc::_exit(body()) },
        ForkResult::Parent { child } => waitpid(child, None).unwrap(),
    }
}

#[test]
fn a_child_forked_before_first_use_has_a_runtime_of_its_own() {
    if is_skipped_as_emulator("may not start threads after a fork") {
        return;
    }
    with_procs(&[2], || {
        let sum = || sum_in_parallel(&[3, 4]) as i32;
        assert!(matches!((in_fork(sum), sum()), (WaitStatus::Exited(_, 7), 7)));
    });
}

#[test]
fn a_child_forked_later_can_exec_and_does_not_swallow_signals() {
    on_each_procs(|| {
        let signals = signal::notify(&[Signal::SIGTERM]).unwrap();
        goro::run(|| {
            let exit_code = Command::new("sh").args(["-c", "exit 7"]).status().unwrap().code();
            assert_eq!(exit_code, Some(7));
            let ending = in_fork(|| {
                raise(Signal::SIGTERM);
                0
            });
            assert!(
                matches!(ending, WaitStatus::Signaled(_, signal, _) if signal as i32 == libc::SIGTERM)
            );
        });
        assert!(signals.is_empty());
    });
}

#[test]
fn exiting_waits_for_no_goroutine_and_runs_none_of_their_destructors() {
    let child = Child::running(|| {
        let started = group_of(3);
        let habits: [fn(); 3] =
            [|| goro::sleep(AN_HOUR), || thread::sleep(AN_HOUR), std::hint::spin_loop];
        for habit in habits {
            let started = started.clone();
            go!(move || {
                let _unfinished = OnDrop(|| eprintln!("a destructor ran"));
                started.done();
                loop {
                    habit();
                }
            });
        }
        started.wait();
        match env::var("FROM").unwrap().as_str() {
            "goroutine" => goro::run(|| process::exit(7)),
            _ => process::exit(7),
        }
    });
    for (from, procs) in [("goroutine", "1"), ("goroutine", "8"), ("thread", "1"), ("thread", "8")]
    {
        let outcome = child.run(&[("FROM", from), ("GOMAXPROCS", procs)]);
        assert_eq!(outcome.status.code(), Some(7), "{}", outcome.context);
        assert!(!outcome.stderr.contains("a destructor ran"));
    }
}
