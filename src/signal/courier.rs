//! Who has asked for which signals, and the thread that takes them there.
//!
//! It is a thread and not a goroutine so that signals get through whatever the scheduler is doing.

use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};

use nix::sys::signal::kill;
use nix::unistd::Pid;

use super::handler::{BELL, Catcher};
use super::{Received, Signal};
use crate::base::parker::Parker;
use crate::chan::Sender;
use crate::context::Cancel;
use crate::sched::OutsideWaker;
use crate::sys::signal::Displaced;
use crate::sys::thread;

/// Users' code never runs under it: recipients are told, and dropped, afterwards.
static REGISTRY: Mutex<Registry> = Mutex::new(Registry {
    has_courier: false,
    last_id: 0,
    subscribers: Vec::new(),
    displaced: [const { Vec::new() }; Signal::ALL.len()],
});

struct Registry {
    has_courier: bool,
    last_id: u64,
    subscribers: Vec<Subscriber>,
    displaced: [Vec<Displaced>; Signal::ALL.len()],
}

struct Subscriber {
    id: u64,
    signals: Vec<Signal>,
    recipient: Recipient,
    _waker: OutsideWaker,
}

#[derive(Clone)]
pub enum Recipient {
    Channel(Sender<Signal>),
    /// Gets only one signal.
    Context(Cancel),
}

/// Signals go to a recipient while this lives.
pub struct Subscription(u64);

fn registry() -> MutexGuard<'static, Registry> {
    REGISTRY.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Subscription {
    pub fn new(signals: &[Signal], recipient: Recipient) -> io::Result<Self> {
        let mut registry = registry();
        if !registry.has_courier {
            let bell = BELL.get_or_init(Parker::default);
            thread::spawn(c"goro-signals", || run_courier(bell))?;
            registry.has_courier = true;
        }
        for &signal in signals {
            Catcher::of(signal).start(&mut registry.displaced[signal as usize]);
        }
        registry.last_id += 1;
        let id = registry.last_id;
        let (signals, _waker) = (signals.to_vec(), OutsideWaker::new());
        registry.subscribers.push(Subscriber { id, signals, recipient, _waker });
        Ok(Self(id))
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut registry = registry();
        let gone = registry.remove(|subscriber| subscriber.id == self.0);
        // They came while they were wanted, so they must not have their default effect.
        let signals = gone.iter().flat_map(|subscriber| &subscriber.signals);
        for &signal in signals.filter(|&&signal| !registry.wants(signal)) {
            Catcher::of(signal).discard_pending();
        }
        drop(registry);
    }
}

impl Registry {
    fn wants(&self, signal: Signal) -> bool {
        self.subscribers.iter().any(|subscriber| subscriber.signals.contains(&signal))
    }

    /// Takes subscribers out, and gives back the signals that only they wanted.
    fn remove(&mut self, is_leaving: impl Fn(&Subscriber) -> bool) -> Vec<Subscriber> {
        let gone: Vec<_> =
            self.subscribers.extract_if(.., |subscriber| is_leaving(subscriber)).collect();
        for &signal in Signal::ALL {
            if gone.iter().any(|subscriber| subscriber.signals.contains(&signal))
                && !self.wants(signal)
            {
                Catcher::of(signal).stop(&mut self.displaced[signal as usize]);
                crate::on_signal_released();
            }
        }
        gone
    }
}

fn run_courier(bell: &Parker) {
    loop {
        bell.park();
        for &signal in Signal::ALL {
            while deliver(signal) {}
        }
    }
}

/// Delivers `signal` once, if it is pending, and returns whether it was.
fn deliver(signal: Signal) -> bool {
    // A subscriber may be gone before it has been told.
    let _waker = OutsideWaker::new();
    let mut registry = registry();
    if !Catcher::of(signal).take_one() {
        return false;
    }
    let wanting = registry.subscribers.iter().filter(|each| each.signals.contains(&signal));
    let recipients: Vec<_> = wanting.map(|subscriber| subscriber.recipient.clone()).collect();
    // First, so that whoever sees a context end can count on the next signal's default effect.
    let served = registry.remove(|subscriber| {
        matches!(subscriber.recipient, Recipient::Context(_))
            && subscriber.signals.contains(&signal)
    });
    drop((registry, served));
    let taken = recipients.iter().filter(|recipient| recipient.take(signal)).count();
    // It was caught for a context that had ended: a quick second signal, or a first that came late.
    if taken == 0 && Catcher::of(signal).has_default_effect() {
        _ = kill(Pid::this(), signal.to_system());
    }
    true
}

impl Recipient {
    /// Returns whether it still wanted the signal.
    fn take(&self, signal: Signal) -> bool {
        match self {
            Self::Channel(sender) => _ = sender.send(signal),
            Self::Context(cancel) if cancel.is_spent() => return false,
            Self::Context(cancel) => cancel.cancel_with(Received(signal)),
        }
        true
    }
}
