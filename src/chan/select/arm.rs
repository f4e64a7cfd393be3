//! One operation of a select.

use std::cell::{Cell, UnsafeCell};
use std::mem::{self, ManuallyDrop};
use std::ptr::{self, NonNull};

use crate::chan::channel::{Channel, State};
use crate::chan::error::RecvError;
use crate::chan::permit::Permit;
use crate::chan::slot::{Call, Slot, Verdict};
use crate::sched::{Entered, Place, WaitQueue, Waiter};
use crate::sys::clock::Time;

/// What a select wants of an arm.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Goal {
    /// To be chosen, with a message or a permit.
    Completion,
    /// Only to know that it would not have to wait.
    Readiness,
}

pub enum Attempt {
    Reached,
    /// With the time at which it will be reached all by itself.
    NotUntil(Time),
}

/// An operation, whatever its type of message. It can be used for one select after another.
pub trait Operation {
    fn attempt(&self, goal: Goal, call: &mut Call) -> Attempt;

    /// Leaves `waiter` in the channel. Returns `false` instead if an attempt is worthwhile now, or
    /// will be before `deadline`.
    ///
    /// # Safety
    ///
    /// The arm and the waiter must stay where they are, and the arm be used for nothing else, until it
    /// has been withdrawn.
    unsafe fn enlist(
        &self,
        goal: Goal,
        entered: &mut Entered,
        waiter: &Waiter,
        deadline: Time,
    ) -> bool;

    /// Returns whether the arm was chosen meanwhile.
    ///
    /// # Safety
    ///
    /// It must be enlisted, with this goal, and the wait must be over.
    unsafe fn withdraw(&self, goal: Goal) -> bool;

    /// Identifies the channel, and says whether the arm sends.
    fn identity(&self) -> (*const (), bool);

    /// Gives back the permit or drops the message of an arm that was chosen.
    fn abandon(&self);
}

/// It has no destructor, so that its borrow of the channel ends with its last use. Once it has been
/// chosen, its outcome must be taken.
pub struct Arm<'a, T, const SENDS: bool> {
    pub(super) channel: &'a Channel<T>,
    entry: Entry<T>,
    /// Stands in for `entry` on the heap, while the arm is enlisted and its stack may be packed.
    deputy: Cell<Option<NonNull<Entry<T>>>>,
}

/// The channel's while the arm is enlisted.
struct Entry<T> {
    place: Place,
    slot: ManuallyDrop<UnsafeCell<Slot<T>>>,
}

impl<T> Entry<T> {
    #[inline(always)]
    fn new() -> Self {
        Self { place: Place::default(), slot: ManuallyDrop::new(UnsafeCell::new(Slot::new(None))) }
    }
}

impl<'a, T, const SENDS: bool> Arm<'a, T, SENDS> {
    #[inline(always)]
    pub(in crate::chan) fn on(channel: &'a Channel<T>) -> Self {
        Self { channel, entry: Entry::new(), deputy: Cell::new(None) }
    }

    #[cold]
    fn appoint_deputy(&self) -> &Entry<T> {
        let deputy = NonNull::from(Box::leak(Box::new(Entry::new())));
        self.deputy.set(Some(deputy));
        // SAFETY: it stays until the arm is withdrawn.
        unsafe { deputy.as_ref() }
    }

    /// Takes the deputy out of the channel, and what it was given into the arm's own slot.
    ///
    /// # Safety
    ///
    /// As for [`Operation::withdraw`], and `deputy` must have been taken from the arm.
    #[cold]
    unsafe fn dismiss(&self, deputy: NonNull<Entry<T>>, goal: Goal) -> bool {
        // SAFETY: passed on to the caller. The arm's own slot is empty, so nothing is leaked.
        unsafe {
            let Entry { place, slot } = deputy.as_ref();
            self.entry.slot.get().copy_from_nonoverlapping(slot.get(), 1);
            let is_chosen = self.leave_unless_chosen(place, goal);
            drop(Box::from_raw(deputy.as_ptr()));
            is_chosen
        }
    }

    /// # Safety
    ///
    /// As for [`Operation::withdraw`], and `place` must be the one that was enlisted.
    #[inline(always)]
    unsafe fn leave_unless_chosen(&self, place: &Place, goal: Goal) -> bool {
        // Whoever chose it took it out of the queue.
        let is_chosen = self.is_chosen();
        if !is_chosen {
            // SAFETY: passed on to the caller.
            unsafe { Self::queue(&mut self.channel.state.lock(), goal).remove(place) };
        }
        is_chosen
    }

