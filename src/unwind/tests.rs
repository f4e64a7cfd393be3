use std::cell::RefCell;
use std::ffi::{c_int, c_void};
use std::hint::black_box;
use std::ops::Range;

use nix::libc::siginfo_t;
use nix::sys::signal::{self, SaFlags, SigAction, SigHandler, SigSet, Signal};

use super::{Registers, Walk, Walker, own_memory};
use crate::switch::{self, Fiber, Suspender};
use crate::sys::memory::Mapping;
use crate::sys::signal::AlternateStack;

const HALF: usize = 512 << 10;
type Body<'a> = &'a mut dyn FnMut(Suspender);

/// Runs `body` below `outer` and `inner` until it suspends, on the first of two stacks, with
/// `inner` on the second. Then `look` is given the fiber.
fn on_fiber([first, second]: [Range<usize>; 2], body: Body<'_>, look: impl FnOnce(&Fiber)) {
    #[inline(never)]
    fn outer(suspender: Suspender, message: usize) -> usize {
        // SAFETY: the message is the address of the pair below, and the segment is unused.
        unsafe {
            let (segment, body) = &mut *(message as *mut (Range<usize>, Body<'_>));
            switch::call_on(segment.clone(), &mut |_| inner(suspender, *body));
        }
        black_box(0)
    }
    #[inline(never)]
    fn inner(suspender: Suspender, body: Body<'_>) {
        body(suspender);
        black_box(());
    }
    let mut message = (second, body);
    // SAFETY: the stack is unused, and deep enough for these tests.
    let mut fiber = unsafe { Fiber::new(first, outer) };
    // SAFETY: it is new, and given what `outer` expects.
    unsafe { fiber.resume((&raw mut message).expose_provenance()) };
    look(&fiber);
}

/// Both ways round, since a segment may lie above or below the stack that it continues.
fn with_stacks(mut test: impl FnMut([Range<usize>; 2])) {
    let memory = Mapping::reserve(2 * HALF).unwrap();
    let Range { start, end } = memory.range();
    test([start..start + HALF, start + HALF..end]);
    test([start + HALF..end, start..start + HALF]);
}

#[track_caller]
fn assert_whole(walk: Walk, addresses: &[usize]) {
    let mut names = String::new();
    for address in &addresses[..walk.depth] {
        backtrace::resolve((address + 1) as _, |symbol| {
            names.extend(symbol.name().map(|name| format!("{name:#}\n")));
        });
    }
    let [inner, outer] = ["inner\n", "outer\n"].map(|name| names.find(name).expect(&names));
    assert!(walk.reached_root && inner < outer && !names.contains("with_stacks"), "{names}");
}

#[test]
fn a_fiber_walks_itself_across_a_segment_to_its_root() {
    let (mut walker, mut addresses) = (Walker::new(), [0; 64]);
    with_stacks(|stacks| {
        let mut walk = None;
        on_fiber(stacks, &mut |_| walk = Some(walker.walk_here(&mut addresses)), |_| ());
        assert_whole(walk.unwrap(), &addresses);
    });
}

#[test]
fn a_suspended_fiber_is_walked_from_outside() {
    let (mut walker, mut addresses) = (Walker::new().sibling(), [0; 64]);
    with_stacks(|stacks| {
        // SAFETY: it runs on that fiber.
        let mut suspend = |suspender: Suspender| _ = unsafe { suspender.suspend(0) };
        on_fiber(stacks.clone(), &mut suspend, |fiber| {
            let lowest = fiber.frames(stacks[1].clone()).start;
            let registers = Registers::suspended(lowest, &mut own_memory()).unwrap();
            assert_whole(walker.walk(registers, &mut own_memory(), &mut addresses), &addresses);
            let short = walker.walk(registers, &mut own_memory(), &mut addresses[..2]);
            assert_eq!(short, Walk { depth: 2, reached_root: false });
        });
    });
}

#[test]
fn a_signal_handler_walks_what_it_interrupted_even_from_two_registers() {
    type Trail = (Option<Walk>, [usize; 64]);
    thread_local! {
        static STATE: RefCell<(Walker, [Trail; 2])> = RefCell::new((Walker::new(), [(None, [0; 64]); 2]));
    }
    extern "C" fn handle(_: c_int, _: *mut siginfo_t, context: *mut c_void) {
        // SAFETY: it is the handler's argument.
        let registers = unsafe { Registers::interrupted(context) };
        STATE.with_borrow_mut(|(walker, [whole, blocked])| {
            whole.0 = Some(walker.walk(registers, &mut own_memory(), &mut whole.1));
            // The thread has just made a system call, so this is what `/proc` would tell of it.
            let [counter, stack, _] = registers.words();
            blocked.0 =
                Some(walker.walk_blocked(counter, stack, &mut own_memory(), &mut blocked.1));
        });
    }
    STATE.with(|_| ());
    let signal_stack = AlternateStack::new().unwrap();
    signal_stack.enable();
    let action =
        SigAction::new(SigHandler::SigAction(handle), SaFlags::SA_ONSTACK, SigSet::empty());
    // SAFETY: the signal is only raised below, where the state is not borrowed.
    unsafe { signal::sigaction(Signal::SIGVTALRM, &action) }.unwrap();
    with_stacks(|stacks| {
        on_fiber(stacks, &mut |_| signal::raise(Signal::SIGVTALRM).unwrap(), |_| ());
        STATE.with_borrow_mut(|(_, trails)| {
            trails
                .iter_mut()
                .for_each(|(walk, addresses)| assert_whole(walk.take().unwrap(), addresses));
        });
    });
}

#[test]
fn wild_registers_end_a_walk_without_a_fault() {
    let code = (with_stacks as fn(fn([Range<usize>; 2])) as usize) + 8;
    let mut walker = Walker::new();
    for stack_pointer in [0, 8, 13, 1 << 46, 1 << 62] {
        let walk = walker.walk_blocked(code, stack_pointer, &mut own_memory(), &mut [0; 8]);
        assert!(walk.depth <= 2 && !walk.reached_root);
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_prologue_gives_the_size_of_its_frame() {
    let size_after = |prologue: &[u8]| {
        let mut code = [0x90; 8192];
        let function = [&[0x55, 0x48, 0x89, 0xe5], prologue].concat();
        code[5003..][..function.len()].copy_from_slice(&function);
        let mut read = |at: usize| Some(usize::from_le_bytes(*code.get(at..)?.first_chunk()?));
        super::prologue::frame_size(5100, &mut read)
    };
    assert_eq!(size_after(&[]), Some(0));
    assert_eq!(size_after(&[0x41, 0x57, 0x53, 0x50]), Some(24));
    assert_eq!(size_after(&[0x41, 0x54, 0x49, 0x89, 0xfc, 0x53, 0x48, 0x83, 0xec, 0x20]), Some(48));
    assert_eq!(size_after(&[0x53, 0x89, 0xfb, 0x48, 0x81, 0xec, 0x08, 0x01, 0, 0]), Some(272));
}
