//! Where a thread's thread-locals and the code that uses them are, and looking at memory that
//! may not be there.

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::{iter, ptr, slice};

use nix::errno::Errno;
use nix::libc;

/// One loaded object's thread-locals, for the calling thread.
pub struct Block {
    pub range: Range<usize>,
    /// Whether the object is the program itself or contains goro, and so is likely to be Rust.
    pub is_rust: bool,
}

/// Calls `visit` for each loaded object, with its program headers and whether it is the program.
pub fn for_each_object<F: FnMut(&libc::dl_phdr_info, &[libc::Elf64_Phdr], bool)>(mut visit: F) {
    unsafe extern "C" fn call<F: FnMut(&libc::dl_phdr_info, &[libc::Elf64_Phdr], bool)>(
        info: *mut libc::dl_phdr_info,
        _: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader describes one object, and `visit` is the closure passed below.
        let (info, visit) = unsafe { (&*info, &mut *visit.cast::<F>()) };
        // SAFETY: that is how many program headers there are.
        let headers = unsafe { slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()) };
        // SAFETY: a name is a C string, and the program's own is empty.
        let is_program = info.dlpi_name.is_null() || unsafe { *info.dlpi_name } == 0;
        visit(info, headers, is_program);
        0
    }
    // SAFETY: `call` expects this closure.
    unsafe { libc::dl_iterate_phdr(Some(call::<F>), (&raw mut visit).cast()) };
}

/// The calling thread's blocks. A library loaded with `dlopen` has one only once it has used it.
pub fn blocks() -> Vec<Block> {
    let mut found = Vec::new();
    for_each_object(|info, headers, is_program| {
        let our_code = (blocks as *const ()).addr() as u64;
        let holds_our_code = headers
            .iter()
            .any(|header| our_code.wrapping_sub(info.dlpi_addr + header.p_vaddr) < header.p_memsz);
        let start = info.dlpi_tls_data.expose_provenance();
        if let Some(header) =
            headers.iter().find(|header| header.p_type == libc::PT_TLS && start != 0)
        {
            let range = start..start + header.p_memsz as usize;
            found.push(Block { range, is_rust: is_program || holds_our_code });
        }
    });
    found
}

/// The machine code of the program itself, without its shared libraries.
pub fn program_code() -> Vec<&'static [u8]> {
    let mut found = Vec::new();
    for_each_object(|info, headers, is_program| {
        for header in headers {
            let is_code =
                header.p_type == libc::PT_LOAD && header.p_flags == libc::PF_R | libc::PF_X;
            if is_program && is_code {
                let start =
                    ptr::with_exposed_provenance((info.dlpi_addr + header.p_vaddr) as usize);
                // SAFETY: the segment is readable, is not writable, and is never unloaded.
                found.push(unsafe { slice::from_raw_parts(start, header.p_memsz as usize) });
            }
        }
    });
    found
}

/// Where `byte` occurs in `code`. The C library's search is fast in unoptimised builds too.
pub fn positions(byte: u8, code: &[u8]) -> impl Iterator<Item = usize> {
    let find_from = move |start: usize| {
        let rest = &code[start..];
        // SAFETY: it reads only the slice.
        let found = unsafe { libc::memchr(rest.as_ptr().cast(), byte.into(), rest.len()) };
        (!found.is_null()).then(|| found.addr() - code.as_ptr().addr())
    };
    iter::successors(find_from(0), move |at| find_from(at + 1))
}

/// The address from which compiled code finds the calling thread's blocks.
pub fn thread_pointer() -> usize {
    let pointer;
    // SAFETY: the ABI keeps it there, and reading it has no effect.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("mov {}, fs:0", out(reg) pointer, options(nostack, readonly));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("mrs {}, tpidr_el0", out(reg) pointer, options(nostack, nomem));
    }
    pointer
}

/// Reads a word that may be uninitialised, or that another thread may be writing. Rust has no way
/// to say that, but to the CPU it is an ordinary load.
///
/// # Safety
///
/// `address` must be aligned and mapped.
#[inline(always)]
pub unsafe fn peek(address: usize) -> usize {
    let word;
    // SAFETY: the caller vouches for the address.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("mov {}, [{}]", lateout(reg) word, in(reg) address, options(nostack, readonly, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("ldr {}, [{}]", lateout(reg) word, in(reg) address, options(nostack, readonly, preserves_flags));
    }
    word
}

/// Whether the 32 bits at `address` equal `value`, or `None` if they cannot be read.
///
/// The kernel does the reading, as part of a futex operation that moves no waiters. So any address
/// is safe to ask about, with no signal handler and no descriptor.
pub fn holds(address: usize, value: u32) -> Option<bool> {
    let operation = libc::FUTEX_CMP_REQUEUE | libc::FUTEX_PRIVATE_FLAG;
    // SAFETY: the kernel checks the address, and only reads.
    let result =
        unsafe { libc::syscall(libc::SYS_futex, address, operation, 0, 0, address, value) };
    match Errno::result(result) {
        Ok(_) => Some(true),
        Err(Errno::EAGAIN) => Some(false),
        Err(_) => None,
    }
}
