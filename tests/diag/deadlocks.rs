//! A deadlock ends the process with a dump, and nothing else does.

use std::future::poll_fn;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::OwnedFd;
use std::panic::{self, AssertUnwindSafe};
use std::task::Poll;
use std::time::{Duration, Instant};
use std::{fs, process, thread};

use goro::context::Context;
use goro::net::{TcpListener, TcpStream, UnixStream};
use goro::runtime::Config;
use goro::sync::{Mutex, WaitGroup};
use goro::{chan, go, signal, time};
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, Pid, dup2_stderr, fork};
use tracing_subscriber::layer::{self, Layer, SubscriberExt};

use crate::process::is_skipped_as_emulator;
use crate::support::{Child, Outcome};

/// Long enough for the main thread to have had two looks.
const A_WHILE: Duration = Duration::from_millis(450);

/// A child that runs `body` on its main thread, with no other, while `outside` runs in its parent.
/// The test harness keeps the main thread for itself, and so is never deadlocked.
fn as_main(body: impl FnOnce(), outside: impl FnOnce(Pid)) -> Child {
    Child::running(|| {
        // SAFETY: the only other thread is the harness's, which waits and holds no lock.
        let ForkResult::Parent { child } = unsafe { fork() }.unwrap() else {
            set_pdeathsig(Signal::SIGKILL).unwrap();
            process::exit(panic::catch_unwind(AssertUnwindSafe(body)).map_or(101, |()| 0));
        };
        drop(body);
        outside(child);
        match waitpid(child, None).unwrap() {
            WaitStatus::Exited(_, 0) | WaitStatus::Signaled(_, Signal::SIGTERM, _) => {}
            WaitStatus::Exited(_, code) => process::exit(code),
            status => panic!("{status:?}"),
        }
    })
}

/// Runs the child with each value of a variable, all at once.
fn outcomes(child: &Child, variable: &str, values: &[&str]) -> Vec<Outcome> {
    if is_skipped_as_emulator("has threads of its own") {
        return Vec::new();
    }
    thread::scope(|scope| {
        let run = |&value| scope.spawn(move || child.run(&[(variable, value)]));
        let runs: Vec<_> = values.iter().map(run).collect();
        runs.into_iter().map(|run| run.join().unwrap()).collect()
    })
}

fn assert_reported(outcomes: &[Outcome], texts: &[&str]) {
    for outcome in outcomes {
        assert_eq!(outcome.status.code(), Some(2), "{}", outcome.context);
        outcome.assert_stderr_has("goro: deadlock: ");
        texts.iter().for_each(|text| _ = outcome.assert_stderr_has(text));
    }
}

fn deadlocks(texts: &[&str], body: impl FnOnce()) {
    assert_reported(&outcomes(&as_main(body, drop), "GOMAXPROCS", &["2"]), texts);
}

fn wait_for_ever() {
    let (_sender, receiver) = chan::bounded::<()>(0);
    _ = receiver.recv();
}

fn park_for_ever() {
    loop {
        thread::park();
    }
}

/// Has main wait for what `arrange` is given, and then for ever. The report must come only then.
fn waits_for(arrange: impl FnOnce(WaitGroup)) {
    let gate = WaitGroup::new();
    gate.add(1);
    arrange(gate.clone());
    gate.wait();
    eprintln!("woken");
    wait_for_ever();
}

const ONLY_AFTERWARDS: &[&str] = &["woken\ngoro: deadlock"];

#[test]
fn two_goroutines_that_hold_each_others_locks() {
    static LOCKS: [Mutex<()>; 2] = [Mutex::new(()), Mutex::new(())];
    deadlocks(&["2 goroutines [mutex, ", "\"main\" [scope, ", "\"main\" [join, "], || {
        goro::run(|| {
            let both = goro::sync::Barrier::new(2);
            goro::scope(|scope| {
                for own in 0..2 {
                    let both = &both;
                    scope.spawn(move || {
                        let _own = LOCKS[own].lock();
                        both.wait();
                        drop(LOCKS[1 - own].lock());
                    });
                }
            });
        });
    });
}

#[test]
fn beside_the_debug_server_and_a_cpu_profile() {
    deadlocks(&["wait_for_ever"], || {
        let _client =
            crate::server::ask(crate::server::start(), "/debug/pprof/block?seconds=600&debug=1");
        let _recording = goro::diag::profile::cpu().unwrap();
        goro::run(wait_for_ever);
    });
}

#[test]
fn a_long_report_gets_through_a_pipe_that_does_not_block() {
    let (mut reader, writer) = io::pipe().unwrap();
    let body = move || {
        fcntl(&writer, FcntlArg::F_SETFL(OFlag::O_NONBLOCK)).unwrap();
        dup2_stderr(writer).unwrap();
        goro::Builder::new().name("long".repeat(1 << 18)).spawn(wait_for_ever).unwrap();
        wait_for_ever();
    };
    let child = as_main(body, |_| {
        let mut lines = BufReader::with_capacity(64, &mut reader).lines().map(Result::unwrap);
        eprintln!("{}", lines.next().unwrap());
        assert!(lines.any(|line| line.starts_with("thread ")));
    });
    assert_reported(&outcomes(&child, "GOMAXPROCS", &["1"]), &[]);
}

