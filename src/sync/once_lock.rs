//! A value that is written one time.

use std::cell::UnsafeCell;
use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};

use super::Once;

/// A cell that is filled once and then shared, as [`std::sync::OnceLock`]. The initialiser may
/// block, and those who wait for it park only their goroutines.
///
/// ```
/// use goro::{go, sync::OnceLock};
///
/// static GREETING: OnceLock<String> = OnceLock::new();
///
/// let reader = go!(|| GREETING.wait().len());
/// assert_eq!(GREETING.get_or_init(|| "hello".to_owned()), "hello");
/// assert_eq!(GREETING.set("too late".to_owned()), Err("too late".to_owned()));
/// assert_eq!(reader.join().unwrap(), 5);
/// ```
pub struct OnceLock<T> {
    once: Once,
    /// `Some` exactly when `once` has completed. Only its runner writes it while it is shared.
    value: UnsafeCell<Option<T>>,
}

// SAFETY: one thread puts the value in, any may read it afterwards, and the owner drops it.
unsafe impl<T: Send + Sync> Sync for OnceLock<T> {}

// An initialiser that panics leaves the cell empty.
impl<T: RefUnwindSafe + UnwindSafe> RefUnwindSafe for OnceLock<T> {}

impl<T> OnceLock<T> {
    /// An empty cell.
    pub const fn new() -> Self {
        Self { once: Once::new(), value: UnsafeCell::new(None) }
    }

    /// The value, if the cell has been filled. It never waits.
    #[inline]
    pub fn get(&self) -> Option<&T> {
        // SAFETY: the value is there once the run has completed, and does not change while shared.
        self.once.is_completed().then(|| unsafe { (*self.value.get()).as_ref().unwrap_unchecked() })
    }

    /// The value, if the cell has been filled.
    pub fn get_mut(&mut self) -> Option<&mut T> {
        self.value.get_mut().as_mut()
    }

    /// Waits until somebody has filled the cell.
    #[track_caller]
    pub fn wait(&self) -> &T {
        self.once.wait();
        self.filled()
    }

    /// Fills the cell, or gives `value` back if it is full. Waits for an initialiser that is running.
    #[track_caller]
    pub fn set(&self, value: T) -> Result<(), T> {
        let mut offer = Some(value);
        self.get_or_init(|| offer.take().expect("an initialiser runs once"));
        offer.map_or(Ok(()), Err)
    }

    /// The value, from `initialise` if the cell is empty. If that panics, the cell stays empty.
    ///
    /// # Panics
    ///
    /// If called from this cell's own initialiser, which would wait for itself.
    #[inline]
    #[track_caller]
    pub fn get_or_init<F: FnOnce() -> T>(&self, initialise: F) -> &T {
        if let Some(value) = self.get() {
            return value;
        }
        self.once.call_once(|| {
            let value = Some(initialise());
            // SAFETY: we are the only runner, and nobody reads until we have completed.
            unsafe { self.value.get().write(value) };
        });
        self.filled()
    }

    fn filled(&self) -> &T {
        self.get().expect("an initialiser has returned")
    }

    /// The value, if the cell has been filled.
    pub fn into_inner(self) -> Option<T> {
        self.value.into_inner()
    }

    /// Takes the value out, if any, so that the cell can be filled again.
    pub fn take(&mut self) -> Option<T> {
        std::mem::take(self).into_inner()
    }
}

impl<T> Default for OnceLock<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> From<T> for OnceLock<T> {
    fn from(value: T) -> Self {
        Self { once: Once::completed(), value: UnsafeCell::new(Some(value)) }
    }
}

impl<T: Clone> Clone for OnceLock<T> {
    fn clone(&self) -> Self {
        self.get().cloned().map_or_else(Self::new, Self::from)
    }
}

impl<T: PartialEq> PartialEq for OnceLock<T> {
    fn eq(&self, other: &Self) -> bool {
        self.get() == other.get()
    }
}

impl<T: Eq> Eq for OnceLock<T> {}

impl<T: fmt::Debug> fmt::Debug for OnceLock<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut tuple = formatter.debug_tuple("OnceLock");
        match self.get() {
            Some(value) => tuple.field(value).finish(),
            None => tuple.finish_non_exhaustive(),
        }
    }
}
