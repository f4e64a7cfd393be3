//! A select over a list that is built at run time.

use std::ops::Deref;
use std::rc::Rc;
use std::time::{Duration, Instant};
use std::{fmt, ptr, thread};

use super::arm::{Arm, Goal, Operation};
use super::choose::{Order, choose};
use crate::chan::channel::Channel;
use crate::chan::{
    ReadyTimeoutError, Receiver, RecvError, SelectTimeoutError, SendError, Sender, TryReadyError,
    TrySelectError,
};
use crate::sched::clock;
use crate::sys::clock::Time;

/// Waits for one of a list of channel operations, where [`select!`](crate::select) needs to know them
/// in advance.
///
/// [`select`](Self::select) chooses an operation, which the caller must then complete.
/// [`ready`](Self::ready) only says which one would not have to wait. The list can be used again and
/// again, and that allocates nothing.
///
/// ```
/// use goro::chan::{self, Select};
///
/// let inputs: Vec<_> = (1..=4)
///     .map(|number| {
///         let (sender, receiver) = chan::bounded(0);
///         goro::go!(move || sender.send(number));
///         receiver
///     })
///     .collect();
///
/// let mut select = Select::new();
/// for input in &inputs {
///     select.recv(input);
/// }
/// let mut sum = 0;
/// while !select.is_empty() {
///     let operation = select.select();
///     let index = operation.index();
///     match operation.recv(&inputs[index]) {
///         Ok(number) => sum += number,
///         Err(_) => select.remove(index),
///     }
/// }
/// assert_eq!(sum, 10);
/// ```
pub struct Select<'a> {
    entries: Vec<Entry<'a>>,
    next_index: usize,
    order: Order,
    /// A position in `entries`.
    last_chosen: Option<usize>,
}

struct Entry<'a> {
    index: usize,
    /// Shared with a [`SelectedOperation`] from when it is chosen until it is completed.
    arm: Rc<dyn Renewable<'a> + 'a>,
}

trait Renewable<'a>: Operation {
    /// A new arm for the same operation.
    fn renew(&self) -> Rc<dyn Renewable<'a> + 'a>;
}

impl<'a, T, const SENDS: bool> Renewable<'a> for Arm<'a, T, SENDS> {
    fn renew(&self) -> Rc<dyn Renewable<'a> + 'a> {
        Rc::new(Self::on(self.channel))
    }
}

impl<'a> Deref for Entry<'a> {
    type Target = dyn Operation + 'a;

    #[inline]
    fn deref(&self) -> &Self::Target {
        &*self.arm
    }
}

impl<'a> Select<'a> {
    /// An empty list. Among operations that are ready, each is as likely as the others.
    pub fn new() -> Self {
        Self { entries: Vec::new(), next_index: 0, order: Order::Fair, last_chosen: None }
    }

    /// An empty list. Among operations that are ready, the one that was added first wins.
    pub fn new_biased() -> Self {
        Self { order: Order::Biased, ..Self::new() }
    }

    /// Adds a send, and returns its index. Indices count up from 0.
    pub fn send<T>(&mut self, sender: &'a Sender<T>) -> usize {
        self.add(Rc::new(Arm::<T, true>::on(&sender.0)))
    }

    /// Adds a receive, and returns its index. Indices count up from 0.
    pub fn recv<T>(&mut self, receiver: &'a Receiver<T>) -> usize {
        self.add(Rc::new(Arm::<T, false>::on(&receiver.0)))
    }

    fn add(&mut self, arm: Rc<dyn Renewable<'a> + 'a>) -> usize {
        self.entries.push(Entry { index: self.next_index, arm });
        self.next_index += 1;
        self.next_index - 1
    }

