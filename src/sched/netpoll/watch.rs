//! Waiting for a descriptor to become ready.
//!
//! A caller reads the count of [`edges`](Watch::edges), makes its system call, and if that would
//! block, waits unless the count has moved on. Each edge wakes all who wait in its direction, and
//! they try again. The kernel never holds a caller's buffer, so a wait can end at any moment, and
//! neither a byte nor a descriptor is ever on its way to somebody who has left.
//!
//! With epoll, a descriptor joins the set at its first wait and stays. With io_uring, each wait
//! needs a poll, which stays armed for the next waiter if this one gives up. A caller that keeps
//! its thread uses neither, and polls the descriptor itself. A future leaves its waker instead of
//! waiting.

use std::io;
use std::os::fd::BorrowedFd;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32};
use std::task::{Poll, Waker};
use std::time::Duration;
use std::{mem, ptr};

use crossbeam_queue::SegQueue;

use super::sleeper::{Callback, Sleeper};
use super::{NETPOLL, Netpoll, Token, for_caller, reap, waking};
use crate::base::spin::{SpinGuard, SpinLock};
use crate::poll::{self, BATCH, Direction, Event, Ring};
use crate::sched::entered::Entered;
use crate::sched::{
    Chime, Limit, Place, Scheduler, WaitQueue, WaitReason, Waiter, bubble, enter, enter_switchable,
};
use crate::sys::backoff::Backoff;
use crate::sys::bell::Bell;
use crate::sys::clock::Time;

/// How often a thread that could get no bell looks whether it has been woken.
const LOOK_WITHOUT_BELL: Duration = Duration::from_millis(20);
/// How long a close waits for a thread that cannot be interrupted to let go of the file.
const LONGEST_RELEASE: Duration = Duration::from_secs(1);

// Used only inside the runtime, since a stopped thread would hold up the others.
static FREE_RECORDS: SegQueue<&'static Record> = SegQueue::new();
static FREE_BELLS: SegQueue<Bell> = SegQueue::new();

