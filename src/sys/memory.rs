//! Reserving address space, giving pages back and making them fault.

use std::ffi::c_void;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::{fs, io};

use memmap2::{Advice, MmapOptions, MmapRaw};
use nix::errno::Errno;
use nix::libc;
use nix::sys::mman::{self, ProtFlags};
use nix::unistd::{SysconfVar, sysconf};

/// Linux 6.13 and later.
const MADV_GUARD_INSTALL: libc::c_int = 102;
const MADV_GUARD_REMOVE: libc::c_int = 103;

/// The size of a page in bytes.
pub fn page_size() -> usize {
    let size = sysconf(SysconfVar::PAGE_SIZE).ok().flatten();
    size.expect("Linux always has a page size") as usize
}

/// Address space that the kernel fills one small page at a time. Unmapped on drop.
pub struct Mapping(MmapRaw);

impl Mapping {
    /// Reserves `length` bytes. See [`explain_failure`] for an error fit to show.
    pub fn reserve(length: usize) -> io::Result<Self> {
        let mapping = MmapOptions::new().len(length).no_reserve_swap().map_anon()?;
        let mapping = Self(mapping.into());
        mapping.allow_huge_pages(false);
        Ok(mapping)
    }

    pub fn allow_huge_pages(&self, allow: bool) {
        // Kernels without huge pages refuse the advice, and do not need it.
        let _ = self.0.advise(if allow { Advice::HugePage } else { Advice::NoHugePage });
    }

    /// The addresses it covers, which may be cast to pointers.
    pub fn range(&self) -> Range<usize> {
        let start = self.0.as_mut_ptr().expose_provenance();
        start..start + self.0.len()
    }
}

/// Adds the likeliest cause to a failure to map `length` bytes: the kernel says `ENOMEM` for most.
#[cold]
pub fn explain_failure(error: io::Error, length: usize) -> io::Error {
    let limit_in_kib = |resource| {
        let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
        // SAFETY: `limit` is valid for the call to fill in.
        unsafe { libc::getrlimit(resource, &mut limit) };
        (limit.rlim_cur != libc::RLIM_INFINITY).then_some(limit.rlim_cur / 1024)
    };
    let cause = if error.raw_os_error() == Some(libc::EAGAIN) {
        "all memory is being locked, and the limit on that (`ulimit -l`) is used up".into()
    } else if let Some(limit) = limit_in_kib(libc::RLIMIT_AS) {
        format!("the address space limit (`ulimit -v`) is {limit} KiB")
    } else if let Some(limit) = limit_in_kib(libc::RLIMIT_DATA) {
        format!("the data size limit (`ulimit -d`) is {limit} KiB")
    } else if fs::read("/proc/sys/vm/overcommit_memory").is_ok_and(|mode| mode == b"2\n") {
        "overcommit is off (vm.overcommit_memory is 2), so unused stack counts as memory".into()
    } else {
        "the process is out of mappings (vm.max_map_count) or of address space".into()
    };
    let kib = length.div_ceil(1024);
    io::Error::new(
        io::ErrorKind::OutOfMemory,
        format!("cannot reserve {kib} KiB: {error}; {cause}"),
    )
}

/// Gives the whole pages within `range` back to the kernel. Guards stay in place. Returns `false`
/// if some stay, as those that are locked in memory do.
///
/// # Safety
/// `range` lies in a [`Mapping`], and nothing needs its contents.
pub unsafe fn discard(range: Range<usize>) -> bool {
    let page = page_size();
    let pages = range.start.next_multiple_of(page)..range.end / page * page;
    // SAFETY: the caller gives up the contents.
    pages.is_empty() || unsafe { advise(&pages, libc::MADV_DONTNEED) }
}

/// As [`discard`], for many ranges of whole pages.
///
/// # Safety
/// As for each range alone.
pub unsafe fn discard_each(ranges: &[Range<usize>]) {
    // SAFETY: the caller gives up the contents.
    unsafe { advise_each(ranges, libc::MADV_DONTNEED) };
}

/// # Safety
/// What `advice` does to the pages must do no harm.
unsafe fn advise(pages: &Range<usize>, advice: libc::c_int) -> bool {
    // SAFETY: passed on to the caller.
    unsafe { libc::madvise(pages.start as _, pages.len(), advice) == 0 }
}

/// Returns whether the advice was taken for all of `ranges`.
///
/// # Safety
/// As for [`advise`], and giving it twice must do no harm either.
unsafe fn advise_each(ranges: &[Range<usize>], advice: libc::c_int) -> bool {
    let mut refusals = 0;
    for batch in ranges.chunks(libc::UIO_MAXIOV as usize) {
        // SAFETY: passed on to the caller.
        unsafe {
            if batch.len() == 1 || !advise_at_once(batch, advice) {
                refusals += batch.iter().filter(|pages| !advise(pages, advice)).count();
            }
        }
    }
    refusals == 0
}

/// One system call for up to 1,024 ranges and 2 GiB, which takes Linux 6.15. Returns whether it
/// dealt with them all.
///
/// # Safety
/// As for [`advise`].
unsafe fn advise_at_once(ranges: &[Range<usize>], advice: libc::c_int) -> bool {
    const PIDFD_SELF: libc::c_int = -10_000;
    let list: Vec<_> = ranges
        .iter()
        .map(|pages| libc::iovec { iov_base: pages.start as _, iov_len: pages.len() })
        .collect();
    // SAFETY: the kernel reads the list, and the caller answers for the rest.
    let advised = unsafe {
        libc::syscall(libc::SYS_process_madvise, PIDFD_SELF, list.as_ptr(), list.len(), advice, 0)
    };
    advised as usize == ranges.iter().map(Range::len).sum::<usize>()
}

