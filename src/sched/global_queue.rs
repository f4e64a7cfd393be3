//! A queue without a bound, which any thread may use. The scheduler's holds what threads without a
//! processor made runnable. Each processor has one more, its *backlog*, for what overflows its ring.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::vec;

use crossbeam_queue::SegQueue;

use super::goroutine::Runnable;
use super::warm::warm_stacks;

/// An overflow stays together, so that it crosses the queue for the price of one goroutine.
enum Batch {
    One(Runnable),
    Many(vec::IntoIter<Runnable>),
}

#[derive(Default)]
pub struct GlobalQueue {
    batches: SegQueue<Batch>,
    /// How many goroutines are not the first of their batch. Relaxed: it is only for statistics.
    followers: AtomicUsize,
}

impl GlobalQueue {
    /// Half a ring: taking more would overflow straight back.
    const MOST_AT_ONCE: usize = super::processor::RING_CAPACITY / 2;

    pub fn push(&self, goroutine: Runnable) {
        self.batches.push(Batch::One(goroutine));
    }

    pub fn push_batch(&self, goroutines: Vec<Runnable>) {
        self.followers.fetch_add(goroutines.len() - 1, Relaxed);
        self.batches.push(Batch::Many(goroutines.into_iter()));
    }

    pub fn pop(&self) -> Option<Runnable> {
        match self.batches.pop()? {
            Batch::One(goroutine) => Some(goroutine),
            Batch::Many(mut goroutines) => {
                let first = goroutines.next();
                if goroutines.len() > 0 {
                    self.followers.fetch_sub(1, Relaxed);
                    self.batches.push(Batch::Many(goroutines));
                }
                first
            }
        }
    }

    /// Passes one processor's share of the queue to `take`, and returns how many that was.
    pub fn take_share(&self, processors: usize, mut take: impl FnMut(Runnable)) -> usize {
        let mut taken = 0;
        for _ in 0..=self.batches.len() / processors.max(1) {
            match self.batches.pop() {
                Some(Batch::One(goroutine)) => {
                    taken += 1;
                    take(goroutine);
                }
                Some(Batch::Many(goroutines)) => {
                    taken += goroutines.len();
                    self.followers.fetch_sub(goroutines.len() - 1, Relaxed);
                    // They have left the cache. Fetching all at once overlaps the waits for memory.
                    goroutines.as_slice().iter().for_each(Runnable::prefetch_record);
                    warm_stacks(goroutines.as_slice().iter());
                    goroutines.for_each(&mut take);
                }
                None => break,
            }
            if taken >= Self::MOST_AT_ONCE {
                break;
            }
        }
        taken
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.batches.is_empty()
    }

    pub fn len(&self) -> usize {
        self.batches.len() + self.followers.load(Relaxed)
    }

    /// At least this many goroutines wait.
    pub fn batches(&self) -> usize {
        self.batches.len()
    }
}
