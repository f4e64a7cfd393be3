//! Packing without delay while stacks take much memory.
//!
//! Goroutines can start or wake far faster than they grow idle, and on many more cores than the
//! janitor has. So above a limit, a machine that brings in the stack of a packable goroutine first
//! makes room: it gives back free stacks, or else packs parked ones, going round the records.

use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{LazyLock, Mutex};

use super::{DISTRICTS_AT_ONCE, put_to_rest, stirred};
use crate::sched::goroutine::Goroutine;
use crate::sched::registry::{self, Glance};
use crate::sched::status::Phase;
use crate::stack;
use crate::stack::pool::lock;
use crate::sys::memory;

/// How many stacks may have pages: as many as fill a 32nd of the memory, at one page each.
static LIMIT: LazyLock<usize> =
    LazyLock::new(|| (memory::available() / 32 / memory::page_size()).max(16 << 10));

/// One call does a bounded amount of work, and if that was not enough, the next comes only after
/// this many more stacks.
const GRACE: usize = 128;
const MOST_SURVEYS: usize = 8;
const FREE_STACKS_AT_ONCE: usize = 2048;

/// The limit, or more if that could not be kept. Relaxed: a hint.
static THRESHOLD: AtomicUsize = AtomicUsize::new(0);
/// The districts that are left of this round, the next one last. Waiting for the lock is what keeps
/// many machines from outrunning the one that has it.
static ROUND: Mutex<Vec<Range<usize>>> = Mutex::new(Vec::new());

fn unpacked_stacks() -> usize {
    let totals = stack::totals();
    totals.stacks.saturating_sub(totals.packed_stacks)
}

/// Call on a machine's own stack, between bringing in a `mounted` goroutine's stack and its turn.
#[cold]
pub fn relieve(mounted: &Goroutine) {
    if unpacked_stacks() > THRESHOLD.load(Relaxed) {
        // Making room waits for any survey, and a dump's would wait for this one to reach its thread.
        mounted.status.dismount(false);
        make_room();
        mounted.status.mount();
    }
}

fn make_room() {
    let mut round = lock(&ROUND);
    let is_pressing = unpacked_stacks() > LIMIT.max(THRESHOLD.load(Relaxed));
    if is_pressing && !stack::trim_some(FREE_STACKS_AT_ONCE) {
        pack_some(&mut round);
    }
    THRESHOLD.store(LIMIT.max(unpacked_stacks() + GRACE), Relaxed);
}

/// Has the next [`relieve`] try for the limit again.
pub fn reconsider() {
    THRESHOLD.store(0, Relaxed);
}

fn pack_some(round: &mut Vec<Range<usize>>) {
    let is_wanted =
        |glance: Glance| glance.phase == Phase::Parked && glance.is_packable && !glance.is_resting;
    if round.is_empty() {
        *round = stirred::list();
        round.reverse();
    }
    for _ in 0..MOST_SURVEYS {
        let districts = round.split_off(round.len().saturating_sub(DISTRICTS_AT_ONCE));
        registry::survey_within(
            &districts,
            |_, glance| is_wanted(glance),
            |held| {
                put_to_rest(&held.iter().filter(|it| is_wanted(it.glance())).collect::<Vec<_>>())
            },
        );
        if round.is_empty() || unpacked_stacks() + GRACE <= *LIMIT {
            break;
        }
    }
}
