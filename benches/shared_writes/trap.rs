//! Catches writes to the static data of the program and its libraries.
//!
//! The data is made read-only. A write faults; the handler notes the instruction, lifts the
//! protection and steps over it; and the trap that follows protects the data again. Another
//! thread's write during that step goes unseen, so only a count on one processor is all but exact.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::{fs, process, ptr};

use nix::libc::{self, PROT_READ, PROT_WRITE, REG_EFL, REG_RIP, siginfo_t, ucontext_t};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};

const SINGLE_STEP: i64 = 0x100;
const PAGE: usize = 4096;
const MOST_WRITES: usize = 1 << 22;

/// On the heap, where the handlers can write.
pub struct Trap {
    data: Vec<Range<usize>>,
    is_armed: AtomicBool,
    writes: AtomicUsize,
    instructions: Vec<AtomicUsize>,
}

static TRAP: OnceLock<&Trap> = OnceLock::new();

impl Trap {
    /// Call it once the runtime has started, whose handler of stack overflows it replaces.
    pub fn install() -> &'static Self {
        let trap = TRAP.get_or_init(|| {
            Box::leak(Box::new(Self {
                data: static_data(),
                is_armed: AtomicBool::new(false),
                writes: AtomicUsize::new(0),
                instructions: (0..MOST_WRITES).map(|_| AtomicUsize::new(0)).collect(),
            }))
        });
        let flags = SaFlags::SA_ONSTACK | SaFlags::SA_RESTART;
        let action = SigAction::new(SigHandler::SigAction(handle), flags, SigSet::all());
        for signal in [Signal::SIGSEGV, Signal::SIGTRAP] {
            // SAFETY: the handler uses only atomics and `mprotect`.
            unsafe { sigaction(signal, &action) }.expect("both signals can be caught");
        }
        trap
    }

    /// The functions that wrote while `work` ran and how often, the most frequent first.
    pub fn count(&self, work: impl FnOnce()) -> Vec<(String, u64)> {
        self.writes.store(0, SeqCst);
        self.is_armed.store(true, SeqCst);
        self.protect(PROT_READ);
        work();
        self.is_armed.store(false, SeqCst);
        self.protect(PROT_READ | PROT_WRITE);

        let mut by_instruction = HashMap::<usize, u64>::new();
        let noted = self.instructions.get(..self.writes.load(SeqCst)).expect("too many writes");
        noted.iter().for_each(|at| *by_instruction.entry(at.load(SeqCst)).or_default() += 1);
        let mut by_function = HashMap::<String, u64>::new();
        for (instruction, writes) in by_instruction {
            *by_function.entry(function_at(instruction)).or_default() += writes;
        }
        let mut writers = Vec::from_iter(by_function);
        writers.sort_by_key(|&(_, writes)| Reverse(writes));
        writers
    }

    fn protect(&self, protection: c_int) {
        self.data.iter().for_each(|range| protect(range.clone(), protection));
    }
}

fn protect(range: Range<usize>, protection: c_int) {
    // SAFETY: it stays readable, and `handle` lets every write through.
    if unsafe { libc::mprotect(ptr::without_provenance_mut(range.start), range.len(), protection) }
        != 0
    {
        process::abort();
    }
}

extern "C" fn handle(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    let Some(trap) = TRAP.get() else { process::abort() };
    // SAFETY: the kernel passes both, for this call alone.
    let (address, registers) = unsafe {
        ((*info).si_addr().addr(), &mut (*context.cast::<ucontext_t>()).uc_mcontext.gregs)
    };
    let is_stepping = registers[REG_EFL as usize] & SINGLE_STEP != 0;
    if signal == libc::SIGTRAP {
        registers[REG_EFL as usize] &= !SINGLE_STEP;
        if trap.is_armed.load(SeqCst) {
            trap.protect(PROT_READ);
        }
        return;
    }
    if !trap.data.iter().any(|range| range.contains(&address)) {
        process::abort();
    }
    // A step faults again if another thread has just ended its own.
    if !is_stepping && let Some(note) = trap.instructions.get(trap.writes.fetch_add(1, SeqCst)) {
        note.store(registers[REG_RIP as usize] as usize, SeqCst);
    }
    registers[REG_EFL as usize] |= SINGLE_STEP;
    let page = address & !(PAGE - 1);
    protect(page..page + PAGE, PROT_READ | PROT_WRITE);
}

/// The pages of every loaded object's writable segments, less those that are read-only by now.
fn static_data() -> Vec<Range<usize>> {
    extern "C" fn visit(object: *mut libc::dl_phdr_info, _: usize, found: *mut c_void) -> c_int {
        // SAFETY: the C library describes an object, and passes on our vector.
        let (base, headers, found) = unsafe {
            let headers =
                std::slice::from_raw_parts((*object).dlpi_phdr, (*object).dlpi_phnum.into());
            ((*object).dlpi_addr, headers, &mut *found.cast::<Vec<Range<usize>>>())
        };
        for header in headers.iter().filter(|header| header.p_type == libc::PT_LOAD) {
            let start = (base + header.p_vaddr) as usize;
            found.push(
                start & !(PAGE - 1)..(start + header.p_memsz as usize).next_multiple_of(PAGE),
            );
        }
        0
    }
    let mut segments = Vec::<Range<usize>>::new();
    // SAFETY: `visit` expects that vector.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut segments).cast()) };
    let maps = fs::read_to_string("/proc/self/maps").expect("/proc is mounted");
    let writable = maps.lines().filter_map(|line| {
        let (start, end) = line.split_once(" rw-p ")?.0.split_once('-')?;
        Some(usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?)
    });
    let overlap = |a: &Range<usize>, b: &Range<usize>| a.start.max(b.start)..a.end.min(b.end);
    writable
        .flat_map(|mapping| segments.iter().map(move |segment| overlap(&mapping, segment)))
        .filter(|range| !range.is_empty())
        .collect()
}

fn function_at(instruction: usize) -> String {
    let mut name = "the C library".to_owned();
    // One further, since it takes addresses for return addresses. The outermost function comes last.
    backtrace::resolve(ptr::without_provenance_mut(instruction + 1), |symbol| {
        name = symbol.name().map_or(name.clone(), |name| format!("{name:#}"));
    });
    name
}
