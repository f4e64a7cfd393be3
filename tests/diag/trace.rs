//! The execution trace.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc;
use std::time::Duration;
use std::{env, fs, process, thread};

use goro::diag::trace;
use goro::runtime::{self, Config};
use goro::{Builder, chan, go};
use nix::unistd::{Gid, getegid, geteuid, getgid, setegid};
use serde_json::Value;

use crate::loads::{Hogs, force_steal, stats_when};
use crate::support::{Child, is_emulated, on_each_procs, with_procs};

/// A trace that keeps to the format's rules, and to the scheduler's.
struct Records(Vec<Value>);

impl Records {
    fn parse(bytes: &[u8]) -> Self {
        let records: Vec<Value> = serde_json::from_slice(bytes).unwrap();
        let nanos = |value: &Value| (value.as_f64().unwrap() * 1000.0).round() as u64;
        let mut tracks = BTreeMap::new();
        let mut by_goroutine = BTreeMap::<_, Vec<_>>::new();
        for record in &records[1..] {
            assert_eq!(record["pid"], records[0]["pid"]);
            let (track, start) = (record["tid"].as_u64().unwrap(), nanos(&record["ts"]));
            match record["ph"].as_str().unwrap() {
                "M" => {
                    assert_eq!(record["args"]["name"], format!("P{}", track - 1));
                    assert_eq!(tracks.insert(track, 0), None);
                }
                "i" => assert!(tracks.contains_key(&track) && record["s"] == "t"),
                "X" => {
                    let end = start + nanos(&record["dur"]);
                    assert!(tracks.insert(track, end).unwrap() <= start, "{record} overlaps");
                    let id = record["args"]["goroutine"].as_u64().unwrap();
                    by_goroutine.entry(id).or_default().push((start, end));
                }
                phase => panic!("unexpected phase {phase}"),
            }
        }
        for (id, runs) in &mut by_goroutine {
            runs.sort_unstable();
            assert!(runs.is_sorted_by(|a, b| a.1 <= b.0), "{id} ran on two processors at once");
        }
        Self(records)
    }

    fn of(action: impl FnOnce()) -> Self {
        let trace = trace::start(Vec::new()).unwrap();
        action();
        Self::parse(&trace.stop().unwrap().writer)
    }

    fn named<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Value> {
        self.0.iter().filter(move |record| record["name"] == name).map(|record| &record["args"])
    }

    fn stops<'a>(&'a self, name: &'a str) -> Vec<&'a str> {
        self.named(name).map(|run| run["stopped"].as_str().unwrap()).collect()
    }

    fn count(&self, name: &str, why: &str) -> usize {
        self.stops(name).into_iter().filter(|stop| stop.starts_with(why)).count()
    }
}

#[track_caller]
fn run_named(name: &str, body: impl FnOnce() + Send + 'static) {
    Builder::new().name(name).spawn(body).unwrap().join().unwrap();
    // Its last run ends a moment after the join.
    stats_when(|stats| stats.idle_procs == stats.procs);
}

#[test]
fn runs_say_who_ran_and_why_they_stopped() {
    on_each_procs(|| {
        const NAME: &str = "\"}],\n\\ <b>\u{1}é";
        Config::new().time_slice(Duration::from_secs(3600)).install().unwrap();
        let line = line!() + 2;
        let records = Records::of(|| {
            run_named(NAME, || {
                (0..100).for_each(|_| goro::yield_now());
                goro::sleep(Duration::from_millis(1));
                goro::blocking(|| ());
            });
            run_named(&"é".repeat(100_000), || ());
        });
        assert_eq!(records.count(NAME, "yielded"), 100);
        assert_eq!(records.count(NAME, "waits: sleep"), 1);
        assert_eq!(records.count(NAME, "called blocking"), 1);
        assert_eq!(records.count(NAME, "finished"), 1);
        let run = records.named(NAME).next().unwrap();
        assert!(run["spawned_at"].as_str().unwrap().contains(&format!("trace.rs:{line}:")));
        assert!(records.named("hand-off").any(|mark| mark["goroutine"] == run["goroutine"]));
        assert!(records.named(&"é".repeat(200)).count() > 0);
        assert_eq!(records.named("thread_name").count(), runtime::procs());
    });
}

