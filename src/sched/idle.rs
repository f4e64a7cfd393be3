//! Idle processors, sleeping machines, and the rule for waking them.
//!
//! Work must never wait while a processor is idle, yet most goroutines that become runnable must
//! cost no system call. So nobody is woken while some machine is *spinning*, that is, looking for
//! work. That is safe because of two sequences, of which at least one sees the other's first step:
//!
//! | Whoever adds work | Whoever stops spinning, or frees a processor or a machine |
//! |---|---|
//! | publishes it | updates `state` |
//! | fences | fences |
//! | reads `state`, and wakes a machine if needed | looks for work, and wakes a machine if needed |
//!
//! A machine that is going to sleep is already in the list at its second look, so it wakes itself.
//!
//! A processor that adds to its own queue skips the fence, since it will run that work itself. At
//! worst it misses help until the monitor's next look. It does without on purpose while as many
//! processors are held as there are CPUs, since a helper could only run in another's stead.
//!
//! A *dozing* machine saw work that was not worth stealing, and will look again shortly by itself.
//! It counts as spinning for such local work, but not for work that has no processor.
//!
//! While a processor is idle and goroutines wait for I/O, one sleeper is the *listener*: it sleeps
//! on the poller. A listener that finds work is not replaced at once, which would cost a wake-up for
//! every request. Some processor is held then, so the monitor's next look will see to it.

use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use crossbeam_utils::CachePadded;

use crate::base::list::{List, Node};
use crate::base::parker::Parker;
use crate::base::spin::SpinLock;
use crate::sys::clock::Time;
use crate::sys::sync::{AtomicU64, AtomicUsize, Cell, affinity, fence};

// The fields of `state`.
const FIELD: u64 = 0xffff;
const IDLE_PROCESSOR: u64 = 1;
const DOZING: u64 = 1 << 16;
const SPINNING: u64 = 1 << 32;
/// A machine was needed and none was asleep. Cleared by the next one to come to the list.
const SHORT_HANDED: u64 = 1 << 48;

pub trait Numbered {
    fn index(&self) -> usize;
}

/// What a look at all queues and timers found.
pub struct Outlook {
    /// Work that no processor has.
    pub shared_work: bool,
    /// Work in some processor's own queue.
    pub local_work: bool,
    pub next_timer: Time,
    /// Whether the poller may have something to report.
    pub awaits_io: bool,
}

/// How many processors and machines have no work.
pub struct Headcount {
    pub processors: usize,
    pub spinning: usize,
    pub sleepers: usize,
}

/// Where one machine sleeps. The cells belong to the list's lock.
pub struct Bed {
    parker: Parker,
    listed: Cell<bool>,
    dozing: Cell<bool>,
    dismissed: Cell<bool>,
}

impl Default for Node<Bed> {
    fn default() -> Self {
        Node::new(Bed {
            parker: Parker::default(),
            listed: Cell::new(false),
            dozing: Cell::new(false),
            dismissed: Cell::new(false),
        })
    }
}

/// How a machine goes to sleep.
pub struct Bedtime<P> {
    pub processor: Option<P>,
    pub was_spinning: bool,
    /// When to look again unasked, or [`Time::NEVER`].
    pub doze_until: Time,
}

#[derive(PartialEq, Eq, Debug)]
pub enum Awakening {
    /// Another thread has work. The machine now counts as spinning.
    Called,
    /// Its doze or a timer is up, or there may be I/O. The machine now counts as spinning.
    Alarm,
    /// The machine is to end its thread.
    Dismissed,
}

struct Lists<P> {
    available: Vec<P>,
    /// Idle processors that are numbered at or above the limit.
    surplus: Vec<P>,
    total: usize,
    sleepers: List<Bed>,
    sleeper_count: usize,
    /// The fewest sleepers since `dismiss_spare` last ran.
    never_needed: usize,
    /// The sleeper that wakes for the next timer, by address, and when it does.
    timekeeper: Option<(usize, Time)>,
    /// The machine that sleeps on the poller, by address. Only it gives up the role, once awake,
    /// since a second sleeper there could take its wake-up.
    listener: Option<usize>,
    monitor_asleep: bool,
}

pub struct Idle<P> {
    /// Relaxed throughout: the fences described above order it. Only the spinning count changes
    /// outside the lock.
    state: CachePadded<AtomicU64>,
    /// Processors numbered below this may run. Written under the lock; outside it, a hint.
    limit: CachePadded<AtomicUsize>,
    /// As of the last change of the limit. Relaxed: a hint.
    cpus: AtomicUsize,
    /// Nothing allocates under this lock, so the monitor and signal handlers may take it.
    lists: SpinLock<Lists<P>>,
    /// Gets a token whenever a new thread is needed.
    pub thread_wanted: Parker,
    /// Gets a token when the monitor has to resume watching.
    pub monitor_wanted: Parker,
}

