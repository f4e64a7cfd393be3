//! Who may be packed, and who may then look at their frames.
//!
//! Wakers never meet the packer: a [packable](Flag::Packable) goroutine leaves nothing on its stack
//! for them. Its waiter is in its record, and channels move their slots to the heap.
//!
//! Whoever resumes it waits for the packer's hold, and unpacks it. Whoever only reads its frames,
//! having picked it, waits for the hold too. No packer comes after that, since of these two
//! sequences one sees the other's first step:
//!
//! | The waker, and then the reader | The packer |
//! |---|---|
//! | claims the waiter | sets the hold |
//! | fences, lightly | fences, heavily |
//! | waits while there is a hold | leaves alone a waiter that is claimed |

use super::{innermost, trespass};
use crate::sched::entered::Entered;
use crate::sched::flags::Flag;
use crate::sched::goroutine::{Goroutine, GoroutineRef};
use crate::sched::machine::Machine;
use crate::sched::registry::Held;
use crate::stack::packed::{self, Packed, Suspended, Trespass};

/// Keeps the calling goroutine from being packed, while others may point into its stack. Loans must
/// end in the reverse order of their making.
pub struct StackLoan(Option<GoroutineRef>);

impl StackLoan {
    #[inline]
    pub fn new() -> Self {
        let running = Machine::current().and_then(|machine| machine.running.get());
        let packable = running.filter(|goroutine| goroutine.flags.has(Flag::Packable));
        Self(packable.inspect(|goroutine| goroutine.flags.set(Flag::Packable, false)))
    }
}

impl Drop for StackLoan {
    #[inline]
    fn drop(&mut self) {
        if let Some(goroutine) = self.0 {
            goroutine.flags.set(Flag::Packable, true);
        }
    }
}

impl Entered {
    /// If so, a wait that the caller begins must leave nothing on its stack for others to use.
    #[inline(always)]
    pub fn may_be_packed(&self) -> bool {
        self.goroutine().is_some_and(|goroutine| goroutine.flags.has(Flag::Packable))
    }
}

/// The goroutine's stack, if it is to be packed.
fn candidate<'a>(held: &'a Held<'_>) -> Option<Suspended<'a>> {
    let own = held.suspended()?;
    let is_willing = held.flags.has(Flag::Packable) && !held.flags.has(Flag::Packed);
    // The list of its outer stacks lives on the segments.
    let is_on_segment = own.locals.get().is_some_and(|locals| !locals.outer_stacks.is_empty());
    // SAFETY: it is held, and off its stack.
    let stack = unsafe { innermost(own) };
    (is_willing && !is_on_segment && !own.waiter.is_claimed() && stack.can_be_packed())
        .then_some(stack)
}

/// Packs those of the `parked` goroutines that can be.
pub fn pack(parked: &[&Held<'_>]) {
    let mut chosen: Vec<_> =
        parked.iter().filter_map(|&held| Some((held, candidate(held)?))).collect();
    if chosen.is_empty() || !trespass::prepare() {
        return;
    }
    chosen.sort_unstable_by_key(|(_, stack)| stack.stack_pointer);
    let (goroutines, stacks): (Vec<_>, Vec<_>) = chosen.into_iter().unzip();
    // SAFETY: they are in order, fit and held, and `rouse` unpacks them before they run. A parked
    // goroutine's payload is empty, as its closure has been taken and it has no result yet.
    unsafe {
        packed::pack(&stacks, |position, packed| {
            goroutines[position].payload.back_room::<Packed>().write(packed);
            goroutines[position].flags.set(Flag::Packed, true);
        });
    }
}

/// # Safety
///
/// The goroutine must be packed, and the caller must have just mounted it.
pub unsafe fn unpack(goroutine: &Goroutine) {
    let own = goroutine.try_started().expect("only goroutines that have run are packed");
    goroutine.flags.set(Flag::Packed, false);
    // SAFETY: `pack` put the copy there, and nobody else reads a goroutine that is mounted.
    let unpacked =
        unsafe { goroutine.payload.back_room::<Packed>().read().unpack(&*own.stack.get()) };
    if let Err(Trespass { address }) = unpacked {
        trespass::blame(Some(goroutine), address);
    }
}

impl Goroutine {
    /// If its stack is packed: the words that belong at the start of its `live_stack` and above.
    ///
    /// # Safety
    ///
    /// It must be off its stack. The caller must hold it, or have the right to run it and have
    /// outwaited any hold since.
    pub unsafe fn packed_frames(&self) -> Option<Vec<usize>> {
        // SAFETY: `pack` put the copy there, and it stays until the goroutine is mounted.
        let packed =
            self.flags.has(Flag::Packed).then(|| unsafe { &*self.payload.back_room::<Packed>() });
        Some(packed?.words().map(|(_, word)| word).collect())
    }
}
