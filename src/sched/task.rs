//! A goroutine's life from the side that knows its types: spawn, run, finish, join.
//!
//! The goroutine and its [`Task`] each exchange `join_state` once. The one that comes second owns
//! the result and frees the record. Before that, a task that is polled keeps a boxed waker there,
//! which belongs to whoever takes it out.

use std::any::Any;
use std::io::{self, Write};
use std::marker::PhantomData;
use std::mem::{self, ManuallyDrop};
use std::panic::{self, AssertUnwindSafe, Location};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::task::{Poll, Waker};
use std::{process, ptr, thread};

use super::entered::{Entered, enter, enter_switchable};
use super::goroutine::{Goroutine, GoroutineRef, Options, RECORDS, Runnable, Started, WaitReason};
use super::locals::Locals;
use super::machine::Machine;
use super::{Limit, Scheduler, Waiter, Wakers, bubble};
use crate::stack::pool::Slot;
use crate::switch::Suspender;

const FINISHED: *mut Waiter = ptr::without_provenance_mut(1);
const DETACHED: *mut Waiter = ptr::without_provenance_mut(2);
/// Set in the address of a boxed waker.
const WAKER: usize = 4;
const _: () = assert!(align_of::<Waker>() > WAKER && align_of::<Waiter>() > WAKER);

/// A finished goroutine's last word to its machine: who frees the record.
pub const MACHINE_FREES: usize = 0;
const TASK_FREES: usize = 1;

/// The claim to a goroutine's result. Dropping it detaches the goroutine.
pub struct Task<T> {
    goroutine: GoroutineRef,
    result: PhantomData<T>,
}

// SAFETY: a task only moves the result out; shared, it reads what never changes and one atomic.
unsafe impl<T: Send> Send for Task<T> {}
// SAFETY: as above.
unsafe impl<T: Send> Sync for Task<T> {}

/// Goes with a goroutine to its end, on behalf of whoever lends it something. `()` is nobody.
pub(super) trait Guardian: Sized {
    /// Gets the goroutine's panic, and returns what its task is to get.
    fn intercept(&self, payload: Box<dyn Any + Send>) -> Box<dyn Any + Send> {
        bubble::note_panic(payload.as_ref());
        payload
    }

    /// Called once the goroutine has run the last of users' code.
    fn release(self, _: &mut Entered) {}
}

impl Guardian for () {}

#[inline]
#[track_caller]
pub fn spawn<F, T>(closure: F, options: Option<Box<Options>>) -> io::Result<Task<T>>
where
    F: FnOnce() -> T + Send + 'static,
    T: Send + 'static,
{
    // SAFETY: nothing is borrowed.
    unsafe { spawn_guarded(closure, options, ()) }
}

/// # Safety
///
/// `guardian` must be fit to use from any thread, and what `F` and `T` borrow must last until it is
/// released.
#[inline]
#[track_caller]
pub(super) unsafe fn spawn_guarded<F: FnOnce() -> T + Send, T: Send, G: Guardian>(
    closure: F,
    options: Option<Box<Options>>,
    guardian: G,
) -> io::Result<Task<T>> {
    let site = Location::caller();
    let mut entered = enter();
    if let Some(options) = &options {
        options.reserve_stack()?;
    }
    let (id, slot) = match entered.processor() {
        Some(processor) => processor.admit()?,
        None => Scheduler::get_or_start()?.admit()?,
    };
    let options = entered.pass_on_membership(id, site, options);
    let goroutine = GoroutineRef::create(slot, id, site, options, run::<F, T, G>);
    // SAFETY: the goroutine is new, and nobody else knows of it.
    unsafe {
        goroutine.payload.put((closure, guardian));
        entered.ready(Runnable::new(goroutine));
    }
    if let Some(parent) = entered.goroutine() {
        // SAFETY: it is running, so it has started.
        unsafe { parent.started() }.tie.spend_credit();
    }
    Ok(Task { goroutine, result: PhantomData })
}

/// Makes a goroutine that nobody will join, from what a processor or the scheduler has admitted.
pub(super) fn create_detached<F: FnOnce() + Send + 'static>(
    (id, slot): (u64, Slot),
    site: &'static Location<'static>,
    options: Option<Box<Options>>,
    closure: F,
) -> Runnable {
    let goroutine = GoroutineRef::create(slot, id, site, options, run::<F, (), ()>);
    // Relaxed: queueing the goroutine publishes it.
    goroutine.join_state.store(DETACHED, Relaxed);
    // SAFETY: the goroutine is new, and nobody else knows of it.
    unsafe {
        goroutine.payload.put((closure, ()));
        Runnable::new(goroutine)
    }
}

