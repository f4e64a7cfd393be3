//! An intrusive queue, whose nodes can leave from the middle in constant time.

use std::ops::Deref;
use std::ptr::NonNull;

use crate::sys::sync::Cell;

type Link<T> = Option<NonNull<Node<T>>>;

/// A value that can be in one [`List`] at a time. The list's lock guards its links.
pub struct Node<T> {
    /// `None` while in no list. The first node's is stale, which spares a pop from touching it.
    previous: Cell<Link<T>>,
    next: Cell<Link<T>>,
    value: T,
}

impl<T> Node<T> {
    #[inline]
    pub fn new(value: T) -> Self {
        Self { previous: Cell::new(None), next: Cell::new(None), value }
    }
}

impl<T> Deref for Node<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.value
    }
}

/// Nodes in order of arrival. It does not own them.
pub struct List<T> {
    first: Link<T>,
    last: Link<T>,
}

// SAFETY: `push_back` makes its caller answer for sharing the nodes.
unsafe impl<T> Send for List<T> {}

impl<T> Default for List<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> List<T> {
    pub const fn new() -> Self {
        Self { first: None, last: None }
    }

    #[inline]
    pub fn front(&self) -> Option<&T> {
        self.first.map(|first| &self.member(first).value)
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        let next = |node: &NonNull<Node<T>>| self.member(*node).next.get();
        std::iter::successors(self.first, next).map(|node| &self.member(node).value)
    }

    /// # Safety
    ///
    /// `node` must be in no list, must stay where it is until it has left this one, and must be
    /// safe to use from any thread that can reach the list.
    #[inline]
    pub unsafe fn push_back(&mut self, node: &Node<T>) {
        let pointer = Some(NonNull::from(node));
        node.previous.set(self.last.or(pointer));
        node.next.set(None);
        match self.last {
            Some(last) => self.member(last).next.set(pointer),
            None => self.first = pointer,
        }
        self.last = pointer;
    }

    /// # Safety
    ///
    /// As for [`push_back`](Self::push_back).
    pub unsafe fn push_front(&mut self, node: &Node<T>) {
        let pointer = Some(NonNull::from(node));
        node.previous.set(pointer);
        node.next.set(self.first);
        match self.first {
            Some(first) => self.member(first).previous.set(pointer),
            None => self.last = pointer,
        }
        self.first = pointer;
    }

    #[inline]
    pub fn pop_front(&mut self) -> Option<NonNull<Node<T>>> {
        let first = self.first?;
        self.member(first).previous.set(None);
        self.first = self.member(first).next.get();
        if self.first.is_none() {
            self.last = None;
        }
        Some(first)
    }

    pub fn pop_back(&mut self) -> Option<NonNull<Node<T>>> {
        let last = self.last?;
        // SAFETY: the node is in this list, and so alive.
        unsafe { self.remove(last.as_ref()) };
        Some(last)
    }

    /// Takes `node` out, and returns whether it was still in.
    ///
    /// # Safety
    ///
    /// `node` must be in this list or in none.
    pub unsafe fn remove(&mut self, node: &Node<T>) -> bool {
        if self.first == Some(NonNull::from(node)) {
            return self.pop_front().is_some();
        }
        let Some(previous) = node.previous.replace(None) else {
            return false;
        };
        let next = node.next.get();
        self.member(previous).next.set(next);
        match next {
            Some(next) => self.member(next).previous.set(Some(previous)),
            None => self.last = Some(previous),
        }
        true
    }

    #[inline]
    fn member(&self, node: NonNull<Node<T>>) -> &Node<T> {
        // SAFETY: only called for nodes of this list, which `push_back`'s caller keeps alive.
        unsafe { node.as_ref() }
    }
}
