//! A machine as the home of tied goroutines.

use std::cell::Cell;
use std::collections::VecDeque;
use std::io;
use std::panic::Location;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::time::Duration;

use nix::unistd;

use super::Tie;
use super::evidence::{Loans, ThreadState};
use crate::base::parker::Parker;
use crate::base::spin::SpinLock;
use crate::sched::goroutine::{GoroutineRef, Runnable};
use crate::sched::machine::Machine;
use crate::sched::sidelines::{Standby, WaitingThread};
use crate::sched::{Scheduler, enter};
use crate::sys::clock::Time;

/// This many threads, or four per processor, may be kept free of young goroutines at a time.
/// Beyond that, a thread for each tied goroutine would cost more than the waits that it prevents.
const FEW_THREADS: usize = 32;
/// Past the first few, one thread is reserved this often at most. Ties that come and go faster,
/// as false alarms do, would otherwise cost a change of threads for each new goroutine.
const RESERVATION_GAP: Duration = Duration::from_millis(20);
/// A wait for the thread that lasts this long is reported.
const LONG_WAIT: Duration = Duration::from_secs(1);
/// A visitor is adopted if this many visits in a row took no longer than `BRISK`...
const VISITS_TIMED: u32 = 64;
const BRISK: Duration = Duration::from_micros(3 * VISITS_TIMED as u64);
/// ...and it was itself here within this many parks.
const LATELY: u64 = 8;

/// What all homes share. Relaxed: these steer goroutines, and safety does not rest on them.
#[derive(Default)]
pub struct Hosts {
    /// How many machines have tied goroutines.
    count: AtomicUsize,
    /// Moves on by a gap for each reservation, and never lags behind the clock.
    booked_until: AtomicU64,
    /// There is no other thread to send a goroutine to, so none may be refused.
    is_out_of_threads: AtomicBool,
    /// How many machines would have retired, but for goroutines that are attached to them.
    held_back: AtomicUsize,
    has_warned: AtomicBool,
}

impl Hosts {
    /// Counts a new host, and returns whether it is to be kept free of young goroutines.
    fn add(&self, procs: usize) -> bool {
        let few = FEW_THREADS.max(4 * procs);
        let book = |booked_until: u64| {
            let (now, gap) = (Time::now().0, RESERVATION_GAP.as_nanos() as u64);
            (booked_until < now + few as u64 * gap).then(|| booked_until.max(now) + gap)
        };
        self.count.fetch_add(1, Relaxed).wrapping_add(1) <= few
            && self.booked_until.fetch_update(Relaxed, Relaxed, book).is_ok()
    }
}

#[derive(Default)]
pub struct Home {
    state: SpinLock<Option<ThreadState>>,
    /// The thread must not end while this is above 0. Release on lowering pairs with Acquire on
    /// reading, so that nobody is still looking at its thread-locals.
    attached: AtomicUsize,
    tied: AtomicUsize,
    /// It got its tied goroutines while few threads had any. Relaxed: as in `Hosts`.
    is_reserved: AtomicBool,
    /// Relaxed: as in `Hosts`.
    has_had_ties: AtomicBool,
    /// Written only by the thread itself. Relaxed: a stale `cleared` only causes a longer check.
    parks: AtomicU64,
    /// Nothing of the thread's was lent out after this many parks.
    cleared: AtomicU64,
    visits: Visits,
    /// It counts in `Hosts::held_back`. Relaxed: the doorbell orders it.
    is_held_back: AtomicBool,
    inbox: SpinLock<Inbox>,
    has_mail: AtomicBool,
    /// The id and spawn site of the goroutine that last kept the thread without a processor.
    occupant: SpinLock<Option<(u64, &'static Location<'static>)>>,
    /// Where the machine sleeps when it is not to be woken for other work.
    pub doorbell: Parker,
    pub standby: Standby,
}

/// Turns of free goroutines on a thread that has loans out. Only that thread uses this.
#[derive(Default)]
struct Visits {
    /// The id of the goroutine before whose turn the last audit was made.
    visitor: Cell<Option<u64>>,
    count: Cell<u32>,
    timed_since: Cell<Option<Time>>,
}

