//! Signal handlers that share their signal with the program, and a stack for them to run on.

use std::ffi::{c_int, c_void};
use std::mem::{self, ManuallyDrop};
use std::ops::Range;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::{io, ptr};

use nix::libc::{self, siginfo_t};
use nix::sys::signal::{self, SaFlags, SigAction, SigHandler, SigSet, Signal};

use super::fatal::fatal;
use super::memory::{self, Mapping};

/// A signal handler. It must be async-signal-safe.
pub type Handler = extern "C" fn(c_int, *mut siginfo_t, *mut c_void);

/// A signal whose handler we replace, and the handlers we replaced. Never locks or allocates.
pub struct Chained {
    signal: Signal,
    /// [`Action`]s, newest first. A handler that the program installed over ours may well forward
    /// to ours, and then means the one that ours stood in front of at the time.
    displaced: [AtomicUsize; 2],
}

/// A disposition that our handler has taken the place of.
pub struct Displaced(libc::sigaction);

/// The handler of [`Chained::stand_in_for_default`].
static STAND_IN: AtomicUsize = AtomicUsize::new(libc::SIG_DFL);

const STAMP: usize = usize::from_be_bytes(*b"goro\0\0\0\0");

/// How often a signal has been passed on is kept in the padding that ends its `info`. A thread-local
/// could allocate, and would go stale if a handler left by `siglongjmp`.
fn stamp_of(info: *mut siginfo_t) -> *mut usize {
    info.wrapping_add(1).cast::<usize>().wrapping_sub(1)
}

impl Chained {
    /// Installs nothing yet.
    pub const fn new(signal: Signal) -> Self {
        Self { signal, displaced: [const { AtomicUsize::new(libc::SIG_DFL) }; 2] }
    }

    /// Puts `handler` in front of the current handler, unless it is the current one. It runs on
    /// the alternate stack, and interrupted calls restart.
    pub fn install(&self, handler: Handler) {
        self.put_in_front(handler, true);
    }

    /// Installs `handler` if the signal has its default effect, and has it count as that from then
    /// on: a handler of ours that displaces it does not call it. There can be one such handler.
    pub fn stand_in_for_default(&self, handler: Handler) {
        STAND_IN.store(handler as usize, SeqCst);
        if self.is_default() {
            let replaced = self.replace(SigHandler::SigAction(handler), true);
            if !Action::pack(replaced).is_default() {
                // SAFETY: the program installed this action just now.
                unsafe { libc::sigaction(self.signal as c_int, &replaced, ptr::null_mut()) };
            }
        }
    }

    /// As [`install`](Self::install), and returns what was there, unless that was `handler`.
    ///
    /// It runs on the alternate stack only if the previous handler did. `process::exit` unmaps the
    /// main thread's, and a program may well exit for a signal before the handler has returned.
    pub fn displace(&self, handler: Handler) -> Option<Displaced> {
        let current = Action::current(self.signal);
        self.put_in_front(handler, current.0 & Action::ON_STACK != 0 && !current.is_default())
    }

    fn put_in_front(&self, handler: Handler, on_stack: bool) -> Option<Displaced> {
        let is_ours = |action: Action| action.address() == handler as usize;
        let current = Action::current(self.signal);
        if is_ours(current) {
            return None;
        }
        // Before the swap, as `handler` may run at once, and after, in case the program raced us.
        self.remember(current);
        let replaced = self.replace(SigHandler::SigAction(handler), on_stack);
        (!is_ours(Action::pack(replaced))).then(|| {
            self.remember(Action::pack(replaced));
            Displaced(replaced)
        })
    }

    /// Puts back the last of `displaced`, which has all that [`displace`](Self::displace) returned.
    pub fn step_back(&self, displaced: &mut Vec<Displaced>) {
        let Some(Displaced(mut action)) = displaced.pop() else { return };
        let [newest, older] = &self.displaced;
        // A handler for one use may have had it.
        action.sa_sigaction = Action(newest.load(SeqCst)).address();
        // SAFETY: the program had installed this action, or it is the default.
        unsafe { libc::sigaction(self.signal as c_int, &action, ptr::null_mut()) };
        if !displaced.is_empty() {
            newest.store(older.swap(libc::SIG_DFL, SeqCst), SeqCst);
        }
    }

    pub fn is_in_front(&self, handler: Handler) -> bool {
        Action::current(self.signal).address() == handler as usize
    }

    pub fn is_default(&self) -> bool {
        Action::current(self.signal).is_default()
    }

    /// Does with a signal what would have been done without our handler.
    ///
    /// # Safety
    /// Call it only from the installed handler, with the arguments that it was given.
    pub unsafe fn forward(&self, signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
        // SAFETY: passed on to the caller.
        unsafe {
            if !self.offer(signal, info, context) {
                self.act_by_default((*info).si_code);
            }
        }
    }

    /// How often this signal has already come through [`offer`](Self::offer).
    ///
    /// # Safety
    /// As for [`forward`](Self::forward).
    pub unsafe fn passes(info: *mut siginfo_t) -> usize {
        // SAFETY: `info` is a whole `siginfo_t`.
        let padding = unsafe { stamp_of(info).read() };
        if padding & !0xff == STAMP { padding & 0xff } else { 0 }
    }

