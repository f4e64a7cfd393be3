//! `GORO_SCHEDTRACE` and `Config::schedtrace`.

use std::sync::atomic::AtomicBool;
use std::time::Duration;
use std::{fs, io};

use goro::go;
use goro::runtime::{self, Config};
use regex::Regex;

use crate::loads::{Hogs, spin_until, stats_when};
use crate::support::Child;

/// A child's stderr is a file. Waits until `count` more lines there hold `text`.
fn await_lines(count: usize, text: &str) {
    let so_far = || {
        let printed = fs::read("/proc/self/fd/2").unwrap();
        String::from_utf8_lossy(&printed).matches(text).count()
    };
    let wanted = so_far() + count;
    stats_when(|_| so_far() >= wanted);
}

#[test]
fn lines_have_gos_format_and_come_while_all_is_busy_and_stderr_is_locked() {
    let child = Child::running(|| {
        static NEVER: AtomicBool = AtomicBool::new(false);
        let (locked, is_locked) = std::sync::mpsc::channel();
        go!(move || {
            let _lock = io::stderr().lock();
            locked.send(()).unwrap();
            spin_until(&NEVER);
        });
        is_locked.recv().unwrap();
        let _hogs = Hogs::start(3);
        await_lines(3, "running=2 runnable=0 preempted=2 blocked=0 waiting=0 stacks=");
        runtime::stop_the_world(|| await_lines(3, "running=0"));
    });
    let outcome = child.run(&[("GOMAXPROCS", "2"), ("GORO_SCHEDTRACE", " 2 MS ")]);
    outcome.assert_passed();
    let format = Regex::new(
        "^SCHED ([0-9]+)ms: gomaxprocs=2 idleprocs=[0-2] threads=[0-9]+ spinningthreads=[0-9]+ \
         idlethreads=[0-9]+ runqueue=[0-9]+ \\[[0-9]+ [0-9]+\\]( [a-z0-9]+=[0-9]+(%|us)?)+$",
    )
    .unwrap();
    let time = |line| format.captures(line).expect(line)[1].parse::<u64>().unwrap();
    assert!(outcome.stderr.lines().map(time).is_sorted(), "{}", outcome.context);
}

#[test]
fn config_turns_it_on_without_the_variable() {
    let child = Child::running(|| {
        let refused = Config::new().schedtrace(Duration::from_micros(10)).install().unwrap_err();
        assert_eq!(
            refused.to_string(),
            "schedtrace is 10µs, but must be zero, or from 1 ms to a day"
        );
        Config::new().procs(3).schedtrace(Duration::from_millis(1)).install().unwrap();
        await_lines(2, "gomaxprocs=3 idleprocs=3");
    });
    child.run(&[]).assert_passed();
}

#[test]
fn config_turns_it_off_despite_the_variable() {
    let child = Child::running(|| {
        Config::new().schedtrace(Duration::ZERO).install().unwrap();
        goro::run(|| goro::sleep(Duration::from_millis(30)));
    });
    assert_eq!(child.run(&[("GORO_SCHEDTRACE", "1")]).assert_passed().stderr, "");
}

#[test]
fn a_bad_period_is_an_error_or_a_warning() {
    const MESSAGE: &str = "GORO_SCHEDTRACE is \"often\", but must be a period";
    let child = Child::running(|| {
        assert!(Config::new().install().unwrap_err().to_string().starts_with(MESSAGE));
        goro::run(|| ());
    });
    child.run(&[("GORO_SCHEDTRACE", "often")]).assert_passed().assert_stderr_has(MESSAGE);
}
