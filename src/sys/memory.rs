//! Reserving address space, giving pages back and making them fault.

use std::ffi::c_void;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::Relaxed};
use std::{fs, io};

use memmap2::{Advice, MmapOptions, MmapRaw};
use nix::errno::Errno;
use nix::libc;
use nix::sys::mman::{self, MmapAdvise, ProtFlags};
use nix::unistd::{SysconfVar, sysconf};

/// Linux 6.13 and later.
const MADV_GUARD_INSTALL: libc::c_int = 102;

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

/// Gives the whole pages within `range` back to the kernel. Guards stay in place.
///
/// # Safety
/// `range` lies in a [`Mapping`], and nothing needs its contents.
pub unsafe fn discard(range: Range<usize>) {
    let page = page_size();
    let pages = range.start.next_multiple_of(page)..range.end / page * page;
    if !pages.is_empty() {
        // SAFETY: the caller gives up the contents. Locked pages refuse, and so stay as asked.
        let _ = unsafe { mman::madvise(start_of(&pages), pages.len(), MmapAdvise::MADV_DONTNEED) };
    }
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
    let install =
        || unsafe { libc::madvise(pages.start as _, pages.len(), MADV_GUARD_INSTALL) } == 0;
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

/// As [`install_guard_markers`] for many ranges, in one system call, which takes Linux 6.15. Returns
/// whether all of them have markers now.
///
/// # Safety
/// As for each range alone.
#[must_use]
pub unsafe fn install_many_guard_markers(ranges: impl Iterator<Item = Range<usize>>) -> bool {
    const PIDFD_SELF: libc::c_int = -10_000;
    // Relaxed: it only saves trying again.
    static IS_REFUSED: AtomicBool = AtomicBool::new(false);
    if SUPPORT.load(Relaxed) != PROVEN || IS_REFUSED.load(Relaxed) {
        return false;
    }
    let ranges: Vec<_> = ranges
        .map(|pages| libc::iovec { iov_base: pages.start as _, iov_len: pages.len() })
        .collect();
    // SAFETY: the kernel reads the list, and the caller gives up the pages.
    let advised = unsafe {
        libc::syscall(
            libc::SYS_process_madvise,
            PIDFD_SELF,
            ranges.as_ptr(),
            ranges.len(),
            MADV_GUARD_INSTALL,
            0,
        )
    };
    let is_complete = advised as usize == ranges.iter().map(|pages| pages.iov_len).sum();
    if !is_complete {
        IS_REFUSED.store(true, Relaxed);
    }
    is_complete
}

/// Makes `pages` fault until [`unprotect`]. That splits their mapping in three.
///
/// # Safety
/// `pages` lie in a [`Mapping`], and nothing will use them.
pub unsafe fn protect(pages: Range<usize>) -> nix::Result<()> {
    // SAFETY: the caller gives up the pages.
    unsafe { mman::mprotect(start_of(&pages), pages.len(), ProtFlags::PROT_NONE) }
}

/// Undoes [`protect`], which lets the kernel join the mapping up again.
///
/// # Safety
/// `pages` lie in a [`Mapping`], and nothing relies on them to fault.
pub unsafe fn unprotect(pages: Range<usize>) -> nix::Result<()> {
    let access = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
    // SAFETY: this is the access that the mapping was made with.
    unsafe { mman::mprotect(start_of(&pages), pages.len(), access) }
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

/// Whether the page that holds `address` is mapped and in memory.
#[cfg(test)]
pub fn is_resident(address: usize) -> bool {
    let (page, mut state) = (address / page_size() * page_size(), 0);
    // SAFETY: one page is asked about, so one byte is written.
    unsafe { libc::mincore(page as _, 1, &mut state) == 0 && state & 1 == 1 }
}
