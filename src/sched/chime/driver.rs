//! A goroutine that drives a future, and runs its blocking errands between polls.
//!
//! A server's connection is a future, and its handler blocks. A goroutine for each handler would
//! cost two switches and a call for another processor. So the goroutine leaves the future with its
//! chime, and runs the handler itself. Only if the chime rings meanwhile does a new goroutine take
//! the future over, and the old one then ends with its errand.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Waker};

use super::{Chime, State};
use crate::sched::{Limit, Locals, bubble, enter, enter_switchable, spawn};

/// Blocking work for a future. Just before it wakes the future for the last time it should call its
/// argument, from its own frame. That drops its goroutine-locals and brings the goroutine back. After
/// that it must not wait for the future.
pub type Errand = Box<dyn FnOnce(&mut dyn FnMut()) + Send>;

pub struct Driver {
    /// On the stack, its unused parts would keep stale addresses and raise false alarms.
    future: Pin<Box<dyn Future<Output = ()> + Send>>,
    chime: Arc<Chime>,
    waker: Waker,
}

/// The part of a chime's state that only a driver uses.
#[derive(Default)]
pub(super) struct Desk {
    /// The future is being polled, so an errand will be seen.
    is_open: bool,
    errand: Option<Errand>,
    /// While its goroutine is on an errand.
    pub unattended: Option<Driver>,
    /// How many times it has been left.
    errands: u64,
}

#[cfg_attr(not(feature = "hyper"), allow(dead_code))]
impl Driver {
    /// Runs `future` in a new goroutine.
    #[track_caller]
    pub fn spawn(future: impl Future<Output = ()> + Send + 'static) {
        let chime = Arc::<Chime>::default();
        let driver = Self { future: Box::pin(future), waker: chime.waker(), chime };
        spawn(move || driver.run(), None).expect("failed to spawn a goroutine");
    }

    /// Has `errand` run once the poll that `waker` was given to is over, or else in a new goroutine.
    pub fn run_errand(waker: &Waker, errand: Errand) {
        let mut errand = Some(errand);
        if let Some(chime) = Chime::behind(waker) {
            chime.with_state(|State { desk, .. }| {
                if desk.is_open && desk.errand.is_none() {
                    desk.errand = errand.take();
                }
            });
        }
        errand.into_iter().for_each(run_apart);
    }

    pub fn run(mut self) {
        loop {
            self.chime.with_state(|state| (state.has_rung, state.desk.is_open) = (false, true));
            let is_ready = self.poll();
            let errand = self.chime.with_state(|State { desk, .. }| {
                desk.is_open = false;
                desk.errand.take()
            });
            match errand {
                _ if is_ready => return errand.into_iter().for_each(run_apart),
                None => self.chime.wait(Limit::NONE),
                Some(errand) => match self.go_on(errand) {
                    Some(driver) => self = driver,
                    None => return,
                },
            }
        }
    }

    /// Not inlined, as in `block_on`.
    #[inline(never)]
    fn poll(&mut self) -> bool {
        self.future.as_mut().poll(&mut Context::from_waker(&self.waker)).is_ready()
    }

    /// `None` if another goroutine has taken over.
    #[inline(never)]
    fn go_on(self, errand: Errand) -> Option<Self> {
        let chime = Arc::clone(&self.chime);
        // A successor would not be part of the test.
        let is_in_test = bubble::with_current(|_| ()).is_some();
        // A goroutine whose errands never end gives way here.
        let entered = enter_switchable();
        let mut state = chime.0.lock();
        if state.has_rung || is_in_test {
            drop((state, entered));
            run_apart(errand);
            return Some(self);
        }
        state.desk.errands += 1;
        let number = state.desk.errands;
        state.desk.unattended = Some(self);
        drop((state, entered));

        let mut driver = None;
        let mut come_back = || {
            // SAFETY: only the errand's own frame is above ours, and that borrows none.
            unsafe { Locals::start_afresh() };
            // A successor may be on an errand of its own by now.
            let take = |State { desk, .. }: &mut State| {
                desk.unattended.take_if(|_| desk.errands == number)
            };
            driver = driver.take().or_else(|| chime.with_state(take));
        };
        errand(&mut come_back);
        come_back();
        driver
    }
}

impl Chime {
    #[inline(always)]
    fn with_state<R>(&self, change: impl FnOnce(&mut State) -> R) -> R {
        let _entered = enter();
        change(&mut self.0.lock())
    }
}

fn run_apart(errand: Errand) {
    // SAFETY: as in `go_on`.
    let mut drop_locals = || unsafe { Locals::start_afresh() };
    spawn(move || errand(&mut drop_locals), None).expect("failed to spawn a goroutine");
}