/// The first frame on a goroutine's stack.
unsafe fn run<F: FnOnce() -> T, T, G: Guardian>(suspender: Suspender, machine: usize) -> usize {
    // SAFETY: a machine resumes a goroutine with its own address, and marked.
    let entered = unsafe { Entered::resumed_by(machine) };
    let goroutine = entered.goroutine().expect("the machine is running us");
    // SAFETY: we are running, so we have started. `spawn` put the closure there.
    let (own, (closure, guardian)) =
        unsafe { (goroutine.started(), goroutine.payload.take::<(F, G)>()) };
    own.suspender.set(Some(suspender));
    drop(entered);

    let mut result = panic::catch_unwind(AssertUnwindSafe(closure));
    if let Some(locals) = own.locals.get() {
        drop_locals(locals, &mut result);
    }
    if let Err(payload) = result {
        report_panic(&goroutine, payload.as_ref());
        result = Err(guardian.intercept(payload));
    }
    // Acquire pairs with the exchange in `Task::drop`.
    if goroutine.join_state.load(Acquire) == DETACHED {
        discard_unclaimed(own, result);
        depart(guardian, count_finished());
        return MACHINE_FREES;
    }
    // SAFETY: the closure is out, and the task keeps off the payload until we have finished.
    unsafe { goroutine.payload.put(result) };
    if let Some(entered) = finish(goroutine) {
        depart(guardian, entered);
        return TASK_FREES;
    }
    // SAFETY: the task was dropped just now, which leaves the result to us.
    discard_unclaimed(own, unsafe { goroutine.payload.take::<thread::Result<T>>() });
    depart(guardian, Entered::without_giving_way());
    MACHINE_FREES
}

/// The result's destructor is the last of the user's code, and may make goroutine-locals.
#[inline]
fn discard_unclaimed<T>(own: &Started, result: thread::Result<T>) {
    discard(result);
    if let Some(locals) = own.locals.get() {
        drop_locals(locals, &mut Err::<(), _>(Box::new(())));
    }
}

/// A destructor that panics fails the goroutine, unless that has failed already.
#[cold]
fn drop_locals<T>(locals: &Locals, result: &mut thread::Result<T>) {
    while locals.has_values() {
        if let Err(payload) = panic::catch_unwind(AssertUnwindSafe(|| locals.drop_values())) {
            discard(if result.is_ok() { mem::replace(result, Err(payload)) } else { Err(payload) });
        }
    }
}

#[inline]
fn count_finished() -> Entered {
    let mut entered = Entered::without_giving_way();
    match entered.processor() {
        Some(processor) => processor.count_finished(),
        None => Scheduler::get().count_finished(),
    }
    entered
}

/// A goroutine's last step. It stays in the runtime, where its machine goes on.
#[inline(always)]
fn depart(guardian: impl Guardian, mut entered: Entered) {
    guardian.release(&mut entered);
    if let Some(member) = entered.member() {
        member.leave(&mut entered);
    }
    mem::forget(entered);
}

/// Hands the result to the task, or returns `None` if there is no task.
fn finish(goroutine: GoroutineRef) -> Option<Entered> {
    let mut entered = count_finished();
    // Release publishes the result to `is_finished`, `join` and `drop`. Acquire pairs with the
    // latter two, which publish a waiter or their last use of the record.
    let joiner = goroutine.join_state.swap(FINISHED, AcqRel);
    if joiner == DETACHED {
        return None;
    }
    if is_waker(joiner) {
        // Not here, even outside the runtime: the record goes as soon as we are off our stack.
        let mut wakers = Wakers::default();
        // SAFETY: we have taken it out.
        wakers.push(unsafe { unbox_waker(joiner) });
        wakers.delegate(&mut entered);
    // SAFETY: a joiner stays until it is woken, and nobody else can find it.
    } else if let Some(claim) = unsafe { joiner.as_ref() }.and_then(Waiter::try_claim) {
        entered.wake(claim);
    }
    Some(entered)
}

#[inline(always)]
fn is_waker(join_state: *mut Waiter) -> bool {
    join_state.addr() & WAKER != 0
}

/// # Safety
///
/// The caller must have taken `join_state`, which is a waker, out of a record.
#[cold]
unsafe fn unbox_waker(join_state: *mut Waiter) -> Waker {
    // SAFETY: `poll` made the box.
    *unsafe { Box::from_raw(join_state.map_addr(|address| address & !WAKER).cast()) }
}

/// Drops a result that nobody wants. A panic in doing so has been printed, and has nowhere to go.
#[inline]
fn discard<T>(result: thread::Result<T>) {
    if let Err(payload) = panic::catch_unwind(AssertUnwindSafe(|| drop(result))) {
        mem::forget(payload);
    }
}

pub fn panic_message(payload: &(dyn Any + Send)) -> &str {
    let message = payload.downcast_ref::<&str>().copied();
    message.or(payload.downcast_ref::<String>().map(String::as_str)).unwrap_or("Box<dyn Any>")
}

