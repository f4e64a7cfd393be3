//! A machine's hold on its processor, which the monitor can end at any time that the machine is
//! outside the runtime.
//!
//! The machine *marks* itself while it is inside, with plain stores, and reads `flags` on the way
//! in. The monitor sets `ASKED`, runs a heavy fence and reads the mark. So either the monitor sees
//! the mark, or the machine sees `ASKED`. If both go for the processor, one compare-and-swap on
//! `flags` decides:
//!
//! ```text
//!            ask                 try_take                    Taken dropped
//!     held ───────▶ ASKED ─────────────────▶ VACANT|TAKING ───────────────▶ VACANT
//!      ▲ ▲            │                                                        │
//!      │ └── settle ──┘                                                        │
//!      └─────────────────────────────── install ───────────────────────────────┘
//! ```
//!
//! There is one monitor and only it asks, so `ASKED` cannot be cleared and set again between its
//! look at the mark and its compare-and-swap.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};

use crate::sys::sync::{AtomicBool, AtomicU32, Backoff, UnsafeCell};
use crate::sys::sync::{fence, heavy_fence, light_fence};

/// The monitor wants the processor.
const ASKED: u32 = 1;
/// The monitor has won the processor and is not done with the machine yet.
const TAKING: u32 = 1 << 1;
/// The machine has no processor.
const VACANT: u32 = 1 << 2;
/// The slice is over: give way at the next call that may switch goroutines.
const EXPIRED: u32 = 1 << 3;
/// The slice is long over: give way at once, if need be by stopping the thread.
const OVERDUE: u32 = 1 << 4;
/// The kernel has no `membarrier`. Never cleared, so every entry goes through `settle`'s fence.
const SYMMETRIC: u32 = 1 << 5;

/// What the monitor has said to a machine.
#[derive(Clone, Copy)]
pub struct Notice(u32);

impl Notice {
    pub fn is_vacant(self) -> bool {
        self.0 & VACANT != 0
    }

    pub fn is_expired(self) -> bool {
        self.0 & (EXPIRED | OVERDUE) != 0
    }

    pub fn is_overdue(self) -> bool {
        self.0 & OVERDUE != 0
    }

    /// Whether the machine has not entered the runtime since the monitor asked.
    pub fn is_unanswered(self) -> bool {
        self.0 & ASKED != 0
    }
}

pub struct Lease<P> {
    marked: AtomicBool,
    flags: AtomicU32,
    /// The machine's while it is marked and settled, the monitor's while `TAKING`.
    processor: UnsafeCell<Option<P>>,
}

// SAFETY: the protocol above gives the processor to one thread at a time.
unsafe impl<P: Send> Sync for Lease<P> {}

/// The machine's side.
impl<P> Lease<P> {
    /// A vacant lease, with the machine inside the runtime.
    pub fn new(asymmetric_fence: bool) -> Self {
        Self {
            marked: AtomicBool::new(true),
            flags: AtomicU32::new(if asymmetric_fence { VACANT } else { VACANT | SYMMETRIC }),
            processor: UnsafeCell::new(None),
        }
    }

    /// Sets the mark. Unless this returns `true`, the machine must [`settle`](Self::settle) next.
    #[inline(always)]
    #[must_use]
    pub fn enter(&self) -> bool {
        // Relaxed, twice: the fence pairs with the heavy one in `ask`. With no flag set, nobody
        // else has touched the processor.
        self.marked.store(true, Relaxed);
        light_fence();
        self.flags.load(Relaxed) == 0
    }

    #[inline(always)]
    pub fn leave(&self) {
        // Release pairs with the Acquire in `is_marked`, and publishes the processor's state.
        self.marked.store(false, Release);
        // Keeps users' code, which may block or be stopped, from moving up into the mark.
        light_fence();
    }

    /// Refuses the monitor's request, or waits until it has finished taking the processor.
    pub fn settle(&self) -> Notice {
        // Pairs with the fence in `ask`, for when the light one is not enough.
        fence(SeqCst);
        let mut backoff = Backoff::default();
        loop {
            // Acquire pairs with the Release in `Taken::drop`.
            let flags = self.flags.load(Acquire);
            if flags & TAKING != 0 {
                backoff.snooze();
            } else if flags & ASKED == 0
                || self.flags.compare_exchange(flags, flags & !ASKED, Relaxed, Relaxed).is_ok()
            {
                return Notice(flags & !ASKED);
            }
        }
    }

