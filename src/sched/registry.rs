//! Finding every goroutine, at no cost to any until somebody looks.
//!
//! There is no list to keep up. Records lie side by side in their pool's arenas, and the
//! [`Status`] of each says whether it holds a goroutine.

use std::ops::Deref;
use std::ptr;
use std::time::Duration;

use super::blocking::blocking;
use super::goroutine::{Goroutine, RECORDS, Started};
use super::status::{Phase, Status};
use crate::sys::barrier::heavy_fence;
use crate::sys::clock::Stamp;

/// How many goroutines share the cost of a heavy fence. One may wait for the visits of the others.
const BATCH: usize = 256;

/// What can be told of a goroutine without holding it. It may be out of date at once.
#[derive(Clone, Copy)]
pub struct Glance {
    pub phase: Phase,
    /// When it last left its stack, or else was spawned.
    pub since: Stamp,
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
            let addresses =
                used.into_iter().flat_map(|range| range.step_by(size_of::<Goroutine>()));
            // SAFETY: these are the pool's slots, and they stay mapped.
            let records = addresses.map(|address| unsafe { Record::at(address) });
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

/// Room for a goroutine, which may come and go at any time.
struct Record(*const Goroutine);

impl Record {
    /// # Safety
    ///
    /// `address` must be that of a slot of [`RECORDS`], which stays mapped as long as the result.
    unsafe fn at(address: usize) -> Self {
        Self(ptr::with_exposed_provenance(address))
    }

    fn status(&self) -> &Status {
        // SAFETY: it is only ever accessed atomically, and zeros are a valid value.
        unsafe { &(*self.0).status }
    }

    fn glance(&self) -> Option<Glance> {
        let phase = self.status().phase()?;
        // SAFETY: as in `status`.
        Some(Glance { phase, since: unsafe { &(*self.0).since }.get() })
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
