//! A *bubble*: the goroutines of one `goro::test`, and their virtual clock.
//!
//! Its *members* run on the ordinary machines. What sets them apart is a [`Member`] in their
//! [`Options`], which they pass on to whatever they start.
//!
//! The bubble counts the members that are *busy*: not parked, or parked with a wake-up on its way.
//! A waker counts a member in before it can itself be counted out, so the count is zero only when
//! no member can wake another. The member that makes it zero moves the clock to the next timer.
//! Whatever takes real time or system calls to decide is left to the *supervisor*, the caller of
//! `goro::test`.
//!
//! | Module | Job |
//! |---|---|
//! | [`ledger`] | The members and timers, under the bubble's lock |
//! | [`wait`] | How a member parks |
//! | [`io`] | Its descriptors |
//! | [`abandon`] | Halting the members of a test that has failed |
//!
//! The bubble's lock comes after any primitive's, and before the pools.

mod abandon;
mod io;
mod ledger;
mod wait;

use std::any::Any;
use std::cell::Cell;
use std::collections::{BTreeSet, HashMap};
use std::os::fd::RawFd;
use std::panic::{Location, RefUnwindSafe};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

pub use abandon::throttle_if_abandoned;
pub use io::{Listing, SocketWait, awaiting, awaiting_with};
use ledger::{Due, Ledger};
pub use ledger::{Entry, Key, Overview};
pub use wait::Block;

use super::Scheduler;
use super::alarm::Job;
use super::entered::{Entered, enter};
use super::goroutine::{Description, Options};
use super::machine::Machine;
use super::task;
use crate::base::parker::Parker;
use crate::base::spin::SpinLock;
use crate::sys::clock::Time;

/// Whether there has ever been a bubble. Relaxed: a member is queued after it is set.
static IS_IN_USE: AtomicBool = AtomicBool::new(false);

pub struct Bubble {
    /// The same moment in both forms, so that converting between them is exact.
    start: (Time, Instant),
    /// Written under the lock. Relaxed: the wake-up that follows a jump publishes it.
    now: AtomicU64,
    ledger: SpinLock<Ledger>,
    /// Relaxed: it guards no data, and a member that misses it sees it a little later.
    is_abandoned: AtomicBool,
    pub supervisor: Parker,
    notes: Mutex<Notes>,
}

// The lock is never held where a panic can begin.
impl RefUnwindSafe for Bubble {}

/// What members tell the supervisor from outside the runtime.
#[derive(Default)]
pub struct Notes {
    /// The sockets and pipes that they have made. None is closed while it is listed.
    pub descriptors: BTreeSet<RawFd>,
    /// Where the latest panic with each message began.
    pub panic_sites: HashMap<String, String>,
}

/// A goroutine's part in a bubble. The cells are for the goroutine itself.
pub struct Member {
    bubble: Arc<Bubble>,
    id: u64,
    is_waiting: Cell<bool>,
    socket: Cell<Option<SocketWait>>,
}

/// Calls `read` if the caller is in a bubble.
#[inline(always)]
pub fn with_current<R>(read: impl FnOnce(&Arc<Bubble>) -> R) -> Option<R> {
    with_member(|member| read(&member.bubble))
}

#[inline(always)]
fn with_member<R>(read: impl FnOnce(&Member) -> R) -> Option<R> {
    #[cold]
    fn look<R>(read: impl FnOnce(&Member) -> R) -> Option<R> {
        Machine::current()?.member().map(read)
    }
    if IS_IN_USE.load(Relaxed) { look(read) } else { None }
}

/// The calling goroutine is ending with a panic that only joining it would reveal.
#[cold]
pub(super) fn note_panic(payload: &(dyn Any + Send)) {
    with_member(|member| {
        let message = task::panic_message(payload).to_owned();
        let _entered = enter();
        member.bubble.ledger.lock().note_panic(member.id, message);
    });
}