    /// Passes a signal to the displaced handler. Returns `false` if its default effect is due.
    ///
    /// # Safety
    /// As for [`forward`](Self::forward).
    pub unsafe fn offer(&self, signal: c_int, info: *mut siginfo_t, context: *mut c_void) -> bool {
        // SAFETY: passed on to the caller.
        let (code, passes) = unsafe { ((*info).si_code, Self::passes(info)) };
        let Some(displaced) = self.displaced.get(passes) else { return false };
        let action = Action(displaced.load(SeqCst));
        match action.address() {
            // The kernel does not let a fault be ignored.
            libc::SIG_IGN => code <= 0 || !matches!(self.signal, Signal::SIGSEGV | Signal::SIGBUS),
            _ if action.is_default() => false,
            _ => {
                if action.0 & Action::ONCE != 0 {
                    displaced.store(libc::SIG_DFL, SeqCst);
                }
                // SAFETY: `action` was installed for this signal, and `info` is in the signal's
                // frame, which is ours to write.
                unsafe {
                    let padding = stamp_of(info).replace(STAMP + passes + 1);
                    action.call(signal, info, context);
                    stamp_of(info).write(padding);
                }
                // Rust's own SIGSEGV handler declines a signal by restoring the default.
                !self.is_default()
            }
        }
    }

    /// For the handler, with the signal's `si_code`.
    pub fn act_by_default(&self, code: c_int) {
        use Signal::{SIGBUS, SIGCHLD, SIGSEGV, SIGURG, SIGWINCH};
        if matches!(self.signal, SIGURG | SIGCHLD | SIGWINCH) {
            return;
        }
        self.replace(SigHandler::SigDfl, false);
        // A faulting instruction faults again, which leaves the true address in the core dump.
        let recurs =
            matches!(self.signal, SIGSEGV | SIGBUS) && (1..libc::SI_KERNEL).contains(&code);
        if !recurs {
            let _ = signal::raise(self.signal);
        }
    }

    fn remember(&self, action: Action) {
        let [newest, older] = &self.displaced;
        let known = newest.load(SeqCst);
        if known != action.0 {
            older.store(known, SeqCst);
            newest.store(action.0, SeqCst);
        }
    }

    fn replace(&self, handler: SigHandler, on_stack: bool) -> libc::sigaction {
        let mut flags = SaFlags::SA_RESTART;
        flags.set(SaFlags::SA_ONSTACK, on_stack);
        let action = SigAction::new(handler, flags, SigSet::empty());
        // SAFETY: a `Handler` is async-signal-safe.
        match unsafe { signal::sigaction(self.signal, &action) } {
            Ok(replaced) => replaced.into(),
            Err(error) => fatal!("cannot handle {}: {error}", self.signal),
        }
    }
}

/// A handler's address with its flags in the top bits, so that both change in one store.
#[derive(Clone, Copy)]
struct Action(usize);

impl Action {
    const TAKES_INFO: usize = 1 << 63;
    const ONCE: usize = 1 << 62;
    const ON_STACK: usize = 1 << 61;

    fn current(signal: Signal) -> Self {
        // SAFETY: all zeroes is a valid `sigaction`.
        let mut action = unsafe { mem::zeroed() };
        // SAFETY: without a new action, the call only fills in `action`.
        unsafe { libc::sigaction(signal as c_int, ptr::null(), &mut action) };
        Self::pack(action)
    }

    fn pack(action: libc::sigaction) -> Self {
        let bit = |flag, bit| if action.sa_flags & flag != 0 { bit } else { 0 };
        let flags = bit(libc::SA_SIGINFO, Self::TAKES_INFO)
            | bit(libc::SA_RESETHAND, Self::ONCE)
            | bit(libc::SA_ONSTACK, Self::ON_STACK);
        Self(action.sa_sigaction | flags)
    }

    fn is_default(self) -> bool {
        [libc::SIG_DFL, STAND_IN.load(SeqCst)].contains(&self.address())
    }

    fn address(self) -> usize {
        self.0 & !(Self::TAKES_INFO | Self::ONCE | Self::ON_STACK)
    }

    /// # Safety
    /// The action is a function, and the arguments are those of a signal that it handles.
    unsafe fn call(self, signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
        let function = self.address() as *const ();
        if self.0 & Self::TAKES_INFO != 0 {
            // SAFETY: `SA_SIGINFO` promises this signature.
            unsafe { mem::transmute::<*const (), Handler>(function)(signal, info, context) }
        } else {
            // SAFETY: its absence promises this one.
            unsafe { mem::transmute::<*const (), extern "C" fn(c_int)>(function)(signal) }
        }
    }
}

/// A guarded stack for one thread's signal handlers. Drop it on the thread that enabled it.
pub struct AlternateStack {
    mapping: ManuallyDrop<Mapping>,
    enabled: AtomicBool,
}

impl AlternateStack {
    const SIZE: usize = 64 << 10;