    #[inline(always)]
    fn with_slot<R>(&self, access: impl FnOnce(&mut Slot<T>) -> R) -> R {
        // SAFETY: nothing calls this while the arm is enlisted, or from inside `access`.
        access(unsafe { &mut *self.entry.slot.get() })
    }

    /// Whether the select has chosen this arm.
    #[inline(always)]
    pub fn is_chosen(&self) -> bool {
        self.with_slot(|slot| {
            slot.message.is_some() || !matches!(slot.verdict, Verdict::None | Verdict::Retry)
        })
    }

    fn is_ready(state: &State<T>, own: Option<&Waiter>) -> bool {
        if SENDS { state.can_send(own) } else { state.can_receive(own) }
    }

    fn queue(state: &mut State<T>, goal: Goal) -> &mut WaitQueue {
        match goal {
            Goal::Readiness => &mut state.extras().observers,
            Goal::Completion if SENDS => &mut state.senders,
            Goal::Completion => &mut state.receivers,
        }
    }

    #[inline(always)]
    fn take_permit(&self) -> Permit<'a, T> {
        let verdict = self.with_slot(|slot| mem::take(&mut slot.verdict));
        // SAFETY: verdicts come only from this channel.
        unsafe { Permit::new(self.channel, verdict) }
    }
}

impl<T> Arm<'_, T, false> {
    /// What a chosen arm has received.
    #[inline(always)]
    pub fn received(&self) -> Result<T, RecvError> {
        self.with_slot(|slot| {
            slot.verdict = Verdict::None;
            slot.message.take().ok_or(RecvError)
        })
    }
}

impl<'a, T> Arm<'a, T, true> {
    /// What a chosen arm sends with.
    #[inline(always)]
    pub fn permit(&self) -> Permit<'a, T> {
        self.take_permit()
    }
}

impl<T, const SENDS: bool> Operation for Arm<'_, T, SENDS> {
    fn attempt(&self, goal: Goal, call: &mut Call) -> Attempt {
        if goal == Goal::Readiness {
            let state = self.channel.state.lock();
            if !Self::is_ready(&state, None) {
                return Attempt::NotUntil(state.next_tick());
            }
        } else if SENDS {
            match self.channel.state.lock().reserve() {
                Verdict::None => return Attempt::NotUntil(Time::NEVER),
                verdict => self.with_slot(|slot| slot.verdict = verdict),
            }
        } else {
            match self.channel.take(call) {
                // The slot is empty, so nothing is leaked.
                Ok(message) => mem::forget(self.with_slot(|slot| slot.message.replace(message))),
                Err(state) if state.is_closed => {
                    self.with_slot(|slot| slot.verdict = Verdict::Closed)
                }
                Err(state) => return Attempt::NotUntil(state.next_tick()),
            }
        }
        Attempt::Reached
    }

    unsafe fn enlist(
        &self,
        goal: Goal,
        entered: &mut Entered,
        waiter: &Waiter,
        deadline: Time,
    ) -> bool {
        let mut state = self.channel.state.lock();
        if Self::is_ready(&state, Some(waiter)) || state.next_tick() < deadline {
            return false;
        }
        match goal {
            Goal::Readiness => {}
            Goal::Completion if SENDS => state.announce_sender(entered),
            Goal::Completion => state.announce_receiver(entered),
        }
        let entry = if entered.may_be_packed() { self.appoint_deputy() } else { &self.entry };
        // SAFETY: passed on to the caller.
        unsafe {
            Self::queue(&mut state, goal).push(&entry.place, waiter, entry.slot.get().cast())
        };
        true
    }

    unsafe fn withdraw(&self, goal: Goal) -> bool {
        // SAFETY: passed on to the caller.
        unsafe {
            match self.deputy.take() {
                None => self.leave_unless_chosen(&self.entry.place, goal),
                Some(deputy) => self.dismiss(deputy, goal),
            }
        }
    }

    fn identity(&self) -> (*const (), bool) {
        (ptr::from_ref(self.channel).cast(), SENDS)
    }

    fn abandon(&self) {
        drop((self.take_permit(), self.with_slot(|slot| slot.message.take())));
    }
}
