//! Deadlines in order. A timer holds a token and knows nothing of goroutines.

mod queue;

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use queue::Queue;
pub use queue::TimerKey;

use crate::base::spin::SpinLock;
use crate::sys::clock::Time;

/// One processor's timers. Any thread may cancel or fire them.
pub struct Timers<T> {
    /// When to fire next, to read without the lock: at the first deadline, or a little later if a
    /// crowd of them can then fire together. Relaxed: a reader that must not miss it, a machine
    /// going to sleep, has synchronised with the writer through the idle list.
    earliest: AtomicU64,
    queue: SpinLock<Queue<T>>,
}

impl<T> Default for Timers<T> {
    fn default() -> Self {
        Self { earliest: AtomicU64::new(Time::NEVER.0), queue: SpinLock::new(Queue::default()) }
    }
}

impl<T> Timers<T> {
    #[inline]
    pub fn earliest(&self) -> Time {
        Time(self.earliest.load(Relaxed))
    }

    #[inline]
    pub fn insert(&self, deadline: Time, token: T) -> TimerKey {
        let mut queue = self.queue.lock();
        if deadline < self.earliest() {
            self.earliest.store(deadline.0, Relaxed);
        }
        queue.insert(deadline, token)
    }

    /// Removes a timer unless it has fired. Afterwards nobody is using its token.
    pub fn cancel(&self, key: TimerKey) -> Option<T> {
        let mut queue = self.queue.lock();
        let token = queue.remove(key)?;
        self.earliest.store(queue.earliest().max(self.earliest()).0, Relaxed);
        Some(token)
    }

    /// Removes the first timers that are due at `now`, up to `BATCH` of them, and passes their tokens
    /// to `fire` under the lock, so that they cannot be cancelled meanwhile.
    ///
    /// `foresee` sees them all first, so that it can have their cache misses overlap.
    pub fn fire<const BATCH: usize>(&self, now: Time, foresee: impl Fn(&T), fire: impl FnMut(T)) {
        if self.earliest() > now {
            return;
        }
        let mut queue = self.queue.lock();
        let mut due = [const { None }; BATCH];
        let mut places = due.iter_mut();
        queue.pop_due(now, BATCH, |token| {
            foresee(places.next().expect("there is one for each").insert(token))
        });
        let next = Some(queue.earliest()).filter(|&next| next <= now);
        self.earliest.store(next.unwrap_or_else(|| queue.next_look()).0, Relaxed);
        due.iter_mut().map_while(Option::take).for_each(fire);
    }
}
