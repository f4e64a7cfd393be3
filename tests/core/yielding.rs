//! `yield_now` gives others a turn.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use goro::{go, yield_now};

use crate::fixtures::{Caller, in_strict_turns};
use crate::support::on_each_procs;

/// Has each player wait for its turn by calling `step_aside`.
fn play_in_turns(players: &[Caller], step_aside: fn()) {
    const ROUNDS: usize = 20;
    let (turn, count) = (Arc::new(AtomicUsize::new(0)), players.len());
    let start = |(seat, caller): (usize, &Caller)| {
        let turn = turn.clone();
        caller.start(move || {
            for round in 0..ROUNDS {
                while turn.load(SeqCst) != round * count + seat {
                    step_aside();
                }
                turn.fetch_add(1, SeqCst);
            }
        })
    };
    let running: Vec<_> = players.iter().enumerate().map(start).collect();
    running.into_iter().for_each(|player| player.finish());
    assert_eq!(turn.load(SeqCst), ROUNDS * count);
}

#[test]
fn yielding_alone_lets_goroutines_take_turns() {
    in_strict_turns(|| play_in_turns(&[Caller::Goroutine; 20], yield_now));
}

#[test]
fn sleeping_for_no_time_yields() {
    in_strict_turns(|| play_in_turns(&[Caller::Goroutine; 3], || goro::sleep(Duration::ZERO)));
}

#[test]
fn threads_yield_too() {
    on_each_procs(|| play_in_turns(&Caller::BOTH, yield_now));
}

#[test]
fn a_yield_lets_a_new_goroutine_run_first() {
    in_strict_turns(|| {
        let other = go!(|| ());
        assert!(!other.is_finished());
        yield_now();
        assert!(other.is_finished());
    });
}

#[test]
fn locals_survive_many_yields() {
    fn churn(seed: u64, between: fn()) -> (u64, f64) {
        (0..200).fold((seed, seed as f64), |(whole, real), step| {
            between();
            (whole.rotate_left(7) ^ step, real * 0.99 + step as f64)
        })
    }
    on_each_procs(|| {
        let handles: Vec<_> = (0..300).map(|seed| go!(move || churn(seed, yield_now))).collect();
        for (seed, handle) in (0..).zip(handles) {
            assert_eq!(handle.join().unwrap(), churn(seed, || ()));
        }
    });
}
