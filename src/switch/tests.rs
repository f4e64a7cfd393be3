//! One battery for both back ends.

use std::backtrace::Backtrace;
use std::cell::Cell;
use std::hint::black_box;
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::ptr::NonNull;
use std::sync::mpsc;
use std::{mem, thread};

use memmap2::MmapMut;
use nix::sys::mman::{ProtFlags, mprotect};
use nix::unistd::gettid;

use super::Step::{Finished, Suspended};
use super::{Entry, Fiber, Step, Suspender};

mod registers;

/// A fiber together with its guarded stack.
struct Fixture {
    fiber: Fiber,
    stack: Range<usize>,
    _memory: MmapMut,
}

impl Fixture {
    fn new(entry: Entry) -> Fixture {
        // A whole number of pages at every page size.
        const GUARD: usize = 64 << 10;
        let mut memory = MmapMut::map_anon(GUARD + (512 << 10)).unwrap();
        let start = NonNull::new(memory.as_mut_ptr()).unwrap();
        // SAFETY: the range is the start of our own mapping, which is never read as a slice.
        unsafe { mprotect(start.cast(), GUARD, ProtFlags::PROT_NONE) }.unwrap();
        let start = start.as_ptr().expose_provenance();
        let stack = start + GUARD..start + memory.len();
        Fixture {
            // SAFETY: the memory is ours and lives as long as the fiber.
            fiber: unsafe { Fiber::new(stack.clone(), entry) },
            stack,
            _memory: memory,
        }
    }

    fn restart(&mut self, top: usize, entry: Entry) {
        assert!(top <= self.stack.end);
        // SAFETY: the memory is ours, and this replaces the only fiber that used it.
        self.fiber = unsafe { Fiber::new(self.stack.start..top, entry) };
    }

    #[inline(always)]
    fn resume(&mut self, message: usize) -> Step {
        // SAFETY: no test resumes a finished fiber, or moves one that holds a thread's state.
        unsafe { self.fiber.resume(message) }
    }
}

#[inline(always)]
fn suspend(suspender: Suspender, message: usize) -> usize {
    // SAFETY: every test uses a suspender only on the fiber that was given it.
    unsafe { suspender.suspend(message) }
}

/// Reports the sum of its messages so far, and finishes on a zero.
fn add_up(suspender: Suspender, mut sum: usize) -> usize {
    loop {
        match suspend(suspender, sum) {
            0 => return sum,
            term => sum += term,
        }
    }
}

#[test]
fn handles_are_small_and_need_no_drop() {
    let words = if cfg!(switch = "corosensei") { 4 } else { 1 };
    assert_eq!(size_of::<Fiber>(), words * size_of::<usize>());
    assert_eq!(size_of::<Option<Suspender>>(), size_of::<usize>());
    assert!(!mem::needs_drop::<Fiber>());
}

#[test]
fn frames_hold_all_that_is_live_and_little_else() {
    const MARK: usize = 0x5eed_0000_0000;
    // The mark comes from the message and is used afterwards, so it must survive the switch,
    // whether in a register or in a frame.
    fn keep_mark(suspender: Suspender, seed: usize) -> usize {
        let mark = black_box(MARK + seed);
        let buffer = black_box([0u8; 10_000]);
        let reply = suspend(suspender, black_box(&buffer).as_ptr().addr());
        black_box(&buffer);
        mark ^ reply
    }
    let mut fixture = Fixture::new(keep_mark);
    let Suspended(buffer) = fixture.resume(7) else { panic!("it should have suspended") };
    let frames = fixture.fiber.frames(fixture.stack.clone());
    assert!(frames.start <= buffer && buffer + 10_000 <= frames.end, "{frames:x?} {buffer:x}");
    assert!(frames.end <= fixture.stack.end && frames.len() < 40_000, "{frames:x?}");
    // SAFETY: the frames are aligned, and inside the fixture's stack.
    let is_mark = |address| unsafe { crate::sys::tls::peek(address) } == MARK + 7;
    assert!(frames.clone().step_by(size_of::<usize>()).any(is_mark));

    // Whatever is below them is dead.
    let dead = std::ptr::with_exposed_provenance_mut::<u8>(fixture.stack.start);
    // SAFETY: that part of the stack is the fixture's.
    unsafe { dead.write_bytes(0xff, frames.start - fixture.stack.start) };
    assert_eq!(fixture.resume(0), Finished(MARK + 7));
}

#[test]
fn messages_cross_unchanged() {
    let mut echo = Fixture::new(|suspender, mut message| {
        for _ in 0..4 {
            message = suspend(suspender, message);
        }
        message
    });
    for message in [0, 1, 1 << 63, usize::MAX] {
        assert_eq!(echo.resume(message), Suspended(message));
    }
    assert_eq!(echo.resume(0), Finished(0));
}

#[test]
fn a_fiber_can_finish_without_suspending() {
    assert_eq!(Fixture::new(|_, n| n + 1).resume(41), Finished(42));
}

#[test]
fn a_stack_is_reusable_after_finishing_or_abandoning() {
    let mut fixture = Fixture::new(add_up);
    for round in 0..100 {
        fixture.restart(fixture.stack.end, add_up);
        assert_eq!(fixture.resume(round), Suspended(round));
        if round % 2 == 0 {
            assert_eq!(fixture.resume(0), Finished(round));
        }
    }
}

#[test]
fn interleaved_fibers_keep_their_own_state() {
    let mut fibers: Vec<_> = (0..50).map(|_| Fixture::new(add_up)).collect();
    for round in 1..=100 {
        for (term, fiber) in (1..).zip(&mut fibers) {
            assert_eq!(fiber.resume(term), Suspended(round * term));
        }
    }
}

