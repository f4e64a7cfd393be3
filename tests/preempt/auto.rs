//! `GOMAXPROCS=auto` in a running program. The policy has tests of its own.

use std::time::Duration;
use std::{fs, thread};

use goro::runtime::{self, Config};

use crate::load::{Hogs, wait_until};
use crate::procs::{FAKE_CGROUP, fake_cgroups};
use crate::support::Child;

/// Has the cgroup report much throttling, for as long as `goes_on` says.
fn throttle_while(mut goes_on: impl FnMut() -> bool) {
    let [draft, path] = ["draft", "cpu.stat"].map(|name| format!("{FAKE_CGROUP}/{name}"));
    for seconds in (1..).take_while(|_| goes_on()) {
        fs::write(&draft, format!("throttled_usec {seconds}000000\n")).unwrap();
        fs::rename(&draft, &path).unwrap();
        thread::sleep(Duration::from_millis(20));
    }
}

#[test]
fn throttling_takes_processors_away_until_it_ends_or_their_number_is_set() {
    let child = Child::running(|| {
        if !fake_cgroups() {
            return;
        }
        fs::write(format!("{FAKE_CGROUP}/cpu.max"), "200000 100000").unwrap();
        Config::new().auto_procs().install().unwrap();
        if runtime::procs() == 1 {
            return println!("skipped: there is no CPU to take away");
        }
        let hogs = Hogs::spinning(1);
        throttle_while(|| runtime::procs() != 1);
        wait_until(|| runtime::procs() == 2);

        runtime::set_procs(3);
        // Longer than it took above, and through a round of the janitor.
        let mut pauses = 0..60;
        throttle_while(|| pauses.next().is_some());
        assert_eq!(runtime::procs(), 3);
        hogs.finish();
    });
    // What the code sets wins.
    child.run(&[("GOMAXPROCS", "7")]).assert_passed();
}

#[test]
#[ignore = "needs CPUs to spare, without which there is rightly no growth"]
fn short_blocking_calls_bring_processors_that_go_once_work_only_computes() {
    let child = Child::running(|| {
        let cpus = runtime::procs();
        let sleepers = Hogs::start(32 * cpus, |_, _| {
            goro::yield_now();
            thread::sleep(Duration::from_micros(20));
        });
        wait_until(|| runtime::procs() > 2 * cpus);
        let hogs = Hogs::start(16 * cpus, |_, _| goro::yield_now());
        sleepers.finish();
        wait_until(|| runtime::procs() == cpus);
        hogs.await_rounds(1);
        hogs.finish();
    });
    child.run(&[("GOMAXPROCS", "auto")]).assert_passed();
}
