//! Going on with a call on another stack, a *segment*, when the caller's runs out.
//!
//! For that time the segment takes the place of the goroutine's stack in its record, so guards and
//! overflow reports need to know of no other. The stacks that were left are idle: they can do
//! without a guard, and are listed only for those who look at a parked goroutine's frames.

use std::cell::Cell;
use std::ops::Range;
use std::ptr::NonNull;
use std::{io, iter};

use super::Scheduler;
use super::entered::{Entered, enter};
use super::goroutine::Started;
use super::machine::Machine;
use crate::stack::{SizeClass, Stack};
use crate::sys::sanitizer;
use crate::{switch, sys};

const SEGMENT: SizeClass = SizeClass::for_limit(1 << 20).expect("there is such a class");

thread_local! {
    /// The segment that a plain thread is running on.
    static THREAD_SEGMENT: Cell<Option<Stack>> = const { Cell::new(None) };
    /// A plain thread's own stack, once it has been looked up.
    static THREAD_STACK: Cell<Option<(usize, usize)>> = const { Cell::new(None) };
}

/// The stacks that a goroutine has left, the latest first.
#[derive(Default)]
pub struct OuterStacks(Cell<Option<NonNull<Outer>>>);

/// It lives on the segment that follows it.
struct Outer {
    frames: Range<usize>,
    /// The pages below them.
    idle: Range<usize>,
    older: Option<NonNull<Self>>,
}

impl OuterStacks {
    fn iter(&self) -> impl Iterator<Item = &Outer> {
        // SAFETY: an entry leaves the list before its frame ends.
        let follow = |link: Option<NonNull<Outer>>| link.map(|outer| unsafe { outer.as_ref() });
        iter::successors(follow(self.0.get()), move |outer| follow(outer.older))
    }

    /// The part of each that is in use.
    pub fn frames(&self) -> impl Iterator<Item = Range<usize>> {
        self.iter().map(|outer| outer.frames.clone())
    }

    /// The pages of each that hold nothing.
    pub fn idle_pages(&self) -> impl Iterator<Item = Range<usize>> {
        self.iter().map(|outer| outer.idle.clone())
    }

    pub fn is_empty(&self) -> bool {
        self.0.get().is_none()
    }
}

#[inline(always)]
fn own_record<'a>() -> Option<&'a Started> {
    // SAFETY: it is running, so it has started, and its record outlives our callers.
    Machine::current()?.running.get().map(|goroutine| unsafe { goroutine.started() })
}

/// About how many bytes of stack the caller has left. 0 on a stack that goro does not know.
#[inline(never)]
pub fn stack_room() -> usize {
    let stack = match own_record() {
        // SAFETY: only the goroutine itself changes it while it runs.
        Some(own) => unsafe { &*own.stack.get() }.range(),
        None => thread_stack(),
    };
    let here = (&raw const stack).addr();
    if stack.contains(&here) { here - stack.start } else { 0 }
}

#[inline(never)]
fn thread_stack() -> Range<usize> {
    with_thread_segment(Stack::range).unwrap_or_else(|| {
        let (start, end) = THREAD_STACK.get().unwrap_or_else(|| {
            let stack = sys::thread::own_stack().unwrap_or_default();
            THREAD_STACK.set(Some((stack.start, stack.end)));
            (stack.start, stack.end)
        });
        start..end
    })
}

/// Looks at the segment that the calling plain thread is running on. Async-signal-safe.
pub fn with_thread_segment<R>(read: impl FnOnce(&Stack) -> R) -> Option<R> {
    // SAFETY: the cell is this thread's own, and our callers do not change it.
    THREAD_SEGMENT.with(|segment| unsafe { &*segment.as_ptr() }.as_ref().map(read))
}

/// Runs `body`, which must not unwind, on a fresh segment.
#[inline(never)]
pub fn on_segment(body: &mut dyn FnMut()) -> io::Result<()> {
    // On a plain thread too, since the runtime reports overflows and gives memory back.
    let scheduler = Scheduler::get_or_start()?;
    let segment = take(&mut enter())?;
    let (range, mut segment) = (segment.range(), Some(segment));
    let mut visit = |stack_pointer| {
        let mut left = exchange(segment.take());
        left.iter().for_each(Stack::deactivate);
        match (own_record(), &left) {
            (Some(own), Some(left)) => list(own, left, stack_pointer, body),
            _ => body(),
        }
        let _entered = enter();
        left.iter_mut().for_each(Stack::activate);
        segment = exchange(left);
    };
    // SAFETY: the segment is ours and active. It is active again whenever a goroutine is resumed.
    let call = || unsafe { switch::call_on(range.clone(), &mut visit) };
    sanitizer::visit_stack(|| range.clone(), call);
    give(scheduler, segment.expect("it was the caller's stack until now"));
    Ok(())
}

/// Runs `body` with a stack that was `left` at `stack_pointer` among the goroutine's outer ones.
fn list(own: &Started, left: &Stack, stack_pointer: usize, body: &mut dyn FnMut()) {
    let frames = switch::frames_from(stack_pointer, left.range());
    let stacks = &own.locals.get_or_init(Box::default).outer_stacks.0;
    let outer = Outer { idle: left.pages_below(frames.start), frames, older: stacks.get() };
    stacks.set(Some(NonNull::from(&outer)));
    body();
    stacks.set(outer.older);
}

/// Makes `stack` the one that the caller counts as running on, where `None` is a thread's own.
#[inline(never)]
fn exchange(stack: Option<Stack>) -> Option<Stack> {
    match own_record() {
        // SAFETY: only the goroutine itself uses it while it runs.
        Some(own) => stack.map(|stack| unsafe { own.stack.get().replace(stack) }),
        None => THREAD_SEGMENT.replace(stack),
    }
}

/// A processor keeps one spare, so that calls across a stack's edge take no lock.
fn take(entered: &mut Entered) -> io::Result<Stack> {
    let spare = entered.processor().and_then(|processor| processor.caches.segment.take());
    let mut segment = spare.map_or_else(|| Stack::new(SEGMENT), Ok)?;
    segment.activate();
    Ok(segment)
}

fn give(scheduler: &Scheduler, segment: Stack) {
    let mut entered = enter();
    segment.deactivate();
    let surplus = match entered.processor() {
        Some(processor) => processor.caches.segment.replace(segment),
        None => Some(segment),
    };
    if let Some(surplus) = surplus {
        surplus.free();
        scheduler.janitor.schedule();
    }
}