impl<P: Numbered> Idle<P> {
    /// There will never be more than `capacity` processors.
    pub fn new(capacity: usize) -> Self {
        Self {
            state: CachePadded::new(AtomicU64::new(0)),
            limit: CachePadded::new(AtomicUsize::new(0)),
            cpus: AtomicUsize::new(0),
            lists: SpinLock::new(Lists {
                available: Vec::with_capacity(capacity),
                surplus: Vec::with_capacity(capacity),
                total: 0,
                sleepers: List::default(),
                sleeper_count: 0,
                never_needed: 0,
                timekeeper: None,
                listener: None,
                monitor_asleep: false,
            }),
            thread_wanted: Parker::default(),
            monitor_wanted: Parker::default(),
        }
    }

    /// Call after adding to a processor's own queue.
    #[inline(always)]
    pub fn notify_local(&self) {
        if (1..=FIELD).contains(&self.state.load(Relaxed)) {
            self.wake_helper();
        }
    }

    #[cold]
    fn wake_helper(&self) {
        if self.has_spare_cpu() {
            self.wake_machine();
        }
    }

    /// How many processors are held.
    pub fn held(&self) -> usize {
        self.limit().saturating_sub((self.state.load(Relaxed) & FIELD) as usize)
    }

    fn has_spare_cpu(&self) -> bool {
        self.held() < self.cpus.load(Relaxed)
    }

    /// The outlook without the local work that a helper would have no CPU for.
    fn within_means(&self, outlook: Outlook) -> Outlook {
        Outlook { local_work: outlook.local_work && self.has_spare_cpu(), ..outlook }
    }

    /// Call after adding work that no processor has.
    pub fn notify_shared(&self) {
        fence(SeqCst);
        if self.needs_machine() {
            self.wake_machine();
        }
    }

    /// Whether new work would wait beside an idle processor, unless a machine is woken.
    pub fn needs_machine(&self) -> bool {
        let state = self.state.load(Relaxed);
        state & FIELD != 0 && state < SPINNING
    }

    #[cold]
    fn wake_machine(&self) {
        let mut lists = self.lists.lock();
        if !self.needs_machine() {
            return;
        }
        // The last to fall asleep has the warmest cache, and leaves the others to be dismissed.
        let Some(bed) = lists.sleepers.pop_back() else {
            self.state.fetch_or(SHORT_HANDED, Relaxed);
            self.rouse_monitor(&mut lists);
            drop(lists);
            return self.thread_wanted.unpark();
        };
        // SAFETY: a sleeper that somebody else took off the list stays until it is unparked.
        self.count_out(&mut lists, unsafe { bed.as_ref() }, SPINNING);
        drop(lists);
        // SAFETY: as above.
        unsafe { Self::unpark(bed) };
    }

    /// Wakes one particular machine, if it is in the list. One that is on its way there must look
    /// for the reason in its second look, and then call itself.
    pub fn call(&self, bed: &Node<Bed>) {
        let mut lists = self.lists.lock();
        // SAFETY: a bed is in this list or in none.
        if unsafe { lists.sleepers.remove(bed) } {
            self.count_out(&mut lists, bed, SPINNING);
            drop(lists);
            bed.parker.unpark();
        }
    }

    /// # Safety
    ///
    /// The caller must have taken `bed` off the list.
    unsafe fn unpark(bed: NonNull<Node<Bed>>) {
        // SAFETY: the sleeper waits for this token.
        unsafe { Parker::unpark_raw(&raw const bed.as_ref().parker) };
    }

    /// Accounts for a sleeper that has left the list, and adds `role` to the state.
    fn count_out(&self, lists: &mut Lists<P>, bed: &Bed, role: u64) {
        bed.listed.set(false);
        lists.sleeper_count -= 1;
        lists.never_needed = lists.never_needed.min(lists.sleeper_count);
        lists.timekeeper.take_if(|(keeper, _)| *keeper == bed.address());
        let dozing = if bed.dozing.get() { DOZING } else { 0 };
        self.state.fetch_add(role.wrapping_sub(dozing), Relaxed);
    }

    /// Counts the caller as spinning, unless half as many spin as there are busy processors.
    pub fn try_start_spinning(&self) -> bool {
        let allowed = 2 * ((self.state.load(Relaxed) / SPINNING) & FIELD) < self.held() as u64;
        if allowed {
            self.state.fetch_add(SPINNING, Relaxed);
        }
        allowed
    }

    /// For a spinning machine that has found work. Others may have counted on it for more.
    pub fn stop_spinning(&self, look: impl FnOnce() -> Outlook) {
        self.state.fetch_sub(SPINNING, Relaxed);
        self.look_again(|| {
            let outlook = self.within_means(look());
            Outlook { awaits_io: outlook.awaits_io && self.held() == 0, ..outlook }
        });
    }