impl Visits {
    /// Counts a visit, and now and then returns `true` if they come so fast that audits slow them.
    fn are_brisk(&self) -> bool {
        self.count.update(|count| (count + 1) % VISITS_TIMED);
        self.count.get() == 0 && {
            let now = Time::now();
            self.timed_since.replace(Some(now)).is_some_and(|since| now - since < BRISK)
        }
    }
}

/// Tied goroutines that other machines have picked.
#[derive(Default)]
struct Inbox {
    goroutines: VecDeque<Runnable>,
    /// When the janitor first saw mail that has not been touched since.
    neglected_since: Option<Time>,
}

impl Home {
    /// Call on the machine's thread before it runs any goroutine.
    pub fn move_in(&self) {
        let state = ThreadState::of_current_thread();
        *self.state.lock() = Some(state);
    }

    #[inline(always)]
    pub fn tied(&self) -> usize {
        self.tied.load(Relaxed)
    }

    /// If so, old stacks are worth scrubbing: an address left in one would be a false alarm.
    #[inline(always)]
    pub fn has_had_ties(&self) -> bool {
        self.has_had_ties.load(Relaxed)
    }

    pub fn is_empty(&self) -> bool {
        self.attached.load(Acquire) == 0
    }

    /// Whether a new goroutine can start here with no further thought.
    #[inline(always)]
    pub(super) fn is_unencumbered(&self) -> bool {
        self.tied() == 0 && self.parks.load(Relaxed) == self.cleared.load(Relaxed)
    }

    #[inline(always)]
    pub(super) fn count_park(&self) -> u64 {
        let parks = self.parks.load(Relaxed) + 1;
        self.parks.store(parks, Relaxed);
        parks
    }

    fn inspect<R>(&self, read: impl FnOnce(&mut ThreadState) -> R) -> R {
        let mut state = self.state.lock();
        let state = state.as_mut().expect("goroutines run only after `move_in`");
        // SAFETY: we are the thread, or hold a goroutine that is attached to it and so keeps it alive.
        unsafe { state.refresh() };
        read(state)
    }

    /// Whether nothing has been lent out at some time since that goroutine parked here.
    #[inline(always)]
    pub(super) fn has_cleared(&self, tie: &Tie) -> bool {
        tie.parked_at.get() <= self.cleared.load(Relaxed)
    }

    /// Whether the parked `goroutine`, which last ran here, may be using this thread's state.
    /// `has_borrowed` is asked if there may have been loans when it parked.
    fn is_used(
        &self,
        goroutine: GoroutineRef,
        tie: &Tie,
        has_borrowed: impl FnOnce(&mut ThreadState) -> bool,
    ) -> bool {
        // SAFETY: we may run it, and it has just left its stack or been waited for below.
        let packed = unsafe { goroutine.packed_frames() };
        self.inspect(|state| {
            (!self.has_cleared(tie) && has_borrowed(state))
                // SAFETY: the caller has the right to run the goroutine, which is off its stack.
                || unsafe {
                    match packed.as_ref().map(|copy| copy.as_ptr_range()) {
                        Some(copy) => state.is_referred_to_by(
                            copy.start.expose_provenance()..copy.end.addr(),
                        ),
                        None => goroutine.started().live_stack().any(|part| state.is_referred_to_by(part)),
                    }
                }
        })
    }

    /// The check for any thread, at any time.
    pub(super) fn is_used_by(&self, goroutine: GoroutineRef, tie: &Tie) -> bool {
        // It may be in the middle of being packed.
        goroutine.status.outwait_hold();
        self.is_used(goroutine, tie, |state| state.has_lent())
    }

    /// The check for the thread itself, right after the turn.
    pub(super) fn was_used_by(&self, goroutine: GoroutineRef, tie: &Tie) -> bool {
        let is_visitor = self.visits.visitor.take() == Some(goroutine.id);
        self.is_used(goroutine, tie, |state| match self.audit(state) {
            Loans::None => false,
            // It came with nothing, and nobody else has run since.
            Loans::Same => !is_visitor,
            Loans::Changed => true,
        })
    }

