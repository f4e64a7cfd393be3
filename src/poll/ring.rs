//! One io_uring. Any thread may use it, though mostly the holder of its processor does.
//!
//! The kernel finishes a request on the thread that submitted it, and fails it if that thread has
//! ended. A poll that fails is simply made again, so anybody may submit one. An [`Operation`] is
//! submitted only by a thread that is told so, and stays for it.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use io_uring::types::{Fd, FsyncFlags};
use io_uring::{IoUring, opcode, squeue};
use nix::errno::Errno;

use super::Direction;
use crate::base::spin::SpinLock;
use crate::sys::backoff::Backoff;
use crate::sys::fatal::fatal;

const SUBMISSIONS: u32 = 256;
/// The kernel keeps what does not fit, so this only has to be enough most of the time.
const COMPLETIONS: u32 = 2048;
/// The most that Linux moves in one call.
const LONGEST_TRANSFER: usize = 0x7fff_f000;
/// The token of requests whose completion is of no interest.
const UNHEEDED: u64 = 0;

/// Something for the kernel to carry out. An offset of `None` is the file's own position.
#[derive(Clone, Copy)]
pub enum Operation {
    Read { buffer: *mut [u8], offset: Option<u64> },
    Write { buffer: *const [u8], offset: Option<u64> },
    SyncAll,
    SyncData,
}

pub struct Ring {
    queues: SpinLock<Queues>,
    fd: RawFd,
    /// Written under the lock. Relaxed: as `Timers::earliest`.
    has_unsubmitted: AtomicBool,
}

struct Queues {
    ring: IoUring,
    /// Kept out of the submission queue, where any thread could submit them.
    operations: Vec<squeue::Entry>,
}

impl Ring {
    /// A ring `for_polls` has so many completions that it pays not to interrupt a running thread for
    /// each. They then wait for that thread's next system call or timer tick.
    pub fn new(for_polls: bool) -> io::Result<Self> {
        let mut builder = IoUring::builder();
        builder.setup_cqsize(COMPLETIONS).setup_submit_all();
        if for_polls {
            builder.setup_coop_taskrun();
        }
        let ring = builder.build(SUBMISSIONS)?;
        // A filter may allow the one call and refuse the other.
        ring.submit()?;
        let fd = ring.as_raw_fd();
        let queues = SpinLock::new(Queues { ring, operations: Vec::new() });
        Ok(Self { queues, fd, has_unsubmitted: false.into() })
    }

    #[inline]
    pub fn has_unsubmitted(&self) -> bool {
        self.has_unsubmitted.load(Relaxed)
    }

    /// Queues a request to report `token`, which is not 0, once `fd` is ready.
    pub fn poll(&self, fd: BorrowedFd<'_>, direction: Direction, token: u64) {
        let entry = opcode::PollAdd::new(Fd(fd.as_raw_fd()), direction.flags().bits() as u32);
        let mut queues = self.queues.lock();
        // SAFETY: a poll points at no memory.
        unsafe { queues.push(&entry.build().user_data(token)) };
        self.has_unsubmitted.store(true, Relaxed);
    }

    /// Makes the poll with this token complete soon, unless it has already.
    pub fn cancel_poll(&self, token: u64) {
        let mut queues = self.queues.lock();
        // SAFETY: nor does this.
        unsafe { queues.push(&opcode::AsyncCancel::new(token).build().user_data(UNHEEDED)) };
        queues.enter();
    }

    /// Queues an operation, whose result will come with `token`, which is not 0.
    ///
    /// # Safety
    ///
    /// The descriptor and the buffer must be the kernel's to use until then.
    pub unsafe fn start(&self, fd: BorrowedFd<'_>, operation: Operation, token: u64) {
        let fd = Fd(fd.as_raw_fd());
        let length = |buffer: *const [u8]| buffer.len().min(LONGEST_TRANSFER) as u32;
        let position = |offset: Option<u64>| offset.unwrap_or(u64::MAX);
        let entry = match operation {
            Operation::Read { buffer, offset } => {
                opcode::Read::new(fd, buffer.cast(), length(buffer))
                    .offset(position(offset))
                    .build()
            }
            Operation::Write { buffer, offset } => {
                opcode::Write::new(fd, buffer.cast(), length(buffer))
                    .offset(position(offset))
                    .build()
            }
            Operation::SyncAll => opcode::Fsync::new(fd).build(),
            Operation::SyncData => opcode::Fsync::new(fd).flags(FsyncFlags::DATASYNC).build(),
        };
        let mut queues = self.queues.lock();
        queues.operations.push(entry.user_data(token));
        self.has_unsubmitted.store(true, Relaxed);
    }

    /// Submits all that is queued. `adopt` gets each operation's token first, under the lock.
    pub fn submit(&self, mut adopt: impl FnMut(u64)) {
        let queues = &mut *self.queues.lock();
        self.has_unsubmitted.store(false, Relaxed);
        let mut operations = std::mem::take(&mut queues.operations);
        for entry in operations.drain(..) {
            adopt(entry.get_user_data());
            // SAFETY: the caller of `start` answers for the buffer.
            unsafe { queues.push(&entry) };
        }
        queues.operations = operations;
        queues.enter();
    }

    /// Moves completions, each a token and a result, into `room`, and returns them.
    pub fn reap<'a>(&self, room: &'a mut [(u64, i32)]) -> &'a [(u64, i32)] {
        let ring = &mut self.queues.lock().ring;
        if ring.completion().is_empty() && ring.submission().cq_overflow() {
            // This moves what the kernel has kept back into the queue.
            _ = ring.submit();
        }
        let completions = ring.completion().filter(|entry| entry.user_data() != UNHEEDED);
        let mut count = 0;
        for (place, entry) in room.iter_mut().zip(completions) {
            *place = (entry.user_data(), entry.result());
            count += 1;
        }
        &room[..count]
    }
}

impl Queues {
    /// # Safety
    ///
    /// What the entry points at must stay valid until it completes.
    unsafe fn push(&mut self, entry: &squeue::Entry) {
        // SAFETY: passed on to the caller.
        while unsafe { self.ring.submission().push(entry) }.is_err() {
            self.enter();
        }
    }

    /// Empties the submission queue.
    #[inline(never)]
    fn enter(&mut self) {
        let mut backoff = Backoff::default();
        while !self.ring.submission().is_empty() {
            let Err(error) = self.ring.submit() else { continue };
            match Errno::from_raw(error.raw_os_error().unwrap_or(0)) {
                // The kernel is short of memory.
                Errno::EAGAIN | Errno::ENOMEM | Errno::EBUSY | Errno::EINTR => backoff.snooze(),
                errno => fatal!("io_uring has stopped working ({errno}); try GORO_IO=epoll"),
            }
        }
    }
}

impl AsFd for Ring {
    fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: the ring owns it.
        unsafe { BorrowedFd::borrow_raw(self.fd) }
    }
}
