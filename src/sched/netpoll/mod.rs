//! Goroutines that wait for I/O, and who looks for it.
//!
//! A goroutine waits either for a descriptor to become ready ([`watch`]) or for the kernel to carry
//! out an operation ([`transfer`]). Operations are queued on its processor's ring. So are polls, if
//! io_uring was asked for; otherwise descriptors join the epoll set.
//!
//! | Who | When | Submits | Collects |
//! |---|---|---|---|
//! | A processor | Its queue is empty | Its ring | Its ring, or the set if descriptors join it |
//! | A processor | Every fair turn | Its ring | Its ring |
//! | A processor | After each look by the monitor | Neglected rings too | Everything |
//! | A machine | Before it sleeps | Neglected rings | |
//! | The listener, a sleeping machine | While a processor is idle | | Everything |
//!
//! The monitor only looks, and cuts a turn short if I/O waits. Nothing here exists, and each hook
//! costs one load, until a goroutine first has to wait.

mod backend;
mod sleeper;
mod token;
mod transfer;
mod watch;

use std::io;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use crossbeam_utils::CachePadded;

pub use backend::Choice;
use sleeper::{Sleeper, waking};
use token::Token;
pub use transfer::transfer;
pub use watch::Watch;

use super::Scheduler;
use super::goroutine::Runnable;
use super::latency::Sampler;
use super::machine::{Inside, Machine};
use super::processor::{Processor, RING_CAPACITY, Shared};
use crate::base::parker::Parker;
pub use crate::poll::Events;
use crate::poll::{BATCH, Ring, Set};
use crate::settings::IoBackend;
use crate::sys::clock::Time;

/// How many waiters a processor takes on even though its queue is long.
const SMALLEST_BATCH: usize = 16;

static NETPOLL: OnceLock<Netpoll> = OnceLock::new();
/// Relaxed: whoever sets it goes on to wait or to end, which orders it for the deadlock check.
static HAS_SERVED_FUTURES: AtomicBool = AtomicBool::new(false);

pub struct Netpoll {
    set: Set,
    /// By processor, each made when first needed. Empty with epoll.
    rings: Box<[OnceLock<&'static Ring>]>,
    choice: Choice,
    /// Descriptors that have been waited for, and transfers. Relaxed: it is raised by a processor's
    /// holder, who synchronises with any sleeper through the idle list, or before a `look_again`.
    interests: CachePadded<AtomicUsize>,
}

/// Where a processor looks for I/O.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    Nowhere,
    /// Where that takes no system call unless there is something to submit.
    Nearby,
    /// Wherever its own goroutines' I/O turns up.
    Own,
    Everywhere,
}

impl Netpoll {
    /// The poller, if anybody may be waiting for it.
    #[inline]
    fn active() -> Option<&'static Self> {
        NETPOLL.get().filter(|netpoll| netpoll.interests.load(Relaxed) > 0)
    }

    pub(super) fn is_active() -> bool {
        Self::active().is_some()
    }

    #[inline]
    fn note_future(&self) {
        if !HAS_SERVED_FUTURES.load(Relaxed) {
            HAS_SERVED_FUTURES.store(true, Relaxed);
        }
    }

    /// Whether it may hold a waker, for which nobody is seen to wait on I/O.
    pub(super) fn may_wake_futures() -> bool {
        Self::is_active() && HAS_SERVED_FUTURES.load(Relaxed)
    }

    /// Whether somebody could be woken. For the monitor.
    pub(super) fn has_events() -> bool {
        Self::active().is_some_and(|netpoll| netpoll.set.has_events())
    }

    /// The ring that a processor has used, if any.
    #[inline]
    fn ring_of(&self, processor: &Shared) -> Option<&'static Ring> {
        self.rings.get(processor.index)?.get().copied()
    }

    fn deliver(&self, events: &Events, most: usize, wake: &mut impl FnMut(Sleeper)) {
        for event in events.iter() {
            // SAFETY: it comes from our set.
            match unsafe { Token::decode(event.token()) } {
                Token::Ring(ring) => reap(ring, most, wake),
                Token::Edge(record) => record.on_edge(event, wake),
                Token::Poll(..) | Token::Transfer(_) => unreachable!("those go to rings"),
            }
        }
    }

    /// Sleeps as the listener. Returns whether `parker` had its token.
    pub(super) fn listen(parker: &Parker, alarm: Time, events: &mut Events) -> bool {
        let set = &NETPOLL.get().expect("only an active poller gets a listener").set;
        set.listen(|| parker.park_with(set.bell, || set.wait(events, alarm)))
    }
}

