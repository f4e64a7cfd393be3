//! Saying why a test has failed.

use std::any::Any;
use std::sync::Once;
use std::{panic, thread};

use super::supervisor::Failure;
use crate::sched::bubble::{self, Bubble, Entry};
use crate::sched::panic_message;

/// Puts a panic hook in front of the program's, since a payload does not say where it came from.
pub fn record_panic_sites() {
    static INSTALLED: Once = Once::new();
    // A thread that is panicking may not change the hook.
    if thread::panicking() {
        return;
    }
    INSTALLED.call_once(|| {
        let previous = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            bubble::with_current(|bubble| {
                let site = info.location()?.to_string();
                bubble.notes().panic_sites.insert(panic_message(info.payload()).to_owned(), site)
            });
            previous(info);
        }));
    });
}

pub fn panicked(bubble: &Bubble, payload: &(dyn Any + Send)) -> String {
    panicked_with(bubble, panic_message(payload))
}

fn panicked_with(bubble: &Bubble, message: &str) -> String {
    match bubble.notes().panic_sites.get(message) {
        Some(site) => format!("panicked at {site}: {message}"),
        None => format!("panicked: {message}"),
    }
}

/// `None` if the test has passed, as far as the closure has.
pub fn describe(bubble: &Bubble, failure: Option<Failure>) -> Option<String> {
    let mut lines = Vec::new();
    // First, because a panic is often what has left the others waiting.
    for (goroutine, message) in bubble.unjoined_panics() {
        let panicked = panicked_with(bubble, &message);
        lines.push(format!("goro::test: nobody joined {goroutine}, which {panicked}"));
    }
    let members = bubble.members();
    // The last of them may have ended since the verdict.
    if let Some(failure) = failure.filter(|_| !members.is_empty()) {
        lines.push(format!("goro::test: {}", headline(failure, members.len())));
        lines.extend(members.iter().map(|member| format!("  {}", activity(member))));
        lines.extend(advice(failure).map(str::to_owned));
    }
    (!lines.is_empty()).then(|| lines.join("\n"))
}

fn headline(failure: Failure, count: usize) -> String {
    match failure {
        Failure::Leak if count == 1 => "the test leaked 1 goroutine:".to_owned(),
        Failure::Leak => format!("the test leaked {count} goroutines:"),
        Failure::Deadlock => {
            "deadlock: every goroutine is blocked, and no timer is set:".to_owned()
        }
        Failure::EndlessWait(time) => format!(
            "deadlock: timers go on firing, but the closure has been in one wait for {time:.1?} \
             of real time:"
        ),
        Failure::HeldClock(time) => format!(
            "a timer is set, but for {time:.1?} of real time some goroutine has been running or \
             in real I/O, so the clock cannot jump:"
        ),
    }
}

fn activity(Entry { goroutine, waiting, .. }: &Entry) -> String {
    match waiting {
        Some(waiting) => {
            format!("{goroutine} waits at {} ({})", waiting.site, waiting.reason.label())
        }
        None => format!("{goroutine} is running, or in a blocking call"),
    }
}

fn advice(failure: Failure) -> Option<&'static str> {
    match failure {
        Failure::Leak => None,
        Failure::Deadlock => Some(
            "If the test waits for another thread, let it wait in goro::blocking with a std \
             primitive, or raise goro::Test::patience.",
        ),
        Failure::EndlessWait(_) | Failure::HeldClock(_) => {
            Some("If the test needs that long, raise goro::Test::patience.")
        }
    }
}
