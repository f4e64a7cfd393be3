//! Watching a thread of this process from outside. Nothing here allocates.

use std::ffi::CStr;
use std::io::Write;
use std::time::Duration;

use nix::fcntl::{OFlag, open};
use nix::libc;
use nix::sys::signal::Signal;
use nix::sys::stat::Mode;
use nix::time::ClockId;
use nix::unistd;

/// The kernel's number for a thread.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ThreadId(pub libc::pid_t);

pub struct Status {
    /// Waiting for something other than a CPU.
    pub is_blocked: bool,
    /// How many times it has blocked so far.
    pub blocks: u64,
}

impl ThreadId {
    pub fn current() -> Self {
        Self(unistd::gettid().as_raw())
    }

    /// The CPU time that the thread has used, or zero if it has ended.
    pub fn cpu_time(self) -> Duration {
        self.cpu_clock().now().map_or(Duration::ZERO, Duration::from)
    }

    /// The kernel's name for the thread's scheduler clock. `pthread_getcpuclockid` computes the
    /// same, but is undefined for a thread that may have ended.
    pub fn cpu_clock(self) -> ClockId {
        ClockId::from_raw((!self.0 << 3) | 0b110)
    }

    /// `None` without `/proc`, or without a descriptor to spare.
    pub fn status(self) -> Option<Status> {
        let mut buffer = [0; 8192];
        let text = self.read("status", &mut buffer)?;
        let field =
            |name| text.split(|&byte| byte == b'\n').find_map(|line| line.strip_prefix(name));
        let state = field(b"State:\t".as_slice())?.first()?;
        let blocks = str::from_utf8(field(b"voluntary_ctxt_switches:\t")?).ok()?.parse().ok()?;
        Some(Status { is_blocked: matches!(state, b'S' | b'D'), blocks })
    }

    /// Whether the thread sleeps on a futex with no timeout, as it does when waiting for a lock.
    pub fn waits_for_lock(self) -> Option<bool> {
        let mut buffer = [0; 256];
        // The call's number, then its arguments in hexadecimal.
        let mut words = str::from_utf8(self.read("syscall", &mut buffer)?).ok()?.split(' ');
        // Under an emulator the number is the host's, so a futex call is told by its arguments.
        let operation = words.nth(2).and_then(|word| word.strip_prefix("0x"));
        let operation = operation.and_then(|digits| i32::from_str_radix(digits, 16).ok());
        let waits = [libc::FUTEX_WAIT, libc::FUTEX_WAIT_BITSET]
            .map(|wait| Some(wait | libc::FUTEX_PRIVATE_FLAG));
        let operation = operation.map(|operation| operation & !libc::FUTEX_CLOCK_REALTIME);
        Some(waits.contains(&operation) && words.nth(1) == Some("0x0"))
    }

    pub fn signal(self, signal: Signal) {
        // SAFETY: the call takes only integers.
        unsafe {
            libc::syscall(libc::SYS_tgkill, unistd::getpid().as_raw(), self.0, signal as i32)
        };
    }

    fn read<'a>(self, file: &str, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
        let mut path = [0; 64];
        write!(path.as_mut_slice(), "/proc/self/task/{}/{file}", self.0).ok()?;
        let path = CStr::from_bytes_until_nul(&path).ok()?;
        let file = open(path, OFlag::O_RDONLY | OFlag::O_CLOEXEC, Mode::empty()).ok()?;
        let length = unistd::read(&file, buffer).ok()?;
        Some(&buffer[..length])
    }
}
