//! Backtraces lead through a goroutine's frames, and on to the start of its thread.

use std::backtrace::Backtrace;
use std::hint::black_box;

use goro::go;

use crate::fixtures::{A_MOMENT, descend};
use crate::support::{Child, on_each_procs, with_procs};

/// The first frame of each of the runtime's threads.
const THREAD_START: &str = "goro_thread_start";

// `black_box` after each call keeps it from becoming a jump, and the two from being merged.
#[inline(never)]
fn outer_landmark<T>(action: fn() -> T) -> T {
    black_box((inner_landmark(action), "outer")).0
}

#[inline(never)]
fn inner_landmark<T>(action: fn() -> T) -> T {
    black_box((black_box(action)(), "inner")).0
}

#[track_caller]
fn assert_leads_to_thread_start(trace: &str) {
    let mut rest = trace;
    for frame in ["inner_landmark", "outer_landmark", THREAD_START] {
        let found = rest.split_once(frame);
        rest = found.unwrap_or_else(|| panic!("{frame} is missing or misplaced in\n{trace}")).1;
    }
    assert!(!rest.contains(THREAD_START), "the walk went round in\n{trace}");
}

#[test]
fn a_captured_backtrace_is_whole_before_and_after_a_wait() {
    // Looking up symbols is slow, and the number of processors plays no part in it.
    with_procs(&[2], || {
        let traces = go!(|| {
            let before = outer_landmark(Backtrace::force_capture);
            goro::sleep(A_MOMENT);
            [before, outer_landmark(Backtrace::force_capture)]
        });
        for trace in traces.join().unwrap() {
            assert_leads_to_thread_start(&trace.to_string());
        }
    });
}

#[test]
fn a_panics_backtrace_is_whole() {
    let child = Child::running(|| {
        go!(|| outer_landmark::<()>(|| panic!("traced"))).join().unwrap_err();
    });
    assert_leads_to_thread_start(&child.run(&[("RUST_BACKTRACE", "full")]).assert_passed().stderr);
}

#[test]
fn a_walk_finds_as_many_frames_on_every_turn() {
    #[inline(never)]
    fn count_frames() -> usize {
        let mut frames = 0;
        backtrace::trace(|_| {
            frames += 1;
            true
        });
        frames
    }
    fn walk_each_turn() -> [usize; 5] {
        let mut counts = [0; 5];
        for count in &mut counts {
            *count = descend(16 << 10, count_frames);
            goro::yield_now();
        }
        counts
    }
    on_each_procs(|| {
        for walker in [(); 20].map(|()| go!(walk_each_turn)) {
            let counts = walker.join().unwrap();
            assert!(counts[0] > 10 && counts == [counts[0]; 5], "{counts:?}");
        }
    });
}