    /// Removes an operation. The others keep their indices.
    ///
    /// # Panics
    ///
    /// If the list has no operation with this index.
    #[track_caller]
    pub fn remove(&mut self, index: usize) {
        let Some(position) = self.entries.iter().position(|entry| entry.index == index) else {
            panic!("the select has no operation with index {index}");
        };
        self.retire_chosen();
        self.entries.remove(position);
    }

    /// How many operations the list has.
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Whether the list has no operation.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Waits until an operation can go on or its channel is disconnected, and chooses it.
    ///
    /// # Panics
    ///
    /// If the list is empty.
    #[track_caller]
    pub fn select(&mut self) -> SelectedOperation<'a> {
        self.select_until(self.for_ever()).expect("a wait without a deadline has a result")
    }

    /// As [`select`](Self::select), if that takes no waiting.
    ///
    /// # Errors
    ///
    /// Fails if no operation is ready.
    #[track_caller]
    pub fn try_select(&mut self) -> Result<SelectedOperation<'a>, TrySelectError> {
        self.select_until(None).ok_or(TrySelectError)
    }

    /// As [`select`](Self::select), waiting at most `timeout`.
    ///
    /// # Errors
    ///
    /// Fails if the time runs out.
    #[track_caller]
    pub fn select_timeout(
        &mut self,
        timeout: Duration,
    ) -> Result<SelectedOperation<'a>, SelectTimeoutError> {
        self.select_until(Some(clock::after(timeout))).ok_or(SelectTimeoutError)
    }

    /// As [`select`](Self::select), waiting at most until `deadline`.
    ///
    /// # Errors
    ///
    /// Fails if the time runs out.
    #[track_caller]
    pub fn select_deadline(
        &mut self,
        deadline: Instant,
    ) -> Result<SelectedOperation<'a>, SelectTimeoutError> {
        self.select_until(Some(clock::at(deadline))).ok_or(SelectTimeoutError)
    }

    /// Waits until an operation is ready, and returns its index. Nothing is set aside for the caller,
    /// so follow it with `try_send` or `try_recv`, and be ready for those to fail.
    ///
    /// # Panics
    ///
    /// If the list is empty.
    ///
    /// ```
    /// let (sender, receiver) = goro::chan::bounded(1);
    /// let mut select = goro::chan::Select::new();
    /// let (send, recv) = (select.send(&sender), select.recv(&receiver));
    /// assert_eq!(select.ready(), send);
    /// sender.try_send(()).unwrap();
    /// assert_eq!(select.ready(), recv);
    /// ```
    #[track_caller]
    pub fn ready(&mut self) -> usize {
        self.ready_until(self.for_ever()).expect("a wait without a deadline has a result")
    }

    /// As [`ready`](Self::ready), if that takes no waiting.
    ///
    /// # Errors
    ///
    /// Fails if no operation is ready.
    #[track_caller]
    pub fn try_ready(&mut self) -> Result<usize, TryReadyError> {
        self.ready_until(None).ok_or(TryReadyError)
    }

    /// As [`ready`](Self::ready), waiting at most `timeout`.
    ///
    /// # Errors
    ///
    /// Fails if the time runs out.
    #[track_caller]
    pub fn ready_timeout(&mut self, timeout: Duration) -> Result<usize, ReadyTimeoutError> {
        self.ready_until(Some(clock::after(timeout))).ok_or(ReadyTimeoutError)
    }

    /// As [`ready`](Self::ready), waiting at most until `deadline`.
    ///
    /// # Errors
    ///
    /// Fails if the time runs out.
    #[track_caller]
    pub fn ready_deadline(&mut self, deadline: Instant) -> Result<usize, ReadyTimeoutError> {
        self.ready_until(Some(clock::at(deadline))).ok_or(ReadyTimeoutError)
    }

    #[track_caller]
    fn for_ever(&self) -> Option<Time> {
        assert!(!self.is_empty(), "a select with no operations would wait for ever");
        Some(Time::NEVER)
    }

    #[track_caller]
    fn select_until(&mut self, deadline: Option<Time>) -> Option<SelectedOperation<'a>> {
        self.last_chosen = self.choose(Goal::Completion, deadline);
        let Entry { index, arm } = &self.entries[self.last_chosen?];
        Some(SelectedOperation { index: *index, arm: Some(Rc::clone(arm)) })
    }

    #[track_caller]
    fn ready_until(&mut self, deadline: Option<Time>) -> Option<usize> {
        self.choose(Goal::Readiness, deadline).map(|position| self.entries[position].index)
    }

    #[track_caller]
    fn choose(&mut self, goal: Goal, deadline: Option<Time>) -> Option<usize> {
        self.retire_chosen();
        choose(&mut self.entries, self.order, goal, deadline)
    }

    /// Replaces the arm that was chosen last, if its operation has yet to be completed.
    fn retire_chosen(&mut self) {
        let Some(position) = self.last_chosen.take() else { return };
        let arm = &mut self.entries[position].arm;
        if Rc::strong_count(arm) > 1 {
            *arm = arm.renew();
        }
    }
}

