//! Starting the runtime's threads.

use std::ffi::{CStr, c_void};
use std::io;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::ptr;
use std::time::Duration;

use nix::libc;
use nix::sys::prctl;

use super::memory::{self, Mapping};
use super::tasks::Starting;

/// These threads run only the scheduler, but glibc carves their thread-locals from the stack too.
const STACK_SIZE: usize = 2 << 20;

type Start = (&'static CStr, Box<dyn FnOnce() + Send>);

/// Starts a detached thread.
///
/// `std::thread` would abort when the system refuses the new thread's signal stack, and would hand
/// every thread the output capture of whichever test started the runtime.
pub fn spawn(name: &'static CStr, body: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let starting = Starting::new(name);
    let body = || starting.run(body);
    let start: *mut Start = Box::into_raw(Box::new((name, Box::new(body) as _)));
    let mut attributes = MaybeUninit::uninit();
    let attributes = attributes.as_mut_ptr();
    let mut thread = MaybeUninit::uninit();
    // SAFETY: the attributes are initialised first and destroyed last, and the thread expects `start`.
    let error = unsafe {
        libc::pthread_attr_init(attributes);
        libc::pthread_attr_setstacksize(attributes, STACK_SIZE);
        libc::pthread_attr_setdetachstate(attributes, libc::PTHREAD_CREATE_DETACHED);
        let error =
            libc::pthread_create(thread.as_mut_ptr(), attributes, goro_thread_start, start.cast());
        libc::pthread_attr_destroy(attributes);
        error
    };
    if error == 0 {
        return Ok(());
    }
    // SAFETY: no thread started, so the box is still ours.
    drop(unsafe { Box::from_raw(start) });
    Err(explain(io::Error::from_raw_os_error(error)))
}

/// The C library gives the same error for a limit on threads as for no room for their stack.
fn explain(error: io::Error) -> io::Error {
    match Mapping::reserve(2 * STACK_SIZE) {
        Err(no_room) => memory::explain_failure(no_room, STACK_SIZE),
        Ok(_) => io::Error::new(
            error.kind(),
            format!("{error}; see `ulimit -u` and the cgroup's pids.max"),
        ),
    }
}

/// Backtraces from line tables show the name without its path.
extern "C" fn goro_thread_start(start: *mut c_void) -> *mut c_void {
    // SAFETY: `spawn` gave this thread the box.
    let (name, body) = *unsafe { Box::from_raw(start.cast::<Start>()) };
    // Both are niceties. The default slack would add 50 µs to every timed sleep.
    _ = prctl::set_name(name);
    _ = prctl::set_timerslack(1_000);
    body();
    ptr::null_mut()
}

/// Tells the kernel that the calling thread runs in bursts of about `burst`. Since Linux 6.12 it
/// then gets a CPU at once on waking, instead of after another thread's slice. Needs no privilege.
pub fn request_short_slices(burst: Duration) {
    // SAFETY: the structure holds only integers.
    let mut attributes: libc::sched_attr = unsafe { std::mem::zeroed() };
    let size = size_of_val(&attributes);
    // SAFETY: the kernel writes at most `size` bytes.
    if unsafe { libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attributes, size, 0) } == 0 {
        attributes.sched_runtime = burst.as_nanos() as u64;
        // SAFETY: the kernel only reads the structure.
        unsafe { libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0) };
    }
}

/// The usable addresses of the calling thread's stack, if the C library can tell.
pub fn own_stack() -> Option<Range<usize>> {
    let mut attributes = MaybeUninit::uninit();
    let attributes = attributes.as_mut_ptr();
    let (mut start, mut size) = (ptr::null_mut(), 0);
    // SAFETY: the attributes are read and destroyed only once the first call has initialised them.
    unsafe {
        (libc::pthread_getattr_np(libc::pthread_self(), attributes) == 0).then(|| {
            libc::pthread_attr_getstack(attributes, &mut start, &mut size);
            libc::pthread_attr_destroy(attributes);
            start.addr()..start.addr() + size
        })
    }
}
