//! The part that runs in the signal handler: it counts the signal and rings for the courier.
//!
//! All atomics are SeqCst, as signals are rare.

use std::ffi::{c_int, c_void};
use std::process;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicUsize};

use nix::errno::Errno;
use nix::libc::{SI_USER, siginfo_t};

use super::Signal;
use crate::base::parker::Parker;
use crate::sys::signal::{Chained, Displaced};

/// By the order of [`Signal::ALL`].
static CATCHERS: OnceLock<Vec<Catcher>> = OnceLock::new();
pub static BELL: OnceLock<Parker> = OnceLock::new();

const NOBODY: u32 = 0;

/// Catches one signal.
pub struct Catcher {
    chain: Chained,
    /// The process that wants the signal. A forked child has the handler, but no courier.
    wanted_by: AtomicU32,
    pending: AtomicUsize,
}

impl Catcher {
    pub fn of(signal: Signal) -> &'static Self {
        let new = |signal: &Signal| Self {
            chain: Chained::new(signal.to_system()),
            wanted_by: AtomicU32::new(NOBODY),
            pending: AtomicUsize::new(0),
        };
        &CATCHERS.get_or_init(|| Signal::ALL.iter().map(new).collect())[signal as usize]
    }

    /// Starts catching, or goes on. `displaced` is what earlier calls have put aside.
    pub fn start(&self, displaced: &mut Vec<Displaced>) {
        self.wanted_by.store(process::id(), SeqCst);
        displaced.extend(self.chain.displace(on_signal));
    }

    /// Gives the signal back, unless another handler has been put in front of ours and may still
    /// call it. Ours then only passes the signal on.
    pub fn stop(&self, displaced: &mut Vec<Displaced>) {
        if self.chain.is_in_front(on_signal) {
            self.chain.step_back(displaced);
        }
        self.wanted_by.store(NOBODY, SeqCst);
    }

    /// Returns whether a signal was pending.
    pub fn take_one(&self) -> bool {
        self.pending.fetch_update(SeqCst, SeqCst, |count| count.checked_sub(1)).is_ok()
    }

    pub fn discard_pending(&self) {
        self.pending.store(0, SeqCst);
    }

    pub fn has_default_effect(&self) -> bool {
        self.chain.is_default()
    }
}

extern "C" fn on_signal(number: c_int, info: *mut siginfo_t, context: *mut c_void) {
    let (Some(signal), Some(catchers), Some(bell)) =
        (Signal::from_number(number), CATCHERS.get(), BELL.get())
    else {
        return;
    };
    let (catcher, errno) = (&catchers[signal as usize], Errno::last_raw());
    let is_wanted = catcher.wanted_by.load(SeqCst) == process::id();
    // SAFETY: these are the handler's own arguments.
    let (is_repeat, is_unhandled) =
        unsafe { (Chained::passes(info) > 0, !catcher.chain.offer(number, info, context)) };
    if is_wanted && !is_repeat {
        catcher.pending.fetch_add(1, SeqCst);
        bell.unpark();
    }
    // A handler that stands in front of ours, and has called it, has taken the signal.
    if !is_wanted
        && is_unhandled
        && (catcher.chain.is_in_front(on_signal) || catcher.chain.is_default())
    {
        catcher.chain.act_by_default(SI_USER);
    }
    Errno::set_raw(errno);
}
