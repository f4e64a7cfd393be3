//! The threads of this process: which there are, which are goro's own, and where they stand.

use std::collections::{BTreeMap, HashMap};
use std::ffi::CStr;
use std::fs::{self, File};
use std::io;
use std::os::fd::{FromRawFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Mutex, MutexGuard, PoisonError};

use nix::errno::Errno;
use nix::libc::{self, pid_t};

use super::observe::ThreadId;

/// goro's threads, with their names. The kernel's names will not do, as new threads inherit them.
static OWN: Mutex<BTreeMap<pid_t, &'static CStr>> = Mutex::new(BTreeMap::new());
static STARTING: AtomicUsize = AtomicUsize::new(0);

fn own() -> MutexGuard<'static, BTreeMap<pid_t, &'static CStr>> {
    OWN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Stands for one of goro's threads until that has said which it is.
pub struct Starting(&'static CStr);

impl Starting {
    pub fn new(name: &'static CStr) -> Self {
        STARTING.fetch_add(1, SeqCst);
        Self(name)
    }

    /// Counts the calling thread as goro's while `body` runs. Afterwards it is not, as it goes on to
    /// run the destructors of users' thread-locals.
    pub fn run(self, body: impl FnOnce()) {
        let thread = ThreadId::current();
        own().insert(thread.0, self.0);
        drop(self);
        body();
        own().remove(&thread.0);
    }
}

impl Drop for Starting {
    fn drop(&mut self) {
        STARTING.fetch_sub(1, SeqCst);
    }
}

/// The threads' numbers, in no order.
pub fn listed() -> io::Result<Vec<pid_t>> {
    let number = |entry: fs::DirEntry| entry.file_name().to_str()?.parse().ok();
    let entries = fs::read_dir("/proc/self/task")?;
    entries.map(|entry| number(entry?).ok_or(io::ErrorKind::InvalidData.into())).collect()
}

/// Every thread in order, with its name if it is goro's own. `None` without `/proc`, and if threads
/// are seen to be starting or ending.
pub fn all() -> Option<Vec<(ThreadId, Option<&'static CStr>)>> {
    let mut listed = listed().ok()?;
    listed.sort_unstable();
    // A listing can skip a thread when another ends meanwhile. The count is read in one step.
    let is_whole = ThreadId::current().stat()?.threads == listed.len();
    (is_whole && STARTING.load(SeqCst) == 0).then(|| {
        let own = own();
        listed.into_iter().map(|id| (ThreadId(id), own.get(&id).copied())).collect()
    })
}

pub struct Stat {
    pub name: String,
    pub is_asleep: bool,
    /// It has ended, or the kernel has made it for io_uring.
    pub runs_no_code: bool,
    threads: usize,
}

/// Where a thread entered the kernel.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Call {
    pub stack_pointer: usize,
    pub program_counter: usize,
}

impl ThreadId {
    pub fn is_goros(self) -> bool {
        own().contains_key(&self.0)
    }

    pub fn stat(self) -> Option<Stat> {
        const PF_IO_WORKER: u64 = 0x10;
        let text = self.text("stat")?;
        let (name, rest) = text.split_once('(')?.1.rsplit_once(") ")?;
        // By the numbers in proc_pid_stat(5).
        let field = |number: usize| rest.split(' ').nth(number - 3);
        let (state, flags) = (field(3)?, field(9)?.parse::<u64>().ok()?);
        Some(Stat {
            name: name.to_owned(),
            is_asleep: state == "S",
            runs_no_code: matches!(state, "Z" | "X") || flags & PF_IO_WORKER != 0,
            threads: field(20)?.parse().ok()?,
        })
    }

    /// `None` unless the thread is blocked.
    pub fn call(self) -> Option<Call> {
        let text = self.text("syscall")?;
        let mut words = text.split_whitespace().rev();
        let mut next = || usize::from_str_radix(words.next()?.strip_prefix("0x")?, 16).ok();
        Some(Call { program_counter: next()?, stack_pointer: next()? })
    }

    /// A descriptor that becomes readable when the thread ends. It takes Linux 6.9.
    pub fn exit_notice(self) -> nix::Result<OwnedFd> {
        const PIDFD_THREAD: libc::c_int = libc::O_EXCL;
        // SAFETY: the call takes only integers.
        let fd = unsafe { libc::syscall(libc::SYS_pidfd_open, self.0, PIDFD_THREAD) };
        // SAFETY: it is new, so nobody else owns it.
        Errno::result(fd).map(|fd| unsafe { OwnedFd::from_raw_fd(fd as _) })
    }

    fn text(self, file: &str) -> Option<String> {
        let bytes = fs::read(format!("/proc/self/task/{}/{file}", self.0)).ok()?;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    }
}

/// Whether [`ThreadId::call`] works. It does not in a process that has changed its user.
pub fn can_read_calls() -> bool {
    ThreadId::current().text("syscall").is_some()
}

/// Reads aligned words that another thread may unmap at any moment. Each page is read once.
pub fn changing_memory() -> impl FnMut(usize) -> Option<usize> {
    const PAGE: usize = 4096;
    let (file, mut pages) = (File::open("/proc/self/mem").ok(), HashMap::new());
    move |address| {
        let page = pages.entry(address / PAGE).or_insert_with(|| {
            let mut bytes = vec![0; PAGE];
            file.as_ref()?.read_exact_at(&mut bytes, (address / PAGE * PAGE) as u64).ok()?;
            Some(bytes)
        });
        Some(usize::from_ne_bytes(*page.as_ref()?[address % PAGE..].first_chunk()?))
    }
}
