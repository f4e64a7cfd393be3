//! Recursion on segments.

use std::backtrace::Backtrace;
use std::cell::RefCell;
use std::hint::black_box;
use std::thread;

use goro::{Builder, go, grow_stack};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::signal::Signal;

use crate::fixtures::{
    A_MOMENT, Caller, Crowd, Drops, as_thread_and_goroutine, assert_killed_by, descend, wait_until,
};
use crate::process::{
    forbid_core_dump, is_skipped_as_emulator, limit_address_space, mapping_count, memory_in_use,
    refuse_guard_markers,
};
use crate::scope::text_of_panic;
use crate::support::{Child, is_emulated, on_each_procs, with_procs};

#[inline(never)]
fn count_down(depth: usize) -> usize {
    if depth == 0 { 0 } else { black_box(grow_stack(|| count_down(depth - 1))) + 1 }
}

/// Calls `at_bottom` below about `mebibytes` of frames, and so on about as many segments.
fn below<T>(mebibytes: usize, at_bottom: impl FnOnce() -> T) -> T {
    fn step(steps: usize, at_bottom: &mut dyn FnMut()) {
        let mut frame = [0u8; 32 << 10];
        black_box(&mut frame);
        grow_stack(|| if steps == 0 { at_bottom() } else { step(steps - 1, at_bottom) });
        black_box(&frame);
    }
    let (mut at_bottom, mut result) = (Some(at_bottom), None);
    step(32 * mebibytes, &mut || result = at_bottom.take().map(|call| call()));
    result.unwrap()
}

fn force_fallback() {
    // qemu-user has no seccomp, and needs none.
    if !is_emulated() {
        refuse_guard_markers();
    }
}

#[test]
fn ten_million_levels_complete_and_their_memory_goes_back() {
    with_procs(&[2], || {
        let before = memory_in_use();
        assert_eq!(go!(|| count_down(10_000_000)).join().unwrap(), 10_000_000);
        if !is_skipped_as_emulator("has memory of its own") {
            wait_until("the segments are gone", || memory_in_use() < before + (16 << 20));
        }
    });
}

#[test]
fn it_works_on_threads_and_from_the_smallest_stack() {
    on_each_procs(|| {
        let dive = || assert_eq!(count_down(100_000), 100_000);
        thread::Builder::new().stack_size(256 << 10).spawn(dive).unwrap().join().unwrap();
        Builder::new().stack_size(0).spawn(dive).unwrap().join().unwrap();
        go!(move || goro::blocking(dive)).join().unwrap();
    });
}

#[test]
fn the_promised_room_is_there_at_every_depth() {
    fn use_room(levels: usize) {
        grow_stack(|| {
            descend(120 << 10, || ());
            if levels > 0 {
                descend(7 << 10, || use_room(levels - 1));
            }
        });
    }
    with_procs(&[1], || {
        Caller::BOTH.into_iter().for_each(|caller| caller.start(|| use_room(500)).finish())
    });
}

#[test]
fn goroutines_park_on_segments_with_either_kind_of_guard() {
    let child = Child::running(|| {
        if std::env::var_os("FALLBACK").is_some() {
            force_fallback();
        }
        let dive = |number: usize| {
            go!(move || {
                let mut borrowed = 0;
                below(2, || {
                    goro::sleep(A_MOMENT);
                    below(1, || goro::scope(|s| drop(s.spawn(|| borrowed = number))));
                    goro::yield_now();
                });
                goro::yield_now();
                borrowed
            })
        };
        let divers: Vec<_> = (0..12).map(dive).collect();
        assert!(divers.into_iter().map(|diver| diver.join().unwrap()).eq(0..12));
    });
    for procs in ["1", "2", "8"] {
        child.run(&[("GOMAXPROCS", procs)]).assert_passed();
        child.run(&[("GOMAXPROCS", procs), ("FALLBACK", "1")]).assert_passed();
    }
}

