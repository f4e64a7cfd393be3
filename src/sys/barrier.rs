//! An asymmetric fence: free on the side that runs all the time, a system call on the other.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering, compiler_fence, fence};

use nix::libc;

use super::cpus::affinity;
use super::fatal::fatal;

static AVAILABLE: LazyLock<bool> = LazyLock::new(|| {
    let is_available = membarrier(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
    IS_KNOWN_AVAILABLE.store(is_available, Ordering::Relaxed);
    is_available
});
/// The same in one load. Relaxed: a stale `false` only costs a full fence.
static IS_KNOWN_AVAILABLE: AtomicBool = AtomicBool::new(false);

fn membarrier(command: libc::c_int) -> bool {
    // SAFETY: the call takes only integers and touches no memory.
    unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) == 0 }
}

/// Whether [`light_fence`] is enough. Where it is not, its callers need a full fence.
pub fn is_asymmetric() -> bool {
    *AVAILABLE
}

/// Acts as a sequentially consistent fence, but only towards [`heavy_fence`].
#[inline(always)]
pub fn light_fence() {
    compiler_fence(Ordering::SeqCst);
}

/// The light fence where that is enough, and else a full one.
#[inline(always)]
pub fn cheapest_fence() {
    if IS_KNOWN_AVAILABLE.load(Ordering::Relaxed) { light_fence() } else { full_fence() }
}

#[cold]
fn full_fence() {
    fence(Ordering::SeqCst);
}

/// Roughly how many uncontended atomic operations a [`heavy_fence`] costs, all CPUs together.
/// `None` where [`light_fence`] is not enough.
pub fn heavy_fence_price() -> Option<u32> {
    static PRICE: LazyLock<u32> = LazyLock::new(|| 2048 + 512 * affinity() as u32);
    is_asymmetric().then(|| *PRICE)
}

/// Makes every running thread of the process execute a full fence.
pub fn heavy_fence() {
    fence(Ordering::SeqCst);
    if is_asymmetric() && !membarrier(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED) {
        fatal!(
            "membarrier(2) worked at start-up and is now refused; allow it in the seccomp filter"
        );
    }
}