    /// The second look of a thread that stays awake.
    pub fn look_again(&self, look: impl FnOnce() -> Outlook) {
        fence(SeqCst);
        if self.needs_machine() {
            let outlook = look();
            if self.calls_for_machine(&outlook) || self.lists.lock().overlooks(&outlook) {
                self.wake_machine();
            }
        }
    }

    fn calls_for_machine(&self, outlook: &Outlook) -> bool {
        let nobody_dozes = (self.state.load(Relaxed) / DOZING) & FIELD == 0;
        outlook.shared_work || (outlook.local_work && nobody_dozes)
    }

    /// Takes an idle processor: number `preferred` if possible, else the one freed last.
    pub fn acquire(&self, preferred: Option<usize>) -> Option<P> {
        let mut lists = self.lists.lock();
        let last = lists.available.len().checked_sub(1)?;
        let found =
            preferred.and_then(|index| lists.available.iter().rposition(|p| p.index() == index));
        let processor = lists.available.remove(found.unwrap_or(last));
        self.state.fetch_sub(IDLE_PROCESSOR, Relaxed);
        self.rouse_monitor(&mut lists);
        Some(processor)
    }

    /// Frees a processor. The caller, or somebody after it, must [`look_again`](Self::look_again).
    pub fn release(&self, processor: P) {
        self.shelve(&mut self.lists.lock(), processor);
    }

    fn shelve(&self, lists: &mut Lists<P>, processor: P) {
        if processor.index() < self.limit() {
            lists.available.push(processor);
            self.state.fetch_add(IDLE_PROCESSOR, Relaxed);
        } else {
            lists.surplus.push(processor);
        }
    }

    /// Sleeps until there may be work. `look` is the second look. The listener sleeps in `listen`,
    /// which is to act as [`Parker::park_until`], but return early if there may be I/O.
    pub fn sleep(
        &self,
        bed: &Node<Bed>,
        bedtime: Bedtime<P>,
        look: impl FnOnce() -> Outlook,
        listen: impl FnOnce(&Parker, Time) -> bool,
    ) -> Awakening {
        let (doze_until, has_worked) = (bedtime.doze_until, bedtime.processor.is_some());
        self.enlist(bed, bedtime);
        fence(SeqCst);
        // A new machine may be the one that the monitor has asked for.
        let outlook = if has_worked { self.within_means(look()) } else { look() };
        if self.needs_machine() && self.calls_for_machine(&outlook) {
            self.wake_machine();
        }
        let alarm = doze_until.min(self.keep_time(bed, outlook.next_timer));
        let has_token = if outlook.awaits_io && self.try_listen(bed) {
            let has_token = listen(&bed.parker, alarm);
            self.lists.lock().listener = None;
            has_token
        } else {
            bed.parker.park_until(alarm)
        };
        if !has_token {
            let mut lists = self.lists.lock();
            // SAFETY: the bed is in this list or in none.
            if unsafe { lists.sleepers.remove(bed) } {
                self.count_out(&mut lists, bed, SPINNING);
                return Awakening::Alarm;
            }
            // Somebody took us off the list just now, and their token is on its way.
            drop(lists);
            bed.parker.park();
        }
        if bed.dismissed.replace(false) { Awakening::Dismissed } else { Awakening::Called }
    }

    fn enlist(&self, bed: &Node<Bed>, bedtime: Bedtime<P>) {
        let mut lists = self.lists.lock();
        if let Some(processor) = bedtime.processor {
            self.shelve(&mut lists, processor);
        }
        let dozing = bedtime.doze_until != Time::NEVER;
        bed.dozing.set(dozing);
        bed.listed.set(true);
        // SAFETY: `sleep` returns only once the bed has left the list.
        unsafe { lists.sleepers.push_back(bed) };
        lists.sleeper_count += 1;
        let added = if dozing { DOZING } else { 0 };
        let spinning = if bedtime.was_spinning { SPINNING } else { 0 };
        let short_handed = self.state.load(Relaxed) & SHORT_HANDED;
        self.state.fetch_add(added.wrapping_sub(spinning + short_handed), Relaxed);
    }

    /// Makes this sleeper the one that wakes for `timer`, unless another wakes by then or there is
    /// no processor to fire it with. Returns when to wake.
    fn keep_time(&self, bed: &Bed, timer: Time) -> Time {
        if timer == Time::NEVER {
            return timer;
        }
        let mut lists = self.lists.lock();
        // A sleeper that has been called already would leave the role with nobody.
        if lists.available.is_empty() || !lists.misses(timer) || !bed.listed.get() {
            return Time::NEVER;
        }
        lists.timekeeper = Some((bed.address(), timer));
        timer
    }

