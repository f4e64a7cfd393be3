//! Who waits, and who gets to wake them.
//!
//! A [`Waiter`] leaves a [`Place`] in a [`WaitQueue`], perhaps a timer too, and sleeps. Whoever
//! finds it must first [`claim`](Waiter::claim) it, under the lock of the queue or timer. Exactly
//! one claim succeeds, and its holder must wake the waiter. A woken waiter takes the other locks to
//! remove what it left there, so nobody ever touches a waiter that is gone.
//!
//! A waiter may have places in several queues at once: the same claim decides among them.

use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::Relaxed;

use crate::base::list::{List, Node};
use crate::base::parker::Parker;
use crate::sys::clock::Time;
use crate::sys::sync::{AtomicBool, Bell, Cell};

/// A goroutine `G`, or a thread, that waits.
pub struct Waiter<G> {
    goroutine: Option<G>,
    parker: Parker,
    /// Whether more than one party can find this waiter. If not, claiming is a plain store.
    contested: Cell<bool>,
    /// Relaxed throughout: it only picks a winner. The wake-up orders what the winner wrote.
    claimed: AtomicBool,
    timed_out: Cell<bool>,
    is_relay: bool,
}

impl<G: Copy> Waiter<G> {
    #[inline]
    pub fn new(goroutine: Option<G>) -> Self {
        Self {
            goroutine,
            parker: Parker::default(),
            contested: Cell::new(false),
            claimed: AtomicBool::new(false),
            timed_out: Cell::new(false),
            is_relay: false,
        }
    }

    /// Begins a wait. Call it before leaving the waiter anywhere.
    #[inline(always)]
    pub fn prepare(&self, contested: bool) {
        self.contested.set(contested);
        self.claimed.store(false, Relaxed);
        self.timed_out.set(false);
    }

    #[inline(always)]
    fn claim(&self) -> bool {
        if self.contested.get() {
            return !self.claimed.swap(true, Relaxed);
        }
        self.claimed.store(true, Relaxed);
        true
    }

    /// Whether somebody has taken on waking it. That can happen at any time.
    #[inline]
    pub fn is_claimed(&self) -> bool {
        self.claimed.load(Relaxed)
    }

    /// Whether more than one party can find it.
    pub fn is_contested(&self) -> bool {
        self.contested.get()
    }

    /// Gets its token when a thread is woken.
    pub fn parker(&self) -> &Parker {
        &self.parker
    }

    /// Claims a waiter that was found other than through a place.
    #[inline]
    pub fn try_claim(&self) -> Option<Claim<G>> {
        self.claim().then(|| Claim { waiter: self.into(), slot: ptr::null_mut() })
    }

    /// Claims the waiter on behalf of its deadline.
    pub fn time_out(&self) -> Option<Claim<G>> {
        self.try_claim().map(Claim::into_timeout)
    }

    /// After the wait: whether the deadline ended it.
    #[inline(always)]
    pub fn has_timed_out(&self) -> bool {
        self.timed_out.get()
    }

    /// A hint that [`block_thread`](Self::block_thread) would return at once.
    pub fn is_woken(&self) -> bool {
        self.parker.has_token()
    }

    /// Waits as a thread.
    pub fn block_thread(&self, deadline: Time) {
        // Having lost the claim, we wait for its winner, who may be writing to our slot.
        if !self.parker.park_until(deadline) && self.time_out().is_none() {
            self.parker.park();
        }
    }

    /// The same, asleep in `wait`. If that ends by itself, it counts as the deadline.
    pub fn block_thread_with(&self, bell: Bell, wait: impl FnOnce()) {
        if !self.parker.park_with(bell, wait) {
            self.block_thread(Time::ZERO);
        }
    }
}

/// A thread's waiter whose waking first calls `on_wake` with the relay's address. If that returns a
/// goroutine, it is woken instead of the thread.
#[repr(C)]
pub struct Relay<G> {
    pub waiter: Waiter<G>,
    on_wake: unsafe fn(usize) -> Option<G>,
}

impl<G: Copy> Relay<G> {
    /// Expose the provenance of the result's final address before anybody can claim it.
    pub fn new(on_wake: unsafe fn(usize) -> Option<G>) -> Self {
        Self { waiter: Waiter { is_relay: true, ..Waiter::new(None) }, on_wake }
    }
}

/// The right and the duty to wake a waiter.
#[must_use = "a claimed waiter sleeps until it is woken"]
pub struct Claim<G> {
    waiter: NonNull<Waiter<G>>,
    slot: *mut (),
}

impl<G: Copy> Claim<G> {
    /// What the waiter left for its waker, who may use it until the wake-up.
    #[inline(always)]
    pub fn slot(&self) -> *mut () {
        self.slot
    }

    /// Makes the wait count as timed out.
    pub fn into_timeout(self) -> Self {
        // SAFETY: a claimed waiter stays until it is woken.
        unsafe { self.waiter.as_ref() }.timed_out.set(true);
        self
    }

    /// Wakes a thread, or returns the goroutine for the caller to queue.
    #[inline(always)]
    pub fn wake(self) -> Option<G> {
        // SAFETY: a claimed waiter stays until it is woken.
        unsafe { self.waiter.as_ref() }.goroutine.or_else(|| self.wake_thread())
    }

