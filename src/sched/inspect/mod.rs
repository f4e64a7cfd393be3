//! Finding out what each goroutine is doing, and where.
//!
//! One that is off its stack is held there and read. For one that is on a thread, see [`on_thread`].

mod on_thread;
mod window;

use std::time::Duration;

use on_thread::Machines;
pub use window::Window;

use super::goroutine::{Goroutine, Started};
use super::registry::{Held, survey};
use super::status::Phase;
use super::thread_waits::{self, Site, ThreadWait};
use super::{Scheduler, WaitReason, blocking};
use crate::sys::observe::ThreadId;
use crate::sys::random::Random;
use crate::sys::tls;
use crate::unwind::{Registers, Walk, Walker, own_memory};

/// The most frames that are kept of a stack, the innermost ones.
pub const DEEPEST: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum State {
    /// It has not run yet, and has no stack.
    New,
    Runnable,
    Running,
    /// It waits for a processor with its thread.
    Preempted,
    SystemCall,
    Parked(Wait),
    /// It waits as a thread, as it is pinned to that or is no goroutine.
    WaitsAsThread(Wait),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Wait {
    pub reason: &'static str,
    pub site: Site,
}

impl Wait {
    fn new(reason: WaitReason, site: Site) -> Self {
        Self { reason: reason.label(), site }
    }
}

impl WaitReason {
    pub fn label(self) -> &'static str {
        match self {
            WaitReason::Barrier => "barrier",
            WaitReason::Condvar => "condvar",
            WaitReason::Future => "future",
            WaitReason::File => "file I/O",
            WaitReason::Join => "join",
            WaitReason::Mutex => "mutex",
            WaitReason::Once => "once",
            WaitReason::Readable => "I/O read",
            WaitReason::Receive => "chan receive",
            WaitReason::RwLockRead => "rwlock read",
            WaitReason::RwLockWrite => "rwlock write",
            WaitReason::Scope => "scope",
            WaitReason::Semaphore => "semaphore",
            WaitReason::Select => "select",
            WaitReason::Send => "chan send",
            WaitReason::Sleep => "sleep",
            WaitReason::WaitGroup => "wait group",
            WaitReason::Writable => "I/O write",
        }
    }
}

/// A goroutine or thread at one moment.
pub struct Sighting<'a> {
    pub state: State,
    pub waited: Option<Duration>,
    /// As a [`Walker`] gives them. Empty if the stack could not be read.
    pub stack: &'a [usize],
}

/// A sighting, with its addresses still in the inspector.
struct Finding {
    state: State,
    waited: Option<Duration>,
    walk: Walk,
}

const NO_WALK: Walk = Walk { depth: 0, reached_root: false };

impl Finding {
    fn new(state: State, walk: Walk) -> Self {
        Self { state, waited: None, walk }
    }
}

pub struct Inspector {
    walker: Walker,
    addresses: Vec<usize>,
    machines: Machines,
}

impl Inspector {
    pub fn new() -> Self {
        Self { walker: Walker::new(), addresses: vec![0; DEEPEST], machines: Machines::default() }
    }

    /// Shows `visit` each goroutine with a chance of one in `one_in`, on the terms of [`survey`].
    pub fn goroutines(&mut self, one_in: usize, mut visit: impl FnMut(&Goroutine, Sighting<'_>)) {
        survey(
            |_| one_in == 1 || Random::new().below(one_in) == 0,
            |mut held| {
                if let Some(finding) = self.find(&mut held) {
                    visit(&held, self.sighting(finding));
                }
            },
        );
    }

    /// Shows `visit` each thread that waits on goro and carries no goroutine.
    pub fn threads(&mut self, mut visit: impl FnMut(ThreadId, Sighting<'_>)) {
        blocking(|| {
            let mut threads = Vec::new();
            thread_waits::for_each(|wait| threads.push(wait.thread));
            let machines = Scheduler::running().into_iter().flat_map(|it| it.threads.machines());
            let mut carriers: Vec<_> = machines.map(|machine| machine.thread().0).collect();
            carriers.sort_unstable();
            threads.retain(|thread| carriers.binary_search(&thread.0).is_err());
            for thread in threads {
                if let Some(finding) = thread_waits::with_wait(thread, |wait| self.waiting(wait)) {
                    visit(thread, self.sighting(finding));
                }
            }
        });
    }

    fn sighting(&self, Finding { state, waited, walk }: Finding) -> Sighting<'_> {
        Sighting { state, waited, stack: &self.addresses[..walk.depth] }
    }

    /// `None` if the goroutine has finished.
    fn find(&mut self, held: &mut Held<'_>) -> Option<Finding> {
        if held.phase == Phase::OnStack {
            if let Some(finding) = self.on_thread(held) {
                return Some(finding);
            }
            // It has left its stack, and being held it cannot come back.
            held.phase = held.status.phase()?;
        }
        let Some(started) = held.suspended() else {
            let state = if held.phase == Phase::OnStack { State::Runnable } else { State::New };
            return Some(Finding::new(state, NO_WALK));
        };
        let waited = held.waited();
        let state = match waited.and(held.wait_reason.get()) {
            Some(reason) => State::Parked(Wait::new(reason, started.wait_site.get())),
            None => State::Runnable,
        };
        // SAFETY: it is held off its stack.
        let (lowest, mut read) = unsafe { suspended_stack(held, started) };
        let walk = Registers::suspended(lowest, &mut read)
            .map(|registers| self.walker.walk(registers, &mut read, &mut self.addresses));
        Some(Finding { state, waited, walk: walk.unwrap_or(NO_WALK) })
    }

    fn waiting(&mut self, wait: &ThreadWait) -> Finding {
        let waited = wait.waited();
        let state = match waited {
            Some(_) => State::WaitsAsThread(Wait::new(wait.reason, wait.site)),
            None => State::Runnable,
        };
        Finding { state, waited, walk: self.walk_still(wait.registers) }
    }

    /// Walks a thread that cannot go on meanwhile.
    fn walk_still(&mut self, registers: Registers) -> Walk {
        self.walker.walk(registers, &mut own_memory(), &mut self.addresses)
    }
}

/// The lowest address in use on a goroutine's stack, and a way to read its frames. All reading of a
/// stack that is not running goes through here.
///
/// # Safety
///
/// The goroutine must be held off its stack for as long as the result is used.
unsafe fn suspended_stack(
    goroutine: &Goroutine,
    started: &Started,
) -> (usize, impl FnMut(usize) -> Option<usize>) {
    // SAFETY: a hold keeps it off its stack just as the right to run it would.
    let parts = || unsafe { started.live_stack() };
    let innermost = parts().next().unwrap_or_default();
    // SAFETY: it is held.
    let packed = unsafe { goroutine.packed_frames() };
    (innermost.start, move |address: usize| {
        if let Some(words) = &packed {
            return words.get(address.checked_sub(innermost.start)? / size_of::<usize>()).copied();
        }
        let is_live = innermost.contains(&address) || parts().any(|part| part.contains(&address));
        // SAFETY: frames in use are mapped, and a walk asks only for aligned words.
        is_live.then(|| unsafe { tls::peek(address) })
    })
}