impl Machine {
    /// The running goroutine's. For the machine's own thread, until that goroutine ends.
    #[inline(always)]
    pub(super) fn member<'a>(&self) -> Option<&'a Member> {
        let member: *const Member = self.running.get()?.member()?;
        // SAFETY: a record keeps its options at least until its goroutine has ended.
        Some(unsafe { &*member })
    }
}

impl Entered {
    #[inline(always)]
    pub(super) fn member<'a>(&self) -> Option<&'a Member> {
        self.0.as_ref()?.machine().member()
    }

    /// The options for a goroutine that the caller is spawning.
    #[inline(always)]
    pub(super) fn pass_on_membership(
        &mut self,
        id: u64,
        site: &'static Location<'static>,
        options: Option<Box<Options>>,
    ) -> Option<Box<Options>> {
        let Some(member) = self.member() else { return options };
        let options = member.enrol(id, site, options);
        if member.is_abandoned() {
            // A line of goroutines that each start the next would never wait.
            self.inside().freeze();
        }
        Some(options)
    }

    /// The options for a goroutine that the runtime starts to finish the caller's work.
    pub(super) fn share_membership(
        &self,
        id: u64,
        site: &'static Location<'static>,
    ) -> Option<Box<Options>> {
        Some(self.member().filter(|member| !member.is_abandoned())?.enrol(id, site, None))
    }
}

impl Member {
    #[cold]
    fn enrol(
        &self,
        id: u64,
        site: &'static Location<'static>,
        options: Option<Box<Options>>,
    ) -> Box<Options> {
        self.bubble.enrol(&mut self.bubble.ledger.lock(), id, site, options)
    }

    /// Somebody is taking the goroutine's result, or will when it ends. Call it from any thread.
    #[cold]
    pub(super) fn note_join(&self, _: &Entered) {
        self.bubble.ledger.lock().note_join(self.id);
    }