/// Follows the panic hook's message, which knows only the thread.
#[cold]
fn report_panic(goroutine: &Goroutine, payload: &(dyn Any + Send)) {
    let line = format!("goro: {goroutine} panicked: {}\n", panic_message(payload));
    _ = io::stderr().write_all(line.as_bytes());
    if Scheduler::get().settings.abort_on_panic {
        process::abort();
    }
}

impl<T> Task<T> {
    pub fn goroutine(&self) -> &Goroutine {
        &self.goroutine
    }

    #[inline]
    pub fn is_finished(&self) -> bool {
        // Acquire pairs with the exchange in `finish`.
        self.goroutine.join_state.load(Acquire) == FINISHED
    }

    /// Takes the result, or has `waker` woken when there is one. From then on the result is an error.
    pub fn poll(&mut self, waker: &Waker) -> Poll<thread::Result<T>> {
        self.drop_waker();
        if !self.is_finished() {
            let boxed = Box::into_raw(Box::new(waker.clone()));
            let tagged = boxed.cast::<Waiter>().map_addr(|address| address | WAKER);
            // Both orderings pair with the exchange in `finish`.
            let state = &self.goroutine.join_state;
            if state.compare_exchange(ptr::null_mut(), tagged, Release, Acquire).is_ok() {
                return Poll::Pending;
            }
            // SAFETY: it never went in.
            drop(unsafe { unbox_waker(tagged) });
        }
        self.goroutine.member().inspect(|member| member.note_join(&enter()));
        let spent: thread::Result<T> = Err(Box::new("the goroutine's result has been awaited"));
        // SAFETY: the goroutine has finished, which leaves the payload to us.
        unsafe {
            let result = self.goroutine.payload.take();
            self.goroutine.payload.put(spent);
            Poll::Ready(result)
        }
    }

    /// Leaves `join_state` null or finished. Call it outside the runtime.
    #[inline(always)]
    fn drop_waker(&mut self) {
        // Relaxed, three times: only this task puts a waker there.
        let state = &self.goroutine.join_state;
        let old = state.load(Relaxed);
        if is_waker(old) && state.compare_exchange(old, ptr::null_mut(), Relaxed, Relaxed).is_ok() {
            // SAFETY: we have taken it out.
            drop(unsafe { unbox_waker(old) });
        }
    }

    #[inline(always)]
    #[track_caller]
    pub fn join(mut self) -> thread::Result<T> {
        self.drop_waker();
        let goroutine = ManuallyDrop::new(self).goroutine;
        let mut entered = enter_switchable();
        goroutine.member().inspect(|member| member.note_join(&entered));
        let state = &goroutine.join_state;
        // Acquire, twice, and Release pair with the exchange in `finish`.
        if state.load(Acquire) != FINISHED {
            let publish = |waiter: &Waiter, _: &_| {
                let waiter = ptr::from_ref(waiter).cast_mut();
                state.compare_exchange(ptr::null_mut(), waiter, Release, Acquire).is_ok()
            };
            entered.park(WaitReason::Join, Limit::NONE, publish, |_| ());
        }
        // SAFETY: the goroutine has finished and we came second.
        unsafe { Self::collect(&mut entered, goroutine) }
    }

    /// # Safety
    ///
    /// The goroutine must have finished, and its task must not be used again.
    #[inline]
    unsafe fn collect(entered: &mut Entered, goroutine: GoroutineRef) -> thread::Result<T> {
        debug_assert_eq!(goroutine.join_state.load(Relaxed), FINISHED);
        goroutine.status.wait();
        // SAFETY: the goroutine left its result and is off its stack, so the record is ours.
        let (result, slot) = unsafe { (goroutine.payload.take(), goroutine.destroy()) };
        match entered.processor() {
            Some(processor) => RECORDS.give(&mut processor.caches.records, slot),
            None => RECORDS.give_one(slot),
        }
        result
    }
}

impl<T> Drop for Task<T> {
    #[inline]
    fn drop(&mut self) {
        self.drop_waker();
        let state = &self.goroutine.join_state;
        // Both orderings pair with the exchange in `finish`.
        if state.compare_exchange(ptr::null_mut(), DETACHED, Release, Acquire).is_err() {
            // SAFETY: without a joiner, the state can only be `FINISHED`.
            let result = unsafe { Self::collect(&mut enter(), self.goroutine) };
            drop(result);
        }
    }
}

/// Runs `read` on the calling goroutine's record, if the caller is a goroutine.
pub fn with_current<R>(read: impl FnOnce(&Goroutine) -> R) -> Option<R> {
    Machine::current()?.running.get().map(|goroutine| read(&goroutine))
}