#[test]
fn main_alone_with_no_runtime() {
    deadlocks(&["0 goroutines\n", "\"main\" [chan receive, ", "wait_for_ever"], wait_for_ever);
}

#[test]
fn threads_pinned_goroutines_futures_and_contexts_all_waiting() {
    let texts = ["\"helper\" [chan receive", "on its own thread]", "[future, ", "[sleep, "];
    deadlocks(&texts, || {
        let helper = thread::Builder::new().name("helper".into());
        helper.spawn(|| (thread::sleep(A_WHILE), wait_for_ever())).unwrap();
        go!(|| (goro::lock_os_thread(), wait_for_ever()).1);
        go!(|| goro::blocking(wait_for_ever));
        go!(|| goro::block_on(std::future::pending::<()>()));
        let (context, _cancel) = Context::background().with_cancel();
        go!(move || context.wait());
        time::after_func(Duration::from_secs(3600), || ()).stop();
        wait_for_ever();
    });
}

#[test]
fn once_the_last_thread_that_could_have_helped_has_ended() {
    deadlocks(&["leaving\ngoro: deadlock"], || {
        go!(wait_for_ever);
        thread::spawn(|| (thread::sleep(A_WHILE), eprintln!("leaving")));
        wait_for_ever();
    });
}

#[test]
fn once_a_locked_goroutine_has_ended_without_a_processor() {
    deadlocks(&["leaving\ngoro: deadlock"], || {
        go!(|| {
            std::mem::forget(goro::lock_os_thread());
            thread::sleep(A_WHILE);
            eprintln!("leaving");
        });
        wait_for_ever();
    });
}

#[test]
fn not_during_io_but_after_it() {
    let body = || {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        waits_for(|gate| {
            go!(move || {
                // It stays open, and known to the poller.
                let (mut stream, _) = listener.accept().unwrap();
                let mut file = goro::fs::File::from(tempfile::tempfile().unwrap());
                file.write_all(b"for io_uring's workers").and_then(|()| file.sync_all()).unwrap();
                stream.read_exact(&mut [0]).unwrap();
                gate.done();
                wait_for_ever();
            });
            let stream = TcpStream::connect(address).unwrap();
            write_later(OwnedFd::from(stream));
        });
    };
    let child = as_main(body, drop);
    assert_reported(&outcomes(&child, "GORO_IO", &["uring", "epoll"]), ONLY_AFTERWARDS);
}

#[test]
fn a_trace_is_completed_by_the_report() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let child = as_main(|| goro::run(wait_for_ever), drop);
    for outcome in outcomes(&child, "GORO_TRACE", &[file.path().to_str().unwrap()]) {
        assert_reported(&[outcome], &[]);
        serde_json::from_slice::<serde_json::Value>(&fs::read(&file).unwrap()).unwrap();
    }
}

/// From another process, so that no thread of this one could be the reason to wait.
#[expect(clippy::zombie_processes, reason = "waiting for it would take a thread")]
fn write_later(target: impl Into<process::Stdio>) {
    let script = format!("sleep {}; echo", A_WHILE.as_secs_f32());
    process::Command::new("sh").args(["-c", &script]).stdout(target).spawn().unwrap();
}

type Waker = fn(WaitGroup);

