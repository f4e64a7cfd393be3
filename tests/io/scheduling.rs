//! I/O goes on whatever the processors and their threads are doing.

use std::io::Write;
use std::os::unix::fs::FileExt;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{fs, hint, mem, thread};

use goro::fs::{File, Route};
use goro::runtime::{self, Config};
use goro::{chan, go};

use crate::fixtures::*;
use crate::support::{PROCS, is_emulated};

/// If each request had to wait for the end of a slice, the watchdog would come first. Emulated, the
/// server's own turns are long enough to be cut short, and then it does wait.
fn check_echo_beside(occupation: fn()) {
    static IS_OVER: AtomicBool = AtomicBool::new(false);
    on_each_backend_with(&[1, 2], || {
        let slice = Duration::from_millis(if is_emulated() { 10 } else { 3000 });
        Config::new().time_slice(slice).install().unwrap();
        let (near, far) = connection();
        spawn_echo(far);
        round_trips(&near, 1);
        for _ in 0..runtime::procs() {
            go!(move || {
                while !IS_OVER.load(Relaxed) {
                    occupation();
                }
            });
        }
        round_trips(&near, 50);
        IS_OVER.store(true, Relaxed);
    });
}

#[test]
fn io_goes_on_while_every_processor_computes() {
    check_echo_beside(hint::spin_loop);
}

#[test]
fn io_goes_on_while_every_processor_yields() {
    check_echo_beside(goro::yield_now);
}

#[test]
fn io_goes_on_while_threads_are_blocked() {
    check_echo_beside(|| thread::sleep(Duration::from_secs(3600)));
}

#[test]
fn a_request_is_submitted_though_the_next_goroutine_never_lets_go() {
    on_each_backend_with(&PROCS, || {
        let successors: [fn(); 3] = [
            || thread::sleep(Duration::from_secs(3600)),
            || goro::blocking(|| thread::sleep(Duration::from_secs(3600))),
            || loop {
                hint::spin_loop()
            },
        ];
        for successor in successors {
            let (near, mut far) = connection();
            let reader = go!(move || {
                go!(successor);
                read_byte(&near).unwrap()
            });
            thread::sleep(MOMENT);
            far.write_all(&[3]).unwrap();
            assert_eq!(reader.join().unwrap(), 3);
        }
    });
}

#[test]
fn constant_io_starves_no_other_work() {
    as_goroutine(|| {
        for (near, far) in (0..200).map(|_| connection()).collect::<Vec<_>>() {
            (&near).write_all(&[0]).unwrap();
            _ = [near, far].map(spawn_echo);
        }
        let others: Vec<_> =
            (0..600).map(|number| go!(move || (goro::sleep(MOMENT), number).1)).collect();
        assert!(others.into_iter().map(|other| other.join().unwrap()).eq(0..600));
    });
}

#[test]
fn requests_outlive_the_threads_that_submitted_them() {
    as_goroutine(|| {
        let mut file = File::from(tempfile::tempfile().unwrap());
        file.set_route(Route::Ring);
        let (stop, stopped) = chan::bounded::<()>(1);
        let writer = go!(move || {
            while stopped.try_recv().is_err() {
                file.write_all_at(b"entry", 0).and_then(|()| file.sync_data()).unwrap();
            }
        });
        for _ in 0..20 {
            let (near, far) = connection();
            spawn_echo(far);
            goro::sleep(MOMENT / 10);
            // Each of these takes its thread with it.
            go!(|| mem::forget(goro::lock_os_thread())).join().unwrap();
            goro::sleep(MOMENT / 10);
            round_trips(&near, 1);
        }
        stop.send(()).unwrap();
        writer.join().unwrap();
    });
}

#[test]
fn waiters_survive_changes_to_the_processors() {
    as_goroutine(|| {
        let start = |_| {
            let (near, far) = connection();
            spawn_echo(far);
            go!(move || round_trips(&near, 200))
        };
        let clients: Vec<_> = (0..16).map(start).collect();
        for procs in [4, 1, 3, 2].into_iter().cycle().take(20) {
            runtime::set_procs(procs);
            runtime::stop_the_world(|| ());
        }
        runtime::set_procs(1);
        clients.into_iter().for_each(|client| client.join().unwrap());
    });
}

#[test]
fn parked_sockets_cause_no_wake_ups() {
    fn switches_of_others() -> Vec<String> {
        let tasks = fs::read_dir("/proc/self/task").unwrap();
        let statuses = tasks.flat_map(|task| fs::read_to_string(task?.path().join("status")));
        let count = |status: String| {
            let is_quiet = status.starts_with("Name:\tgoro-m");
            let lines =
                status.lines().filter(|line| line.contains("ctxt") || line.starts_with("State"));
            is_quiet.then(|| lines.collect())
        };
        statuses.filter_map(count).collect()
    }
    on_each_backend_with(&[2], || {
        let clients: Vec<_> =
            (0..20).map(|_| connection()).map(|(near, far)| (near, spawn_echo(far))).collect();
        clients.iter().for_each(|(near, _)| round_trips(near, 2));
        // A runtime that keeps waking, or spins, never gets out of this loop.
        loop {
            let before = switches_of_others();
            thread::sleep(Duration::from_millis(150));
            if switches_of_others() == before && !before.concat().contains("running") {
                break;
            }
        }
        clients.iter().for_each(|(near, _)| round_trips(near, 1));
    });
}