impl Default for Select<'_> {
    fn default() -> Self {
        Self::new()
    }
}

impl Clone for Select<'_> {
    fn clone(&self) -> Self {
        let entries = self.entries.iter().map(|entry| Entry { arm: entry.arm.renew(), ..*entry });
        Self { entries: entries.collect(), last_chosen: None, ..*self }
    }
}

impl fmt::Debug for Select<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Select").field("len", &self.len()).finish_non_exhaustive()
    }
}

/// The operation that a [`Select`] has chosen. Complete it soon: a receiver may be waiting for it.
///
/// # Panics
///
/// If it is dropped instead.
#[must_use = "a selected operation must be completed"]
pub struct SelectedOperation<'a> {
    index: usize,
    /// `None` once it is being completed.
    arm: Option<Rc<dyn Renewable<'a> + 'a>>,
}

impl SelectedOperation<'_> {
    /// The index that the operation was given when it was added.
    pub fn index(&self) -> usize {
        self.index
    }

    /// Completes a send.
    ///
    /// # Errors
    ///
    /// Gives the message back if the channel is disconnected.
    ///
    /// # Panics
    ///
    /// If the operation is not a send to this channel.
    #[track_caller]
    pub fn send<T>(self, sender: &Sender<T>, message: T) -> Result<(), SendError<T>> {
        self.complete(&sender.0, |arm: &Arm<'_, T, true>| arm.permit().send(message))
    }

    /// Completes a receive.
    ///
    /// # Errors
    ///
    /// Fails if the channel is empty and disconnected.
    ///
    /// # Panics
    ///
    /// If the operation is not a receive from this channel.
    #[track_caller]
    pub fn recv<T>(self, receiver: &Receiver<T>) -> Result<T, RecvError> {
        self.complete(&receiver.0, |arm: &Arm<'_, T, false>| arm.received())
    }

    #[track_caller]
    fn complete<T, const SENDS: bool, R>(
        mut self,
        channel: &Channel<T>,
        finish: impl FnOnce(&Arm<'_, T, SENDS>) -> R,
    ) -> R {
        let identity = (ptr::from_ref(channel).cast(), SENDS);
        let Some(arm) = self.arm.take_if(|arm| arm.identity() == identity) else {
            panic!("this is not the operation that was selected");
        };
        // SAFETY: two live channels at one address are one, and so have one type of message, in
        // which they are invariant. The direction is the same too.
        finish(unsafe { &*Rc::as_ptr(&arm).cast() })
    }
}

impl Drop for SelectedOperation<'_> {
    fn drop(&mut self) {
        if let Some(arm) = &self.arm {
            arm.abandon();
            assert!(
                thread::panicking(),
                "a selected operation was dropped without being completed"
            );
        }
    }
}

impl fmt::Debug for SelectedOperation<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("SelectedOperation").field(&self.index).finish()
    }
}
