//! What a machine shows an inspector of its thread's registers.
//!
//! An announced call must meet no signal of ours. Of these two sequences, one sees the other's first
//! step:
//!
//! | The machine | The inspector |
//! |---|---|
//! | announces its call | takes aim |
//! | fences, lightly | fences, heavily |
//! | waits while it is aimed at | signals, unless a call is announced, and waits for the answer |

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::{mem, thread};

use crate::base::spin::SpinLock;
use crate::sched::machine::Machine;
use crate::sched::preempt;
use crate::sys::backoff::Backoff;
use crate::sys::barrier::{cheapest_fence, heavy_fence};
use crate::sys::tls;
use crate::unwind::Registers;

/// An inspector's question to the signal handler. The inspector does the walking, which takes more
/// room than a signal stack should be asked for.
#[derive(Clone, Copy, Default)]
enum Request {
    #[default]
    None,
    Open,
    /// The thread stays in its handler for as long as this does.
    Answered(Registers),
}

/// There is one inspector at a time, and it leaves its own machine's window alone. Nobody allocates
/// under the locks, so the signal handler may take them.
#[derive(Default)]
pub struct Window {
    /// Where the thread waits for a processor.
    stop: SpinLock<Option<Registers>>,
    /// Where its latest announced call began. Relaxed: a torn value only makes a walk end early.
    call: [AtomicUsize; 3],
    /// Release pairs with Acquire, for a machine that waits. The fences order the rest.
    is_aimed_at: AtomicBool,
    request: SpinLock<Request>,
}

impl Window {
    /// Shows the calling thread as stopped at `registers` during `wait`, unless it is shown already.
    /// Call it inside the runtime.
    pub fn stopped_at<R>(&self, registers: Registers, wait: impl FnOnce() -> R) -> R {
        let outer = *self.stop.lock();
        *self.stop.lock() = outer.or(Some(registers));
        let result = wait();
        *self.stop.lock() = outer;
        result
    }

    /// Looks at a thread that is stopped, and stays so meanwhile.
    pub(super) fn with_stop<R>(&self, look: impl FnOnce(Registers) -> R) -> Option<R> {
        let stop = self.stop.lock();
        stop.map(look)
    }

    /// For the thread itself, once it has announced a call.
    #[inline]
    pub fn begin_call(&self, registers: Registers) {
        self.call.iter().zip(registers.words()).for_each(|(slot, word)| slot.store(word, Relaxed));
        cheapest_fence();
        if self.is_aimed_at.load(Acquire) {
            self.take_delivery();
        }
    }

    #[cold]
    fn take_delivery(&self) {
        let mut backoff = Backoff::default();
        while self.is_aimed_at.load(Acquire) {
            backoff.snooze();
        }
        // For a signal that the inspector has stopped waiting for.
        thread::yield_now();
    }

    /// For the thread's signal handler.
    pub fn answer(&self, registers: Registers) {
        let mut request = self.request.lock();
        if matches!(*request, Request::Open) {
            *request = Request::Answered(registers);
            drop(request);
            let mut backoff = Backoff::default();
            while matches!(*self.request.lock(), Request::Answered(_)) {
                backoff.snooze();
            }
        }
    }
}

impl Machine {
    /// That of the running goroutine's record, or 0. From another thread it may be out of date.
    pub(in crate::sched) fn running_address(&self) -> usize {
        // SAFETY: the field is one aligned word, and machines are never freed.
        unsafe { tls::peek(self.running.as_ptr().expose_provenance()) }
    }

    pub(super) fn announced_call(&self) -> Option<Registers> {
        let words = self.window.call.each_ref().map(|word| word.load(Relaxed));
        self.is_announced().then(|| Registers::from_words(words))
    }

    /// Interrupts the thread, and keeps it still during `look`. `None` if a call is announced, or
    /// `give_up` comes first. The thread may hold any lock, so neither closure may allocate.
    pub(super) fn while_interrupted<R>(
        &self,
        look: impl FnOnce(Registers) -> R,
        give_up: impl Fn() -> bool,
    ) -> Option<R> {
        let window = &self.window;
        window.is_aimed_at.store(true, Relaxed);
        heavy_fence();
        if !self.is_announced() {
            *window.request.lock() = Request::Open;
            preempt::install_handler();
            self.interrupt();
            let mut backoff = Backoff::default();
            while matches!(*window.request.lock(), Request::Open) && !give_up() {
                backoff.snooze();
            }
        }
        window.is_aimed_at.store(false, Release);
        // The handler cannot see that it may go on until this is unlocked.
        let mut request = window.request.lock();
        let Request::Answered(registers) = mem::take(&mut *request) else { return None };
        Some(look(registers))
    }
}
