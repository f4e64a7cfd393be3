//! Time spent waiting for locks, charged to whoever held them.
//!
//! A lock has no room for this, so each that is waited for has a [`Debt`] in a table, which grows by
//! the time of every [`Contender`]. The next [`Release`] that has to wake somebody takes it on.
//! Both are made on slow paths only, and both must be made and dropped outside the runtime.

use std::collections::BTreeMap;
use std::time::Duration;
use std::{mem, ptr};

use crossbeam_utils::CachePadded;

use super::Meter;
use crate::base::spin::SpinLock;
use crate::sched::enter;
use crate::sys::clock::Time;

pub static METER: Meter = Meter::new();

/// By the lock's address, in shards so that unrelated locks do not meet here.
static DEBTS: [CachePadded<SpinLock<BTreeMap<usize, Debt>>>; 61] =
    [const { CachePadded::new(SpinLock::new(BTreeMap::new())) }; 61];

#[derive(Default)]
struct Debt {
    contenders: u32,
    waited: Duration,
    as_of: Time,
}

/// Brings a lock's debt up to date for `change`. It is forgotten along with its last contender.
#[cold]
#[inline(never)]
fn update(lock: usize, change: &mut dyn FnMut(&mut Debt)) {
    let _entered = enter();
    let mut debts = DEBTS[lock % DEBTS.len()].lock();
    let (debt, now) = (debts.entry(lock).or_default(), Time::now());
    debt.waited += (now - debt.as_of) * debt.contenders;
    debt.as_of = now;
    change(debt);
    if debt.contenders == 0 {
        debts.remove(&lock);
    }
}

/// Somebody who waits for a lock for as long as this lasts.
pub struct Contender(usize);

impl Contender {
    #[inline]
    pub fn at<L>(lock: &L) -> Option<Self> {
        METER.is_on().then(|| {
            let lock = ptr::from_ref(lock).addr();
            update(lock, &mut |debt| debt.contenders += 1);
            Self(lock)
        })
    }
}

impl Drop for Contender {
    fn drop(&mut self) {
        update(self.0, &mut |debt| debt.contenders -= 1);
    }
}

/// An unlock. Make it before, and drop it after, so that nobody waits for the stack to be walked.
pub struct Release(Duration);

impl Release {
    #[inline]
    pub fn of<L>(lock: &L) -> Option<Self> {
        METER.is_on().then(|| {
            let mut waited = Duration::ZERO;
            update(ptr::from_ref(lock).addr(), &mut |debt| waited = mem::take(&mut debt.waited));
            Self(waited)
        })
    }
}

impl Drop for Release {
    fn drop(&mut self) {
        let _entered = enter();
        METER.record(self.0, None);
    }
}
