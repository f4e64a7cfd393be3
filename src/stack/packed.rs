//! Packing: an idle stack's frames move to a small copy, and its pages go back to the kernel.
//!
//! Nobody may touch the stack meanwhile, and whoever does must fault instead of being misled. So
//! its pages go through these steps, neighbouring stacks together:
//!
//! | Pages are | While |
//! |---|---|
//! | read-only | the frames are copied |
//! | inaccessible | they are discarded and get guard markers, between which they would read as zeros |
//! | accessible, but marked | the stack is packed. That takes no mapping of its own |

use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::{array, ptr, slice};

use super::pool::{Pool, Slot};
use super::{Stack, codec, guard};
use crate::sys::fatal::fatal;
use crate::sys::memory::{self, Access};
use crate::sys::sanitizer;
use crate::sys::tls::peek;

/// Deeper stacks fill most of their pages, and would be slow to bring back.
const MOST_FRAMES: usize = 32 << 10;
const WORD: usize = size_of::<usize>();

/// Copies come in steps of 32 bytes, and from 1 KiB on in steps of 1 KiB. They are not left to the
/// allocator, which might keep the memory.
const FINE_STEP: usize = 32;
const COARSE_STEP: usize = 1024;
const FINE_SIZES: usize = COARSE_STEP / FINE_STEP;
const SIZES: usize = FINE_SIZES + codec::longest(MOST_FRAMES / WORD) / COARSE_STEP;

static COPIES: std::sync::LazyLock<[Pool; SIZES]> =
    std::sync::LazyLock::new(|| array::from_fn(|index| Pool::new(size_at(index))));

/// Relaxed: statistics and hints.
static COUNT: AtomicUsize = AtomicUsize::new(0);
static BYTES: AtomicUsize = AtomicUsize::new(0);

fn size_at(index: usize) -> usize {
    if index < FINE_SIZES {
        (index + 1) * FINE_STEP
    } else {
        (index + 2 - FINE_SIZES) * COARSE_STEP
    }
}

fn index_for(bytes: usize) -> usize {
    if bytes <= COARSE_STEP {
        bytes.div_ceil(FINE_STEP) - 1
    } else {
        bytes.div_ceil(COARSE_STEP) + FINE_SIZES - 2
    }
}

/// How many stacks are packed, and what their copies take.
pub fn totals() -> (usize, usize) {
    (COUNT.load(Relaxed), BYTES.load(Relaxed))
}

pub(super) fn pools() -> &'static [Pool] {
    &*COPIES
}

/// A stack that nothing runs on, and the lowest address in it that is in use.
#[derive(Clone, Copy)]
pub struct Suspended<'a> {
    pub stack: &'a Stack,
    pub stack_pointer: usize,
}

impl Suspended<'_> {
    /// Without guard markers, each packed stack would take two of the process's few mappings.
    pub fn can_be_packed(&self) -> bool {
        guard::is_permanent(&self.stack.slot) && self.frames().len() <= MOST_FRAMES
    }

    fn frames(&self) -> Range<usize> {
        self.stack_pointer & !(WORD - 1)..self.stack.range().end
    }
}

/// The frames of a packed stack. Dropping it leaks the copy.
#[must_use]
pub struct Packed {
    copy: Slot,
    length: usize,
    frames: Range<usize>,
}

/// Somebody wrote to a stack while it was being unpacked.
pub struct Trespass {
    pub address: usize,
}

