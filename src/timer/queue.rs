//! A priority queue that stays in the cache with a million timers in it.
//!
//! Time is cut into short spans, each with a small heap. A new timer is nearly always the last of its
//! span, and only the first span is ever taken from.
//!
//! Removing a timer leaves a stale entry in its heap. Those go when they come to the front, or all at
//! once when they outnumber the others.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::mem;

use slab::Slab;

use crate::sys::clock::Time;

/// A span is about a quarter of a millisecond.
const SPAN_BITS: u32 = 18;
/// So many stale entries, or so much unused room, are not worth tidying up.
const SLACK: usize = 1024;
/// A span with this many timers is crowded: waking for each would keep a core busy.
const CROWD: usize = 16;

/// Names a timer, to remove it. Never reused by its queue.
#[derive(Clone, Copy)]
pub struct TimerKey {
    index: usize,
    serial: u64,
}

/// A deadline, and where the timer's token is. It is stale unless a token there has this deadline.
///
/// A stale entry can come to match a new timer, which then has two. That does no harm: either fires
/// it at the right time, and the other is stale again.
///
/// It is one word, the deadline's place in its span above the index, which compares without a branch.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Entry(Reverse<u64>);

impl Entry {
    const INDEX_BITS: u32 = u64::BITS - SPAN_BITS;

    fn new(deadline: Time, index: usize) -> Self {
        Self(Reverse(deadline.0 << Self::INDEX_BITS | index as u64))
    }

    fn unpack(self, span: u64) -> (Time, usize) {
        let Self(Reverse(bits)) = self;
        let index = bits & ((1 << Self::INDEX_BITS) - 1);
        (Time(span << SPAN_BITS | bits >> Self::INDEX_BITS), index as usize)
    }
}

struct Timer<T> {
    deadline: Time,
    serial: u64,
    token: T,
}

struct Span {
    heap: BinaryHeap<Entry>,
    /// The latest deadline that it has been given.
    last: Time,
}

pub struct Queue<T> {
    /// In no span yet, because a timeout is often removed before another is set. Never stale.
    newest: Option<(Time, usize)>,
    /// No heap is empty.
    spans: BTreeMap<u64, Span>,
    entry_count: usize,
    last_opened: u64,
    /// An empty heap, so that a lone timer allocates nothing.
    spare: BinaryHeap<Entry>,
    timers: Slab<Timer<T>>,
    last_serial: u64,
}

impl<T> Default for Queue<T> {
    fn default() -> Self {
        let (spans, spare, timers) = Default::default();
        Self { newest: None, spans, entry_count: 0, last_opened: 0, spare, timers, last_serial: 0 }
    }
}

impl<T> Queue<T> {
    #[inline]
    pub fn insert(&mut self, deadline: Time, token: T) -> TimerKey {
        self.last_serial += 1;
        let serial = self.last_serial;
        let index = self.timers.insert(Timer { deadline, serial, token });
        self.file_newest();
        self.newest = Some((deadline, index));
        TimerKey { index, serial }
    }

    fn file_newest(&mut self) {
        let Some((deadline, index)) = self.newest.take() else { return };
        let span = self.spans.entry(deadline.0 >> SPAN_BITS);
        let span =
            span.or_insert_with(|| Span { heap: mem::take(&mut self.spare), last: deadline });
        span.heap.push(Entry::new(deadline, index));
        span.last = span.last.max(deadline);
        self.entry_count += 1;
    }

    pub fn remove(&mut self, key: TimerKey) -> Option<T> {
        self.timers.get(key.index).filter(|timer| timer.serial == key.serial)?;
        let timer = self.timers.remove(key.index);
        self.newest.take_if(|(_, index)| *index == key.index);
        if self.entry_count > 2 * self.timers.len() + SLACK {
            self.sweep();
        }
        Some(timer.token)
    }

    /// Passes the tokens that are due to `take`, in order, and at most `most` of them.
    #[inline]
    pub fn pop_due(&mut self, now: Time, mut most: usize, mut take: impl FnMut(T)) {
        self.file_newest();
        while most > 0
            && let Some(mut span) = self.spans.first_entry()
        {
            let (key, heap) = (*span.key(), &mut span.get_mut().heap);
            let is_due = |entry: &Entry| entry.unpack(key).0 <= now;
            if !heap.peek().is_some_and(is_due) {
                return;
            }
            let before = heap.len();
            if key > self.last_opened {
                // This also has the cache misses on all its timers overlap.
                self.last_opened = key;
                heap.retain(|entry| is_live(&self.timers, entry.unpack(key)));
            }
            while most > 0
                && heap.peek().is_some_and(is_due)
                && let Some((deadline, index)) = heap.pop().map(|entry| entry.unpack(key))
            {
                if is_live(&self.timers, (deadline, index)) {
                    take(self.timers.remove(index).token);
                    most -= 1;
                }
            }
            self.entry_count -= before - heap.len();
            self.drop_first_span_if_empty();
        }
    }

