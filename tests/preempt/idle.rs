//! A runtime with nothing to do makes no wake-ups.

use std::thread;
use std::time::{Duration, Instant};

use goro::{chan, go};

use crate::load::{Hogs, wait_until};
use crate::probe::{Thread, runtime_threads};
use crate::support::{Child, with_procs};

/// How often the runtime's threads have gone to sleep, and the CPU time that they have used.
fn activity() -> (u64, Duration) {
    // A thread names itself once it runs. There is a monitor, two helpers and a machine.
    wait_until(|| runtime_threads().len() >= 4);
    let threads = runtime_threads();
    (
        threads.iter().copied().map(Thread::sleeps).sum(),
        threads.iter().copied().map(Thread::cpu_time).sum(),
    )
}

#[test]
fn wake_ups_end_once_every_goroutine_waits() {
    /// Longer than the janitor's pause between rounds.
    const QUIET: Duration = Duration::from_millis(2500);
    let child = &Child::running(|| {
        let hogs = Hogs::spinning(3);
        hogs.await_rounds(2);
        hogs.finish();
        let (sender, receiver) = chan::bounded(0);
        let parked = go!(move || receiver.recv());
        go!(|| goro::sleep(Duration::from_secs(3600)));
        go!(|| thread::sleep(Duration::MAX));
        go!(|| goro::blocking(|| thread::sleep(Duration::MAX)));

        let (mut last, mut since) = (activity(), Instant::now());
        wait_until(|| {
            thread::sleep(Duration::from_millis(50));
            let now = activity();
            if now != last {
                (last, since) = (now, Instant::now());
            }
            since.elapsed() > QUIET
        });
        sender.send(42).unwrap();
        assert_eq!(parked.join().unwrap(), Ok(42));
    });
    thread::scope(|scope| {
        for procs in ["2", "auto"] {
            scope.spawn(move || _ = child.run(&[("GOMAXPROCS", procs)]).assert_passed());
        }
    });
}

#[test]
fn a_slow_ticker_costs_few_wake_ups_and_little_cpu() {
    const PERIOD: Duration = Duration::from_millis(100);
    with_procs(&[1, 8], || {
        let (sender, ticks) = chan::unbounded();
        go!(move || {
            while sender.send(()).is_ok() {
                goro::sleep(PERIOD);
            }
        });
        let samples: Vec<_> = ticks.iter().take(8).map(|()| activity()).collect();
        // The cheapest tick counts: the monitor rightly watches a thread that waits for a CPU.
        let costs = || samples.windows(2).map(|pair| (pair[0], pair[1]));
        let sleeps = costs().map(|(before, after)| after.0.abs_diff(before.0)).min().unwrap();
        let cpu = costs().map(|(before, after)| after.1.abs_diff(before.1)).min().unwrap();
        assert!(sleeps < 30 && cpu < PERIOD / 10, "a tick costs {sleeps} wake-ups and {cpu:?}");
    });
}