#[test]
fn a_goroutine_that_runs_from_before_until_after_is_seen() {
    with_procs(&[1], || {
        static LAPS: AtomicU64 = AtomicU64::new(0);
        let count_laps = || loop {
            LAPS.fetch_add(runtime::current_proc().is_some().into(), Relaxed);
        };
        let await_whole_lap = || {
            let laps = LAPS.load(Relaxed);
            stats_when(|_| LAPS.load(Relaxed) >= laps + 2);
        };
        Builder::new().name("hog").spawn(count_laps).unwrap();
        await_whole_lap();
        let records = Records::of(await_whole_lap);
        assert_eq!(records.stops("hog").last(), Some(&"still running"));
    });
}

#[test]
fn steals_name_their_victim() {
    with_procs(&[2], || {
        let records = Records::of(force_steal);
        let steal = records.0.iter().find(|record| record["name"] == "steal").unwrap();
        assert_eq!(steal["args"]["from_processor"], 2 - steal["tid"].as_u64().unwrap());
        assert_eq!(steal["args"]["goroutines"], 1);
    });
}

#[test]
fn preemptions_and_hand_offs_are_recorded_while_processors_come_and_go() {
    on_each_procs(|| {
        Config::new().time_slice(Duration::from_micros(200)).install().unwrap();
        let records = Records::of(|| {
            let (_sender, receiver) = mpsc::channel::<()>();
            Builder::new().name("stuck").spawn(move || receiver.recv()).unwrap();
            stats_when(|stats| stats.blocked == 1);
            runtime::set_procs(runtime::procs() + 1);
            let _hogs = Hogs::start(runtime::procs() + 1);
            let (sender, receiver) = chan::bounded(0);
            go!(move || (0..200).try_for_each(|number| sender.send(number)));
            go!(move || receiver.iter().count());
            stats_when(|stats| stats.preemptions > 20);
            runtime::set_procs(1);
        });
        assert!(records.count("stuck", "blocked in the kernel") > 0);
        assert!(records.count("hog", "preempted with its thread") > 0);
        assert!(records.named("preemption").count() >= 20);
        assert!(records.named("hand-off").count() > 0);
    });
}

/// Passes each write to a closure first.
struct Tap<F>(F, Vec<u8>);

impl<F: FnMut() -> io::Result<()>> Write for Tap<F> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0()?;
        self.1.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn a_stuck_writer_holds_nobody_up_and_the_loss_is_counted() {
    with_procs(&[1], || {
        const YIELDS: u64 = 5_000;
        let (release, released) = mpsc::channel::<()>();
        let stuck = Tap(move || released.recv().or(Ok(())), Vec::new());
        // The room is shared among all processors that there have been.
        runtime::set_procs(64);
        runtime::set_procs(1);
        let trace = trace::start(stuck).unwrap();
        run_named("busy", || (0..YIELDS).for_each(|_| goro::yield_now()));
        drop(release);
        let recording = trace.stop().unwrap();
        assert_eq!(recording.events, (1 << 18) / 64);
        assert!(recording.events + recording.dropped >= 2 * YIELDS + 2);
        let records = Records::parse(&recording.writer.1);
        assert_eq!(records.named("events dropped").next().unwrap()["count"], recording.dropped);
        assert_eq!(records.named("end of trace").next().unwrap()["dropped"], recording.dropped);
    });
}

