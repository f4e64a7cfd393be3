//! Synchronisation that parks only the waiting goroutine, and works from plain threads too.
//!
//! The locks have parking_lot's names and methods. Nothing is poisoned by a panic, and a guard may
//! be held while its goroutine blocks.
//!
//! | Type | Lets through |
//! |---|---|
//! | [`Mutex`] | One at a time |
//! | [`RwLock`] | Many readers, or one writer |
//! | [`Semaphore`] | As many as there are permits for |
//! | [`Condvar`] | Those who are notified |
//! | [`Once`], [`OnceLock`] | All, once one of them has initialised something |
//! | [`Barrier`] | All, once enough have arrived |
//! | [`WaitGroup`] | All, once the work that it counts is done |
//! | [`ErrGroup`] | Its caller, once its goroutines are done, with their first error |

mod barrier;
mod condvar;
mod err_group;
mod lock_word;
mod mutex;
mod once;
mod once_lock;
mod permits;
mod rw_lock;
mod semaphore;
mod wait_group;
mod with_context;

pub use barrier::{Barrier, BarrierWaitResult};
pub use condvar::{Condvar, WaitTimeoutResult};
pub use err_group::{ErrGroup, ErrScope};
pub use lock_api;
pub use mutex::{ArcMutexGuard, MappedMutexGuard, Mutex, MutexGuard, RawMutex, const_mutex};
pub use once::{Once, OnceState};
pub use once_lock::OnceLock;
pub use rw_lock::{
    ArcRwLockReadGuard, ArcRwLockUpgradableReadGuard, ArcRwLockWriteGuard, MappedRwLockReadGuard,
    MappedRwLockWriteGuard, RawRwLock, RwLock, RwLockReadGuard, RwLockUpgradableReadGuard,
    RwLockWriteGuard, const_rwlock,
};
pub use semaphore::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};
pub use wait_group::WaitGroup;
