//! What the connections of one listener share, and how they learn of a shutdown.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;

use hyper_util::server::conn::auto;
use slab::Slab;

use super::{Executor, Server};
use crate::context::Context;
use crate::sync::{Mutex, WaitGroup};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    Serving,
    /// No new request is taken.
    Draining,
    Stopped,
}

pub struct Site<F> {
    pub server: Server,
    pub protocols: auto::Builder<Executor>,
    /// The server's context without its end, which requests outlast.
    pub values: Context,
    pub handler: F,
    pub clients: WaitGroup,
    /// Relaxed: a connection reads it after it has joined `wakers`, and after each wake-up.
    phase: AtomicU8,
    wakers: Mutex<Slab<Waker>>,
}

/// Has a waker woken by each change of phase, until it is dropped.
pub struct Subscription<'a> {
    wakers: &'a Mutex<Slab<Waker>>,
    key: usize,
}

impl<F> Site<F> {
    pub fn new(
        server: Server,
        protocols: auto::Builder<Executor>,
        context: &Context,
        handler: F,
    ) -> Self {
        let (values, clients) = (context.without_cancel(), WaitGroup::new());
        let (phase, wakers) = (AtomicU8::new(Phase::Serving as u8), Mutex::default());
        Self { server, protocols, values, handler, clients, phase, wakers }
    }

    pub fn enter(&self, phase: Phase) {
        self.phase.store(phase as u8, Relaxed);
        self.wakers.lock().iter().for_each(|(_, waker)| waker.wake_by_ref());
    }

    pub fn phase(&self) -> Phase {
        [Phase::Serving, Phase::Draining, Phase::Stopped][usize::from(self.phase.load(Relaxed))]
    }

    pub fn subscribe(&self, waker: &Waker) -> Subscription<'_> {
        Subscription { wakers: &self.wakers, key: self.wakers.lock().insert(waker.clone()) }
    }
}

impl Drop for Subscription<'_> {
    fn drop(&mut self) {
        self.wakers.lock().remove(self.key);
    }
}