    pub fn earliest(&mut self) -> Time {
        let newest = self.newest.map_or(Time::NEVER, |(deadline, _)| deadline);
        while let Some((deadline, index)) = self.front() {
            if is_live(&self.timers, (deadline, index)) {
                return deadline.min(newest);
            }
            self.pop_front();
        }
        if self.timers.is_empty() && self.timers.capacity() > SLACK {
            self.timers = Slab::new();
        }
        newest
    }

    /// When to look again, for a caller that has taken all that is due. A crowded span is worth one
    /// look, at its last deadline.
    pub fn next_look(&mut self) -> Time {
        self.file_newest();
        let earliest = self.earliest();
        let crowded = self.spans.values().next().filter(|span| span.heap.len() >= CROWD);
        crowded.map_or(earliest, |span| span.last)
    }

    fn front(&self) -> Option<(Time, usize)> {
        let (&span, first) = self.spans.first_key_value()?;
        Some(first.heap.peek()?.unpack(span))
    }

    fn pop_front(&mut self) {
        let Some(mut span) = self.spans.first_entry() else { return };
        span.get_mut().heap.pop();
        self.entry_count -= 1;
        self.drop_first_span_if_empty();
    }

    fn drop_first_span_if_empty(&mut self) {
        if let Some(span) = self.spans.first_entry().filter(|span| span.get().heap.is_empty()) {
            self.spare = span.remove().heap;
            self.spare.shrink_to(SLACK);
        }
    }

    #[cold]
    fn sweep(&mut self) {
        self.entry_count = 0;
        self.spans.retain(|&span, Span { heap, .. }| {
            let mut entries = mem::take(heap).into_vec();
            entries.retain(|entry| is_live(&self.timers, entry.unpack(span)));
            entries.sort_unstable();
            entries.dedup();
            entries.shrink_to(2 * entries.len());
            self.entry_count += entries.len();
            *heap = entries.into();
            !heap.is_empty()
        });
    }
}

fn is_live<T>(timers: &Slab<Timer<T>>, (deadline, index): (Time, usize)) -> bool {
    timers.get(index).is_some_and(|timer| timer.deadline == deadline)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed, TestRunner};

    use super::*;

    /// Few enough that they often repeat, in several spans.
    fn time(step: usize) -> Time {
        Time(((step % 24) as u64) << (SPAN_BITS - 2))
    }

    fn pop<T>(queue: &mut Queue<T>, now: Time) -> Option<T> {
        let mut token = None;
        queue.pop_due(now, 1, |due| assert!(token.replace(due).is_none()));
        token
    }

    #[test]
    fn it_behaves_as_a_list_that_is_searched() {
        let script = prop::collection::vec((0..4, any::<usize>()), 0..200);
        let config =
            Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
        let result = TestRunner::new(config).run(&script, |script| {
            let (mut queue, mut keys, mut deadlines) = (Queue::default(), vec![], vec![]);
            for (operation, number) in script {
                let earliest = deadlines.iter().flatten().copied().min();
                assert_eq!(queue.earliest(), earliest.unwrap_or(Time::NEVER));
                if operation < 2 || keys.is_empty() {
                    keys.push(queue.insert(time(number), keys.len()));
                    deadlines.push(Some(time(number)));
                } else if operation == 2 {
                    let token = number % keys.len();
                    assert_eq!(queue.remove(keys[token]), deadlines[token].take().map(|_| token));
                } else {
                    let fired = pop(&mut queue, time(number)).map(|token| deadlines[token].take());
                    assert_eq!(fired, earliest.filter(|&first| first <= time(number)).map(Some));
                }
            }
            Ok(())
        });
        result.unwrap();
    }

    #[test]
    fn only_a_crowd_is_looked_at_late_and_never_past_its_span() {
        let mut queue = Queue::default();
        queue.insert(Time(1 << SPAN_BITS), ());
        for deadline in 1..CROWD as u64 {
            queue.insert(Time(deadline), ());
            assert_eq!(queue.next_look(), Time(1));
        }
        queue.insert(Time(500), ());
        assert_eq!([queue.earliest(), queue.next_look()], [Time(1), Time(500)]);
    }

    #[test]
    fn removed_timers_do_not_pile_up_behind_a_live_one() {
        for stride in [0, 1, 1 << SPAN_BITS] {
            let mut queue = Queue::default();
            queue.insert(Time(1), "live");
            for round in 0..20 * SLACK as u64 {
                for key in [(); 2].map(|()| queue.insert(Time(2 + round * stride), "removed")) {
                    queue.remove(key);
                }
                assert!(queue.entry_count <= SLACK + 2);
            }
            assert_eq!(pop(&mut queue, Time::NEVER), Some("live"));
            assert_eq!(pop(&mut queue, Time::NEVER), None);
        }
    }
}
