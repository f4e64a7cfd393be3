//! Making `tracing` spans follow their goroutine.
//!
//! Subscribers keep the entered spans per thread, where no check can see whose they are. So a
//! goroutine leaves its spans before it switches away, and enters them again when it is back.

use std::panic::{self, AssertUnwindSafe};

use tracing_core::dispatcher::{self, Dispatch};
use tracing_core::span::Id;

use super::Pin;
use super::entered::{Pause, settle};
use super::machine::Inside;
use super::sidelines::Line;
use crate::sys::fatal::fatal;

/// Bounds the work for a subscriber whose current span does not change on exit.
const DEEPEST: usize = 1024;

#[inline(always)]
pub fn are_in_use() -> bool {
    dispatcher::has_been_set()
}

impl Inside {
    #[cold]
    pub fn suspend_with_spans(&mut self, pause: Pause) {
        let goroutine = self.machine().running.get().expect("only goroutines suspend");
        goroutine.status.linger();
        let spans = self.call_subscriber(LeftSpans::leave);
        self.switch_away(if goroutine.status.stop_lingering() { Pause::Yield } else { pause });
        if spans.0.is_some() {
            self.call_subscriber(|| spans.enter_again());
            if self.processor().is_none() && !self.try_acquire() {
                self.wait_in_line(Line::Returning);
            }
        }
    }

    /// A subscriber is users' code, so it runs outside the runtime. It runs pinned, because the
    /// goroutine's own waiter is in use.
    #[inline(never)]
    fn call_subscriber<R>(&mut self, call: impl FnOnce() -> R) -> R {
        let machine = self.machine();
        let goroutine = machine.running.get().expect("only goroutines suspend");
        // SAFETY: it is running, so it has started.
        let wait_site = &unsafe { goroutine.started() }.wait_site;
        let (reason, site) = (goroutine.wait_reason.get(), wait_site.get());
        let _pin = Pin::new();
        machine.lease.leave();
        let result = panic::catch_unwind(AssertUnwindSafe(call));
        if !machine.lease.enter() {
            *self = settle(machine);
        }
        // A wait of the subscriber's must not pass for ours, or I/O could look like a deadlock.
        goroutine.wait_reason.set(reason);
        wait_site.set(site);
        // Unwinding would free a slot that a waker may be about to write to.
        result.unwrap_or_else(|_| {
            fatal!("a tracing subscriber panicked while a goroutine was switching")
        })
    }
}

/// The spans that a goroutine has left, innermost first. Boxed, since the unused words of a wider
/// `None` would keep stale addresses in the frame that switches, and raise false alarms.
struct LeftSpans(Option<Box<(Dispatch, Vec<Id>)>>);

// Not inlined, so that no address of a thread-local is left in the frame that switches.
impl LeftSpans {
    #[inline(never)]
    fn leave() -> Self {
        Self(dispatcher::get_default(|subscriber| {
            let leave_innermost = || {
                let span = subscriber.clone_span(subscriber.current_span().id()?);
                subscriber.exit(&span);
                Some(span)
            };
            let spans: Vec<Id> = std::iter::from_fn(leave_innermost).take(DEEPEST).collect();
            (!spans.is_empty()).then(|| Box::new((subscriber.clone(), spans)))
        }))
    }

    #[inline(never)]
    fn enter_again(self) {
        let Some((subscriber, spans)) = self.0.map(|left| *left) else { return };
        for span in spans.into_iter().rev() {
            subscriber.enter(&span);
            subscriber.try_close(span);
        }
    }
}
