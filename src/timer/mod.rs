//! Deadlines in order. A timer holds a token and knows nothing of goroutines.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::base::spin::SpinLock;
use crate::sys::clock::Time;

/// Names a timer, to cancel it. Never reused by its queue.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct TimerKey {
    deadline: Time,
    serial: u64,
}

/// One processor's timers. Any thread may cancel or fire them.
pub struct Timers<T> {
    /// A copy of the first deadline, to read without the lock. Relaxed: a reader that must not
    /// miss it, a machine going to sleep, has synchronised with the writer through the idle list.
    earliest: AtomicU64,
    queue: SpinLock<Queue<T>>,
}

struct Queue<T> {
    tokens: BTreeMap<TimerKey, T>,
    serial: u64,
}

impl<T> Default for Timers<T> {
    fn default() -> Self {
        Self {
            earliest: AtomicU64::new(Time::NEVER.0),
            queue: SpinLock::new(Queue { tokens: BTreeMap::new(), serial: 0 }),
        }
    }
}

impl<T> Timers<T> {
    #[inline]
    pub fn earliest(&self) -> Time {
        Time(self.earliest.load(Relaxed))
    }

    pub fn insert(&self, deadline: Time, token: T) -> TimerKey {
        let mut queue = self.queue.lock();
        queue.serial += 1;
        let key = TimerKey { deadline, serial: queue.serial };
        queue.tokens.insert(key, token);
        if deadline < self.earliest() {
            self.earliest.store(deadline.0, Relaxed);
        }
        key
    }

    /// Removes a timer unless it has fired. Afterwards nobody is using its token.
    pub fn cancel(&self, key: TimerKey) -> Option<T> {
        let mut queue = self.queue.lock();
        let token = queue.tokens.remove(&key);
        self.publish_earliest(&queue);
        token
    }

    /// Removes the first timer if it is due at `now`, and passes its token to `fire` under the
    /// lock, so that it cannot be cancelled meanwhile.
    pub fn fire_next<R>(&self, now: Time, fire: impl FnOnce(T) -> R) -> Option<R> {
        if self.earliest() > now {
            return None;
        }
        let mut queue = self.queue.lock();
        let token =
            queue.tokens.first_entry().filter(|first| first.key().deadline <= now)?.remove();
        self.publish_earliest(&queue);
        Some(fire(token))
    }

    fn publish_earliest(&self, queue: &Queue<T>) {
        let first = queue.tokens.first_key_value().map_or(Time::NEVER, |(key, _)| key.deadline);
        self.earliest.store(first.0, Relaxed);
    }
}
