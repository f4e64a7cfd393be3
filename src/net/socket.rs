//! What all sockets have in common. Each wraps its namesake in std, which is kept non-blocking.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use socket2::{Domain, SockRef, Socket, Type};

use crate::io::{Bounds, Source};
use crate::poll::Direction;

/// A non-blocking stream socket, about to connect.
pub fn new_stream<T: From<OwnedFd> + AsFd>(domain: Domain) -> io::Result<Source<T>> {
    let socket = Socket::new(domain, Type::STREAM.nonblocking(), None)?;
    Ok(Source::new(OwnedFd::from(socket).into(), false))
}

/// Opens a socket, unless the caller's context has ended.
pub fn open<T, U: From<T>>(open: impl FnOnce() -> io::Result<T>) -> io::Result<U> {
    Bounds::begin(None)?;
    open().map(U::from)
}

/// Takes over a socket along with its timeouts.
pub fn adopt<T: AsFd>(inner: T, holds_address: bool) -> Arc<Source<T>> {
    let source = Source::new(inner, holds_address);
    // None of these can fail on a socket, and on anything else every later call will.
    let socket = SockRef::from(source.inner());
    _ = socket.set_nonblocking(true);
    _ = source.set_timeout(Direction::Read, socket.read_timeout().unwrap_or_default());
    _ = source.set_timeout(Direction::Write, socket.write_timeout().unwrap_or_default());
    Arc::new(source)
}

/// The reverse of [`adopt`].
pub fn disown<T: AsFd + From<OwnedFd>>(source: Arc<Source<T>>) -> io::Result<T> {
    let source = match Arc::try_unwrap(source) {
        Ok(source) => source,
        Err(shared) => return shared.duplicate().map(T::from),
    };
    source.control(|inner| {
        let socket = SockRef::from(inner);
        socket.set_nonblocking(source.is_nonblocking())?;
        socket.set_read_timeout(source.timeout(Direction::Read))?;
        socket.set_write_timeout(source.timeout(Direction::Write))
    })?;
    Ok(source.into_inner())
}

/// Methods that std's socket answers without waiting.
macro_rules! forward {
    ($std:path { $($name:ident($($argument:ident: $type:ty),*) -> $result:ty;)* }) => {$(
        #[doc = concat!("As [`", stringify!($std), "::", stringify!($name), "`].")]
        pub fn $name(&self, $($argument: $type),*) -> std::io::Result<$result> {
            self.0.control(|socket| socket.$name($($argument),*))
        }
    )*};
}

/// Conversions, and the methods that every socket has.
macro_rules! socket {
    ($socket:ident, $std:path, holds_address: $holds_address:literal) => {
        impl $socket {
            $crate::io::handle_methods!();
            $crate::net::socket::forward!($std { take_error() -> Option<std::io::Error>; });

            /// Returns std's socket, with the same timeouts and mode. While there are clones, that
            /// is a duplicate, which stays non-blocking.
            pub fn into_std(self) -> std::io::Result<$std> {
                $crate::net::socket::disown(self.0)
            }
        }

        $crate::io::descriptor_traits!($socket);

        /// The socket keeps its timeouts, and its calls wait whatever its mode was. Its duplicates
        /// become non-blocking.
        impl From<$std> for $socket {
            fn from(socket: $std) -> Self {
                Self($crate::net::socket::adopt(socket, $holds_address))
            }
        }

        impl From<std::os::fd::OwnedFd> for $socket {
            fn from(fd: std::os::fd::OwnedFd) -> Self {
                <$std>::from(fd).into()
            }
        }

        /// Panics where `into_std` fails: after a close, or with clones and no descriptor to spare.
        impl From<$socket> for std::os::fd::OwnedFd {
            fn from(socket: $socket) -> Self {
                socket.into_std().expect("cannot give up the socket").into()
            }
        }

        impl std::os::fd::FromRawFd for $socket {
            unsafe fn from_raw_fd(fd: std::os::fd::RawFd) -> Self {
                // SAFETY: passed on to the caller.
                unsafe { <std::os::fd::OwnedFd as std::os::fd::FromRawFd>::from_raw_fd(fd) }.into()
            }
        }

        impl std::os::fd::IntoRawFd for $socket {
            fn into_raw_fd(self) -> std::os::fd::RawFd {
                std::os::fd::IntoRawFd::into_raw_fd(std::os::fd::OwnedFd::from(self))
            }
        }
    };
}

pub(super) use {forward, socket};