fn reap(ring: &Ring, most: usize, wake: &mut impl FnMut(Sleeper)) {
    for &(token, result) in ring.reap(&mut [(0, 0); BATCH][..most]) {
        // SAFETY: it comes from one of our rings, which reports each request once.
        unsafe {
            match Token::decode(token) {
                Token::Poll(record, direction) => record.on_poll(direction, wake),
                Token::Transfer(request) => {
                    transfer::complete(request, result, &mut |claim| wake(Sleeper::Waiter(claim)))
                }
                Token::Ring(_) | Token::Edge(_) => unreachable!("those go to the set"),
            }
        }
    }
}

fn submit(ring: &Ring, machine: &'static Machine) {
    if ring.has_unsubmitted() {
        // SAFETY: operations are queued only by `transfer`, and this one has not completed.
        ring.submit(|token| unsafe { transfer::adopt(token, machine) });
    }
}

impl Shared {
    pub(super) fn has_unsubmitted_io(&self) -> bool {
        Netpoll::active()
            .and_then(|netpoll| netpoll.ring_of(self))
            .is_some_and(Ring::has_unsubmitted)
    }

    /// Whether it has requests that its holder, if it has one, is not about to submit.
    pub(super) fn has_neglected_io(&self) -> bool {
        self.has_unsubmitted_io() && (self.holder().is_none() || self.pulse.attention.load(Relaxed))
    }
}

impl Scheduler {
    /// `machine` is the caller's.
    pub(super) fn submit_neglected_io(&self, machine: &'static Machine) {
        let Some(netpoll) = Netpoll::active() else { return };
        let neglected = self.processors().filter(|processor| processor.has_neglected_io());
        neglected.filter_map(|owner| netpoll.ring_of(owner)).for_each(|ring| submit(ring, machine));
    }
}

impl Processor {
    #[inline]
    fn note_io_wait(&mut self) {
        self.io_turn = self.shared.pulse.turn.get();
    }

    /// Whether its last turn waited for a descriptor, so that the next work is likely to be I/O.
    pub(super) fn has_just_served_io(&self) -> bool {
        self.io_turn == self.shared.pulse.turn.get()
    }

    /// Submits requests, and wakes those whose I/O is done. Returns the first, and queues the others.
    #[inline]
    pub(super) fn poll_io(&mut self, reach: Reach) -> Option<Runnable> {
        Netpoll::active().filter(|_| reach != Reach::Nowhere).and_then(|it| self.poll(it, reach))
    }

    fn poll(&mut self, netpoll: &Netpoll, reach: Reach) -> Option<Runnable> {
        let machine = self.shared.holder().expect("we hold the processor");
        let ring = netpoll.ring_of(self.shared);
        ring.into_iter().for_each(|ring| submit(ring, machine));
        if reach == Reach::Everywhere {
            self.scheduler.submit_neglected_io(machine);
        }
        // The rest wait in the kernel, in order, which they would not in the backlog.
        let room = (RING_CAPACITY / 2).saturating_sub(self.shared.queue.len());
        // That gets its share only once the ring runs empty, so it must be let to.
        let is_clear = self.shared.backlog.is_empty() && self.scheduler.global.is_empty();
        let room = if is_clear { room } else { 0 };
        let most = room.clamp(SMALLEST_BATCH, BATCH);
        let mut first = None;
        let mut wake = waking(|goroutine| match self.sampler.offer(goroutine) {
            goroutine if first.is_some() => self.push(goroutine),
            goroutine => first = Some(goroutine),
        });
        if reach == Reach::Everywhere || (reach == Reach::Own && !netpoll.polls_in_rings()) {
            netpoll.deliver(&netpoll.set.take(most), most, &mut wake);
        } else if let Some(ring) = ring {
            reap(ring, most, &mut wake);
        }
        drop(wake);
        first
    }
}

impl Inside {
    /// Wakes those for whom the listener has heard something.
    pub(super) fn deliver_io(&mut self, events: &Events) {
        let Some(netpoll) = NETPOLL.get().filter(|_| events.iter().next().is_some()) else {
            return;
        };
        let scheduler = self.machine().scheduler;
        self.try_acquire();
        let mut wake = waking(|goroutine| {
            let goroutine = Sampler::offer_from_thread(goroutine);
            match self.processor() {
                Some(processor) => processor.push(goroutine),
                None => scheduler.inject(goroutine),
            }
        });
        netpoll.deliver(events, BATCH, &mut wake);
    }
}

/// Which back end is in use. Starts the runtime and the poller.
pub fn choice() -> io::Result<&'static Choice> {
    Ok(&Netpoll::get_or_start()?.choice)
}

/// Whether the program has asked for io_uring to be used for everything.
pub fn prefers_rings() -> bool {
    Scheduler::running().is_some_and(|it| it.settings.io_backend == Some(IoBackend::Uring))
}

/// The poller, for a caller that can leave its thread to wait. Call it outside the runtime.
#[inline]
fn for_caller() -> Option<&'static Netpoll> {
    Machine::current().filter(|machine| !machine.is_pinned())?;
    // At the descriptor limit it may not start, and then goroutines wait as threads do.
    Netpoll::get_or_start().ok()
}
