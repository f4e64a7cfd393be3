//! `src/sys/sync.rs` on loom.
//!
//! Dropping a cell or an atomic counts as writing to it, so loom also reports an access that is not
//! ordered before the memory is freed.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::atomic::Ordering::{self, Relaxed, SeqCst};
use std::{mem, ptr, thread};

pub use loom::sync::atomic::fence;
use loom::sync::{Condvar, Mutex, atomic};

use super::clock::Time;

pub fn light_fence() {
    fence(SeqCst);
}

pub use light_fence as cheapest_fence;

pub fn heavy_fence() {
    fence(SeqCst);
}

pub fn heavy_fence_price() -> Option<u32> {
    None
}

pub fn stand_back() {}

pub fn await_batch() {}

thread_local! {
    /// A model's threads all run on its test's.
    pub static CPUS: std::cell::Cell<usize> = const { std::cell::Cell::new(usize::MAX) };
}

pub fn affinity() -> usize {
    CPUS.get()
}

pub fn count_collisions(_: u32) {}

#[derive(Default)]
pub struct Backoff {
    snoozes: u32,
}

impl Backoff {
    pub fn snooze(&mut self) {
        self.snoozes += 1;
        // Two waiters could yield to each other for ever, and further rounds show nothing new.
        if self.snoozes > 2 {
            loom::skip_branch();
        }
        loom::thread::yield_now();
    }
}

#[derive(Default)]
pub struct UnsafeCell<T>(loom::cell::UnsafeCell<T>);

impl<T> UnsafeCell<T> {
    pub fn new(value: T) -> Self {
        Self(loom::cell::UnsafeCell::new(value))
    }

    #[track_caller]
    pub fn with_mut<R>(&self, access: impl FnOnce(*mut T) -> R) -> R {
        self.0.with_mut(access)
    }
}

impl<T> Drop for UnsafeCell<T> {
    fn drop(&mut self) {
        if !thread::panicking() {
            self.0.with_mut(|_| ());
        }
    }
}

#[derive(Default)]
pub struct Cell<T>(UnsafeCell<T>);

impl<T: Copy> Cell<T> {
    pub fn new(value: T) -> Self {
        Self(UnsafeCell::new(value))
    }

    #[track_caller]
    pub fn get(&self) -> T {
        // SAFETY: no reference to the value ever leaves the cell.
        self.0.0.with(|value| unsafe { *value })
    }

    #[track_caller]
    pub fn set(&self, value: T) {
        self.replace(value);
    }

    #[track_caller]
    pub fn replace(&self, new: T) -> T {
        // SAFETY: as in `get`.
        self.0.with_mut(|value| mem::replace(unsafe { &mut *value }, new))
    }
}

// Loom leaves a plain store unordered against another thread's earlier exchange, which would let a
// failed attempt on a spin lock outlive the unlock. So every store here is an exchange.

#[derive(Default)]
pub struct AtomicBool(atomic::AtomicBool);

impl AtomicBool {
    pub fn new(value: bool) -> Self {
        Self(atomic::AtomicBool::new(value))
    }

    pub fn load(&self, order: Ordering) -> bool {
        self.0.load(order)
    }

    pub fn store(&self, value: bool, order: Ordering) {
        self.0.swap(value, order);
    }

    pub fn swap(&self, value: bool, order: Ordering) -> bool {
        self.0.swap(value, order)
    }
}

pub type AtomicU8 = Atomic<u8>;
pub type AtomicU32 = Atomic<u32>;
pub type AtomicU64 = Atomic<u64>;
pub type AtomicUsize = Atomic<usize>;
pub type AtomicPtr<T> = Atomic<*mut T>;

/// What fits in an [`Atomic`].
pub trait Word: Copy {
    fn pack(self) -> u64;
    fn unpack(bits: u64) -> Self;
}

macro_rules! integer_words {
    ($($integer:ty),*) => {$(
        impl Word for $integer {
            fn pack(self) -> u64 {
                self as u64
            }

            fn unpack(bits: u64) -> Self {
                bits as Self
            }
        }
    )*};
}

integer_words!(u8, u32, u64, usize);

impl<T> Word for *mut T {
    fn pack(self) -> u64 {
        self.expose_provenance() as u64
    }

    fn unpack(bits: u64) -> Self {
        ptr::with_exposed_provenance_mut(bits as usize)
    }
}

pub struct Atomic<T> {
    bits: atomic::AtomicU64,
    /// Loom compares a write only with the latest access. If that is the writer's own load, it never
    /// tries the write before another thread's load. Writing to this on every access makes it try.
    conflict: atomic::AtomicBool,
    word: std::marker::PhantomData<fn(T) -> T>,
}

impl<T: Word> Atomic<T> {
    pub fn new(value: T) -> Self {
        Self {
            bits: atomic::AtomicU64::new(value.pack()),
            conflict: atomic::AtomicBool::new(false),
            word: std::marker::PhantomData,
        }
    }

