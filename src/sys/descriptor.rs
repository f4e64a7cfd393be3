//! Calls on descriptors that std lacks.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::sync::OnceLock;

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl, open};
use nix::libc;
use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use nix::sys::stat::Mode;
use nix::sys::time::TimeSpec;

/// A descriptor on which every read and write fails.
fn placeholder() -> io::Result<BorrowedFd<'static>> {
    static PLACEHOLDER: OnceLock<OwnedFd> = OnceLock::new();
    if let Some(placeholder) = PLACEHOLDER.get() {
        return Ok(placeholder.as_fd());
    }
    let opened = open("/", OFlag::O_PATH | OFlag::O_CLOEXEC, Mode::empty())?;
    Ok(PLACEHOLDER.get_or_init(|| opened).as_fd())
}

/// Lets [`disable`] work later, when the process may be out of descriptors.
pub fn prepare_to_disable() {
    _ = placeholder();
}

/// Closes the file behind `fd` and leaves the number taken, in one step.
///
/// # Safety
///
/// The caller must own the descriptor.
#[inline(never)]
pub unsafe fn disable(fd: RawFd) -> io::Result<()> {
    // SAFETY: passed on to the caller.
    Errno::result(unsafe { libc::dup3(placeholder()?.as_raw_fd(), fd, libc::O_CLOEXEC) })?;
    Ok(())
}

#[inline(never)]
pub fn flags(fd: BorrowedFd<'_>) -> io::Result<OFlag> {
    Ok(OFlag::from_bits_retain(fcntl(fd, FcntlArg::F_GETFL)?))
}

/// Returns whether it was non-blocking before.
#[inline(never)]
pub fn set_nonblocking(fd: BorrowedFd<'_>, is_nonblocking: bool) -> io::Result<bool> {
    let before = flags(fd)?;
    let mut after = before;
    after.set(OFlag::O_NONBLOCK, is_nonblocking);
    fcntl(fd, FcntlArg::F_SETFL(after))?;
    Ok(before.contains(OFlag::O_NONBLOCK))
}

/// Reads what the page cache has, at `offset` or else at the file's position.
#[inline(never)]
pub fn read_cached(
    fd: BorrowedFd<'_>,
    buffer: &mut [u8],
    offset: Option<u64>,
) -> nix::Result<usize> {
    let offset = offset.map_or(Ok(-1), i64::try_from).map_err(|_| Errno::EINVAL)?;
    let vector = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
    let (fd, flags) = (fd.as_raw_fd(), libc::RWF_NOWAIT);
    // Not through glibc, whose wrapper is a cancellation point and costs two atomic operations.
    // SAFETY: the vector describes the buffer.
    let count =
        unsafe { libc::syscall(libc::SYS_preadv2, fd, &raw const vector, 1, offset, 0, flags) };
    Errno::result(count).map(|count| count as usize)
}

/// Whether a write to a broken pipe only fails, as it does in a Rust program by default.
pub fn is_sigpipe_ignored() -> bool {
    // SAFETY: the structure holds only integers, and the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGPIPE, std::ptr::null(), &raw mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

/// Runs `write`, which stays on its thread, and discards any SIGPIPE that it raises.
pub fn without_sigpipe(write: impl FnOnce() -> io::Result<usize>) -> io::Result<usize> {
    let signal = SigSet::from(Signal::SIGPIPE);
    let mask = signal.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    let result = write();
    // A write that is cut short raises it too, and does not fail.
    let at_once = TimeSpec::new(0, 0);
    // SAFETY: both structures are only read.
    unsafe { libc::sigtimedwait(signal.as_ref(), std::ptr::null_mut(), at_once.as_ref()) };
    _ = mask.thread_set_mask();
    result
}

/// How many of the bytes written to a TCP socket its peer has yet to acknowledge.
#[cfg(feature = "hyper")]
#[inline(never)]
pub fn unacknowledged(fd: BorrowedFd<'_>) -> io::Result<usize> {
    let mut count: libc::c_int = 0;
    // SAFETY: this request fills in one integer.
    Errno::result(unsafe { libc::ioctl(fd.as_raw_fd(), libc::TIOCOUTQ, &raw mut count) })?;
    Ok(count as usize)
}

// These avoid glibc as `read_cached` does.

#[inline]
pub fn receive(fd: BorrowedFd<'_>, buffer: &mut [u8]) -> io::Result<usize> {
    // SAFETY: the kernel writes only initialised bytes to it.
    receive_uninit(fd, unsafe { &mut *(std::ptr::from_mut(buffer) as *mut [MaybeUninit<u8>]) })
}

#[inline]
pub fn receive_uninit(fd: BorrowedFd<'_>, buffer: &mut [MaybeUninit<u8>]) -> io::Result<usize> {
    let (fd, start, length) = (fd.as_raw_fd(), buffer.as_mut_ptr(), buffer.len());
    // SAFETY: that describes the buffer, and no address is asked for.
    let count = unsafe { libc::syscall(libc::SYS_recvfrom, fd, start, length, 0, 0usize, 0usize) };
    Ok(Errno::result(count)? as usize)
}

/// Raises no SIGPIPE.
#[inline]
pub fn send(fd: BorrowedFd<'_>, bytes: &[u8]) -> io::Result<usize> {
    let (fd, start, flags) = (fd.as_raw_fd(), bytes.as_ptr(), libc::MSG_NOSIGNAL);
    // SAFETY: that describes the bytes, and no address is given.
    let count =
        unsafe { libc::syscall(libc::SYS_sendto, fd, start, bytes.len(), flags, 0usize, 0) };
    Ok(Errno::result(count)? as usize)
}
