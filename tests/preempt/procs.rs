//! Changing the number of processors, by hand and after the CPUs that the process may use.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;
use std::{fs, thread};

use goro::{chan, go, runtime};
use nix::sched::sched_setaffinity;
use nix::unistd::getpid;

use crate::load::{
    ENDLESS_SLICE, Hogs, SHORT_SLICE, join_all, spawn_many, spin_until, start_with_slice,
    wait_until,
};
use crate::probe::{confine_to_one_cpu, usually_runnable};
use crate::process::cover_with_tmpfs;
use crate::support::{Child, with_procs};

#[test]
fn added_processors_run_waiting_goroutines() {
    static ARRIVED: AtomicUsize = AtomicUsize::new(0);
    with_procs(&[1], || {
        start_with_slice(ENDLESS_SLICE);
        let meeting = spawn_many(4, |_| {
            ARRIVED.fetch_add(1, SeqCst);
            spin_until(|| ARRIVED.load(SeqCst) == 4);
        });
        wait_until(|| ARRIVED.load(SeqCst) > 0);
        assert_eq!(runtime::set_procs(4), 1);
        join_all(meeting);
    });
}

#[test]
fn removed_processors_stop_their_hogs() {
    with_procs(&[8], || {
        let hogs = Hogs::spinning(8);
        hogs.await_rounds(1);
        assert_eq!(runtime::set_procs(1), 8);
        hogs.await_rounds(2);
        let runnable = usually_runnable(|| thread::sleep(Duration::from_millis(5)));
        assert!(runnable <= 2, "{runnable} threads compute");
        hogs.finish();
    });
}

#[test]
fn timers_of_removed_processors_still_fire() {
    static ARRIVED: AtomicUsize = AtomicUsize::new(0);
    with_procs(&[4], || {
        start_with_slice(ENDLESS_SLICE);
        let sleepers = spawn_many(4, |_| {
            // So each is on a processor of its own.
            ARRIVED.fetch_add(1, SeqCst);
            spin_until(|| ARRIVED.load(SeqCst) == 4);
            goro::sleep(Duration::from_millis(100));
        });
        wait_until(|| ARRIVED.load(SeqCst) == 4);
        assert_eq!(runtime::set_procs(1), 4);
        join_all(sleepers);
    });
}

#[test]
fn nothing_is_lost_while_threads_and_goroutines_resize_under_load() {
    with_procs(&[2], || {
        start_with_slice(SHORT_SLICE);
        let load = Hogs::start(10, |hog, step| match hog % 5 {
            0 => {}
            1 => goro::sleep(SHORT_SLICE),
            2 => thread::sleep(SHORT_SLICE),
            3 => assert!(join_all(spawn_many(20, |number| number)).into_iter().eq(0..20)),
            _ => {
                let (sender, receiver) = chan::bounded(0);
                go!(move || sender.send(step).unwrap());
                assert_eq!(receiver.recv(), Ok(step));
            }
        });
        let mut previous = 2;
        for (change, procs) in [8, 1, 3, 16, 2, 1, 5].into_iter().cycle().take(28).enumerate() {
            let resize = || runtime::set_procs(procs);
            assert_eq!(if change % 2 == 0 { resize() } else { goro::run(resize) }, previous);
            assert_eq!(runtime::procs(), procs);
            previous = procs;
            load.await_rounds(1);
        }
        load.finish();
        wait_until(|| runtime::num_goroutines() == 0);
    });
}

/// An idle runtime does not look at the CPUs, so this keeps it in use.
fn await_procs(procs: usize) {
    wait_until(|| goro::run(runtime::procs) == procs);
}

#[test]
fn the_default_follows_the_affinity() {
    let child = Child::running(|| {
        let all = runtime::procs();
        if all == 1 {
            return println!("skipped: there is no CPU to take away");
        }
        let allowed = confine_to_one_cpu(getpid());
        await_procs(1);
        sched_setaffinity(getpid(), &allowed).unwrap();
        await_procs(all);
    });
    child.run(&[]).assert_passed();
}

pub const FAKE_CGROUP: &str = "/proc/groups/parent/own";

/// For this thread and those that it starts, a tree in memory takes the place of `/proc`. Returns
/// `false` if the test has to be skipped.
pub fn fake_cgroups() -> bool {
    if !cover_with_tmpfs("/proc") {
        return false;
    }
    fs::create_dir_all(FAKE_CGROUP).unwrap();
    fs::create_dir("/proc/self").unwrap();
    fs::write("/proc/self/cgroup", "0::/parent/own\n").unwrap();
    fs::write("/proc/self/mountinfo", "1 0 0:1 / /proc/groups rw - cgroup2 none rw\n").unwrap();
    true
}

#[test]
fn the_default_follows_a_parent_cgroups_quota_under_unbroken_load() {
    let child = Child::running(|| {
        if !fake_cgroups() {
            return;
        }
        let set_quota = |quota| fs::write("/proc/groups/parent/cpu.max", quota).unwrap();

        set_quota("max 100000");
        let hogs = Hogs::spinning(1);
        if runtime::procs() == 1 {
            return println!("skipped: there is no CPU to take away");
        }
        set_quota("50000 100000");
        wait_until(|| runtime::procs() == 1);
        hogs.await_rounds(1);
        hogs.finish();
    });
    child.run(&[]).assert_passed();
}
