//! The tree along which contexts end.
//!
//! A node owns its parents. A parent only lists its children, which leave the list when they are
//! freed, so it keeps none alive. No walk over the tree recurses, and none holds two locks.
//!
//! A deadline needs no timer and is not passed down when it comes: each node knows the earliest
//! one that applies to it, waits carry that in their [`Limit`], and [`Node::err`] reads the clock.

use std::ops::Deref;
use std::process;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicUsize};
use std::time::Instant;

use super::done::Done;
use super::error::{Cause, Error};
use crate::base::list::{self, List};
use crate::base::spin::SpinLock;
use crate::chan::Receiver;
use crate::sched::{Cancellation, Limit, clock, enter};
use crate::sys::clock::Time;

const LIVE: u8 = 0;
const CANCELED: u8 = 1;
const EXPIRED: u8 = 2;

/// How far up [`Node::is_seen_to_end_with`] looks.
const SIGHT: usize = 16;

#[derive(Clone)]
pub struct Deadline {
    pub time: Time,
    /// The same, as users see it.
    pub instant: Option<Instant>,
    pub cause: Option<Cause>,
}

impl Deadline {
    pub const NEVER: Self = Self { time: Time::NEVER, instant: None, cause: None };
}

pub struct Node {
    references: AtomicUsize,
    /// Set once, under the lock. Release pairs with the Acquire in `recorded_error`.
    status: AtomicU8,
    /// Whether anything but the deadline can end it.
    is_cancellable: bool,
    pub deadline: Deadline,
    /// Thrown last, once the status is set and the channel is closed.
    cancellation: Cancellation,
    done: Done,
    state: SpinLock<State>,
    parent: Option<Edge>,
    /// Where two unrelated contexts apply at once.
    other_parent: Option<Box<Edge>>,
}

#[derive(Default)]
struct State {
    children: List<NonNull<Node>>,
    /// What it was cancelled with.
    cause: Option<Cause>,
}

struct Edge {
    parent: NodeRef,
    /// The child's entry in the parent's list. It belongs to the parent's lock.
    entry: list::Node<NonNull<Node>>,
}

/// A counted reference. Not an `Arc`, whose weak count would double the atomic operations.
pub struct NodeRef(NonNull<Node>);

// SAFETY: what changes in a node is atomic or belongs to a lock, and causes are `Send` and `Sync`.
unsafe impl Send for NodeRef {}
// SAFETY: as above.
unsafe impl Sync for NodeRef {}

impl NodeRef {
    /// A node that ends at `deadline`, which must be before its parent's.
    pub fn with_deadline(parent: Option<&Self>, deadline: Deadline) -> Self {
        let is_cancellable = parent.is_some_and(|parent| parent.is_cancellable);
        let [node] = Self::create([parent, None], deadline, is_cancellable);
        node
    }

    /// Two references to a node that may be cancelled.
    #[inline]
    pub fn cancellable(parent: Option<&Self>) -> [Self; 2] {
        let deadline = parent.map_or(Deadline::NEVER, |parent| parent.deadline.clone());
        Self::create([parent, None], deadline, true)
    }

    /// A node that ends when either does.
    pub fn under_both(first: &Self, second: &Self) -> Self {
        let sooner = if first.deadline.time <= second.deadline.time { first } else { second };
        let is_cancellable = first.is_cancellable || second.is_cancellable;
        let [node] =
            Self::create([Some(first), Some(second)], sooner.deadline.clone(), is_cancellable);
        node
    }

    #[inline]
    fn create<const COUNT: usize>(
        parents: [Option<&Self>; 2],
        deadline: Deadline,
        is_cancellable: bool,
    ) -> [Self; COUNT] {
        let memory = Box::leak(Box::<Node>::new_uninit());
        let pointer = NonNull::from(memory).cast::<Node>();
        // A parent that only has a deadline has nothing more to tell.
        let edge = |parent: Option<&Self>| {
            let parent = parent.filter(|parent| parent.is_cancellable)?.clone();
            Some(Edge { parent, entry: list::Node::new(pointer) })
        };
        let node = Node {
            references: AtomicUsize::new(COUNT),
            status: AtomicU8::new(LIVE),
            is_cancellable,
            deadline,
            cancellation: Cancellation::default(),
            done: Done::default(),
            state: SpinLock::default(),
            parent: edge(parents[0]),
            other_parent: edge(parents[1]).map(Box::new),
        };
        // SAFETY: the memory was allocated for it just now.
        let node = unsafe {
            pointer.write(node);
            pointer.as_ref()
        };
        node.edges().for_each(|edge| node.attach(edge));
        [(); COUNT].map(|()| Self(pointer))
    }

    /// A new reference, unless the node is about to be freed.
    ///
    /// # Safety
    ///
    /// The node must have been found in a list whose lock the caller still holds.
    unsafe fn revive(node: NonNull<Node>) -> Option<Self> {
        // SAFETY: it takes that lock before it is freed.
        let references = &unsafe { node.as_ref() }.references;
        // Relaxed: the lock has published the node.
        references.fetch_update(Relaxed, Relaxed, |count| (count > 0).then(|| count + 1)).ok()?;
        Some(Self(node))
    }

    /// Gives up a reference, and returns the node if that was the last.
    #[inline]
    fn release(self) -> Option<NonNull<Node>> {
        let this = std::mem::ManuallyDrop::new(self);
        this.count_down().then_some(this.0)
    }

    #[inline]
    fn count_down(&self) -> bool {
        // AcqRel pairs with the other calls: the last one comes after every use.
        self.references.fetch_sub(1, AcqRel) == 1
    }
}

impl Deref for NodeRef {
    type Target = Node;

    #[inline]
    fn deref(&self) -> &Node {
        // SAFETY: it is freed only after every reference is gone.
        unsafe { self.0.as_ref() }
    }
}