#[test]
fn errors_are_reported_and_leave_room_for_the_next_trace() {
    with_procs(&[2], || {
        let directory = tempfile::tempdir().unwrap();
        let error = trace::start_file(directory.path().join("no/such")).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::NotFound);
        assert!(error.to_string().contains("no/such"), "{error}");

        let full = trace::start(Tap(|| Err(ErrorKind::StorageFull.into()), Vec::new())).unwrap();
        assert_eq!(full.stop().err().unwrap().kind(), ErrorKind::StorageFull);
        let panicking = trace::start(Tap(|| panic!("on purpose"), Vec::new())).unwrap();
        assert_eq!(panicking.stop().err().unwrap().to_string(), "the writer panicked");

        let path = directory.path().join("trace.json");
        goro::run(move || {
            let first = trace::start_file(&path).unwrap();
            assert_eq!(trace::start_file(&path).unwrap_err().kind(), ErrorKind::ResourceBusy);
            Builder::new().name("first").spawn(goro::yield_now).unwrap().join().unwrap();
            drop(first);
            assert_eq!(Records::parse(&fs::read(path).unwrap()).count("first", "yielded"), 1);
        });
        assert_eq!(Records::of(|| ()).named("first").count(), 0);
    });
}

#[test]
fn the_variable_gives_a_whole_file_whoever_exits() {
    let child = Child::running(|| {
        let _hogs = std::mem::ManuallyDrop::new(Hogs::start(2));
        let exits = env::var_os("GOROUTINE_EXITS").is_some();
        let last = move || exits.then(|| process::exit(3));
        Builder::new().name("last").spawn(last).unwrap().join().unwrap();
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    let path = format!(" {} ", file.path().display());
    for (how, code) in [("THREAD_EXITS", 0), ("GOROUTINE_EXITS", 3)] {
        fs::write(&file, "x".repeat(1 << 20)).unwrap();
        let outcome = child.run(&[("GORO_TRACE", &path), ("GOMAXPROCS", "2"), (how, "1")]);
        assert_eq!(outcome.status.code(), Some(code), "{}", outcome.context);
        let records = Records::parse(&fs::read(&file).unwrap());
        assert!(records.named("last").count() > 0);
        assert_eq!(records.named("end of trace").count(), 1);
    }
}

#[test]
fn a_crash_leaves_only_the_closing_bracket_missing() {
    let child = Child::running(|| {
        run_named("early", || ());
        let path = env::var("GORO_TRACE").unwrap();
        while !fs::read_to_string(&path).unwrap().contains("early") {
            thread::sleep(Duration::from_millis(5));
        }
        nix::sys::signal::raise(nix::sys::signal::SIGKILL).unwrap();
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    let outcome = child.run(&[("GORO_TRACE", file.path().to_str().unwrap())]);
    assert_eq!(outcome.status.signal(), Some(9), "{}", outcome.context);
    let mended = fs::read_to_string(&file).unwrap() + "]";
    assert!(Records::parse(mended.as_bytes()).named("early").count() > 0);
}

#[test]
fn a_path_that_cannot_be_written_is_an_error_or_a_warning() {
    let child = Child::running(|| {
        if let Err(error) = Config::new().install() {
            println!("refused: {error}");
        }
        goro::run(|| ());
    });
    let directory = tempfile::tempdir().unwrap();
    let outcome = child.run(&[("GORO_TRACE", directory.path().to_str().unwrap())]);
    outcome.assert_passed().assert_stderr_has("a file that can be written: Is a directory");
    assert!(outcome.stdout.contains("refused: GORO_TRACE is "), "{}", outcome.context);
    let outcome = child.run(&[("GORO_TRACE", "/dev/full")]);
    outcome.assert_passed().assert_stderr_has("GORO_TRACE is cut short: No space left");
}

#[test]
fn a_setgid_program_ignores_the_variable() {
    if !geteuid().is_root() || is_emulated() {
        return println!("skipped: it takes root, and a program that can run itself");
    }
    let child = Child::running(|| {
        if getegid() == getgid() {
            // To the kernel, running a program like this is the same as running a setgid file.
            setegid(Gid::from_raw(65534)).unwrap();
            let mut again = process::Command::new(env::current_exe().unwrap());
            panic!("{}", again.args(env::args_os().skip(1)).exec());
        }
        goro::run(|| ());
    });
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("trace.json");
    child.run(&[("GORO_TRACE", path.to_str().unwrap())]).assert_passed();
    assert!(!path.exists());
}
