//! Channels with any number of senders and receivers, named as in `crossbeam-channel`.
//!
//! A call that has to wait parks only the calling goroutine. On a plain thread it blocks the
//! thread, so channels also connect goroutines to the rest of a program. Those who wait are served
//! in order of arrival.
//!
//! [`select!`](crate::select) and [`Select`] wait for several channels at once, and [`after`] and
//! [`tick`] bring in the clock. Async code uses [`Sender::send_async`] and [`Receiver::recv_async`].
//!
//! A channel is *disconnected* once all its senders or all its receivers are gone, or by
//! [`Sender::close`]. Sends then fail, and receives fail once the buffer is empty.
//!
//! ```
//! use goro::{chan, go};
//!
//! let (sender, receiver) = chan::bounded(0);
//! for number in 1..=100 {
//!     let sender = sender.clone();
//!     go!(move || sender.send(number).unwrap());
//! }
//! drop(sender);
//! assert_eq!(receiver.iter().sum::<u32>(), 5050);
//! ```

mod channel;
mod error;
mod extras;
mod future;
mod handle;
mod iter;
mod lock;
mod permit;
mod receiver;
mod schedule;
pub(crate) mod select;
mod sender;
mod slot;
mod ticks;

pub use error::{
    ReadyTimeoutError, RecvError, RecvTimeoutError, SelectTimeoutError, SendError,
    SendTimeoutError, TryReadyError, TryRecvError, TrySelectError, TrySendError,
};
pub use future::{RecvFuture, SendFuture};
pub use iter::{IntoIter, Iter, TryIter};
pub use receiver::Receiver;
pub(crate) use schedule::Schedule;
pub use select::{Select, SelectedOperation};
pub use sender::Sender;
pub use ticks::{after, at, never, tick};

/// Makes a channel that buffers up to `capacity` messages. With 0 it is a *rendezvous*: each send
/// waits for a receive. The buffer takes memory only as it fills.
///
/// ```
/// let (sender, receiver) = goro::chan::bounded(1);
/// sender.send("fits").unwrap();
/// assert!(sender.try_send("does not").unwrap_err().is_full());
/// assert_eq!(receiver.recv(), Ok("fits"));
/// ```
pub fn bounded<T>(capacity: usize) -> (Sender<T>, Receiver<T>) {
    let (sending, receiving) = handle::pair(capacity);
    (Sender(sending), Receiver(receiving))
}

/// Makes a channel whose sends never wait.
///
/// ```
/// let (sender, receiver) = goro::chan::unbounded();
/// (0..1000).for_each(|number| sender.send(number).unwrap());
/// assert_eq!(receiver.len(), 1000);
/// ```
pub fn unbounded<T>() -> (Sender<T>, Receiver<T>) {
    bounded(channel::UNBOUNDED)
}

/// Gives an end of a channel what both ends have.
macro_rules! channel_end {
    ($end:ident) => {
        impl<T> $end<T> {
            /// How many messages are buffered.
            pub fn len(&self) -> usize {
                self.0.len()
            }

            /// Whether no message is buffered, as is always so for a rendezvous.
            pub fn is_empty(&self) -> bool {
                self.len() == 0
            }

            /// Whether the buffer has no room, as is always so for a rendezvous.
            pub fn is_full(&self) -> bool {
                self.len() == self.0.capacity
            }

            /// How many messages the buffer can hold, or `None` if it is unbounded.
            pub fn capacity(&self) -> Option<usize> {
                Some(self.0.capacity).filter(|&capacity| capacity != super::channel::UNBOUNDED)
            }

            /// Whether both belong to one channel.
            pub fn same_channel(&self, other: &Self) -> bool {
                std::ptr::eq(&*self.0, &*other.0)
            }
        }

        impl<T> Clone for $end<T> {
            #[inline]
            fn clone(&self) -> Self {
                Self(self.0.clone())
            }
        }

        impl<T> std::fmt::Debug for $end<T> {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                formatter.debug_struct(stringify!($end)).finish_non_exhaustive()
            }
        }

        // No users' code runs while a channel is half changed.
        impl<T> std::panic::UnwindSafe for $end<T> {}
        impl<T> std::panic::RefUnwindSafe for $end<T> {}
    };
}
use channel_end;
