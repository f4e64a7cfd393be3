//! What TCP and Unix streams have in common.

use std::io::{self, IoSlice, IoSliceMut};
use std::os::fd::AsFd;

use nix::libc;
use socket2::SockRef;

/// The kernel takes no more slices than this in one call.
const MOST_SLICES: usize = libc::UIO_MAXIOV as usize;

pub fn room_in(buffers: &[IoSliceMut<'_>]) -> usize {
    buffers.iter().take(MOST_SLICES).map(|buffer| buffer.len()).sum()
}

pub fn send_vectored(socket: &impl AsFd, slices: &[IoSlice<'_>]) -> io::Result<usize> {
    let slices = &slices[..slices.len().min(MOST_SLICES)];
    SockRef::from(socket).send_vectored_with_flags(slices, libc::MSG_NOSIGNAL)
}

macro_rules! stream {
    ($stream:ident) => {
        const _: () = {
            use std::io::{self, IoSlice, IoSliceMut, Read, Write};
            use std::mem::MaybeUninit;
            use std::os::fd::AsFd;
            use std::task::{self, Poll};
            use std::time::Duration;

            use $crate::context::Context;
            use $crate::net::stream::{room_in, send_vectored};
            use $crate::poll::Direction;
            use $crate::sys::descriptor::{receive, receive_uninit, send};

            impl Read for &$stream {
                #[track_caller]
                fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
                    self.0.receive(buffer.len(), |socket| receive(socket.as_fd(), buffer))
                }

                #[track_caller]
                fn read_vectored(&mut self, buffers: &mut [IoSliceMut<'_>]) -> io::Result<usize> {
                    self.0.receive(room_in(buffers), |mut socket| socket.read_vectored(buffers))
                }
            }

            impl Write for &$stream {
                #[track_caller]
                fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
                    self.0.write_fully(bytes, |socket, rest| send(socket.as_fd(), rest))
                }

                #[track_caller]
                fn write_vectored(&mut self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
                    self.0.perform(Direction::Write, |socket| send_vectored(socket, slices))
                }

                fn flush(&mut self) -> io::Result<()> {
                    Ok(())
                }
            }

            impl $stream {
                /// Ends a conversation in which the peer may still be sending, as after a refusal.
                /// Closing with unread input would reset the connection, which can cost the peer
                /// our last words. This shuts down writing, and discards input until the peer has
                /// done the same, or fails with `TimedOut` once `timeout` has passed in all.
                pub fn shutdown_and_drain(&self, timeout: Duration) -> io::Result<()> {
                    self.shutdown(std::net::Shutdown::Write)?;
                    let context = Context::background().with_timeout(timeout);
                    context.run(|| io::copy(&mut &*self, &mut io::sink())).map(drop)
                }

                /// Reads for a future, on any executor, and returns how many bytes at the start of
                /// `buffer` it has filled. Of all clones, only the task that polled last is woken.
                /// Timeouts and contexts do not apply.
                #[inline(always)]
                pub fn poll_read(
                    &self,
                    task: &mut task::Context<'_>,
                    buffer: &mut [MaybeUninit<u8>],
                ) -> Poll<io::Result<usize>> {
                    self.0.poll_receive(task.waker(), buffer.len(), |socket| {
                        receive_uninit(socket.as_fd(), buffer)
                    })
                }

                /// Writes for a future, on the same terms as [`poll_read`](Self::poll_read).
                #[inline(always)]
                pub fn poll_write(
                    &self,
                    task: &mut task::Context<'_>,
                    bytes: &[u8],
                ) -> Poll<io::Result<usize>> {
                    self.0.poll(Direction::Write, task.waker(), |it| send(it.as_fd(), bytes))
                }

                /// As [`poll_write`](Self::poll_write), from several slices.
                pub fn poll_write_vectored(
                    &self,
                    task: &mut task::Context<'_>,
                    slices: &[IoSlice<'_>],
                ) -> Poll<io::Result<usize>> {
                    self.0.poll(Direction::Write, task.waker(), |it| send_vectored(it, slices))
                }
            }
        };

        $crate::io::stream_traits!($stream);
    };
}

pub(super) use stream;