    /// For the thread itself. If nothing is lent out now, those who have parked here hold nothing.
    fn audit(&self, state: &mut ThreadState) -> Loans {
        let loans = state.audit();
        if loans == Loans::None {
            self.cleared.store(self.parks.load(Relaxed), Relaxed);
        }
        loans
    }

    /// Call before the turn of a free goroutine, so that neither it nor those who parked here
    /// earlier are blamed for what the other borrows.
    pub(super) fn receive(&self, goroutine: GoroutineRef, tie: Option<&Tie>) {
        let parks = self.parks.load(Relaxed);
        if parks == self.cleared.load(Relaxed)
            || self.inspect(|state| self.audit(state)) == Loans::None
        {
            return;
        }
        let was_here = tie.is_some_and(|tie| parks.wrapping_sub(tie.parked_at.get()) < LATELY);
        let is_adopted = was_here && self.visits.are_brisk();
        self.visits.visitor.set((!is_adopted).then_some(goroutine.id));
    }

    pub(super) fn is_visited_by(&self, goroutine: GoroutineRef) -> bool {
        self.visits.visitor.get() == Some(goroutine.id)
    }

    #[cold]
    pub(super) fn acquit_if_empty(&self) {
        if self.is_empty() {
            self.inspect(ThreadState::acquit);
        }
    }

    /// A hint, unless the caller has fenced since the sender rang.
    #[inline(always)]
    pub fn has_mail(&self) -> bool {
        self.has_mail.load(Relaxed)
    }

    /// How many goroutines have been sent home and wait there.
    pub fn mail(&self) -> usize {
        if self.has_mail() { self.inbox.lock().goroutines.len() } else { 0 }
    }

    /// Whether the thread is waiting to retire, and has not been recalled.
    pub fn is_held_back(&self) -> bool {
        self.is_held_back.load(Relaxed)
    }

    pub fn take_mail(&self) -> Option<Runnable> {
        let mut inbox = self.inbox.lock();
        let goroutine = inbox.goroutines.pop_front();
        inbox.neglected_since = None;
        self.has_mail.store(!inbox.goroutines.is_empty(), Relaxed);
        goroutine
    }
}

impl Machine {
    /// Notes that the running goroutine, if any, keeps the thread without a processor. For the
    /// thread itself inside the runtime, or the monitor while the thread cannot get in.
    pub(in crate::sched) fn note_stall(&self) {
        let running = self.running.get();
        if let Some(own) = running.as_deref().and_then(|goroutine| goroutine.try_started()) {
            own.tie.note_trouble();
        }
        *self.home.occupant.lock() = running.map(|goroutine| (goroutine.id, goroutine.spawn_site));
    }

    pub(super) fn count_attached(&self, is_attached: bool) {
        if is_attached {
            self.home.attached.fetch_add(1, Relaxed);
        } else if self.home.attached.fetch_sub(1, Release) == 1 {
            // It may be waiting for this to end its thread.
            self.home.doorbell.unpark();
        }
    }

    pub(super) fn count_tied(&self, is_tied: bool) {
        let (home, hosts) = (&self.home, &self.scheduler.hosts);
        if is_tied && home.tied.fetch_add(1, AcqRel) == 0 {
            home.has_had_ties.store(true, Relaxed);
            home.is_reserved.store(hosts.add(self.scheduler.procs()), Relaxed);
        } else if !is_tied && home.tied.fetch_sub(1, AcqRel) == 1 {
            hosts.count.fetch_sub(1, Relaxed);
            home.doorbell.unpark();
        }
    }

    /// Whether goroutines of that kind would be a danger to those tied here, and can go elsewhere.
    #[inline]
    pub(in crate::sched) fn is_closed_to(&self, is_young: bool, is_troublesome: bool) -> bool {
        self.home.tied() > 0
            && (is_troublesome || (is_young && self.home.is_reserved.load(Relaxed)))
            && !self.scheduler.hosts.is_out_of_threads.load(SeqCst)
    }

    /// Says whether the thread is only waiting to retire, and so may be recalled in place of a new
    /// one. Returns whether that is news.
    pub(in crate::sched) fn hold_back(&self, is_held: bool) -> bool {
        let is_news = self.home.is_held_back.swap(is_held, Relaxed) != is_held;
        if is_news {
            self.scheduler.hosts.held_back.fetch_add(if is_held { 1 } else { usize::MAX }, Relaxed);
        }
        is_news
    }