    /// Reserves the stack, so that running out of memory shows before its thread is started.
    pub fn new() -> io::Result<Self> {
        let page = memory::page_size();
        let length = page + Self::SIZE.next_multiple_of(page);
        let explain = |error| memory::explain_failure(error, length);
        let mapping = Mapping::reserve(length).map_err(explain)?;
        let guard = mapping.range().start..mapping.range().start + page;
        // SAFETY: the page is in the new mapping and below the stack.
        if !unsafe { memory::install_guard_markers(guard.clone()) } {
            // SAFETY: as above.
            unsafe { memory::protect(guard) }.map_err(|errno| explain(errno.into()))?;
        }
        Ok(Self { mapping: ManuallyDrop::new(mapping), enabled: AtomicBool::new(false) })
    }

    /// Makes this the current thread's alternate stack. Call it once.
    pub fn enable(&self) {
        // Relaxed: pairs with nothing, as `drop` has exclusive access.
        assert!(!self.enabled.swap(true, Relaxed), "enabled twice");
        let stack =
            libc::stack_t { ss_sp: self.range().start as _, ss_flags: 0, ss_size: Self::SIZE };
        // SAFETY: no other thread uses the memory, and `drop` disables it before unmapping it.
        if unsafe { libc::sigaltstack(&stack, ptr::null_mut()) } != 0 {
            fatal!("cannot set a signal stack: {}", nix::Error::last());
        }
    }

    fn range(&self) -> Range<usize> {
        self.mapping.range().end - Self::SIZE..self.mapping.range().end
    }

    /// Returns whether this was the current thread's alternate stack and no longer is.
    fn disable(&self) -> bool {
        let none = libc::stack_t {
            ss_sp: ptr::null_mut(),
            ss_flags: libc::SS_DISABLE,
            ss_size: Self::SIZE,
        };
        let mut current = none;
        // SAFETY: the first call only fills in `current`, and the second names no memory.
        unsafe {
            libc::sigaltstack(ptr::null(), &mut current) == 0
                && current.ss_sp.addr() == self.range().start
                && libc::sigaltstack(&none, ptr::null_mut()) == 0
        }
    }
}

impl Drop for AlternateStack {
    fn drop(&mut self) {
        // Otherwise it leaks: another thread, or whoever replaced it, may still refer to it.
        if !*self.enabled.get_mut() || self.disable() {
            // SAFETY: the field is not used again.
            unsafe { ManuallyDrop::drop(&mut self.mapping) }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    fn set_handler(signal: Signal, handler: SigHandler, flags: SaFlags) {
        // SAFETY: the handlers below only touch atomics.
        unsafe { signal::sigaction(signal, &SigAction::new(handler, flags, SigSet::empty())) }
            .unwrap();
    }

    #[test]
    fn every_handler_in_the_chain_runs_once() {
        static CHAINED: Chained = Chained::new(Signal::SIGWINCH);
        /// One decimal digit for each of the program's handlers, in the order in which they ran.
        static CALLS: AtomicUsize = AtomicUsize::new(0);
        fn record(digit: usize) {
            CALLS.store(CALLS.load(SeqCst) * 10 + digit, SeqCst);
        }
        extern "C" fn ours(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
            // SAFETY: these are the handler's arguments.
            unsafe { CHAINED.forward(signal, info, context) }
        }
        extern "C" fn plain(_: c_int) {
            record(1);
        }
        extern "C" fn forwarding(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
            record(2);
            ours(signal, info, context);
        }
        let reinstall_and_raise = || {
            CHAINED.install(ours);
            signal::raise(Signal::SIGWINCH).unwrap();
            CALLS.swap(0, SeqCst)
        };

        assert_eq!(reinstall_and_raise(), 0);
        set_handler(Signal::SIGWINCH, SigHandler::Handler(plain), SaFlags::empty());
        assert_eq!([reinstall_and_raise(), reinstall_and_raise()], [1, 1]);
        set_handler(Signal::SIGWINCH, SigHandler::SigAction(forwarding), SaFlags::empty());
        assert_eq!([reinstall_and_raise(), reinstall_and_raise()], [21, 21]);
        set_handler(Signal::SIGWINCH, SigHandler::Handler(plain), SaFlags::SA_RESETHAND);
        assert_eq!([reinstall_and_raise(), reinstall_and_raise()], [1, 0]);
    }

    #[test]
    fn handlers_run_on_the_guarded_alternate_stack_until_it_is_dropped() {
        static FRAME: AtomicUsize = AtomicUsize::new(0);
        extern "C" fn note_frame(_: c_int, info: *mut siginfo_t, _: *mut c_void) {
            FRAME.store(info.addr(), SeqCst);
        }
        Chained::new(Signal::SIGUSR2).install(note_frame);
        let stack = AlternateStack::new().unwrap();
        let range = stack.range();
        assert!(memory::faults(range.start - 1) && !memory::faults(range.start));

        let runs_on_it = move || {
            signal::raise(Signal::SIGUSR2).unwrap();
            range.contains(&FRAME.load(SeqCst))
        };
        let thread = thread::spawn(move || {
            stack.enable();
            assert!(runs_on_it());
            drop(stack);
            assert!(!runs_on_it());
        });
        thread.join().unwrap();
    }
}
