//! The mutex, and the permits behind the semaphore and the reader-writer lock: holders exclude each
//! other and see each other's writes, and neither an unlock nor a timeout strands a waiter.

use std::rc::Rc;

use crate::sched::{End, WaitReason};
use crate::sync::lock_word::{LockWord, Unlock};
use crate::sync::permits::Permits;
use crate::sys::clock::Time;
use crate::sys::sync::Cell;
use crate::{check, spawn};

/// A lock, and a count of those who have held it exclusively.
struct Guarded<L> {
    lock: L,
    count: Cell<u32>,
}

impl<L> Guarded<L> {
    fn new(lock: L) -> Rc<Self> {
        Rc::new(Self { lock, count: Cell::new(0) })
    }

    fn increment(&self) {
        self.count.set(self.count.get() + 1);
    }
}

impl Guarded<LockWord> {
    fn lock_until(&self, deadline: Time) -> bool {
        let is_locked =
            self.lock.try_lock() || self.lock.contend(WaitReason::Mutex, deadline.into());
        if is_locked {
            self.increment();
        }
        is_locked
    }

    /// Returns how often it held the lock: once or not at all.
    fn visit(&self, deadline: Time) -> u32 {
        self.lock_until(deadline).then(|| self.lock.unlock()).is_some().into()
    }

    fn assert_is_free_after(&self, visits: u32) {
        assert!(self.lock.try_lock() && self.lock.try_unlock());
        assert_eq!(self.count.get(), visits);
    }
}

/// The model's own thread holds the mutex while others come with `deadlines`, and then `leaves`.
fn contend(preemptions: usize, deadlines: &'static [Time], leaves: fn(&Guarded<LockWord>) -> u32) {
    check(preemptions, move || {
        let mutex = Guarded::new(LockWord::new());
        assert!(mutex.lock_until(Time::NEVER));
        let start = |&deadline| spawn(&mutex, move |mutex| mutex.visit(deadline));
        let others: Vec<_> = deadlines.iter().map(start).collect();
        // Loom tries both: the others may get as far as waiting, at no cost in preemptions.
        loom::thread::yield_now();
        let own = 1 + leaves(&mutex);
        let visits = others.into_iter().map(|other| other.join().unwrap());
        mutex.assert_is_free_after(own + visits.sum::<u32>());
    });
}

fn unlock(mutex: &Guarded<LockWord>) -> u32 {
    mutex.lock.unlock();
    0
}

/// Unlocks and locks again `times` times, letting the heir lose in between.
fn overtake(mutex: &Guarded<LockWord>, times: u32) -> u32 {
    for _ in 0..times {
        mutex.lock.unlock();
        assert!(mutex.lock_until(Time::NEVER));
        loom::thread::yield_now();
    }
    times
}

#[test]
fn two_waiters_both_get_the_mutex() {
    contend(1, &[Time::NEVER; 2], unlock);
}

#[test]
fn a_timeout_that_races_with_an_unlock_strands_nobody() {
    contend(1, &[Time::SOON, Time::NEVER], unlock);
}

#[test]
fn a_waiter_that_is_overtaken_is_handed_the_mutex() {
    contend(1, &[Time::NEVER], |mutex| overtake(mutex, 3) + unlock(mutex));
}

#[test]
fn a_waiter_that_queues_behind_an_heir_is_woken() {
    contend(1, &[Time::NEVER; 2], |mutex| overtake(mutex, 1) + unlock(mutex));
}

#[test]
fn a_fair_unlock_reaches_a_waiter_in_any_state_or_frees_the_mutex() {
    for deadline in [&[Time::NEVER], &[Time::SOON]] {
        contend(2, deadline, |mutex| {
            let visits = overtake(mutex, 1);
            mutex.lock.unlock_and_wake(Unlock::Fair);
            visits
        });
    }
}

const ALL: usize = 2;

impl Guarded<Permits> {
    fn read(&self) {
        assert!(
            self.lock.grab_one()
                || self.lock.wait_for(1, End::Back, WaitReason::Mutex, Time::NEVER.into())
        );
        self.count.get();
        self.lock.give(1);
    }

    /// Takes `missing` permits, writes, and gives back all. Returns whether it did.
    fn write(&self, missing: usize, end: End, deadline: Time) -> bool {
        let has_all = self.lock.try_take(missing)
            || self.lock.wait_for(missing, end, WaitReason::Mutex, deadline.into());
        if has_all {
            self.increment();
            self.lock.give(ALL);
        }
        has_all
    }

    fn assert_is_free_after(&self, writes: u32) {
        assert!(self.lock.try_take(ALL) && self.lock.available() == 0);
        assert_eq!(self.count.get(), writes);
    }
}

#[test]
fn a_writer_and_two_readers_exclude_each_other() {
    check(2, || {
        let permits = Guarded::new(Permits::new(ALL));
        let readers = [(); 2].map(|()| spawn(&permits, |permits| permits.read()));
        assert!(permits.write(ALL, End::Back, Time::NEVER));
        readers.into_iter().for_each(|reader| reader.join().unwrap());
        permits.assert_is_free_after(1);
    });
}

#[test]
fn a_writer_that_times_out_lets_in_the_reader_behind_it() {
    check(2, || {
        let permits = Guarded::new(Permits::new(ALL));
        assert!(permits.lock.try_take(1));
        let writer = spawn(&permits, |permits| permits.write(ALL, End::Back, Time::SOON));
        permits.read();
        assert!(!writer.join().unwrap());
        permits.lock.give(1);
        permits.assert_is_free_after(0);
    });
}

#[test]
fn an_upgrade_goes_before_a_writer_that_waits_or_gives_up() {
    for deadline in [Time::NEVER, Time::SOON] {
        check(1, move || {
            let permits = Guarded::new(Permits::new(ALL));
            assert!(permits.lock.try_take(ALL));
            let writer = spawn(&permits, move |permits| permits.write(ALL, End::Back, deadline));
            let reader = spawn(&permits, |permits| permits.lock.give(1));
            assert!(permits.write(1, End::Front, Time::NEVER));
            reader.join().unwrap();
            permits.assert_is_free_after(1 + u32::from(writer.join().unwrap()));
        });
    }
}