#[test]
fn a_fiber_can_resume_another() {
    let mut outer = Fixture::new(|suspender, first| {
        let mut inner = Fixture::new(add_up);
        assert_eq!(inner.resume(first), Suspended(1));
        assert_eq!(inner.resume(suspend(suspender, 0)), Suspended(3));
        7
    });
    assert_eq!(outer.resume(1), Suspended(0));
    assert_eq!(outer.resume(2), Finished(7));
}

#[test]
fn a_panic_is_caught_inside_even_if_unwinding_suspends() {
    struct SuspendOnDrop(Suspender);
    impl Drop for SuspendOnDrop {
        fn drop(&mut self) {
            suspend(self.0, 2);
        }
    }

    let mut fixture = Fixture::new(|suspender, _| {
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| {
            let _guard = SuspendOnDrop(suspender);
            panic::panic_any(suspend(suspender, 1));
        }));
        *outcome.unwrap_err().downcast().unwrap()
    });
    assert_eq!(fixture.resume(0), Suspended(1));
    assert_eq!(fixture.resume(99), Suspended(2));
    assert_eq!(fixture.resume(0), Finished(99));
    assert!(!thread::panicking());
}

#[test]
fn a_fiber_moves_between_threads() {
    // Not inlined, so that the fiber cannot keep an earlier thread's answer.
    #[inline(never)]
    fn thread_id() -> usize {
        gettid().as_raw() as usize
    }

    let mut fixture = Fixture::new(|suspender, _| {
        let mut turns = 1;
        while suspend(suspender, thread_id()) != 0 {
            turns += 1;
        }
        turns
    });
    for _ in 0..20 {
        let mut take_turn = || assert_eq!(fixture.resume(1), Suspended(thread_id()));
        take_turn();
        thread::scope(|scope| scope.spawn(take_turn).join().unwrap());
    }
    assert_eq!(fixture.resume(0), Finished(40));
}

#[test]
fn backtraces_continue_into_the_latest_resumer() {
    #[inline(never)]
    fn capture_in_fiber(suspender: Suspender, mut sender: usize) -> usize {
        loop {
            // SAFETY: the message is the address of a sender that outlives this resume.
            let traces = unsafe { &*(sender as *const mpsc::Sender<Backtrace>) };
            traces.send(Backtrace::force_capture()).unwrap();
            sender = suspend(suspender, 0);
        }
    }

    #[inline(never)]
    fn resume_for_trace(fixture: &mut Fixture) -> String {
        // Over-aligned, so that this frame can be unwound only through its frame pointer.
        #[repr(align(128))]
        struct Aligned(mpsc::Sender<Backtrace>);
        let (sender, traces) = mpsc::channel();
        let sender = Aligned(sender);
        fixture.resume(&raw const sender.0 as usize);
        traces.recv().unwrap().to_string()
    }

    #[inline(never)]
    fn first_resumer(fixture: &mut Fixture) -> String {
        resume_for_trace(fixture) + "first"
    }

    #[inline(never)]
    fn second_resumer(fixture: &mut Fixture) -> String {
        resume_for_trace(fixture) + "second"
    }

    fn check(trace: &str, resumer: &str, other: &str) {
        let frames = ["capture_in_fiber", "resume_for_trace", resumer];
        let positions = frames.map(|name| trace.find(name));
        assert!(positions[0].is_some() && positions.is_sorted(), "{trace}");
        assert!(!trace.contains(other), "{trace}");
        assert_eq!(trace.matches("resume_for_trace").count(), 1, "{trace}");
    }

    let fixture = &mut Fixture::new(capture_in_fiber);
    for _ in 0..2 {
        check(&first_resumer(fixture), "first_resumer", "second_resumer");
        let trace = thread::scope(|scope| scope.spawn(|| second_resumer(fixture)).join());
        check(&trace.unwrap(), "second_resumer", "first_resumer");
    }
}

#[test]
fn frames_are_aligned_and_on_the_given_stack() {
    /// The compiler trusts the stack's alignment up to 16, so a bad one shows in the address.
    #[inline(never)]
    fn address_of_a_local() -> usize {
        let local = 0u128;
        black_box(&raw const local).addr()
    }

    let mut fixture = Fixture::new(add_up);
    for step in 0..8 {
        let top = fixture.stack.end - 16 * step;
        fixture.restart(top, |suspender, _| {
            suspend(suspender, address_of_a_local());
            address_of_a_local()
        });
        for _ in 0..2 {
            let (Suspended(address) | Finished(address)) = fixture.resume(0);
            assert_eq!(address % 16, 0);
            assert!((top - 4096..top).contains(&address));
            assert_eq!(address_of_a_local() % 16, 0);
        }
    }
}

#[test]
fn callee_saved_registers_survive_on_both_sides() {
    // Inside `survive`, one side's marks are in the registers as the other side continues.
    let mut fixture = Fixture::new(|suspender, _| {
        let intact = |seed| registers::survive(seed, &mut || _ = suspend(suspender, 0));
        [0x1000, 0x2000, 0x3000].map(intact).iter().all(|&ok| ok) as usize
    });
    let step = Cell::new(Suspended(0));
    for seed in [0x5000, 0x6000, 0x7000, 0x8000] {
        assert_eq!(step.get(), Suspended(0));
        assert!(registers::survive(seed, &mut || step.set(fixture.resume(0))));
    }
    assert_eq!(step.get(), Finished(1));
}