/// Packs the stacks that it can, and passes each one's position in `stacks` and its copy to `keep`.
///
/// # Safety
///
/// The stacks must be in ascending order, fit to be packed, and not be run or freed until unpacked.
pub unsafe fn pack(stacks: &[Suspended<'_>], mut keep: impl FnMut(usize, Packed)) {
    let (mut position, mut scratch) = (0, Scratch::default());
    for run in stacks.chunk_by(|lower, upper| lower.stack.span().end == upper.stack.span().start) {
        // SAFETY: passed on to the caller.
        let copies = unsafe { pack_neighbours(run, &mut scratch) };
        (position..).zip(copies).for_each(|(position, packed)| keep(position, packed));
        position += run.len();
    }
}

/// Returns a copy for each, or none at all if the system refuses a step.
///
/// # Safety
///
/// As for [`pack`], and the stacks' slots must be side by side.
unsafe fn pack_neighbours(run: &[Suspended<'_>], scratch: &mut Scratch) -> Vec<Packed> {
    let span = run[0].stack.span().start..run[run.len() - 1].stack.span().end;
    // SAFETY: the span holds only these stacks, whose guards are markers and so are not affected.
    let allow = |access| unsafe { memory::set_access(span.clone(), access) };
    let reopen = || {
        allow(Access::All).unwrap_or_else(|error| fatal!("cannot reopen a packed stack: {error}"))
    };
    let mut copies = Vec::with_capacity(run.len());
    if allow(Access::Read).is_ok() {
        // SAFETY: the frames are readable.
        copies.extend(run.iter().map_while(|each| unsafe { Packed::copy(each.frames(), scratch) }));
    }
    if copies.len() < run.len() || allow(Access::None).is_err() {
        reopen();
        copies.drain(..).for_each(Packed::free);
        return copies;
    }
    let pages: Vec<_> = run.iter().map(|each| each.stack.pages_from(each.stack_pointer)).collect();
    // SAFETY: what is needed of the contents is in the copies.
    let is_packed = unsafe { memory::discard(span.clone()) && memory::mark_each(&pages) };
    reopen();
    if !is_packed {
        // Perhaps some pages are locked in memory. Others may be gone.
        for (packed, pages) in copies.drain(..).zip(pages) {
            // SAFETY: the stack is ours, and these are the words that it held.
            unsafe {
                memory::remove_guard_markers(pages);
                packed.words().for_each(|(at, word)| word_at(at).store(word, Relaxed));
            }
            packed.free();
        }
    }
    copies
}

/// # Safety
///
/// `address` must be that of a word of a stack, which must outlast the result.
unsafe fn word_at<'a>(address: usize) -> &'a AtomicUsize {
    // SAFETY: passed on to the caller.
    unsafe { AtomicUsize::from_ptr(ptr::with_exposed_provenance_mut(address)) }
}

type Scratch = Vec<u8>;

impl Packed {
    /// `None` if there is no memory for it.
    ///
    /// # Safety
    ///
    /// `frames` must be readable and aligned.
    unsafe fn copy(frames: Range<usize>, scratch: &mut Scratch) -> Option<Self> {
        // SAFETY: passed on to the caller.
        let words = frames.clone().step_by(WORD).map(|address| unsafe { peek(address) });
        codec::encode(words, frames.end, scratch);
        sanitizer::forget_frames(frames.clone());
        let index = index_for(scratch.len());
        let copy = COPIES[index].take_one().ok()?;
        // SAFETY: the slot is ours, and long enough.
        unsafe { copy.address().as_ptr().copy_from(scratch.as_ptr(), scratch.len()) };
        COUNT.fetch_add(1, Relaxed);
        BYTES.fetch_add(size_at(index), Relaxed);
        Some(Self { copy, length: scratch.len(), frames })
    }

    fn free(self) {
        let index = index_for(self.length);
        COPIES[index].give_one(self.copy);
        COUNT.fetch_sub(1, Relaxed);
        BYTES.fetch_sub(size_at(index), Relaxed);
    }

    /// Each address of the frames in ascending order, with the word that belongs there.
    pub fn words(&self) -> impl Iterator<Item = (usize, usize)> {
        // SAFETY: `copy` wrote that much, and the slot is ours.
        let bytes = unsafe { slice::from_raw_parts(self.copy.address().as_ptr(), self.length) };
        let words = codec::decode(bytes, self.frames.len() / WORD, self.frames.end);
        self.frames.clone().step_by(WORD).zip(words)
    }

    /// Puts the frames back where they were.
    ///
    /// # Safety
    ///
    /// `stack` must be the one that was packed, and the caller must have the right to run it.
    pub unsafe fn unpack(self, stack: &Stack) -> Result<(), Trespass> {
        // SAFETY: the markers were ours.
        if !unsafe { memory::remove_guard_markers(stack.pages_from(self.frames.start)) } {
            fatal!("cannot unpack a stack: the system refuses madvise(MADV_GUARD_REMOVE)");
        }
        // The pages are open from here on, and full of zeros. An exchange shows if they are not.
        // SAFETY: the frames lie in the stack.
        let restore =
            |&(at, word): &(_, _)| word != 0 && unsafe { word_at(at) }.swap(word, Relaxed) != 0;
        let overwritten = self.words().find(restore);
        self.free();
        overwritten.map_or(Ok(()), |(address, _)| Err(Trespass { address }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_copy_gets_the_smallest_size_that_holds_it() {
        for bytes in 1..=codec::longest(MOST_FRAMES / WORD) {
            let index = index_for(bytes);
            assert!(index < SIZES && size_at(index) >= bytes);
            assert!(index == 0 || size_at(index - 1) < bytes);
        }
    }
}