    #[cold]
    fn wake_thread(self) -> Option<G> {
        let waiter = self.waiter.as_ptr();
        // SAFETY: a claimed waiter stays until it is woken, and a relay begins with its waiter.
        let goroutine = unsafe {
            let relay = ptr::with_exposed_provenance::<Relay<G>>(waiter.addr());
            (*waiter).is_relay.then(|| ((*relay).on_wake)(waiter.addr())).flatten()
        };
        if goroutine.is_none() {
            // SAFETY: as above, and only this token wakes it.
            unsafe { Parker::unpark_raw(&raw const (*waiter).parker) };
        }
        goroutine
    }
}

/// A waiter's entry in one queue.
pub type Place<G> = Node<Booking<G>>;

pub struct Booking<G> {
    waiter: Cell<*const Waiter<G>>,
    slot: Cell<*mut ()>,
}

impl<G> Default for Place<G> {
    #[inline]
    fn default() -> Self {
        Node::new(Booking { waiter: Cell::new(ptr::null()), slot: Cell::new(ptr::null_mut()) })
    }
}

impl<G: Copy> Booking<G> {
    #[inline(always)]
    fn waiter(&self) -> &Waiter<G> {
        // SAFETY: only called on places that are queued or claimed, whose waiters are alive.
        unsafe { &*self.waiter.get() }
    }

    #[inline(always)]
    fn to_claim(&self) -> Claim<G> {
        Claim { waiter: self.waiter().into(), slot: self.slot.get() }
    }
}

/// Waiters in order of arrival. It lives under the lock of whatever they wait for.
pub struct WaitQueue<G>(List<Booking<G>>);

impl<G> Default for WaitQueue<G> {
    fn default() -> Self {
        Self(List::default())
    }
}

/// Where a waiter joins a queue.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum End {
    Front,
    Back,
}

impl<G: Copy> WaitQueue<G> {
    pub const fn new() -> Self {
        Self(List::new())
    }

    /// Waiters that have timed out count until they have withdrawn.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.front().is_none()
    }

    /// # Safety
    ///
    /// `place` must be in no queue. It, `waiter` and `slot` must stay valid until the waiter has
    /// been woken through this place, or has called [`remove`](Self::remove).
    #[inline(always)]
    pub unsafe fn push(&mut self, place: &Place<G>, waiter: &Waiter<G>, slot: *mut ()) {
        // SAFETY: passed on to the caller.
        unsafe { self.push_at(End::Back, place, waiter, slot) };
    }

    /// # Safety
    ///
    /// As for [`push`](Self::push).
    #[inline(always)]
    pub unsafe fn push_at(
        &mut self,
        end: End,
        place: &Place<G>,
        waiter: &Waiter<G>,
        slot: *mut (),
    ) {
        place.waiter.set(waiter);
        place.slot.set(slot);
        // SAFETY: passed on to the caller.
        unsafe {
            match end {
                End::Front => self.0.push_front(place),
                End::Back => self.0.push_back(place),
            }
        }
    }

    /// # Safety
    ///
    /// `place` must last have been pushed to this queue, and its wait must be over.
    pub unsafe fn remove(&mut self, place: &Place<G>) {
        // SAFETY: a place is only ever in another list while its waiter is claimed and not woken.
        unsafe { self.0.remove(place) };
    }

    /// Whether somebody other than `own` waits and has not been claimed. That can end at any time.
    #[inline]
    pub fn has_other_than(&self, own: Option<&Waiter<G>>) -> bool {
        let own = own.map_or(ptr::null(), ptr::from_ref);
        let is_other = |waiter: &Waiter<G>| !ptr::eq(waiter, own) && !waiter.is_claimed();
        self.0.iter().map(Booking::waiter).any(is_other)
    }

    #[inline(always)]
    fn claim_place<'a>(&mut self) -> Option<&'a Place<G>> {
        loop {
            // SAFETY: its waiter cannot leave before we unlock the queue, nor, once claimed,
            // before it is woken.
            let place = unsafe { self.0.pop_front()?.as_ref() };
            if place.waiter().claim() {
                return Some(place);
            }
        }
    }

    /// Claims the waiter that has waited longest.
    #[inline(always)]
    pub fn claim_first(&mut self) -> Option<Claim<G>> {
        self.claim_place().map(|place| place.to_claim())
    }

    /// Claims every waiter, to be woken once the queue is unlocked.
    pub fn claim_all(&mut self) -> impl Iterator<Item = Claim<G>> + use<G> {
        self.claim_within(&mut 0, |_| 0)
    }

    /// Claims waiters in order for as long as `budget` covers the `price` of each one's slot, and
    /// takes what they cost out of it. Wake them once the queue is unlocked.
    #[inline]
    pub fn claim_within(
        &mut self,
        budget: &mut usize,
        price: fn(*mut ()) -> usize,
    ) -> impl Iterator<Item = Claim<G>> + use<G> {
        let mut claimed = List::default();
        while let Some(left) =
            self.0.front().and_then(|first| budget.checked_sub(price(first.slot.get())))
            && let Some(place) = self.0.pop_front()
        {
            // SAFETY: as in `claim_place`.
            let place = unsafe { place.as_ref() };
            if place.waiter().claim() {
                *budget = left;
                // SAFETY: the place is ours until we wake its waiter, which is after it leaves.
                unsafe { claimed.push_back(place) };
            }
        }
        // SAFETY: as above.
        std::iter::from_fn(move || Some(unsafe { claimed.pop_front()?.as_ref() }.to_claim()))
    }
}
