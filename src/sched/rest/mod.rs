//! Cutting the stacks of idle goroutines down to what they need.
//!
//! A *sweep* holds those that have been parked for a while, and puts them to *rest*: it gives back
//! the pages below their frames or, if they allow it, packs them. They are *roused* when they next
//! run, and until then no sweep looks at them.
//!
//! | Module | Job |
//! |---|---|
//! | [`stirred`] | Where a sweep has to look |
//! | [`packing`] | Who may be packed, and when |
//! | [`pressure`] | Packing without delay while stacks take much memory |
//! | [`trespass`] | Saying whose packed stack was touched |

mod packing;
mod pressure;
mod stirred;
mod trespass;

use std::ops::Range;
use std::sync::Mutex;
use std::time::Duration;

pub use packing::StackLoan;
pub use trespass::report_trespass;

use super::flags::Flag;
use super::goroutine::{Goroutine, Started};
use super::registry::{self, Glance, Held};
use super::status::Phase;
use crate::settings::Settings;
use crate::stack::packed::Suspended;
use crate::stack::pool::lock;
use crate::sys::clock::Time;
use crate::sys::memory;

/// How many districts are held at once. Neighbours are cheaper to pack together, but a goroutine
/// that is woken meanwhile waits for them all.
const DISTRICTS_AT_ONCE: usize = 8;

/// Call when `goroutine` has been mounted for the first time, and given its stack.
#[inline(always)]
pub fn enrol(goroutine: &Goroutine, settings: &Settings) {
    stirred::note(goroutine.address());
    let has_opted_in = match &goroutine.options {
        None => settings.pack_when_idle,
        // One that is in a test keeps its waiter on its stack.
        Some(own) => own.member.is_none() && (settings.pack_when_idle || own.pack_when_idle),
    };
    if has_opted_in {
        goroutine.flags.set(Flag::Packable, true);
        pressure::relieve(goroutine);
    }
}

/// Makes a resting goroutine fit to run.
///
/// # Safety
///
/// The caller must have just mounted it.
#[cold]
pub unsafe fn rouse(goroutine: &Goroutine) {
    goroutine.flags.set(Flag::Resting, false);
    stirred::note(goroutine.address());
    if goroutine.flags.has(Flag::Packed) {
        // SAFETY: passed on to the caller.
        unsafe { packing::unpack(goroutine) };
        pressure::relieve(goroutine);
    }
}

/// What a sweep has left for the next.
#[derive(Default)]
pub struct Remainder {
    /// How many goroutines are not resting.
    pub awake: usize,
    /// Some of them will be due without running again.
    pub has_parked: bool,
}

/// Puts to rest those that have been parked for `patience`. If it `is_thorough`, it shrinks the
/// stacks of all others too, as far as they are not running. Call it where the thread is not
/// preempted.
pub fn sweep(patience: Duration, is_thorough: bool) -> Remainder {
    /// A sweep misses the districts that another has taken.
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = lock(&TURN);
    pressure::reconsider();
    let (now, mut remainder) = (Time::now(), Remainder::default());
    let is_due =
        |glance: Glance| glance.phase == Phase::Parked && glance.since.elapsed_at(now) >= patience;
    for districts in stirred::take().chunks(DISTRICTS_AT_ONCE) {
        let is_wanted = |address, glance: Glance| {
            if glance.is_resting {
                return false;
            }
            if !is_due(glance) {
                stirred::note(address);
                remainder.awake += 1;
                remainder.has_parked |= glance.phase == Phase::Parked;
            }
            is_due(glance) || (is_thorough && glance.phase != Phase::OnStack)
        };
        registry::survey_within(districts, is_wanted, |held| {
            let (due, awake): (Vec<_>, Vec<_>) = held.iter().partition(|it| is_due(it.glance()));
            put_to_rest(&due);
            shrink(awake.iter().copied());
            awake.iter().for_each(|held| stirred::note(held.address()));
        });
    }
    remainder
}

/// All must be parked.
fn put_to_rest(parked: &[&Held<'_>]) {
    packing::pack(parked);
    shrink(parked.iter().copied());
    parked.iter().for_each(|held| held.flags.set(Flag::Resting, true));
}

/// Gives back the pages that hold none of these goroutines' frames.
fn shrink<'a>(goroutines: impl Iterator<Item = &'a Held<'a>>) {
    let unpacked = goroutines.filter(|held| !held.flags.has(Flag::Packed));
    let mut idle: Vec<Range<usize>> = Vec::new();
    for own in unpacked.filter_map(Held::suspended) {
        // SAFETY: it is held, and off its stack.
        let Suspended { stack, stack_pointer } = unsafe { innermost(own) };
        idle.push(stack.pages_below(stack_pointer));
        idle.extend(own.locals.get().into_iter().flat_map(|it| it.outer_stacks.idle_pages()));
    }
    // SAFETY: the goroutines are held, and keep nothing there.
    unsafe { memory::discard_each(&idle) };
}

/// The stack or segment that a goroutine is suspended on. If that is none of ours, as under the
/// `stacker` crate, all of the last one counts as in use.
///
/// # Safety
///
/// The goroutine must stay off its stack for as long as the result lasts.
unsafe fn innermost(own: &Started) -> Suspended<'_> {
    // SAFETY: then nobody changes either.
    let (fiber, stack) = unsafe { (&*own.fiber.get(), &*own.stack.get()) };
    Suspended { stack, stack_pointer: fiber.frames(stack.range()).start }
}
