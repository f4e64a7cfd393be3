//! A channel's lock, which adapts to how the channel is used.
//!
//! The goroutines at a busy channel's ends often share a thread, and then the lock's atomic
//! operation is most of a message's cost. So after a long streak of uses by one machine, the lock
//! is let to it. The streak is long enough to have paid for the eviction that may follow.
//!
//! Threads that keep colliding at it are better off taking it in long turns, so they stand back.
//!
//! A plain thread never comes to share a core with the other end, and every wake-up between the two
//! crosses cores. So whoever has streamed messages to or from one waits for a batch before parking.

use std::ptr;

use super::channel::{Locked, State};
use crate::base::spin::{SpinLock, Tenant};
use crate::sched::{Entered, current_tenant};
use crate::sys::sync::{await_batch, heavy_fence_price, stand_back};

/// A streak's length is looked at only this often.
const STREAK_STEP: u32 = 512;
/// A streak this long is part of a stream, where a request or its reply would be over sooner.
const BATCH: u32 = 8;

pub struct ChannelLock<T>(SpinLock<State<T>>);

/// Uses of a lock by one thread in a row.
#[derive(Default)]
pub struct Streak {
    /// Part of its tenant's address, or 0 for a plain thread. Mistaking one for another only costs
    /// an eviction.
    user: u16,
    /// It began when a machine took over from a plain thread, or the reverse.
    crosses_over: bool,
    length: u32,
}

impl<T> ChannelLock<T> {
    pub fn new(state: State<T>) -> Self {
        Self(SpinLock::new(state))
    }

    /// Call it inside the runtime, with no other channel locked.
    #[inline]
    pub fn lock(&self) -> Locked<'_, T> {
        self.lock_as(current_tenant())
    }

    /// The same, a call quicker.
    #[inline(always)]
    pub fn lock_in(&self, entered: &Entered) -> Locked<'_, T> {
        self.lock_as(entered.tenant())
    }

    #[inline(always)]
    fn lock_as(&self, tenant: Option<&'static Tenant>) -> Locked<'_, T> {
        // SAFETY: it is this thread's, and only channels' locks are let.
        if let Some(state) = tenant.and_then(|tenant| unsafe { self.0.enter_as(tenant) }) {
            return state;
        }
        let mut state = self.0.lock_or(stand_back);
        let has_paid = state.streak.extend(tenant);
        match tenant {
            // SAFETY: as above, and the heavy fence has a price only where it works.
            Some(tenant) if has_paid => unsafe { state.let_to(tenant) },
            _ => state,
        }
    }
}

/// For a caller that is about to wait. If a batch is to be expected, this unlocks, waits for that
/// instead and returns `None`, and the caller is to try again.
#[inline(always)]
pub fn unless_streaming<'a, T>(
    mut state: Locked<'a, T>,
    entered: &mut Entered,
) -> Option<Locked<'a, T>> {
    if !(state.streak.crosses_over && state.streak.length >= BATCH && entered.is_alone()) {
        return Some(state);
    }
    state.streak.crosses_over = false;
    drop(state);
    await_batch();
    None
}

impl Streak {
    /// Returns whether it has now paid for an eviction, and ends it if so.
    #[inline(always)]
    fn extend(&mut self, tenant: Option<&Tenant>) -> bool {
        let user = tenant.map_or(0, |tenant| (ptr::from_ref(tenant).addr() >> 6) as u16 | 1);
        if self.user != user {
            let crosses_over = self.length != 0 && (self.user == 0 || user == 0);
            *self = Self { user, crosses_over, length: 0 };
        }
        self.length = self.length.wrapping_add(1);
        self.length.is_multiple_of(STREAK_STEP) && self.try_cash()
    }

    #[cold]
    fn try_cash(&mut self) -> bool {
        let has_paid = heavy_fence_price().is_some_and(|price| self.length >= price);
        if has_paid {
            self.length = 0;
        }
        has_paid
    }
}
