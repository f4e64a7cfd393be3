//! Goroutines that compute and never give way.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::Duration;

use goro::{chan, go, runtime};
use nix::sys::signal::{SigSet, Signal};

use crate::load::{Hogs, join_all, spawn_many, spin_until, start_with_slice, wait_until};
use crate::probe::{Thread, machines, usually_runnable};
use crate::support::{on_each_procs, with_procs};

#[test]
fn empty_loops_on_every_processor_stall_nobody() {
    static STARTED: AtomicUsize = AtomicUsize::new(0);
    on_each_procs(|| {
        spawn_many(runtime::procs(), |_| {
            STARTED.fetch_add(1, SeqCst);
            #[expect(clippy::empty_loop, reason = "the worst that a goroutine can do")]
            loop {}
        });
        wait_until(|| STARTED.load(SeqCst) == runtime::procs());
        let answer = goro::run(|| {
            goro::sleep(Duration::from_millis(1));
            go!(|| 42).join().unwrap()
        });
        assert_eq!(answer, 42);
    });
}

#[test]
fn spinners_that_wait_for_each_other_all_finish() {
    static TURN: AtomicUsize = AtomicUsize::new(0);
    on_each_procs(|| {
        let spinners = Hogs::crowd();
        join_all(spawn_many(spinners, move |spinner| {
            for lap in 0..3 {
                // Against the order in which they start.
                spin_until(|| TURN.load(SeqCst) == (lap + 1) * spinners - 1 - spinner);
                TURN.fetch_add(1, SeqCst);
            }
        }));
        assert_eq!(TURN.load(SeqCst), 3 * spinners);
    });
}

#[test]
fn a_hog_keeps_its_processor_for_most_of_a_slice() {
    const SLICE: Duration = Duration::from_millis(100);
    static HOG_IS_RELIEVED: AtomicUsize = AtomicUsize::new(0);
    with_procs(&[1], || {
        start_with_slice(SLICE);
        let used = goro::run(|| {
            let hog = Thread::current();
            let relief = go!(move || {
                HOG_IS_RELIEVED.store(1, SeqCst);
                hog.cpu_time()
            });
            spin_until(|| HOG_IS_RELIEVED.load(SeqCst) == 1);
            relief.join().unwrap()
        });
        assert!(used > SLICE / 2, "preempted after {used:?}");
    });
}

#[test]
fn spinners_share_the_cpu_evenly() {
    with_procs(&[1, 2], || {
        let (sender, receiver) = chan::unbounded();
        let hogs = Hogs::start(Hogs::crowd(), move |_, step| {
            if step == 0 {
                sender.send(Thread::current()).unwrap();
            }
        });
        hogs.await_rounds(1);
        let threads: Vec<_> = receiver.try_iter().map(|hog| (hog, hog.cpu_time())).collect();
        let shares = || threads.iter().map(|(hog, before)| hog.cpu_time() - *before);
        wait_until(|| shares().max().unwrap() > Duration::from_millis(250));
        let shares: Vec<_> = shares().collect();
        assert!(*shares.iter().min().unwrap() > *shares.iter().max().unwrap() / 3, "{shares:?}");
        hogs.finish();
    });
}

fn assert_only_procs_compute(hogs: Hogs) {
    hogs.await_rounds(1);
    let used = || machines().into_iter().map(Thread::cpu_time).sum::<Duration>();
    let runnable = usually_runnable(|| {
        let before = used();
        wait_until(|| used() > before + Duration::from_millis(3));
    });
    // Each processor may have a thread that has been told to stop, and needs a CPU to do so.
    assert!(runnable <= 2 * runtime::procs(), "{runnable} threads compute");
    hogs.finish();
}

#[test]
fn no_more_than_procs_compute_at_once() {
    with_procs(&[1, 2], || assert_only_procs_compute(Hogs::spinning(10)));
}

#[test]
fn goroutines_that_compute_after_a_blocking_call_need_a_processor_again() {
    with_procs(&[1, 2], || {
        assert_only_procs_compute(Hogs::start(10, |hog, step| match (step, hog % 2) {
            (0, 0) => thread::sleep(Duration::from_millis(50)),
            (0, _) => goro::blocking(|| thread::sleep(Duration::from_millis(50))),
            _ => {}
        }));
    });
}

#[test]
fn hogs_are_stopped_though_the_runtime_was_started_with_the_signal_blocked() {
    with_procs(&[1], || {
        SigSet::from(Signal::SIGURG).thread_block().unwrap();
        assert_only_procs_compute(Hogs::spinning(10));
    });
}

#[test]
fn hogs_that_call_goro_without_blocking_take_turns_too() {
    with_procs(&[1, 2], || {
        let (sender, receiver) = chan::unbounded();
        assert_only_procs_compute(Hogs::start(10, move |_, step| {
            sender.send(step).unwrap();
            receiver.try_recv().unwrap();
        }));
    });
}
