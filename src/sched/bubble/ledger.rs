//! A bubble's members and timers.

use std::collections::BTreeMap;
use std::mem;
use std::panic::Location;
use std::ptr::NonNull;

use super::SocketWait;
use crate::sched::alarm::Job;
use crate::sched::goroutine::Description;
use crate::sched::{WaitReason, Waiter};
use crate::sys::clock::Time;

/// Names a timer: its deadline, and a number that is never reused.
pub type Key = (Time, u64);

pub enum Due {
    /// The wait of the member with this id.
    TimeOut(u64, NonNull<Waiter>),
    Start(Box<Job>),
}

// SAFETY: a waiter is made to be claimed from any thread, and a job is `Send`.
unsafe impl Send for Due {}

struct Timer {
    due: Due,
    /// When it would fire if it had been set on the real clock.
    really_due: Time,
}

#[derive(Clone)]
pub struct Entry {
    pub goroutine: Description,
    /// `None` while it is busy.
    pub waiting: Option<Waiting>,
    pub is_joined: bool,
}

#[derive(Clone, Copy)]
pub struct Waiting {
    pub reason: WaitReason,
    pub site: &'static Location<'static>,
    pub timer: Option<Key>,
}

/// Who waits for a descriptor.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Party {
    Member(u64),
    Future(u64),
}

/// What the supervisor looks at each time that it wakes.
pub struct Overview {
    pub members: usize,
    pub busy: usize,
    pub has_root_ended: bool,
    /// Tells one wait of the root from the next, if it is in one that has no deadline.
    pub endless_root_wait: Option<u64>,
    /// When the next timer would fire on the real clock. `NEVER` if there is none.
    pub next_really_due: Time,
    /// Filled in only if no member is busy.
    pub sockets: Vec<SocketWait>,
    pub events: u64,
    pub jumps: u64,
}

#[derive(Default)]
pub struct Ledger {
    members: BTreeMap<u64, Entry>,
    busy: usize,
    root: u64,
    root_waits: u64,
    sockets: BTreeMap<Party, SocketWait>,
    timers: BTreeMap<Key, Timer>,
    timers_set: u64,
    /// No timer fires any more.
    is_stopped: bool,
    panics: BTreeMap<u64, (String, String)>,
    /// How often a member has become busy, or a future's wait has begun or ended.
    pub events: u64,
    /// How often the clock has moved because none was.
    pub jumps: u64,
}

impl Ledger {
    pub fn new(root: u64) -> Self {
        Self { root, ..Self::default() }
    }

    pub fn is_idle(&self) -> bool {
        self.busy == 0
    }

    pub fn awaits_sockets(&self) -> bool {
        !self.sockets.is_empty()
    }

    pub fn add(&mut self, id: u64, goroutine: Description) {
        self.members.insert(id, Entry { goroutine, waiting: None, is_joined: false });
        self.busy += 1;
        self.events += 1;
    }

    pub fn remove(&mut self, id: u64) {
        self.members.remove(&id);
        self.busy -= 1;
        self.is_stopped |= id == self.root;
    }

    pub fn block(&mut self, id: u64, waiting: Waiting, socket: Option<SocketWait>) {
        self.members.get_mut(&id).expect("it has not ended").waiting = Some(waiting);
        self.sockets.extend(socket.map(|socket| (Party::Member(id), socket)));
        self.busy -= 1;
        self.root_waits += u64::from(id == self.root);
    }

    /// Counts a member as busy, unless it is already.
    pub fn resume(&mut self, id: u64) {
        let Some(waiting) = self.members.get_mut(&id).and_then(|entry| entry.waiting.take()) else {
            return;
        };
        waiting.timer.and_then(|key| self.timers.remove(&key));
        self.sockets.remove(&Party::Member(id));
        self.busy += 1;
        self.events += 1;
    }

    pub fn add_future(&mut self, socket: SocketWait) -> Party {
        self.events += 1;
        self.sockets.insert(Party::Future(self.events), socket);
        Party::Future(self.events)
    }

    pub fn remove_future(&mut self, party: Party) {
        self.sockets.remove(&party);
        self.events += 1;
    }

    pub fn note_panic(&mut self, id: u64, message: String) {
        if let Some(entry) = self.members.get(&id).filter(|entry| !entry.is_joined) {
            self.panics.insert(id, (entry.goroutine.to_string(), message));
        }
    }

    pub fn note_join(&mut self, id: u64) {
        self.members.entry(id).and_modify(|entry| entry.is_joined = true);
        self.panics.remove(&id);
    }

    pub fn add_timer(&mut self, deadline: Time, now: Time, due: Due) -> Key {
        self.timers_set += 1;
        let key = (deadline, self.timers_set);
        self.timers.insert(key, Timer { due, really_due: Time::after(deadline - now) });
        key
    }

    pub fn remove_job(&mut self, key: Key) -> Option<Box<Job>> {
        self.timers.remove(&key)?.into_job()
    }

    /// Removes every timer.
    pub fn take_jobs(&mut self) -> Vec<Job> {
        let timers = mem::take(&mut self.timers).into_values();
        timers.filter_map(Timer::into_job).map(|job| *job).collect()
    }

    fn first_timer(&self) -> Option<(Time, &Timer)> {
        let (&(deadline, _), timer) = self.timers.first_key_value()?;
        (!self.is_stopped && deadline != Time::NEVER).then_some((deadline, timer))
    }

    pub fn next_timer(&self) -> Option<Time> {
        self.first_timer().map(|(deadline, _)| deadline)
    }

    pub fn next_really_due(&self) -> Time {
        self.first_timer().map_or(Time::NEVER, |(_, timer)| timer.really_due)
    }

    /// Even a clock that has stopped fires what is due at the time that it shows.
    pub fn pop_due(&mut self, now: Time) -> Option<Due> {
        Some(self.timers.first_entry().filter(|first| first.key().0 <= now)?.remove().due)
    }

    pub fn stop_clock(&mut self) {
        self.is_stopped = true;
    }

    pub fn overview(&self) -> Overview {
        let root = self.members.get(&self.root);
        let root_wait = root.and_then(|root| root.waiting);
        Overview {
            members: self.members.len(),
            busy: self.busy,
            has_root_ended: root.is_none(),
            endless_root_wait: root_wait.filter(|it| it.timer.is_none()).map(|_| self.root_waits),
            next_really_due: self.next_really_due(),
            sockets: self.sockets.values().copied().take_while(|_| self.is_idle()).collect(),
            events: self.events,
            jumps: self.jumps,
        }
    }

    pub fn members(&self) -> Vec<Entry> {
        self.members.values().cloned().collect()
    }

    pub fn unjoined_panics(&self) -> Vec<(String, String)> {
        self.panics.values().cloned().collect()
    }
}

impl Timer {
    fn into_job(self) -> Option<Box<Job>> {
        match self.due {
            Due::Start(job) => Some(job),
            Due::TimeOut(..) => None,
        }
    }
}