/// Those who wait for one descriptor. Every call must be given that same descriptor.
pub struct Watch(&'static Record);

/// The atomics are written under the lock.
#[derive(Default)]
pub struct Record {
    state: SpinLock<State>,
    /// A stale count only makes a wait return at once. Release pairs with the Acquire in `edges`.
    edges: [AtomicU32; 2],
    /// The chimes among `futures`. Relaxed: one is cleared before it is rung, and so whoever finds
    /// a stale one has another poll to come.
    chimes: [AtomicPtr<Chime>; 2],
    /// Relaxed: published by the edge that sets it, which also wakes whoever acted on the old value.
    is_irregular: AtomicBool,
    /// Release pairs with Acquire, so that a call which fails because of a close sees why.
    is_closed: AtomicBool,
    /// Threads whose system call keeps the file open. Changed outside the lock. Every access is an
    /// exchange that pairs with the others, so a holder either sees a close or is seen by it.
    holders: AtomicU32,
}

/// Makes [`Watch::await_release`] wait, if the watch is found open after this was made.
pub struct Hold(&'static Record);

impl Drop for Hold {
    fn drop(&mut self) {
        self.0.holders.fetch_sub(1, Release);
    }
}

#[derive(Default)]
struct State {
    goroutines: [WaitQueue; 2],
    futures: [Option<Callback>; 2],
    /// Only a close wakes these.
    threads: WaitQueue,
    /// Where a poll is armed.
    polls: [Option<&'static Ring>; 2],
    in_set: [bool; 2],
    is_counted: bool,
    /// The watch is gone, and the last poll to complete frees the record.
    is_abandoned: bool,
}

impl Watch {
    pub fn new() -> Self {
        let _entered = enter();
        Self(FREE_RECORDS.pop().unwrap_or_else(|| Box::leak(Box::default())))
    }

    #[inline]
    pub fn edges(&self, direction: Direction) -> u32 {
        self.0.edges[direction as usize].load(Acquire)
    }

    /// Whether something may be left to report, with no edge to come, after a read that fell short.
    #[inline]
    pub fn is_irregular(&self) -> bool {
        self.0.is_irregular.load(Relaxed)
    }

    #[inline]
    pub fn is_closed(&self) -> bool {
        self.0.is_closed.load(Acquire)
    }

    #[inline]
    pub fn hold(&self) -> Hold {
        self.0.holders.fetch_add(1, Acquire);
        Hold(self.0)
    }

    /// Waits for an edge after the `seen`th, a close or `limit`. May return for no reason.
    #[inline(always)]
    #[track_caller]
    pub fn wait(
        &self,
        fd: BorrowedFd<'_>,
        direction: Direction,
        seen: u32,
        limit: Limit<'_>,
    ) -> io::Result<()> {
        let netpoll = for_caller();
        let _in_test = bubble::awaiting(fd, direction);
        let mut entered = enter_switchable();
        let mut state = self.0.state.lock();
        if self.is_closed() || self.edges(direction) != seen {
            return Ok(());
        }
        let (Some(netpoll), Some(processor)) = (netpoll, entered.processor()) else {
            self.wait_as_thread(&mut entered, state, fd, direction, limit);
            return Ok(());
        };
        processor.note_io_wait();
        let ring = netpoll.polls_in_rings().then(|| netpoll.ring_for(processor.shared)).flatten();
        self.arm(&mut state, netpoll, ring, fd, direction)?;
        let reason = wait_reason(direction);
        let side = direction as usize;
        entered.wait_in(state, |state| &mut state.goroutines[side], ptr::null_mut(), reason, limit);
        Ok(())
    }

    /// As [`wait`](Self::wait), for a future. `waker` replaces the last one for this direction.
    #[inline]
    pub fn poll(
        &self,
        fd: BorrowedFd<'_>,
        direction: Direction,
        seen: u32,
        waker: &Waker,
    ) -> Poll<io::Result<()>> {
        let left = self.0.chimes[direction as usize].load(Relaxed);
        if Chime::behind(waker).is_some_and(|chime| ptr::eq(chime, left)) {
            return Poll::Pending;
        }
        self.leave_waker(fd, direction, seen, waker)
    }

    fn leave_waker(
        &self,
        fd: BorrowedFd<'_>,
        direction: Direction,
        seen: u32,
        waker: &Waker,
    ) -> Poll<io::Result<()>> {
        let (netpoll, is_goroutine) = (Netpoll::get_or_start()?, for_caller().is_some());
        // First, so that they are dropped last, outside the runtime.
        let in_test = bubble::awaiting_with(fd, direction, waker);
        let waker = in_test.as_ref().unwrap_or(waker);
        let mut callback = Some(Callback::from(waker));
        let mut entered = enter();
        let mut state = self.0.state.lock();
        if self.is_closed() || self.edges(direction) != seen {
            return Poll::Ready(Ok(()));
        }
        let processor = entered.processor().filter(|_| is_goroutine).map(|held| {
            held.note_io_wait();
            held.shared
        });
        let ring =
            processor.filter(|_| netpoll.polls_in_rings()).and_then(|it| netpoll.ring_for(it));
        self.arm(&mut state, netpoll, ring, fd, direction)?;
        netpoll.note_future();
        mem::swap(&mut state.futures[direction as usize], &mut callback);
        let chime = Chime::behind(waker).map_or(ptr::null(), ptr::from_ref);
        self.0.chimes[direction as usize].store(chime.cast_mut(), Relaxed);
        drop(state);
        if processor.is_none() {
            // Every machine may be asleep, and none on the poller.
            Scheduler::get().look_again();
        }
        Poll::Pending
    }

    #[inline(never)]
    fn arm(
        &self,
        state: &mut State,
        netpoll: &Netpoll,
        ring: Option<&'static Ring>,
        fd: BorrowedFd<'_>,
        direction: Direction,
    ) -> io::Result<()> {
        let side = direction as usize;
        if !mem::replace(&mut state.is_counted, true) {
            netpoll.interests.fetch_add(1, Relaxed);
        }
        if state.polls[side].is_some() || state.in_set[side] {
            return Ok(());
        }
        if let Some(ring) = ring {
            ring.poll(fd, direction, Token::Poll(self.0, direction).encode());
            state.polls[side] = Some(ring);
        } else {
            let mut wanted = state.in_set;
            wanted[side] = true;
            netpoll.set.watch(fd, wanted, Token::Edge(self.0).encode())?;
            state.in_set = wanted;
        }
        Ok(())
    }

    #[cold]
    #[inline(never)]
    #[track_caller]
    fn wait_as_thread(
        &self,
        entered: &mut Entered,
        mut state: SpinGuard<'_, State>,
        fd: BorrowedFd<'_>,
        direction: Direction,
        limit: Limit<'_>,
    ) {
        let lock = state.source();
        let hold = self.hold();
        let publish = move |waiter: &Waiter, place: &Place| {
            // SAFETY: both stay until we are woken through the place or have withdrawn it.
            unsafe { state.threads.push(place, waiter, ptr::null_mut()) };
            true
        };
        // SAFETY: that is the queue it was pushed to, and the wait is over.
        let withdraw = |place: &Place| unsafe { lock.lock().threads.remove(place) };
        entered.park_thread_with(
            wait_reason(direction),
            limit,
            publish,
            withdraw,
            |waiter, deadline| {
                let _hold = hold;
                let Some(bell) = FREE_BELLS.pop().or_else(|| Bell::new().ok()) else {
                    poll::wait_for_any(
                        [(fd, direction)],
                        deadline.min(Time::after(LOOK_WITHOUT_BELL)),
                    );
                    return waiter.block_thread(Time::ZERO);
                };
                waiter.block_thread_with(bell, || {
                    let fds = [(fd, direction), (bell.fd(), Direction::Read)];
                    if let [_, true] = poll::wait_for_any(fds, deadline) {
                        bell.silence();
                    }
                });
                FREE_BELLS.push(bell);
            },
        );
    }

    /// Ends every wait, now and in future. Returns whether it is the first to.
    pub fn close(&self) -> bool {
        let mut entered = enter();
        let mut state = self.0.state.lock();
        if self.is_closed() {
            return false;
        }
        self.0.is_closed.store(true, Release);
        let [readers, writers] = Direction::BOTH.map(|side| self.0.take_sleepers(&mut state, side));
        let (threads, polls) = (state.threads.claim_all(), state.polls);
        drop(state);
        readers.chain(writers).for_each(waking(|goroutine| entered.ready(goroutine)));
        entered.wake_all(threads);
        self.cancel(polls);
        true
    }

    fn cancel(&self, polls: [Option<&Ring>; 2]) {
        for (ring, direction) in polls.into_iter().zip(Direction::BOTH) {
            let token = Token::Poll(self.0, direction).encode();
            ring.into_iter().for_each(|ring| ring.cancel_poll(token));
        }
    }

    /// After a close, waits until no poll or call keeps the file open, so that its address can be bound
    /// again at once. The caller stays on its thread.
    pub fn await_release(&self) {
        let polls = || self.read(|state| state.polls);
        let armed = polls();
        let is_held = || self.0.holders.fetch_add(0, AcqRel) != 0;
        if armed.iter().all(Option::is_none) && !is_held() {
            return;
        }
        let (give_up, mut backoff) = (Time::after(LONGEST_RELEASE), Backoff::default());
        while is_held() && !give_up.has_passed() {
            backoff.snooze();
        }
        while let Some(ring) = polls().into_iter().flatten().next()
            && !give_up.has_passed()
        {
            let mut entered = enter();
            reap(ring, BATCH, &mut waking(|goroutine| entered.ready(goroutine)));
            drop(entered);
            backoff.snooze();
        }
        // The kernel posts a completion and then lets go of the file, under a lock that any
        // submission takes.
        let _entered = enter();
        self.cancel(armed);
    }

    fn read<R>(&self, read: impl FnOnce(&State) -> R) -> R {
        let _entered = enter();
        read(&self.0.state.lock())
    }

    /// After a close, for a file that stays open.
    pub fn leave_set(&self, fd: BorrowedFd<'_>) {
        let in_set = self.read(|state| state.in_set);
        if let Some(netpoll) = NETPOLL.get().filter(|_| in_set.contains(&true)) {
            netpoll.set.forget(fd);
        }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        if !self.is_closed() {
            self.close();
        }
        let _entered = enter();
        let mut state = self.0.state.lock();
        state.is_abandoned = true;
        self.0.free_if_unused(state);
    }
}

impl Record {
    pub(super) fn on_edge(&self, event: Event, wake: &mut impl FnMut(Sleeper)) {
        let mut state = self.state.lock();
        if event.is_irregular() && state.is_counted {
            self.is_irregular.store(true, Relaxed);
        }
        let sleepers = Direction::BOTH
            .map(|direction| event.concerns(direction).then(|| self.edge(&mut state, direction)));
        drop(state);
        sleepers.into_iter().flatten().flatten().for_each(wake);
    }

    /// A poll that was cancelled or failed counts too: whoever still waits makes another.
    pub(super) fn on_poll(&'static self, direction: Direction, wake: &mut impl FnMut(Sleeper)) {
        let mut state = self.state.lock();
        state.polls[direction as usize] = None;
        let sleepers = self.edge(&mut state, direction);
        self.free_if_unused(state);
        sleepers.for_each(wake);
    }

    #[inline]
    fn edge(
        &self,
        state: &mut State,
        direction: Direction,
    ) -> impl Iterator<Item = Sleeper> + use<> {
        let edges = &self.edges[direction as usize];
        edges.store(edges.load(Relaxed).wrapping_add(1), Release);
        self.take_sleepers(state, direction)
    }

    #[inline]
    fn take_sleepers(
        &self,
        state: &mut State,
        direction: Direction,
    ) -> impl Iterator<Item = Sleeper> + use<> {
        let side = direction as usize;
        self.chimes[side].store(ptr::null_mut(), Relaxed);
        let future = state.futures[side].take().map(Sleeper::Future);
        state.goroutines[side].claim_all().map(Sleeper::Waiter).chain(future)
    }

    #[inline]
    fn free_if_unused(&'static self, mut state: SpinGuard<'_, State>) {
        if !state.is_abandoned || state.polls.iter().any(Option::is_some) {
            return;
        }
        if let Some(netpoll) = NETPOLL.get().filter(|_| state.is_counted) {
            netpoll.interests.fetch_sub(1, Relaxed);
        }
        *state = State::default();
        self.is_irregular.store(false, Relaxed);
        self.is_closed.store(false, Relaxed);
        drop(state);
        FREE_RECORDS.push(self);
    }
}

fn wait_reason(direction: Direction) -> WaitReason {
    match direction {
        Direction::Read => WaitReason::Readable,
        Direction::Write => WaitReason::Writable,
    }
}