    /// The goroutine has ended, and has woken whoever waited for that.
    #[cold]
    pub(super) fn leave(&self, entered: &mut Entered) {
        self.bubble.update(entered, Caller::Leaves, |ledger| ledger.remove(self.id));
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Caller {
    GoesOn,
    /// It is about to park or end, so the first that it wakes can take its place.
    Leaves,
}

impl Bubble {
    /// Makes a bubble whose first member runs `root`. The clock stops when that ends.
    #[track_caller]
    pub fn start(options: Option<Box<Options>>, root: impl FnOnce() + Send + 'static) -> Arc<Self> {
        let (site, scheduler) = (Location::caller(), Scheduler::expect_started());
        IS_IN_USE.store(true, Relaxed);
        let start = (Time::now(), Instant::now());
        let mut entered = enter();
        let admitted = scheduler.admit().expect("cannot start a goroutine");
        let bubble = Arc::new(Self {
            start,
            now: AtomicU64::new(start.0.0),
            ledger: SpinLock::new(Ledger::new(admitted.0)),
            is_abandoned: AtomicBool::new(false),
            supervisor: Parker::default(),
            notes: Mutex::default(),
        });
        let options = bubble.enrol(&mut bubble.ledger.lock(), admitted.0, site, options);
        entered.ready(task::create_detached(admitted, site, Some(options), root));
        bubble
    }

    pub fn now(&self) -> Time {
        Time(self.now.load(Relaxed))
    }

    pub fn instant(&self) -> Instant {
        self.start.1 + (self.now() - self.start.0)
    }

    pub fn time_of(&self, instant: Instant) -> Time {
        self.start.0 + instant.saturating_duration_since(self.start.1)
    }

    /// Call it outside the runtime.
    pub fn notes(&self) -> MutexGuard<'_, Notes> {
        self.notes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn enrol(
        self: &Arc<Self>,
        ledger: &mut Ledger,
        id: u64,
        site: &'static Location<'static>,
        options: Option<Box<Options>>,
    ) -> Box<Options> {
        let mut options = options.unwrap_or_default();
        ledger.add(id, Description { id, name: options.name.clone(), site });
        let (is_waiting, socket) = Default::default();
        options.member = Some(Member { bubble: Arc::clone(self), id, is_waiting, socket });
        options
    }

    /// Has a member run `job` at `deadline`.
    pub(super) fn book(self: &Arc<Self>, deadline: Time, job: Box<Job>) -> Key {
        let book = |ledger: &mut Ledger| ledger.add_timer(deadline, self.now(), Due::Start(job));
        self.update(&mut enter(), Caller::GoesOn, book)
    }

    pub(super) fn cancel(&self, key: Key, _: &Entered) -> Option<Box<Job>> {
        self.ledger.lock().remove_job(key)
    }

    /// Makes a change, moves the clock if that leaves nothing to do, and fires what is due.
    fn update<R>(
        self: &Arc<Self>,
        entered: &mut Entered,
        caller: Caller,
        change: impl FnOnce(&mut Ledger) -> R,
    ) -> R {
        let mut ledger = self.ledger.lock();
        let result = change(&mut ledger);
        if ledger.is_idle() && !ledger.awaits_sockets() {
            self.jump(&mut ledger);
        }
        let (mut claims, mut started) = (Vec::new(), Vec::new());
        while let Some(due) = ledger.pop_due(self.now()) {
            match due {
                Due::TimeOut(id, waiter) => {
                    // SAFETY: a wait's timer is removed, under our lock, before it ends.
                    claims.extend(unsafe { waiter.as_ref() }.time_out());
                    // If somebody else has claimed it, they are about to wake it.
                    ledger.resume(id);
                }
                Due::Start(job) => {
                    let admitted =
                        Scheduler::get().admit().unwrap_or_else(|error| Job::fail(&error));
                    let options = Some(self.enrol(&mut ledger, admitted.0, job.site, None));
                    started.push(task::create_detached(admitted, job.site, options, job.closure));
                }
            }
        }
        let is_idle = ledger.is_idle();
        drop(ledger);
        if is_idle {
            self.supervisor.unpark();
        }
        let successor = claims.pop_if(|_| caller == Caller::Leaves);
        started.into_iter().for_each(|goroutine| entered.ready(goroutine));
        entered.wake_all(claims.into_iter());
        successor.into_iter().for_each(|claim| entered.wake_successor(claim));
        result
    }

    fn jump(&self, ledger: &mut Ledger) {
        ledger.jumps += u64::from(self.move_to_next_timer(ledger));
    }

    fn move_to_next_timer(&self, ledger: &Ledger) -> bool {
        ledger.next_timer().inspect(|next| _ = self.now.fetch_max(next.0, Relaxed)).is_some()
    }
}

/// For the supervisor.
impl Bubble {
    fn read<R>(&self, read: impl FnOnce(&mut Ledger) -> R) -> R {
        let _entered = enter();
        read(&mut self.ledger.lock())
    }

    pub fn overview(&self) -> Overview {
        self.read(|ledger| ledger.overview())
    }

    /// The members that have not ended, in order of their ids.
    pub fn members(&self) -> Vec<Entry> {
        self.read(|ledger| ledger.members())
    }

    /// Each member that has panicked and was not joined, with its message.
    pub fn unjoined_panics(&self) -> Vec<(String, String)> {
        self.read(|ledger| ledger.unjoined_panics())
    }

    /// Moves the clock to the next timer, unless a member has stirred since `seen`.
    pub fn jump_after(self: &Arc<Self>, seen: &Overview) {
        self.update(&mut enter(), Caller::GoesOn, |ledger| {
            if ledger.events == seen.events {
                self.jump(ledger);
            }
        });
    }

    /// Moves the clock to the next timer even if members are busy, provided that a real clock would
    /// have fired it by `real_time`. Returns whether it did.
    pub fn catch_up(self: &Arc<Self>, real_time: Time) -> bool {
        self.update(&mut enter(), Caller::GoesOn, |ledger| {
            ledger.next_really_due() <= real_time && self.move_to_next_timer(ledger)
        })
    }

    /// Drops the closures that wait for a timer. Call it outside the runtime.
    pub fn discard_jobs(&self) {
        drop(self.read(Ledger::take_jobs));
    }
}