#[test]
fn a_thread_local_borrowed_on_any_outer_stack_keeps_the_goroutine_on_its_thread() {
    thread_local! {
        static STATE: RefCell<u8> = const { RefCell::new(0) };
    }
    fn hold_and_park() {
        STATE.with_borrow(|state| {
            below(2, || {
                let home = nix::unistd::gettid();
                for _ in 0..30 {
                    goro::sleep(A_MOMENT / 20);
                    assert_eq!(nix::unistd::gettid(), home);
                }
            });
            black_box(state);
        });
    }
    with_procs(&[2, 8], || {
        let holders: Vec<_> = (0..8)
            .map(|number| {
                go!(move || if number % 2 == 0 { hold_and_park() } else { below(2, hold_and_park) })
            })
            .collect();
        holders.into_iter().for_each(|holder| holder.join().unwrap());
    });
}

#[test]
fn a_panic_unwinds_through_every_segment() {
    fn fall(levels: usize, drops: &Drops) {
        let _token = drops.token();
        assert!(levels > 0, "the bottom");
        below(1, || fall(levels - 1, drops));
    }
    with_procs(&[2], || {
        as_thread_and_goroutine(|| {
            let drops = Drops::default();
            assert_eq!(text_of_panic(|| fall(12, &drops)), "the bottom");
            assert_eq!((drops.count(), count_down(100_000)), (13, 100_000));
        });
    });
}

#[test]
fn a_backtrace_leads_through_every_segment() {
    #[inline(never)]
    fn landmark(levels: usize) -> Backtrace {
        black_box(below(1, || {
            goro::yield_now();
            if levels == 1 { Backtrace::force_capture() } else { landmark(levels - 1) }
        }))
    }
    with_procs(&[2], || {
        let trace = go!(|| landmark(3)).join().unwrap().to_string();
        assert!(trace.matches("call_on").count() >= 3, "{trace}");
        assert_eq!(trace.matches("::landmark\n").count(), 3, "{trace}");
        assert!(trace.contains("goro_thread_start"), "{trace}");
    });
}

#[test]
fn an_overflow_is_reported_on_a_segment_and_after_it() {
    let child = Child::running(|| {
        forbid_core_dump();
        let setting = std::env::var("SETTING").unwrap();
        let has = move |word| setting.contains(word);
        if has("fallback") {
            force_fallback();
        }
        let overflow = || descend(usize::MAX, || ());
        let caller = if has("thread") { Caller::Thread } else { Caller::Goroutine };
        let dive = move || {
            // Enough others to take the guard of every stack that is not running.
            let wait = || has("crowd").then(|| Crowd::gather(17_000));
            match has("after") {
                true => (below(3, wait), overflow()),
                false => below(3, || (below(1, wait), overflow())),
            };
        };
        caller.start(dive).finish();
    });
    let on_segment = "it ran off the end of a segment";
    for (setting, culprit, complaint) in [
        ("", "goroutine", on_segment),
        ("thread", "a thread", on_segment),
        ("fallback thread", "a thread", on_segment),
        ("fallback crowd", "goroutine", on_segment),
        ("fallback crowd after", "goroutine", "its limit of 256 KiB"),
    ] {
        let outcome = child.run(&[("SETTING", setting)]);
        outcome
            .assert_stderr_has(&format!("stack overflow in {culprit}"))
            .assert_stderr_has(complaint);
        assert_killed_by(&outcome, Signal::SIGABRT);
    }
}

#[test]
fn calls_across_the_edge_reuse_one_segment() {
    const CALLS: usize = 50_000;
    with_procs(&[1], || {
        let cross = || {
            let faults = || getrusage(UsageWho::RUSAGE_SELF).unwrap().minor_page_faults() as usize;
            let visit = || grow_stack(|| descend(8 << 10, || ()));
            visit();
            let before = (faults(), mapping_count());
            (0..CALLS).for_each(|_| visit());
            assert!(faults() - before.0 < CALLS / 20 && mapping_count() < before.1 + 20);
        };
        Builder::new().stack_size(64 << 10).spawn(cross).unwrap().join().unwrap();
        thread::Builder::new().stack_size(64 << 10).spawn(cross).unwrap().join().unwrap();
    });
}

#[test]
fn running_out_of_address_space_is_a_panic() {
    if is_skipped_as_emulator("ignores the limit") {
        return;
    }
    let child = Child::running(|| {
        goro::run(|| {
            limit_address_space(48 << 20);
            assert!(text_of_panic(|| below(1000, || ())).contains("cannot grow the stack"));
        });
    });
    child.run(&[("GOMAXPROCS", "1"), ("RUST_BACKTRACE", "0")]).assert_passed();
}
