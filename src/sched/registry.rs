//! Finding every goroutine, at no cost to any until somebody looks.
//!
//! There is no list to keep up. Records lie side by side in their pool's arenas, and the
//! [`Status`] of each says whether it holds a goroutine.

use std::ops::{Deref, Range};
use std::ptr;
use std::time::Duration;

use super::blocking::blocking;
use super::flags::{Flag, Flags};
use super::goroutine::{Goroutine, RECORDS, Started};
use super::status::{Phase, Status};
use crate::sys::barrier::heavy_fence;
use crate::sys::clock::{SharedStamp, Stamp};

/// How many goroutines share the cost of a heavy fence. One may wait for the visits of the others.
const BATCH: usize = 256;

/// What can be told of a goroutine without holding it. It may be out of date at once.
#[derive(Clone, Copy)]
pub struct Glance {
    pub phase: Phase,
    /// When it last left its stack, or else was spawned.
    pub since: Stamp,
    /// It is parked, and its stack has been cut down since.
    pub is_resting: bool,
    pub is_packable: bool,
}

impl Glance {
    fn new(phase: Phase, since: &SharedStamp, flags: &Flags) -> Self {
        let is_resting = phase == Phase::Parked && flags.has(Flag::Resting);
        Self { phase, since: since.get(), is_resting, is_packable: flags.has(Flag::Packable) }
    }
}

/// A goroutine that is not freed while this lasts, nor resumed if it is off its stack. It can be
/// woken, and whoever picks it may check its tie.
pub struct Held<'survey> {
    goroutine: &'survey Goroutine,
    pub phase: Phase,
}

/// Calls `visit` on each goroutine that `is_wanted`, holding it meanwhile. Goroutines that start or
/// end during the survey may be missed.
///
/// Neither closure may wait for a goroutine, run users' code or begin another survey.
pub fn survey(mut is_wanted: impl FnMut(Glance) -> bool, mut visit: impl FnMut(Held<'_>)) {
    // Announced, so that the caller is not stopped while others wait for it to let go.
    blocking(|| {
        RECORDS.with_used(|used| {
            // SAFETY: these are the pool's slots, and they stay mapped.
            let records = used.into_iter().flat_map(|range| unsafe { Record::all_in(range) });
            let mut wanted = records.filter(|record| record.glance().is_some_and(&mut is_wanted));
            let mut batch = Vec::with_capacity(BATCH);
            loop {
                batch.extend(wanted.by_ref().take(BATCH).map(Hold::new));
                if batch.is_empty() {
                    break;
                }
                heavy_fence();
                batch.drain(..).for_each(|hold| hold.goroutine().into_iter().for_each(&mut visit));
            }
        })
    });
}

/// As [`survey`], among the records in `places`, which must not overlap. It holds all that are
/// wanted at once, and is for callers that cannot be preempted. `is_wanted` gets each one's address.
pub(super) fn survey_within(
    places: &[Range<usize>],
    mut is_wanted: impl FnMut(usize, Glance) -> bool,
    visit: impl FnOnce(&[Held<'_>]),
) {
    RECORDS.with_used(|used| {
        let clip = |place: &Range<usize>| {
            let arena = used.iter().find(|arena| arena.contains(&place.start))?;
            Some(place.start..place.end.min(arena.end))
        };
        // SAFETY: what is left after clipping are the pool's slots, and they stay mapped.
        let records = places.iter().filter_map(clip).flat_map(|it| unsafe { Record::all_in(it) });
        let wanted = records
            .filter(|record| record.glance().is_some_and(|it| is_wanted(record.0.addr(), it)));
        let holds: Vec<_> = wanted.map(Hold::new).collect();
        if !holds.is_empty() {
            heavy_fence();
            visit(&holds.iter().filter_map(Hold::goroutine).collect::<Vec<_>>());
        }
    });
}

/// For a signal handler: gives `last_words` a goroutine that `is_wanted`, without holding any.
///
/// # Safety
///
/// The closures must bear with records that change under them.
pub(super) unsafe fn find_while_dying(
    is_wanted: &dyn Fn(&Goroutine) -> bool,
    last_words: &dyn Fn(&Goroutine),
) {
    RECORDS.search_used(&|used| {
        // SAFETY: these are the pool's slots, which stay mapped during the search.
        let occupied = unsafe { Record::all_in(used) }.filter(|it| it.status().phase().is_some());
        // SAFETY: each held a goroutine a moment ago, and the caller answers for the rest.
        occupied.map(|record| unsafe { &*record.0 }).find(|it| is_wanted(it)).map(last_words)
    });
}

/// Room for a goroutine, which may come and go at any time.
struct Record(*const Goroutine);

impl Record {
    /// # Safety
    ///
    /// `range` must consist of slots of [`RECORDS`], which stay mapped as long as the results.
    unsafe fn all_in(range: Range<usize>) -> impl Iterator<Item = Self> {
        range.step_by(size_of::<Goroutine>()).map(|at| Self(ptr::with_exposed_provenance(at)))
    }

    fn status(&self) -> &Status {
        // SAFETY: it is only ever accessed atomically, and zeros are a valid value.
        unsafe { &(*self.0).status }
    }

    fn glance(&self) -> Option<Glance> {
        let phase = self.status().phase()?;
        // SAFETY: as in `status`.
        Some(unsafe { Glance::new(phase, &(*self.0).since, &(*self.0).flags) })
    }
}

/// Lets go when dropped, so that a panic in a visit leaves nobody waiting.
struct Hold(Record);

impl Hold {
    fn new(record: Record) -> Self {
        record.status().hold();
        Self(record)
    }

    /// Call after a heavy fence.
    fn goroutine(&self) -> Option<Held<'_>> {
        let phase = self.0.status().phase()?;
        // SAFETY: the record holds a goroutine, and that stays until we let go.
        Some(Held { goroutine: unsafe { &*self.0.0 }, phase })
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.0.status().let_go();
    }
}

impl Held<'_> {
    pub fn glance(&self) -> Glance {
        Glance::new(self.phase, &self.since, &self.flags)
    }

    /// `None` if the goroutine is on its stack, or has none yet.
    pub fn suspended(&self) -> Option<&Started> {
        (self.phase != Phase::OnStack).then(|| self.goroutine.try_started()).flatten()
    }

    /// How long it has waited, if it is parked and nobody has woken it.
    pub fn waited(&self) -> Option<Duration> {
        let is_waiting = self.phase == Phase::Parked && !self.suspended()?.waiter.is_claimed();
        is_waiting.then(|| self.goroutine.since.get().elapsed())
    }
}

/// Of one that is on its stack, only what never changes and atomics may be read.
impl Deref for Held<'_> {
    type Target = Goroutine;

    fn deref(&self) -> &Goroutine {
        self.goroutine
    }
}
