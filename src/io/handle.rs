//! What all public handles have in common. Each is a tuple whose first field is an `Arc<Source<_>>`.

macro_rules! handle_methods {
    () => {
        /// Returns another handle to the same descriptor. They share their settings, and it stays
        /// open until all are dropped or one is closed.
        pub fn try_clone(&self) -> std::io::Result<Self> {
            self.0.control(|_| Ok(Self(self.0.clone())))
        }

        /// Closes the descriptor for every clone. Calls that are waiting, and all later ones, fail
        /// with [`Closed`](crate::io::Closed). Closing again does nothing.
        pub fn close(&self) -> std::io::Result<()> {
            self.0.close()
        }

        /// Makes calls that would have to wait fail with `WouldBlock` instead.
        pub fn set_nonblocking(&self, nonblocking: bool) -> std::io::Result<()> {
            self.0.set_nonblocking(nonblocking)
        }

        /// Waits until there is something to read or accept, or an end or error to report. An idle
        /// connection that waits here needs no buffer. Any read timeout applies.
        #[track_caller]
        pub fn wait_readable(&self) -> std::io::Result<()> {
            self.0.await_ready($crate::poll::Direction::Read)
        }
    };
}

macro_rules! timeout_methods {
    () => {
        /// Limits how long each read waits before it fails with `WouldBlock`. Zero is an error.
        pub fn set_read_timeout(
            &self,
            timeout: Option<std::time::Duration>,
        ) -> std::io::Result<()> {
            self.0.set_timeout($crate::poll::Direction::Read, timeout)
        }

        /// Limits how long each write waits. It then returns how much it has written, or fails with
        /// `WouldBlock` if that is nothing. Zero is an error.
        pub fn set_write_timeout(
            &self,
            timeout: Option<std::time::Duration>,
        ) -> std::io::Result<()> {
            self.0.set_timeout($crate::poll::Direction::Write, timeout)
        }

        /// How long each read may wait.
        pub fn read_timeout(&self) -> std::io::Result<Option<std::time::Duration>> {
            self.0.control(|_| Ok(self.0.timeout($crate::poll::Direction::Read)))
        }

        /// How long each write may wait.
        pub fn write_timeout(&self) -> std::io::Result<Option<std::time::Duration>> {
            self.0.control(|_| Ok(self.0.timeout($crate::poll::Direction::Write)))
        }

        /// Waits until there is room to write, or an error to report. The write timeout applies.
        #[track_caller]
        pub fn wait_writable(&self) -> std::io::Result<()> {
            self.0.await_ready($crate::poll::Direction::Write)
        }
    };
}

macro_rules! descriptor_traits {
    ($handle:ident) => {
        impl std::os::fd::AsFd for $handle {
            fn as_fd(&self) -> std::os::fd::BorrowedFd<'_> {
                std::os::fd::AsFd::as_fd(self.0.inner())
            }
        }

        impl std::os::fd::AsRawFd for $handle {
            fn as_raw_fd(&self) -> std::os::fd::RawFd {
                std::os::fd::AsRawFd::as_raw_fd(&std::os::fd::AsFd::as_fd(self))
            }
        }

        // A panic leaves no setting half changed.
        impl std::panic::UnwindSafe for $handle {}
        impl std::panic::RefUnwindSafe for $handle {}

        impl std::fmt::Debug for $handle {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.0.inner().fmt(formatter)
            }
        }
    };
}

/// Implements `Read` and `Write` on a type that has them on its references.
macro_rules! stream_traits {
    ($handle:ident) => {
        impl std::io::Read for $handle {
            #[inline]
            #[track_caller]
            fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
                (&*self).read(buffer)
            }

            #[track_caller]
            fn read_vectored(
                &mut self,
                to: &mut [std::io::IoSliceMut<'_>],
            ) -> std::io::Result<usize> {
                (&*self).read_vectored(to)
            }
        }

        impl std::io::Write for $handle {
            #[inline]
            #[track_caller]
            fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
                (&*self).write(bytes)
            }

            #[track_caller]
            fn write_vectored(&mut self, from: &[std::io::IoSlice<'_>]) -> std::io::Result<usize> {
                (&*self).write_vectored(from)
            }

            fn flush(&mut self) -> std::io::Result<()> {
                Ok(())
            }
        }
    };
}

pub(crate) use {descriptor_traits, handle_methods, stream_traits, timeout_methods};
