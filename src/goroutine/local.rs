//! Values that each goroutine has its own copy of.

use std::cell::{Cell, RefCell};
use std::error::Error;
use std::rc::Rc;
use std::sync::atomic::AtomicU8;
use std::{fmt, ptr};

use crate::sched::{Locals, Lookup};

/// Declares values that each goroutine has its own copy of, with the syntax of [`thread_local!`].
///
/// A value is made on first use, follows its goroutine from thread to thread, and is dropped before
/// the goroutine counts as finished. On a plain thread it belongs to the thread.
///
/// ```
/// use std::cell::Cell;
///
/// goro::goroutine_local! {
///     static REQUEST: Cell<u32> = const { Cell::new(0) };
/// }
///
/// REQUEST.set(1);
/// let other = goro::go!(|| {
///     REQUEST.set(REQUEST.get() + 10);
///     goro::yield_now();
///     REQUEST.get()
/// });
/// assert_eq!((other.join().unwrap(), REQUEST.get()), (10, 1));
/// ```
#[macro_export]
macro_rules! goroutine_local {
    ($($(#[$attribute:meta])* $visibility:vis static $name:ident: $type:ty = $value:expr);* $(;)?) => {$(
        $(#[$attribute])*
        $visibility static $name: $crate::LocalKey<$type> = $crate::LocalKey::new(|| $value);
    )*};
}

/// Names a value that each goroutine has its own copy of. See [`goroutine_local!`].
pub struct LocalKey<T> {
    make: fn() -> T,
    /// Keys are told apart by address, and the linker may merge constants but not cells.
    _identity: AtomicU8,
}

/// The value has been dropped, because its goroutine or thread is ending.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AccessError;

impl<T: 'static> LocalKey<T> {
    #[doc(hidden)]
    pub const fn new(make: fn() -> T) -> Self {
        Self { make, _identity: AtomicU8::new(0) }
    }

    /// Lends the caller's value to `read`, which may block.
    ///
    /// # Panics
    ///
    /// If the value has been dropped.
    #[track_caller]
    pub fn with<R>(&'static self, read: impl FnOnce(&T) -> R) -> R {
        self.try_with(read).expect("cannot use a goroutine-local")
    }

    /// As [`with`](Self::with).
    ///
    /// # Errors
    ///
    /// If the value has been dropped.
    pub fn try_with<R>(&'static self, read: impl FnOnce(&T) -> R) -> Result<R, AccessError> {
        // SAFETY: the table outlives its owner's call to us.
        let locals = unsafe { Locals::current().ok_or(AccessError)?.as_ref() };
        let key = ptr::from_ref(self).addr();
        loop {
            match locals.get(key) {
                // SAFETY: values are dropped only when the owner's code has returned, or one by one
                // before their destructor runs.
                Lookup::Found(value) => return Ok(read(unsafe { value.cast().as_ref() })),
                Lookup::Missing => locals.insert(key, Rc::new((self.make)())),
                Lookup::Dropped => return Err(AccessError),
            }
        }
    }

    /// Makes `value` the caller's first, or gives it back if the caller has had one.
    fn seed<V: Into<T>>(&'static self, value: V) -> Option<V> {
        // SAFETY: the table outlives its owner's call to us.
        let locals = Locals::current().map(|locals| unsafe { locals.as_ref() });
        let key = ptr::from_ref(self).addr();
        match locals.filter(|locals| matches!(locals.get(key), Lookup::Missing)) {
            Some(locals) => locals.insert(key, Rc::new(value.into())),
            None => return Some(value),
        }
        None
    }
}

impl<T: 'static> LocalKey<Cell<T>> {
    /// A copy of the value.
    #[track_caller]
    pub fn get(&'static self) -> T
    where
        T: Copy,
    {
        self.with(Cell::get)
    }

    /// Sets the value, without making the first one if there is none yet.
    #[track_caller]
    pub fn set(&'static self, value: T) {
        if let Some(unused) = self.seed(value) {
            self.replace(unused);
        }
    }

    /// Sets the value, and returns the previous one.
    #[track_caller]
    pub fn replace(&'static self, value: T) -> T {
        self.with(|cell| cell.replace(value))
    }

    /// Takes the value, and leaves the default.
    #[track_caller]
    pub fn take(&'static self) -> T
    where
        T: Default,
    {
        self.with(Cell::take)
    }
}

/// These panic where [`RefCell`] does.
impl<T: 'static> LocalKey<RefCell<T>> {
    /// Lends the value to `read`.
    #[track_caller]
    pub fn with_borrow<R>(&'static self, read: impl FnOnce(&T) -> R) -> R {
        self.with(|cell| read(&cell.borrow()))
    }

    /// Lends the value to `change`.
    #[track_caller]
    pub fn with_borrow_mut<R>(&'static self, change: impl FnOnce(&mut T) -> R) -> R {
        self.with(|cell| change(&mut cell.borrow_mut()))
    }

    /// Sets the value, without making the first one if there is none yet.
    #[track_caller]
    pub fn set(&'static self, value: T) {
        if let Some(unused) = self.seed(value) {
            self.replace(unused);
        }
    }

    /// Sets the value, and returns the previous one.
    #[track_caller]
    pub fn replace(&'static self, value: T) -> T {
        self.with(|cell| cell.replace(value))
    }

    /// Takes the value, and leaves the default.
    #[track_caller]
    pub fn take(&'static self) -> T
    where
        T: Default,
    {
        self.with(RefCell::take)
    }
}

impl<T> fmt::Debug for LocalKey<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("LocalKey").finish_non_exhaustive()
    }
}

impl fmt::Display for AccessError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("the goroutine-local has been dropped")
    }
}

impl Error for AccessError {}
