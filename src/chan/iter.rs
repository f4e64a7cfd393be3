//! A channel's messages as iterators.

use std::fmt;
use std::iter::FusedIterator;

use super::Receiver;

/// Waits for each message. See [`Receiver::iter`].
pub struct Iter<'a, T>(pub(super) &'a Receiver<T>);

/// Ends where it would have to wait. See [`Receiver::try_iter`].
pub struct TryIter<'a, T>(pub(super) &'a Receiver<T>);

/// Owns a [`Receiver`], and waits for each message.
pub struct IntoIter<T>(Receiver<T>);

macro_rules! messages {
    ($iterator:ident $(<$lifetime:lifetime>)?, $receive:ident) => {
        impl<T> Iterator for $iterator<$($lifetime,)? T> {
            type Item = T;

            #[inline(always)]
            #[track_caller]
            fn next(&mut self) -> Option<T> {
                self.0.$receive().ok()
            }
        }

        impl<T> fmt::Debug for $iterator<$($lifetime,)? T> {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.debug_struct(stringify!($iterator)).finish_non_exhaustive()
            }
        }
    };
}

messages!(Iter<'_>, recv);
messages!(TryIter<'_>, try_recv);
messages!(IntoIter, recv);

impl<T> FusedIterator for Iter<'_, T> {}
impl<T> FusedIterator for IntoIter<T> {}

impl<'a, T> IntoIterator for &'a Receiver<T> {
    type Item = T;
    type IntoIter = Iter<'a, T>;

    fn into_iter(self) -> Iter<'a, T> {
        self.iter()
    }
}

impl<T> IntoIterator for Receiver<T> {
    type Item = T;
    type IntoIter = IntoIter<T>;

    fn into_iter(self) -> IntoIter<T> {
        IntoIter(self)
    }
}
