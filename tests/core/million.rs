//! A million goroutines at once. Each test takes 5 GB, so only release builds run them, in turn.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use goro::runtime::num_goroutines;
use goro::{chan, go};

use crate::fixtures::{Crowd, group_of};
use crate::process::{is_skipped_as_emulator, mapping_count, refuse_guard_markers};
use crate::support::{PROCS, with_procs};

const MILLION: usize = 1_000_000;
const DEFAULT_MAX_MAP_COUNT: usize = 65_530;

fn alone_with_procs(counts: &[usize], body: impl FnOnce()) {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    with_procs(counts, body);
}

/// Has a million goroutines each keep a number on its stack until all have run, and then send it.
fn gather_and_hear_from_each() {
    let (arrived, (sender, receiver)) = (group_of(MILLION), chan::bounded(0));
    for number in 0..MILLION {
        let (arrived, sender) = (arrived.clone(), sender.clone());
        go!(move || {
            arrived.done();
            sender.send(number).unwrap();
        });
    }
    drop(sender);
    arrived.wait();
    assert_eq!(num_goroutines(), MILLION + 1);
    // Checked because this machine's limit may have been raised.
    assert!(mapping_count() < DEFAULT_MAX_MAP_COUNT);

    let mut numbers: Vec<_> = receiver.iter().collect();
    numbers.sort_unstable();
    assert!(numbers.into_iter().eq(0..MILLION));
}

#[test]
#[cfg_attr(debug_assertions, ignore = "takes 5 GB; run with --release")]
fn a_million_wait_on_one_channel() {
    alone_with_procs(&PROCS, || goro::run(gather_and_hear_from_each));
}

#[test]
#[cfg_attr(debug_assertions, ignore = "takes 5 GB; run with --release")]
fn a_million_fit_without_guard_markers() {
    if is_skipped_as_emulator("has no seccomp") {
        return;
    }
    alone_with_procs(&[2], || {
        refuse_guard_markers();
        goro::run(gather_and_hear_from_each);
    });
}

#[test]
#[cfg_attr(debug_assertions, ignore = "takes 5 GB; run with --release")]
fn a_million_sleep_and_are_then_released_at_once() {
    alone_with_procs(&[8], || {
        let crowd = Crowd::gather_after(MILLION, || goro::sleep(Duration::from_millis(100)));
        assert_eq!(num_goroutines(), MILLION);
        crowd.dismiss();
    });
}

#[test]
#[cfg_attr(debug_assertions, ignore = "may take 5 GB; run with --release")]
fn a_tree_with_a_million_leaves_adds_up() {
    fn sum(first: usize, count: usize) -> usize {
        if count == 1 {
            return first;
        }
        let share = count / 10;
        let children: [_; 10] =
            std::array::from_fn(|index| go!(move || sum(first + index * share, share)));
        children.into_iter().map(|child| child.join().unwrap()).sum()
    }
    alone_with_procs(&PROCS, || assert_eq!(sum(0, MILLION), MILLION * (MILLION - 1) / 2));
}
