//! Room in a goroutine's record for one value of any type.

use std::cell::UnsafeCell;
use std::mem::MaybeUninit;

type Room = [usize; 8];

/// Holds a value in place if it fits, and in a box if not. It does not know whether it is full.
pub struct Payload(UnsafeCell<MaybeUninit<Room>>);

impl Payload {
    const fn fits<T>() -> bool {
        size_of::<T>() <= size_of::<Room>() && align_of::<T>() <= align_of::<Room>()
    }

    /// The front half, for a value of its own while the payload is empty.
    pub fn room<T>(&self) -> *mut T {
        const { assert!(Self::fits::<[T; 2]>()) };
        self.0.get().cast()
    }

    /// The back half, likewise.
    pub fn back_room<T>(&self) -> *mut T {
        self.room::<T>().wrapping_byte_add(size_of::<Room>() / 2)
    }

    /// # Safety
    ///
    /// Nobody else may be using the payload.
    #[inline(always)]
    pub unsafe fn put<T>(&self, value: T) {
        // SAFETY: whichever is written fits.
        unsafe {
            if Self::fits::<T>() {
                self.0.get().cast::<T>().write(value);
            } else {
                self.0.get().cast::<Box<T>>().write(Box::new(value));
            }
        }
    }

    /// # Safety
    ///
    /// A `T` must have been put and not yet taken, and nobody else may be using the payload.
    #[inline(always)]
    pub unsafe fn take<T>(&self) -> T {
        // SAFETY: this reads what `put` wrote.
        unsafe {
            if Self::fits::<T>() {
                self.0.get().cast::<T>().read()
            } else {
                *self.0.get().cast::<Box<T>>().read()
            }
        }
    }
}
