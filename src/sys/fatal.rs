//! Stopping the process with a message, from anywhere: a signal handler, or with any lock held.

use std::fmt::{self, Write};
use std::{io, process};

use nix::errno::Errno;
use nix::libc;

/// Prints `goro: <message>` to stderr and aborts, without allocating or locking.
macro_rules! fatal {
    ($($message:tt)*) => {
        $crate::sys::fatal::abort_with(format_args!($($message)*))
    };
}
pub(crate) use fatal;

/// The body of [`fatal!`].
#[cold]
#[inline(never)]
pub fn abort_with(message: fmt::Arguments<'_>) -> ! {
    print_raw(format_args!("goro: {message}"));
    process::abort()
}

/// Prints a line to stderr without allocating, and past std's lock.
pub fn print_raw(line: fmt::Arguments<'_>) {
    let mut stderr = RawStderr { buffer: io::Cursor::new([0; 1024]) };
    let _ = writeln!(stderr, "{line}");
    stderr.flush();
}

/// Buffered, so that other threads' output does not cut into a message of ordinary length.
struct RawStderr {
    buffer: io::Cursor<[u8; 1024]>,
}

impl RawStderr {
    fn flush(&mut self) {
        let mut rest = &self.buffer.get_ref()[..self.buffer.position() as usize];
        while !rest.is_empty() {
            // SAFETY: the pointer and the length describe `rest`.
            match unsafe { libc::write(libc::STDERR_FILENO, rest.as_ptr().cast(), rest.len()) } {
                written @ 1.. => rest = &rest[written as usize..],
                -1 if Errno::last() == Errno::EINTR => {}
                _ => break,
            }
        }
        self.buffer.set_position(0);
    }
}

impl Write for RawStderr {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let mut rest = text.as_bytes();
        while !rest.is_empty() {
            match io::Write::write(&mut self.buffer, rest) {
                Ok(copied @ 1..) => rest = &rest[copied..],
                _ => self.flush(),
            }
        }
        Ok(())
    }
}
