//! Walking stacks by their unwind tables, so that no frame pointers are needed.
//!
//! A [`Walker`] turns [`Registers`] and a way to read the stack into code addresses, innermost
//! first. Each lies *within* the instruction that its frame is executing, so it can be looked up as
//! it is. A walk crosses stack segments, and ends at a fiber's first frame instead of going on into
//! its resumer.
//!
//! Making a walker allocates. Walking neither allocates nor locks, so a signal handler may do it.

pub mod pool;
mod prologue;
mod registers;
mod tables;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::Arc;

use framehop::{CacheNative, FrameAddress, MustNotAllocateDuringUnwind, UnwindRegsNative};

pub use registers::Registers;
use tables::Tables;

use crate::switch;
use crate::sys::tls;

const WORD: usize = size_of::<usize>();
/// How far above a stack pointer the nearest frame record is sought.
const RECORD_REACH: usize = 4096;

/// Knows the code that was loaded when it was made. One walk at a time: see [`Walker::sibling`].
pub struct Walker {
    tables: Arc<Tables>,
    cache: CacheNative<MustNotAllocateDuringUnwind>,
    fiber_root: Range<usize>,
}

/// How far a walk got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Walk {
    /// How many addresses were written.
    pub depth: usize,
    /// Whether the last of them is a fiber's first frame. A thread's stack has none.
    pub reached_root: bool,
}

impl Walker {
    /// Takes about a millisecond and a megabyte.
    pub fn new() -> Self {
        let tables = Arc::new(tables::of_loaded_code());
        Self { tables, cache: CacheNative::default(), fiber_root: switch::root_code() }
    }

    /// A walker for another thread, which shares the tables and what has been learnt from them.
    pub fn sibling(&self) -> Self {
        Self {
            tables: Arc::clone(&self.tables),
            cache: CacheNative::with_shared(Arc::clone(self.cache.shared())),
            fiber_root: self.fiber_root.clone(),
        }
    }

    /// Fills `addresses` from the front. `read` gives the word at an aligned address, which can be
    /// any at all if the tables are wrong, or `None` to end the walk.
    pub fn walk(
        &mut self,
        registers: Registers,
        read: &mut dyn FnMut(usize) -> Option<usize>,
        addresses: &mut [usize],
    ) -> Walk {
        let (frame, mut state) = registers.unpack();
        self.walk_from(frame, &mut state, read, addresses)
    }

    /// Leaves `state` as it is in the last frame.
    fn walk_from(
        &mut self,
        mut frame: FrameAddress,
        state: &mut UnwindRegsNative,
        read: &mut dyn FnMut(usize) -> Option<usize>,
        addresses: &mut [usize],
    ) -> Walk {
        let mut depth = 0;
        loop {
            let address = frame.address_for_lookup() as usize;
            let reached_root = self.fiber_root.contains(&address);
            if reached_root || depth == addresses.len() {
                return Walk { depth, reached_root };
            }
            addresses[depth] = address;
            // Which leaves out a caller that is not known.
            depth += usize::from(address != 0);
            match self.caller_of(frame, state, read) {
                Some(caller) => frame = caller,
                None => return Walk { depth, reached_root: false },
            }
        }
    }

    /// Walks the caller's own stack. The first address is in the calling function.
    #[inline(always)]
    pub fn walk_here(&mut self, addresses: &mut [usize]) -> Walk {
        self.walk(Registers::here(), &mut own_memory(), addresses)
    }

    /// Walks a thread of which only the program counter and stack pointer are known, which is all
    /// that the kernel tells of one that is in a system call.
    ///
    /// Where the tables ask for the frame pointer before any frame has restored it, this goes on
    /// from the first frame record that leads to a fiber's root, or else from the one that leads
    /// furthest. It tries the one that the function's [`prologue`] points to before the nearest,
    /// which may be left over from a call that has returned.
    pub fn walk_blocked(
        &mut self,
        program_counter: usize,
        stack_pointer: usize,
        read: &mut dyn FnMut(usize) -> Option<usize>,
        addresses: &mut [usize],
    ) -> Walk {
        let registers = |guess| Registers::in_system_call(program_counter, stack_pointer, guess);
        let most = addresses.len();
        let is_whole = |walk: Walk| walk.reached_root || walk.depth == most;
        let (frame, mut state) = registers(0).unpack();
        let blind = self.walk_from(frame, &mut state, read, addresses);
        if is_whole(blind) {
            return blind;
        }
        let size = addresses[..blind.depth].last().and_then(|&it| prologue::frame_size(it, read));
        let expected = size.map(|size| state.sp() as usize + size);
        let nearby = (stack_pointer..stack_pointer + RECORD_REACH).step_by(WORD);
        let mut best = (0, blind.depth);
        for guess in expected.into_iter().chain(nearby).filter(|it| it.is_multiple_of(WORD)) {
            let is_code = |address| self.tables.is_address_in_module(address as u64);
            if !read(guess + WORD).is_some_and(is_code) {
                continue;
            }
            let walk = self.walk(registers(guess), read, addresses);
            if is_whole(walk) {
                return walk;
            }
            if walk.depth > best.1 {
                best = (guess, walk.depth);
            }
        }
        self.walk(registers(best.0), read, addresses)
    }

    fn caller_of(
        &mut self,
        frame: FrameAddress,
        state: &mut UnwindRegsNative,
        read: &mut dyn FnMut(usize) -> Option<usize>,
    ) -> Option<FrameAddress> {
        let mut read = |address: u64| {
            let word = (address as usize).is_multiple_of(WORD).then(|| read(address as usize));
            word.flatten().map(|word| word as u64).ok_or(())
        };
        let leaves_segment = switch::leaves_segment(frame.address_for_lookup() as usize);
        if leaves_segment {
            // The stack that was left may lie lower, which would pass for corruption.
            state.set_sp(0);
        }
        let caller = self.tables.unwind_frame(frame, state, &mut self.cache, &mut read).ok()??;
        // That frame's table calls it a signal's, but only for the sake of debuggers.
        if leaves_segment {
            FrameAddress::from_return_address(caller.address())
        } else {
            Some(caller)
        }
    }
}

/// Reads the calling thread's own stacks without faulting, at one system call for each page.
/// Changes `errno`.
pub fn own_memory() -> impl FnMut(usize) -> Option<usize> {
    const SMALLEST_PAGE: usize = 4096;
    let mut readable_page = None;
    move |address| {
        let page = Some(address / SMALLEST_PAGE);
        if page != readable_page {
            tls::holds(address, 0)?;
            readable_page = page;
        }
        // SAFETY: a walk asks only for aligned words, and the kernel has just read this page.
        Some(unsafe { tls::peek(address) })
    }
}