    fn access(&self) -> &atomic::AtomicU64 {
        self.conflict.swap(true, Relaxed);
        &self.bits
    }

    pub fn load(&self, order: Ordering) -> T {
        T::unpack(self.access().load(order))
    }

    pub fn store(&self, value: T, order: Ordering) {
        self.swap(value, order);
    }

    pub fn swap(&self, value: T, order: Ordering) -> T {
        T::unpack(self.access().swap(value.pack(), order))
    }

    pub fn compare_exchange(&self, old: T, new: T, won: Ordering, lost: Ordering) -> Result<T, T> {
        let result = self.access().compare_exchange(old.pack(), new.pack(), won, lost);
        result.map(T::unpack).map_err(T::unpack)
    }

    pub fn fetch_update(
        &self,
        write: Ordering,
        read: Ordering,
        mut update: impl FnMut(T) -> Option<T>,
    ) -> Result<T, T> {
        let mut seen = self.load(read);
        loop {
            match self.compare_exchange(seen, update(seen).ok_or(seen)?, write, read) {
                Err(newer) => seen = newer,
                done => return done,
            }
        }
    }

    pub fn fetch_add(&self, value: T, order: Ordering) -> T {
        T::unpack(self.access().fetch_add(value.pack(), order))
    }

    pub fn fetch_sub(&self, value: T, order: Ordering) -> T {
        T::unpack(self.access().fetch_sub(value.pack(), order))
    }

    pub fn fetch_and(&self, value: T, order: Ordering) -> T {
        T::unpack(self.access().fetch_and(value.pack(), order))
    }

    pub fn fetch_or(&self, value: T, order: Ordering) -> T {
        T::unpack(self.access().fetch_or(value.pack(), order))
    }
}

impl<T: Word + Default> Default for Atomic<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T> Drop for Atomic<T> {
    fn drop(&mut self) {
        if !thread::panicking() {
            self.bits.with_mut(|_| ());
        }
    }
}

#[derive(Default)]
struct Futex {
    lock: Mutex<()>,
    sleepers: Condvar,
}

thread_local! {
    /// By address, as in the kernel, so that a word can be woken after it is gone.
    static FUTEXES: RefCell<BTreeMap<usize, Rc<Futex>>> = RefCell::default();
    static BELL: RefCell<Option<Rc<Rung>>> = RefCell::default();
}

/// Loom's objects last for one run of a model.
pub fn forget_futexes() {
    FUTEXES.take();
    BELL.take();
}

fn futex(word: *const AtomicU32) -> Rc<Futex> {
    FUTEXES.with_borrow_mut(|futexes| Rc::clone(futexes.entry(word.addr()).or_default()))
}

pub fn futex_wait(word: &AtomicU32, expected: u32, deadline: Time) -> bool {
    if deadline <= Time::SOON {
        // Loom may come back to a thread that has yielded at any point of the others.
        loom::thread::yield_now();
        return false;
    }
    let futex = futex(word);
    let guard = futex.lock.lock().unwrap();
    if word.bits.load(Relaxed) == expected.pack() {
        drop(futex.sleepers.wait(guard));
    }
    true
}

pub fn futex_wake(word: *const AtomicU32) {
    let futex = futex(word);
    let _guard = futex.lock.lock().unwrap();
    futex.sleepers.notify_one();
}

/// Leaves a constructor as it is: loom's types cannot be made in a constant.
macro_rules! const_unless_loom {
    ($($function:tt)*) => { $($function)* };
}
pub(crate) use const_unless_loom;

pub fn spin_briefly(_: usize, mut attempt: impl FnMut() -> bool) -> bool {
    attempt()
}

type Rung = (Mutex<bool>, Condvar);

/// A model's one bell. As on an edge-triggered eventfd, a ring ends one wait, now or later.
#[derive(Clone, Copy)]
pub struct Bell;

impl Bell {
    pub fn new() -> Self {
        BELL.set(Some(Rc::default()));
        Self
    }

    pub fn number(self) -> u32 {
        0
    }

    /// # Safety
    ///
    /// Only in name, to match the real one.
    pub unsafe fn from_number(number: u32) -> Self {
        assert_eq!(number, 0);
        Self
    }

    pub fn ring(self) {
        let (has_rung, sleepers) = &*BELL.with_borrow(Option::clone).unwrap();
        *has_rung.lock().unwrap() = true;
        sleepers.notify_one();
    }

    pub fn wait(self, deadline: Time) {
        if deadline <= Time::SOON {
            return loom::thread::yield_now();
        }
        let (has_rung, sleepers) = &*BELL.with_borrow(Option::clone).unwrap();
        let mut has_rung = has_rung.lock().unwrap();
        while !mem::take(&mut *has_rung) {
            has_rung = sleepers.wait(has_rung).unwrap();
        }
    }
}