/// Each wakes main after a while, in a way that a careless check would miss.
const WAKERS: &[(&str, Waker)] = &[
    ("sleep", |gate| _ = go!(move || (goro::sleep(A_WHILE), gate.done()))),
    ("after", |gate| _ = go!(move || (chan::after(A_WHILE).recv(), gate.done()))),
    ("tick", |gate| _ = go!(move || (chan::tick(A_WHILE).recv(), gate.done()))),
    ("after_func", |gate| _ = time::after_func(A_WHILE, move || gate.done())),
    ("context", |gate| {
        go!(move || (Context::background().with_timeout(A_WHILE).wait(), gate.done()));
    }),
    ("async timer", |gate| {
        go!(move || (goro::block_on(chan::after(A_WHILE).recv_async()), gate.done()));
    }),
    ("system call", |gate| _ = go!(move || (thread::sleep(A_WHILE), gate.done()))),
    ("blocking", |gate| _ = go!(|| goro::blocking(move || (thread::sleep(A_WHILE), gate.done())))),
    ("pinned timeout", |gate| {
        go!(move || (goro::lock_os_thread(), goro::sleep(A_WHILE), gate.done()).2);
    }),
    ("thread's timeout", |gate| _ = thread::spawn(move || (goro::sleep(A_WHILE), gate.done()))),
    // It inherits the name of goro's thread.
    ("goroutine's thread", |gate| {
        go!(|| _ = thread::spawn(move || (thread::sleep(A_WHILE), gate.done())));
    }),
    ("relay of threads", |gate| relay(gate, Instant::now())),
    ("foreign waker", |gate| {
        let mut is_first = true;
        let future = poll_fn(move |context| {
            if !std::mem::take(&mut is_first) {
                return Poll::Ready(());
            }
            let waker = context.waker().clone();
            thread::spawn(|| (thread::sleep(A_WHILE), waker.wake()));
            Poll::Pending
        });
        go!(move || (goro::block_on(future), gate.done()));
    }),
    ("I/O with a subscriber that waits", |gate| {
        struct Joins;
        impl<S: tracing::Subscriber> Layer<S> for Joins {
            fn on_exit(&self, _: &tracing::Id, _: layer::Context<'_, S>) {
                go!(|| thread::sleep(A_WHILE / 20)).join().unwrap();
            }
        }
        tracing::subscriber::set_global_default(tracing_subscriber::registry().with(Joins))
            .unwrap();
        let (near, far) = std::os::unix::net::UnixStream::pair().unwrap();
        write_later(OwnedFd::from(far));
        go!(move || {
            tracing::info_span!("read").in_scope(|| UnixStream::from(near).read(&mut [0])).unwrap();
            gate.done();
        });
    }),
    ("thread-local's destructor", |gate| {
        struct Late(WaitGroup);
        impl Drop for Late {
            fn drop(&mut self) {
                thread::sleep(A_WHILE);
                self.0.done();
            }
        }
        thread_local!(static LATE: std::cell::Cell<Option<Late>> = const { std::cell::Cell::new(None) });
        // Ending while locked ends the thread too.
        go!(|| (std::mem::forget(goro::lock_os_thread()), LATE.set(Some(Late(gate)))));
    }),
];

/// At any moment, the only thread is one that is starting or ending.
fn relay(gate: WaitGroup, began: Instant) {
    thread::spawn(move || if began.elapsed() < A_WHILE { relay(gate, began) } else { gate.done() });
}

#[test]
fn not_while_anything_can_still_wake_main() {
    let body = || {
        let name = std::env::var("WAKER").unwrap();
        waits_for(WAKERS.iter().find(|(known, _)| *known == name).unwrap().1);
    };
    let names: Vec<_> = WAKERS.iter().map(|(name, _)| *name).collect();
    assert_reported(&outcomes(&as_main(body, drop), "WAKER", &names), ONLY_AFTERWARDS);
}

#[test]
fn not_while_a_signal_is_subscribed_to_nor_for_being_stopped() {
    let body = || {
        let context = signal::notify_context(&Context::background(), &[signal::Signal::SIGUSR1]);
        let context = context.unwrap();
        waits_for(|gate| _ = go!(move || (context.wait(), gate.done(), wait_for_ever())));
    };
    let outside = |child| {
        await_silence(child, A_WHILE);
        for signal in [Signal::SIGSTOP, Signal::SIGCONT, Signal::SIGUSR1] {
            kill(child, signal).unwrap();
            thread::sleep(A_WHILE / 4);
        }
    };
    assert_reported(&outcomes(&as_main(body, outside), "GOMAXPROCS", &["2"]), ONLY_AFTERWARDS);
}

/// Returns once the process has goro's threads, and its main thread has slept for `duration`.
fn await_silence(process: Pid, duration: Duration) {
    let wake_ups = || {
        let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap();
        assert!(!status.contains("zombie"), "it has ended");
        let is_started = fs::read_dir(format!("/proc/{process}/task")).unwrap().count() > 3;
        let line = status.lines().find(|line| line.starts_with("voluntary_ctxt_switches"));
        line.filter(|_| is_started && status.contains("sleeping")).map(str::to_owned)
    };
    let (mut last, mut since) = (None, Instant::now());
    loop {
        let now = wake_ups();
        if now.is_none() || now != last {
            (last, since) = (now, Instant::now());
        } else if since.elapsed() > duration {
            return;
        }
        thread::sleep(Duration::from_millis(50));
    }
}

#[test]
fn a_program_that_means_to_wait_for_ever_is_left_asleep() {
    let body = || {
        let case = std::env::var("CASE").unwrap();
        Config::new().detect_deadlocks(case != "turned off").install().unwrap();
        go!(wait_for_ever);
        match case.as_str() {
            "park" => park_for_ever(),
            "sleep" => goro::sleep(Duration::MAX),
            "goroutine's sleep" => goro::run(|| goro::sleep(Duration::MAX)),
            "parked thread" => _ = thread::spawn(park_for_ever),
            "listener" => _ = go!(|| TcpListener::bind("127.0.0.1:0").unwrap().accept()),
            _ => {}
        }
        wait_for_ever();
    };
    let child = as_main(body, |child| {
        // Longer than the longest rest between looks.
        await_silence(child, Duration::from_millis(2100));
        kill(child, Signal::SIGTERM).unwrap();
    });
    let cases = ["park", "sleep", "goroutine's sleep", "parked thread", "listener", "turned off"];
    outcomes(&child, "CASE", &cases).iter().for_each(|outcome| _ = outcome.assert_passed());
}