    /// Sends a tied goroutine home.
    pub(super) fn post(&self, goroutine: Runnable) {
        let mut inbox = self.home.inbox.lock();
        inbox.goroutines.push_back(goroutine);
        let had_mail = self.home.has_mail.swap(true, SeqCst);
        drop(inbox);
        if !had_mail {
            self.scheduler.janitor.schedule();
            if let Some(thread) = self.home.standby.claim() {
                return self.scheduler.find_processor_for(thread);
            }
            self.home.doorbell.unpark();
            self.scheduler.idle.call(&self.bed);
        }
    }

    /// If mail has long been waiting for this thread, lets go of those who turn out free by now, and
    /// returns a description of one who is not.
    fn review_mail(&'static self, now: Time) -> Option<String> {
        let mut inbox = self.home.inbox.lock();
        if inbox.goroutines.is_empty()
            || now - *inbox.neglected_since.get_or_insert(now) < LONG_WAIT
        {
            return None;
        }
        let waiting = std::mem::take(&mut inbox.goroutines);
        self.home.has_mail.store(false, Relaxed);
        drop(inbox);
        let mut stuck = None;
        for goroutine in waiting.into_iter().map(Runnable::into_goroutine) {
            // SAFETY: we took the right to run it from the inbox, and pass it on once.
            let runnable = unsafe { Runnable::new(goroutine) };
            if self.releases(goroutine) {
                self.scheduler.inject(runnable);
            } else {
                stuck.get_or_insert_with(|| goroutine.to_string());
                self.post(runnable);
            }
        }
        stuck
    }
}

impl Scheduler {
    pub fn tied_goroutines(&self) -> usize {
        let _entered = enter();
        self.threads.machines().map(|machine| machine.home.tied()).sum()
    }

    /// Resumes a thread that has mail on an idle processor, or else puts it in line.
    fn find_processor_for(&self, thread: WaitingThread) {
        // That work may be a goroutine that this very thread has refused, and would again.
        let may_go_first = self.idle.has_processor() && !self.outlook().shared_work;
        if may_go_first && let Some(processor) = self.idle.acquire(None) {
            return thread.resume(Some(processor));
        }
        self.sidelines.push_returning(thread);
        self.idle.notify_shared();
    }

    /// Calls a thread that is waiting to retire back to work. Returns whether there was one.
    pub(in crate::sched) fn recall_thread(&self) -> bool {
        let recall = || self.threads.machines().find(|machine| machine.hold_back(false));
        let recalled = (self.hosts.held_back.load(Relaxed) != 0).then(recall).flatten();
        recalled.inspect(|machine| machine.home.doorbell.unpark()).is_some()
    }

    /// Says whether new threads can be had. While not, hosts take any goroutine.
    pub(in crate::sched) fn set_out_of_threads(&self, is_out: bool) {
        if !self.hosts.is_out_of_threads.swap(is_out, SeqCst) && is_out {
            self.threads.machines().for_each(|machine| machine.home.doorbell.unpark());
        }
    }

    /// For the janitor. Returns whether any goroutine is waiting for its thread.
    pub(in crate::sched) fn review_mail(&self) -> bool {
        let now = Time::now();
        let mut has_mail = false;
        for machine in self.threads.machines().filter(|machine| machine.home.has_mail()) {
            has_mail = true;
            let occupant = *machine.home.occupant.lock();
            if let Some(stuck) = machine.review_mail(now)
                && let Some((id, site)) = occupant
                && !self.hosts.has_warned.swap(true, Relaxed)
            {
                let warning = format!(
                    "goro: {stuck} seems to be using a thread-local of its thread, and has waited a \
                     second for that thread, which goroutine {id} (spawned at {site}) is blocking or \
                     hogging.\nCall `goro::lock_os_thread` in the former, or keep its state in a \
                     `goro::goroutine_local!`, or wrap the latter's call in `goro::blocking`.\n"
                );
                // Past stderr's lock, which may be the very thing that the goroutine holds.
                _ = unistd::write(io::stderr(), warning.as_bytes());
            }
        }
        has_mail
    }
}
