//! An overflow stops the process with a message, and is never a bare segfault.

use std::hint::black_box;
use std::mem::MaybeUninit;
use std::{env, thread};

use goro::{Builder, go};
use nix::sys::signal::SigSet;

use super::{assert_overflowed_at, overflow};
use crate::fixtures::{
    A_MOMENT, Crowd, OnDrop, assert_printed_as_expected, descend, expect_on_stderr, own_id,
};
use crate::process::forbid_core_dump;
use crate::support::{Child, PROCS};

#[track_caller]
fn assert_overflows_on_each_procs(limit_in_kib: usize, body: impl FnOnce()) {
    let child = Child::running(body);
    for procs in PROCS {
        assert_overflowed_at(&child.run(&[("GOMAXPROCS", &procs.to_string())]), limit_in_kib);
    }
}

#[test]
fn the_message_says_who_overflowed_and_how_to_cure_it() {
    let child = Child::running(|| {
        let _bystanders = Crowd::gather(10);
        let (builder, (start, starts)) = (Builder::new().name("diver"), goro::chan::bounded(0));
        let dive = move || starts.recv().map(|()| overflow());
        let (handle, line) = (builder.spawn(dive).unwrap(), line!());
        let (id, site) = (handle.goroutine().id(), format!("{}:{line}:", file!()));
        expect_on_stderr(format!(r#"overflow in goroutine {id} "diver" (spawned at {site}"#));
        start.send(()).unwrap();
        _ = handle.join();
    });
    let outcome = child.run(&[]);
    assert_overflowed_at(&outcome, 256);
    assert_printed_as_expected(&outcome);
    outcome.assert_stderr_has("Builder::stack_size").assert_stderr_has("GORO_STACK_SIZE");
}

#[test]
fn the_message_has_the_goroutines_own_limit() {
    let child = Child::running(|| {
        let size = env::var("SIZE").unwrap().parse().unwrap();
        Builder::new().stack_size(size).spawn(overflow).unwrap().join().unwrap();
    });
    for (size, limit_in_kib) in [("0", 32), ("65536", 64), ("65537", 128), ("4194304", 4096)] {
        assert_overflowed_at(&child.run(&[("SIZE", size)]), limit_in_kib);
    }
}

#[test]
fn a_long_name_is_reported_whole() {
    let name = "long".repeat(1000);
    let child = Child::running(|| {
        Builder::new().name(&name).spawn(overflow).unwrap().join().unwrap();
    });
    assert_overflowed_at(child.run(&[]).assert_stderr_has(&name), 256);
}

#[test]
fn the_main_goroutine_is_guarded() {
    assert_overflows_on_each_procs(8192, || goro::run(overflow));
}

#[test]
fn a_recycled_stack_is_guarded() {
    assert_overflows_on_each_procs(256, || {
        Crowd::gather(500).dismiss();
        go!(overflow).join().unwrap();
    });
}

#[test]
fn a_goroutine_that_waits_on_its_way_down_is_guarded() {
    #[inline(never)]
    fn sink() {
        // Small steps, so that the guard is hit inside the runtime's deeper frames.
        goro::yield_now();
        goro::sleep(A_MOMENT / 1000);
        black_box(sink as fn())();
        black_box(());
    }
    assert_overflows_on_each_procs(32, || {
        forbid_core_dump();
        Builder::new().stack_size(32 << 10).spawn(sink).unwrap().join().unwrap();
    });
}

#[test]
fn one_huge_frame_does_not_jump_the_guard() {
    #[inline(never)]
    fn touch_the_far_end() {
        let mut frame = MaybeUninit::<[u8; 1 << 20]>::uninit();
        // SAFETY: the first byte belongs to `frame`.
        unsafe { black_box(&mut frame).as_mut_ptr().cast::<u8>().write_volatile(1) };
    }
    let child = Child::running(|| {
        forbid_core_dump();
        // Their stacks are where a jump would land unnoticed.
        let _neighbours = Crowd::gather(100);
        let leap = || {
            expect_on_stderr(format!("overflow in goroutine {} ", own_id()));
            touch_the_far_end();
        };
        go!(leap).join().unwrap();
    });
    let outcome = child.run(&[]);
    assert_overflowed_at(&outcome, 256);
    assert_printed_as_expected(&outcome);
}

#[test]
fn an_overflow_while_unwinding_is_reported() {
    assert_overflows_on_each_procs(256, || {
        let failing = go!(|| {
            let _diver = OnDrop(overflow);
            descend(1000, || std::panic::resume_unwind(Box::new(())))
        });
        _ = failing.join();
    });
}

#[test]
fn an_overflow_inside_a_blocking_call_is_reported() {
    assert_overflows_on_each_procs(256, || go!(|| goro::blocking(overflow)).join().unwrap());
}

#[test]
fn an_overflow_is_reported_with_stderr_locked() {
    assert_overflows_on_each_procs(256, || {
        let _locked = std::io::stderr().lock();
        go!(overflow).join().unwrap();
    });
}

#[test]
fn an_overflow_is_reported_though_the_starting_thread_blocks_signals() {
    assert_overflows_on_each_procs(256, || {
        SigSet::all().thread_block().unwrap();
        go!(overflow).join().unwrap();
    });
}

#[test]
fn a_plain_threads_overflow_is_still_reported_by_std() {
    let child = Child::running(|| {
        go!(|| ()).join().unwrap();
        thread::spawn(overflow).join().unwrap();
    });
    let outcome = child.run(&[]);
    outcome.assert_stderr_has("has overflowed its stack");
    assert!(!outcome.stderr.contains("goro:"), "{}", outcome.context);
}