    /// # Safety
    ///
    /// For this, `install` and `vacate`: the caller must be the lease's machine, marked and settled,
    /// and must hold no other reference to the processor.
    #[inline(always)]
    #[expect(clippy::mut_from_ref, reason = "the mark makes the access exclusive")]
    pub unsafe fn processor(&self) -> &mut Option<P> {
        // SAFETY: the monitor takes nothing from a machine that is marked and settled.
        self.processor.with_mut(|processor| unsafe { &mut *processor })
    }

    /// # Safety
    ///
    /// See [`processor`](Self::processor).
    pub unsafe fn install(&self, processor: P) {
        // SAFETY: passed on to the caller.
        *unsafe { self.processor() } = Some(processor);
        // Release pairs with the Acquire in `ask`: a monitor that finds the lease held does not
        // then see the mark of an earlier time.
        self.flags.fetch_and(SYMMETRIC, Release);
    }

    /// # Safety
    ///
    /// See [`processor`](Self::processor).
    pub unsafe fn vacate(&self) -> Option<P> {
        // Relaxed: the monitor does nothing with a vacant lease.
        let symmetric = self.flags.load(Relaxed) & SYMMETRIC;
        self.flags.swap(symmetric | VACANT, Relaxed);
        // SAFETY: passed on to the caller.
        unsafe { self.processor() }.take()
    }

    /// Forgets that the slice was over, because a new one begins.
    #[inline(always)]
    pub fn renew(&self) {
        if self.notice().is_expired() {
            // Relaxed: these flags guard no data.
            self.flags.fetch_and(!(EXPIRED | OVERDUE), Relaxed);
        }
    }
}

/// The monitor's side.
impl<P> Lease<P> {
    #[inline(always)]
    pub fn is_marked(&self) -> bool {
        // Acquire pairs with the Release in `leave`.
        self.marked.load(Acquire)
    }

    /// A glance at the flags, which orders nothing.
    #[inline(always)]
    pub fn notice(&self) -> Notice {
        Notice(self.flags.load(Relaxed))
    }

    // Relaxed, twice: these flags guard no data.
    pub fn expire(&self) {
        self.flags.fetch_or(EXPIRED, Relaxed);
    }

    pub fn make_overdue(&self) {
        self.flags.fetch_or(OVERDUE, Relaxed);
    }

    /// Asks for the processor, unless the last request is still unanswered.
    fn ask(&self) {
        let ask = |flags| (flags & (ASKED | VACANT) == 0).then_some(flags | ASKED);
        // Acquire pairs with the Release in `install`.
        if self.flags.fetch_update(Acquire, Relaxed, ask).is_ok() {
            // Pairs with the fences in `enter` and `settle`.
            heavy_fence();
        }
    }

    /// Takes the processor if the machine is outside the runtime. If it is inside, the request
    /// stays until the machine next enters.
    ///
    /// # Safety
    ///
    /// Only one thread may ever call this.
    pub unsafe fn try_take(&self) -> Option<(P, Taken<'_, P>)> {
        self.ask();
        if self.is_marked() {
            return None;
        }
        let take = |flags| (flags & ASKED != 0).then_some(flags & !ASKED | VACANT | TAKING);
        // The mark's Acquire has ordered the processor already; this keeps the access below it.
        self.flags.fetch_update(AcqRel, Relaxed, take).ok()?;
        let taken = Taken(self);
        // SAFETY: the machine is outside, and will wait in `settle` while `TAKING` is set.
        let processor = self.processor.with_mut(|processor| unsafe { (*processor).take() })?;
        Some((processor, taken))
    }
}

/// While this lives, the machine cannot get into the runtime, and so cannot end its thread or
/// announce a blocking call.
pub struct Taken<'a, P>(&'a Lease<P>);

impl<P> Drop for Taken<'_, P> {
    fn drop(&mut self) {
        // Release pairs with the Acquire in `settle`.
        self.0.flags.fetch_and(!TAKING, Release);
    }
}
