//! Stacks take memory only as they grow, and give it back.

use std::thread;

use goro::go;
use nix::unistd::{SysconfVar, sysconf};

use super::{assert_overflowed_at, overflow};
use crate::fixtures::{Crowd, descend, wait_until};
use crate::process::{is_skipped_as_emulator, memory_in_use};
use crate::support::{Child, Outcome, PROCS, on_each_procs};

const NO_ACCOUNTING: &str = "counts its own memory with the program's";

/// Side by side, since each spends seconds waiting for memory to be given back.
fn run_on_all_procs_at_once(body: impl FnOnce()) -> [Outcome; PROCS.len()] {
    let child = &Child::running(body);
    thread::scope(|scope| {
        let run =
            |procs: usize| scope.spawn(move || child.run(&[("GOMAXPROCS", &procs.to_string())]));
        PROCS.map(run).map(|running| running.join().unwrap())
    })
}

/// Has `load` take at least 64 MiB, as measured by itself, and waits for three quarters to return.
fn assert_given_back(load: impl FnOnce() -> usize) {
    go!(|| ()).join().unwrap();
    let before = memory_in_use();
    let taken = load() - before;
    assert!(taken >= 64 << 20, "the load took only {taken} bytes");
    wait_until("the memory is given back", || memory_in_use() < before + taken / 4);
}

fn peak_of(crowd: Crowd) -> usize {
    let peak = memory_in_use();
    crowd.dismiss();
    peak
}

#[test]
fn a_parked_goroutine_takes_little_more_than_a_page() {
    const COUNT: usize = 10_000;
    if is_skipped_as_emulator(NO_ACCOUNTING) {
        return;
    }
    on_each_procs(|| {
        let page = sysconf(SysconfVar::PAGE_SIZE).unwrap().unwrap() as usize;
        let pages = if cfg!(debug_assertions) { 2 } else { 1 };
        let _first = Crowd::gather(100);
        let before = memory_in_use();
        let each = (peak_of(Crowd::gather(COUNT)) - before) / COUNT;
        assert!(each < pages * page + page / 2, "{each} bytes each");
    });
}

#[test]
fn memory_goes_back_after_a_burst_and_the_guards_stay() {
    if is_skipped_as_emulator(NO_ACCOUNTING) {
        return;
    }
    let outcomes = run_on_all_procs_at_once(|| {
        assert_given_back(|| peak_of(Crowd::gather(20_000)));
        let _on_stacks_given_back = Crowd::gather(200);
        go!(overflow).join().unwrap();
    });
    outcomes.iter().for_each(|outcome| assert_overflowed_at(outcome, 256));
}

#[test]
fn memory_goes_back_after_deep_recursion_while_other_work_goes_on() {
    if is_skipped_as_emulator(NO_ACCOUNTING) {
        return;
    }
    let outcomes = run_on_all_procs_at_once(|| {
        // Polling from a goroutine keeps the runtime from going quiet.
        goro::run(|| {
            assert_given_back(|| {
                let many = Crowd::gather_after(500, || descend(200 << 10, || ()));
                let one = goro::Builder::new().stack_size(128 << 20);
                let one = one.spawn(|| descend(64 << 20, || peak_of(many)));
                one.unwrap().join().unwrap()
            });
        });
    });
    outcomes.iter().for_each(|outcome| _ = outcome.assert_passed());
}
