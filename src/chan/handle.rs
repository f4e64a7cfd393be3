//! Counting a channel's senders and receivers, with at most one atomic operation per clone or drop.

use std::ops::Deref;
use std::process;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicUsize};

use super::channel::Channel;

pub const SENDING: usize = 0;
pub const RECEIVING: usize = 1;

struct Counted<T> {
    channel: Channel<T>,
    handles: [AtomicUsize; 2],
    has_one_side_left: AtomicBool,
}

/// A share in one side of a channel. The last of either side closes it, and the last of all frees it.
pub struct Handle<T, const SIDE: usize>(NonNull<Counted<T>>);

// SAFETY: a channel only ever moves its messages between threads, under its lock.
unsafe impl<T: Send, const SIDE: usize> Send for Handle<T, SIDE> {}
// SAFETY: as above.
unsafe impl<T: Send, const SIDE: usize> Sync for Handle<T, SIDE> {}

pub fn pair<T>(capacity: usize) -> (Handle<T, SENDING>, Handle<T, RECEIVING>) {
    let counted = allocate(capacity, 1);
    (Handle(counted), Handle(counted))
}

/// A channel that has no sender, and yet is open.
pub fn lone_receiver<T>(capacity: usize) -> Handle<T, RECEIVING> {
    Handle(allocate(capacity, 0))
}

fn allocate<T>(capacity: usize, senders: usize) -> NonNull<Counted<T>> {
    NonNull::from(Box::leak(Box::new(Counted {
        channel: Channel::new(capacity),
        handles: [AtomicUsize::new(senders), AtomicUsize::new(1)],
        has_one_side_left: AtomicBool::new(senders == 0),
    })))
}

impl<T, const SIDE: usize> Handle<T, SIDE> {
    #[inline(always)]
    fn counted(&self) -> &Counted<T> {
        // SAFETY: it is freed only after every handle is gone.
        unsafe { self.0.as_ref() }
    }

    #[cold]
    fn leave_last(&mut self) {
        // Nobody can receive these any more. Dropped last, since that may panic.
        let _undelivered;
        // Acquire and AcqRel pair with the other side's exchange, which follows all of its uses.
        if !self.counted().has_one_side_left.load(Acquire) {
            self.close();
            _undelivered = (SIDE == RECEIVING).then(|| self.take_buffer());
            if !self.counted().has_one_side_left.swap(true, AcqRel) {
                return;
            }
        }
        // SAFETY: both sides are gone, and `allocate` made the box.
        drop(unsafe { Box::from_raw(self.0.as_ptr()) });
    }
}

impl<T, const SIDE: usize> Deref for Handle<T, SIDE> {
    type Target = Channel<T>;

    #[inline(always)]
    fn deref(&self) -> &Channel<T> {
        &self.counted().channel
    }
}

impl<T, const SIDE: usize> Clone for Handle<T, SIDE> {
    #[inline]
    fn clone(&self) -> Self {
        // Relaxed: this handle keeps the channel alive meanwhile. Only leaks could overflow it.
        if self.counted().handles[SIDE].fetch_add(1, Relaxed) > isize::MAX as usize {
            process::abort();
        }
        Self(self.0)
    }
}

impl<T, const SIDE: usize> Drop for Handle<T, SIDE> {
    #[inline]
    fn drop(&mut self) {
        // Acquire and AcqRel pair with the other drops: the last one comes after every use of this
        // side. Nobody can be cloning the only handle.
        let handles = &self.counted().handles[SIDE];
        if handles.load(Acquire) == 1 || handles.fetch_sub(1, AcqRel) == 1 {
            self.leave_last();
        }
    }
}
