//! Opening each profile with the real `go tool pprof`.

use std::process::Command;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::Duration;

use goro::chan;
use goro::diag::{self, profile};
use goro::sync::Mutex;

use super::{burn, named, wait_until_parked};
use crate::support::with_procs;

const MOMENT: Duration = Duration::from_millis(5);
static LOCK: Mutex<()> = Mutex::new(());
static IS_BURNING: AtomicBool = AtomicBool::new(true);

#[inline(never)]
fn stay_idle() {
    _ = std::hint::black_box(chan::never::<()>().recv());
}

#[inline(never)]
fn crunch() {
    while IS_BURNING.load(SeqCst) {
        burn(MOMENT);
    }
}

#[inline(never)]
fn hog_the_lock() {
    loop {
        let guard = LOCK.lock();
        thread::sleep(MOMENT);
        goro::sync::MutexGuard::unlock_fair(guard);
    }
}

/// Returns what it printed, which must be no complaint.
fn pprof(options: &[&str], source: &str) -> String {
    let downloads = tempfile::tempdir().unwrap();
    let mut command = Command::new("go");
    command.args(["tool", "pprof"]).args(options).arg(source).env("PPROF_TMPDIR", downloads.path());
    let output = command.output().expect("`go` should be on the PATH");
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    let is_progress =
        |line: &str| ["Fetching", "Please wait", "Saved"].iter().any(|it| line.starts_with(it));
    assert!(output.status.success() && stderr.lines().all(is_progress), "{source}: {stderr}");
    stdout
}

#[track_caller]
fn assert_dominates(function: &str, options: &[&str], source: &str) {
    let top = pprof(&[&["-top", "-cum"], options].concat(), source);
    let row = top.lines().find(|row| row.contains('%') && row.contains(function));
    let cumulative =
        row.and_then(|row| row.split_whitespace().nth(4)?.strip_suffix('%')?.parse().ok());
    assert!(cumulative.is_some_and(|share: f64| share > 60.0), "{function} in {source}:\n{top}");
}

#[test]
#[ignore = "needs Go"]
fn every_profile_opens_from_a_file_and_by_url() {
    with_procs(&[4], || {
        let url = diag::serve(0).unwrap().url();
        let directory = tempfile::tempdir().unwrap();
        let save = |name: &str, profile: profile::Profile| {
            let path = directory.path().join(name);
            profile.save(&path).unwrap();
            path.to_str().unwrap().to_owned()
        };
        let both = |name: &str, start: fn() -> std::io::Result<profile::Recording>, work: fn()| {
            let recording = start().unwrap();
            work();
            [save(name, recording.finish()), format!("{url}{name}?seconds=1")]
        };

        (0..100).for_each(|_| drop(named("idler", stay_idle)));
        wait_until_parked(100);
        for source in [save("goroutine", profile::goroutines()), format!("{url}goroutine")] {
            assert_dominates("stay_idle", &[], &source);
            assert_dominates("stay_idle", &["-tagfocus=goroutine=idler"], &source);
        }

        let cruncher = named("<cruncher> \"é\"", crunch);
        let sources = both("profile", profile::cpu, || thread::sleep(200 * MOMENT));
        for source in &sources {
            assert_dominates("crunch", &["-tagfocus=goroutine=cruncher"], source);
        }
        assert!(pprof(&["-tags"], &sources[0]).contains("<cruncher> \"é\""));
        assert!(pprof(&["-list=burn"], &sources[0]).contains("steps -= 1"));
        IS_BURNING.store(false, SeqCst);
        cruncher.join().unwrap();

        (0..4).for_each(|_| drop(named("hog", hog_the_lock)));
        for source in both("block", profile::block, || thread::sleep(100 * MOMENT)) {
            assert_dominates("hog_the_lock", &[], &source);
        }
        for source in both("mutex", profile::mutex, || thread::sleep(100 * MOMENT)) {
            assert_dominates("unlock_fair", &[], &source);
        }
        assert!(pprof(&["-comments"], &format!("{url}mutex")).contains("Recording is off"));
    });
}
