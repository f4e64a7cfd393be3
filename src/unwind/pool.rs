//! Walkers for whichever thread needs one, each with a stack of its own to work on.
//!
//! Reading an unwind table takes more room than a small goroutine's stack, or the signal stack that
//! std gives a thread, can be expected to have left.

use std::num::NonZero;
use std::sync::{Mutex, OnceLock, PoisonError};
use std::{io, thread};

use super::{Registers, Walker, own_memory};
use crate::switch;
use crate::sys::memory::{self, Mapping};

/// Frames beyond this many from the innermost are left out.
pub const MAX_DEPTH: usize = 128;
const STACK_SIZE: usize = 256 << 10;

/// Walks only ever try these locks, so a signal handler cannot wait for the thread that it is on.
static DESKS: OnceLock<Box<[Mutex<Option<Desk>>]>> = OnceLock::new();

struct Desk {
    walker: Walker,
    /// Its first page is a guard.
    stack: Mapping,
}

/// Fills the pool with walkers that know the code which is loaded now.
pub fn prepare() -> io::Result<()> {
    // Enough for every CPU, and for threads that the kernel deschedules in mid-walk.
    let count = || 2 * thread::available_parallelism().map_or(1, NonZero::get) + 16;
    let walker = Walker::new();
    for place in DESKS.get_or_init(|| (0..count()).map(|_| Mutex::default()).collect()) {
        let stack = Mapping::reserve(STACK_SIZE)?;
        let start = stack.range().start;
        // SAFETY: the page is in the new mapping.
        unsafe { memory::protect(start..start + memory::page_size()) }?;
        let desk = Desk { walker: walker.sibling(), stack };
        let _outdated = place.lock().unwrap_or_else(PoisonError::into_inner).replace(desk);
    }
    Ok(())
}

/// Walks the calling thread's stack from `registers`, and calls `visit` with the addresses, on a
/// roomy stack. Returns `false` if no walker is free. It neither allocates nor waits.
///
/// # Safety
///
/// A signal handler must block signals first. The kernel would take the alternate stack for free.
pub unsafe fn walk(registers: Registers, visit: &mut dyn FnMut(&[usize])) -> bool {
    let mut desks = DESKS.get().into_iter().flatten();
    let mut free = desks.find_map(|place| place.try_lock().ok());
    let Some(Some(Desk { walker, stack })) = free.as_deref_mut() else { return false };
    let mut work = |_| {
        let mut addresses = [0; MAX_DEPTH];
        let depth = walker.walk(registers, &mut own_memory(), &mut addresses).depth;
        visit(&addresses[..depth]);
    };
    // SAFETY: the stack is guarded, and ours while we have the lock.
    unsafe { switch::call_on(stack.range(), &mut work) };
    true
}