    /// Makes this sleeper the listener, unless there is one, or no processor to run what it hears.
    fn try_listen(&self, bed: &Bed) -> bool {
        let mut lists = self.lists.lock();
        let is_wanted = lists.listener.is_none() && !lists.available.is_empty() && bed.listed.get();
        if is_wanted {
            lists.listener = Some(bed.address());
        }
        is_wanted
    }

    /// Dismisses the machines that slept since the last call, down to `keep` sleepers. Returns
    /// whether there are still more than that. The caller must [`look_again`](Self::look_again).
    pub fn dismiss_spare(&self, keep: usize) -> bool {
        loop {
            let mut lists = self.lists.lock();
            if lists.never_needed == 0 || lists.sleeper_count <= keep {
                lists.never_needed = lists.sleeper_count;
                return lists.sleeper_count > keep;
            }
            let Some(bed) = lists.sleepers.pop_front() else { return false };
            // SAFETY: a sleeper that somebody else took off the list stays until it is unparked.
            let sleeper = unsafe { bed.as_ref() };
            lists.never_needed -= 1;
            if lists.listener == Some(sleeper.address()) {
                // SAFETY: it is back before anybody has seen it gone.
                unsafe { lists.sleepers.push_back(sleeper) };
                continue;
            }
            sleeper.dismissed.set(true);
            self.count_out(&mut lists, sleeper, 0);
            drop(lists);
            // SAFETY: as above.
            unsafe { Self::unpark(bed) };
        }
    }

    /// Adds a new processor.
    pub fn add(&self, processor: P) {
        let mut lists = self.lists.lock();
        lists.total += 1;
        self.shelve(&mut lists, processor);
    }

    /// Lets only processors numbered below `limit` be acquired. Those in use become surplus when
    /// they are freed. The caller must [`look_again`](Self::look_again).
    pub fn set_limit(&self, limit: usize) {
        self.cpus.store(affinity(), Relaxed);
        let lists = &mut *self.lists.lock();
        self.limit.store(limit, Relaxed);
        let before = lists.available.len() as u64;
        lists.surplus.append(&mut lists.available);
        lists.available.extend(lists.surplus.extract_if(.., |processor| processor.index() < limit));
        self.state.fetch_add((lists.available.len() as u64).wrapping_sub(before), Relaxed);
        self.rouse_monitor(lists);
    }

    /// Whether every processor at or above the limit has been freed.
    pub fn is_within_limit(&self) -> bool {
        let lists = self.lists.lock();
        lists.total - lists.surplus.len() <= self.limit()
    }

    /// Visits the idle processors, under the lock.
    pub fn for_each_processor(&self, visit: impl FnMut(&mut P)) {
        let lists = &mut *self.lists.lock();
        lists.available.iter_mut().chain(&mut lists.surplus).for_each(visit);
    }

    /// If there is nothing to watch, promises a token in `monitor_wanted` for when there is.
    pub fn try_excuse_monitor(&self) -> bool {
        let mut lists = self.lists.lock();
        let all_idle = lists.available.len() + lists.surplus.len() == lists.total;
        lists.monitor_asleep = all_idle && !self.is_short_handed() && self.limit() > 0;
        lists.monitor_asleep
    }

    pub fn headcount(&self) -> Headcount {
        let lists = self.lists.lock();
        let spinning = ((self.state.load(Relaxed) / SPINNING) & FIELD) as usize;
        Headcount { processors: lists.available.len(), spinning, sleepers: lists.sleeper_count }
    }

    pub fn is_monitor_asleep(&self) -> bool {
        self.lists.lock().monitor_asleep
    }

    fn rouse_monitor(&self, lists: &mut Lists<P>) {
        if std::mem::take(&mut lists.monitor_asleep) {
            self.monitor_wanted.unpark();
        }
    }

    #[inline]
    pub fn limit(&self) -> usize {
        self.limit.load(Relaxed)
    }

    #[inline]
    pub fn has_processor(&self) -> bool {
        self.state.load(Relaxed) & FIELD != 0
    }

    /// Whether a thread has been asked for and has not come yet.
    #[inline]
    pub fn is_short_handed(&self) -> bool {
        self.state.load(Relaxed) & SHORT_HANDED != 0
    }
}

impl<P> Lists<P> {
    /// Whether a timer or I/O could come with no sleeper waking for it.
    fn overlooks(&self, outlook: &Outlook) -> bool {
        self.misses(outlook.next_timer) || (outlook.awaits_io && self.listener.is_none())
    }

    /// Whether no sleeper wakes in time for `timer`.
    fn misses(&self, timer: Time) -> bool {
        timer < self.timekeeper.map_or(Time::NEVER, |(_, alarm)| alarm)
    }
}

impl Bed {
    fn address(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }
}
