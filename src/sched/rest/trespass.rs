//! Saying whose packed stack was touched.

use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use crate::sched::flags::Flag;
use crate::sched::goroutine::Goroutine;
use crate::sched::registry;
use crate::sys::fatal::fatal;
use crate::sys::memory::{self, Mapping};
use crate::{stack, switch};

const REPORT_STACK_SIZE: usize = 256 << 10;
const ADVICE: &str = "was used from outside while it was packed.\n\
    With `pack_when_idle`, a goroutine may lend its stack only through `goro::scope`, an `ErrGroup` \
    or `goro::block_on`. `std::thread::scope`, for one, breaks that if the goroutine waits inside it.";

/// The signal stack that std gives a thread has no room for the report.
static REPORT_STACK: OnceLock<Option<Mapping>> = OnceLock::new();

/// Call before packing a stack. Returns whether a trespass on it could be reported.
pub fn prepare() -> bool {
    let reserve = || {
        let mapping = Mapping::reserve(REPORT_STACK_SIZE).ok()?;
        let start = mapping.range().start;
        // SAFETY: the page is ours, and will be the guard.
        unsafe { memory::protect(start..start + memory::page_size()) }.ok()?;
        Some(mapping)
    };
    REPORT_STACK.get_or_init(reserve).is_some()
}

/// Stops the process if a fault at `address`, which is not in the stack that the calling thread is
/// running on, was caused by packing. Async-signal-safe.
pub fn report_trespass(address: usize) {
    // Relaxed: it only picks who reports.
    static IS_REPORTING: AtomicBool = AtomicBool::new(false);
    let Some(Some(report_stack)) = REPORT_STACK.get() else { return };
    if !stack::is_in_a_stack(address) {
        return;
    }
    while IS_REPORTING.swap(true, Relaxed) {
        thread::sleep(Duration::from_secs(1));
    }
    // SAFETY: the stack is guarded and ours alone, and the process ends on it.
    unsafe { switch::call_on(report_stack.range(), &mut |_| find_and_blame(address)) };
}

fn find_and_blame(address: usize) {
    let is_owner = |goroutine: &Goroutine| {
        let own = goroutine.try_started().filter(|_| goroutine.flags.has(Flag::Packable));
        // SAFETY: a stack's handle is two numbers. At worst they are changing, and we blame wrongly.
        own.is_some_and(|own| unsafe { &*own.stack.get() }.range().contains(&address))
    };
    // SAFETY: the process is about to end, so a name that is freed under us can do little harm.
    unsafe { registry::find_while_dying(&is_owner, &|owner| blame(Some(owner), address)) };
    // It has been woken since the fault, and has ended.
    blame(None, address);
}

pub fn blame(owner: Option<&Goroutine>, address: usize) -> ! {
    match owner {
        Some(owner) => fatal!("at {address:#x}, the stack of {owner} {ADVICE}"),
        None => fatal!("at {address:#x}, the stack of a goroutine {ADVICE}"),
    }
}