impl Clone for NodeRef {
    #[inline]
    fn clone(&self) -> Self {
        // Relaxed: this reference keeps the node alive meanwhile. Only leaks could overflow it.
        if self.references.fetch_add(1, Relaxed) > isize::MAX as usize {
            process::abort();
        }
        Self(self.0)
    }
}

impl Drop for NodeRef {
    #[inline]
    fn drop(&mut self) {
        if self.count_down() {
            // SAFETY: that was the last reference.
            unsafe { free(self.0) };
        }
    }
}

/// Frees a node, and the ancestors that only it kept alive.
///
/// # Safety
///
/// Its last reference must have been given up by the caller.
unsafe fn free(node: NonNull<Node>) {
    let (mut next, mut others) = (Some(node), Vec::new());
    while let Some(node) = next.or_else(|| others.pop()) {
        // SAFETY: it is still allocated, and out of its parents' lists nobody can find it.
        let mut node = unsafe {
            node.as_ref().edges().for_each(Edge::detach);
            Box::from_raw(node.as_ptr())
        };
        next = node.parent.take().and_then(|edge| edge.parent.release());
        others.extend(node.other_parent.take().and_then(|edge| edge.parent.release()));
    }
}

impl Edge {
    fn detach(&self) {
        let _entered = enter();
        // SAFETY: the entry has been in no other list.
        unsafe { self.parent.state.lock().children.remove(&self.entry) };
    }
}

impl Node {
    #[inline]
    fn edges(&self) -> impl Iterator<Item = &Edge> {
        self.parent.iter().chain(self.other_parent.as_deref())
    }

    /// Joins a parent's list, or ends if that has been cancelled.
    fn attach(&self, edge: &Edge) {
        let entered = enter();
        let mut parent = edge.parent.state.lock();
        // A parent that has expired will not be cancelled, and has given us its deadline.
        if edge.parent.recorded_error() != Some(Error::Canceled) {
            // SAFETY: the entry is new, and `free` removes it.
            return unsafe { parent.children.push_back(&edge.entry) };
        }
        let cause = parent.cause.clone();
        drop((parent, entered));
        self.end_alone(CANCELED, cause.as_ref(), &mut Vec::new());
    }

    /// Whether this node is sure to end when `ancestor` does. A distant one may be missed.
    pub fn is_seen_to_end_with(&self, ancestor: &Self) -> bool {
        let line = std::iter::successors(Some(self), |node| Some(&*node.parent.as_ref()?.parent));
        line.take(SIGHT).any(|node| ptr::eq(node, ancestor))
            || (!ancestor.is_cancellable && self.deadline.time <= ancestor.deadline.time)
    }

    #[inline]
    pub fn limit(&self) -> Limit<'_> {
        let cancellation = self.is_cancellable.then_some(&self.cancellation);
        Limit { deadline: self.deadline.time, cancellation }
    }

    #[inline]
    fn recorded_error(&self) -> Option<Error> {
        match self.status.load(Acquire) {
            LIVE => None,
            CANCELED => Some(Error::Canceled),
            _ => Some(Error::DeadlineExceeded),
        }
    }

    /// Once this is `Some` it stays the same, and the channel is closed.
    #[inline]
    pub fn err(&self) -> Option<Error> {
        if self.recorded_error().is_none() && !clock::has_passed(self.deadline.time) {
            return None;
        }
        if !self.cancellation.is_cancelled() {
            // The deadline has passed, or whoever has ended it is still at work.
            self.cancel(None);
        }
        self.recorded_error()
    }

    pub fn cause(&self) -> Option<Cause> {
        match self.err()? {
            Error::DeadlineExceeded => self.deadline.cause.clone(),
            Error::Canceled => {
                let _entered = enter();
                self.state.lock().cause.clone()
            }
        }
    }

    #[inline]
    pub fn done(&self) -> &Receiver<()> {
        self.done.get().unwrap_or_else(|| self.open_done())
    }

    #[cold]
    fn open_done(&self) -> &Receiver<()> {
        if self.err().is_none() {
            let mut channel = Some(Done::open(self.deadline.time));
            let _entered = enter();
            let _state = self.state.lock();
            if self.recorded_error().is_none() {
                self.done.set_once(&mut channel);
            }
        }
        self.done.get().unwrap_or_else(Done::closed)
    }

    /// Ends this node and its descendants. Those whose deadline has passed count as expired.
    pub fn cancel(&self, cause: Option<&Cause>) {
        let mut now = None;
        let mut end = |node: &Self, pending: &mut Vec<NodeRef>| {
            let deadline = node.deadline.time;
            let has_expired =
                deadline != Time::NEVER && deadline <= *now.get_or_insert_with(clock::now);
            node.end_alone(if has_expired { EXPIRED } else { CANCELED }, cause, pending);
        };
        let mut pending = Vec::new();
        end(self, &mut pending);
        while let Some(node) = pending.pop() {
            end(&node, &mut pending);
        }
    }

    /// Ends this node, unless it has ended, and leaves its children to the caller.
    #[inline]
    fn end_alone(&self, status: u8, cause: Option<&Cause>, children: &mut Vec<NodeRef>) {
        if self.cancellation.is_cancelled() {
            return;
        }
        let entered = enter();
        let mut state = self.state.lock();
        if self.recorded_error().is_none() {
            state.cause = cause.cloned();
            self.status.store(status, Release);
            while let Some(entry) = state.children.pop_back() {
                // SAFETY: a child takes our lock before it frees its entry.
                children.extend(unsafe { NodeRef::revive(**entry.as_ref()) });
            }
        }
        drop((state, entered));
        self.done.close();
        self.cancellation.cancel();
    }
}