const UNTRIED: u8 = 0;
const PROVEN: u8 = 1;
const MISSING: u8 = 2;
/// Whether guard markers work. Relaxed: threads that race to try each prove their own guard.
static SUPPORT: AtomicU8 = AtomicU8::new(UNTRIED);

/// Tries to make `pages` fault for good with guard markers, which cost no mapping.
///
/// Returns false on old kernels, in locked memory, and wherever markers are not seen to work.
///
/// # Safety
/// `pages` lie in a [`Mapping`], and nothing will use them.
#[must_use]
pub unsafe fn install_guard_markers(pages: Range<usize>) -> bool {
    // SAFETY: the caller gives up the pages.
    let install = || unsafe { advise(&pages, MADV_GUARD_INSTALL) };
    match SUPPORT.load(Relaxed) {
        PROVEN => install(),
        MISSING => false,
        _ => {
            // qemu-user reports success and installs nothing.
            let works = install() && faults(pages.start);
            SUPPORT.store(if works { PROVEN } else { MISSING }, Relaxed);
            works
        }
    }
}

/// As [`install_guard_markers`] for many ranges, once markers have been seen to work. Returns
/// whether all of them have markers now.
///
/// # Safety
/// As for each range alone.
#[must_use]
pub unsafe fn mark_each(ranges: &[Range<usize>]) -> bool {
    // SAFETY: the caller gives up the pages.
    SUPPORT.load(Relaxed) == PROVEN && unsafe { advise_each(ranges, MADV_GUARD_INSTALL) }
}

/// Makes marked pages read as zeros again, and leaves the others. Returns whether it could.
///
/// # Safety
/// `pages` lie in a [`Mapping`], and nothing relies on them to fault.
pub unsafe fn remove_guard_markers(pages: Range<usize>) -> bool {
    // SAFETY: passed on to the caller.
    unsafe { advise(&pages, MADV_GUARD_REMOVE) }
}

#[derive(Clone, Copy)]
pub enum Access {
    None,
    Read,
    /// What a [`Mapping`] starts with.
    All,
}

/// Pages whose access differs from their neighbours' split their mapping in three.
///
/// # Safety
/// `pages` lie in a [`Mapping`]. Nothing needs more access to them, or relies on less.
pub unsafe fn set_access(pages: Range<usize>, access: Access) -> nix::Result<()> {
    let flags = match access {
        Access::None => ProtFlags::PROT_NONE,
        Access::Read => ProtFlags::PROT_READ,
        Access::All => ProtFlags::PROT_READ | ProtFlags::PROT_WRITE,
    };
    // SAFETY: passed on to the caller.
    unsafe { mman::mprotect(start_of(&pages), pages.len(), flags) }
}

/// Makes `pages` fault until they are given more access.
///
/// # Safety
/// `pages` lie in a [`Mapping`], and nothing will use them.
pub unsafe fn protect(pages: Range<usize>) -> nix::Result<()> {
    // SAFETY: the caller gives up the pages.
    unsafe { set_access(pages, Access::None) }
}

/// Whether reading `address` faults. The kernel is asked to read a path there, which needs no
/// descriptor and raises no signal.
#[inline(never)]
pub fn faults(address: usize) -> bool {
    // SAFETY: only the kernel follows the pointer, and it checks it.
    Errno::result(unsafe { libc::access(address as _, libc::F_OK) }) == Err(Errno::EFAULT)
}

fn start_of(pages: &Range<usize>) -> NonNull<c_void> {
    NonNull::new(pages.start as _).expect("no mapping starts at zero")
}

/// How many bytes of `pages` are in memory. Parts that are not mapped may hide their neighbours.
pub fn resident_bytes(pages: Range<usize>) -> usize {
    const PAGES_AT_ONCE: usize = 1 << 16;
    let page = page_size();
    let mut states = vec![0; PAGES_AT_ONCE.min(pages.len() / page)];
    let count = |start: usize| {
        let states = &mut states[..PAGES_AT_ONCE.min((pages.end - start) / page)];
        // SAFETY: one byte is written for each page.
        let is_mapped =
            unsafe { libc::mincore(start as _, states.len() * page, states.as_mut_ptr()) } == 0;
        if is_mapped { states.iter().map(|state| usize::from(state & 1)).sum() } else { 0 }
    };
    pages.clone().step_by(PAGES_AT_ONCE * page).map(count).sum::<usize>() * page
}

/// Whether the page that holds `address` is mapped and in memory.
#[cfg(test)]
pub fn is_resident(address: usize) -> bool {
    let start = address / page_size() * page_size();
    resident_bytes(start..start + page_size()) > 0
}

/// How many pages the process has brought in so far, other than from a disk.
pub fn minor_faults() -> u64 {
    // SAFETY: all zeros are a valid value, which the call fills in.
    unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &mut usage);
        usage.ru_minflt as u64
    }
}

/// The machine's memory in bytes, or the container's if that is less.
pub fn available() -> usize {
    const LIMITS: [&str; 2] =
        ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"];
    let physical = nix::sys::sysinfo::sysinfo().map(|system| system.ram_total() as usize);
    let limit = |path| fs::read_to_string(path).ok()?.trim().parse().ok();
    LIMITS.into_iter().filter_map(limit).fold(physical.unwrap_or(usize::MAX), usize::min)
}

/// Has the C library give back the free parts of its heap, which glibc otherwise keeps.
pub fn trim_heap() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it has no preconditions.
    unsafe {
        libc::malloc_trim(0)
    };
}
