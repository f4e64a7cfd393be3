//! Choosing between io_uring and epoll, and making rings.

use std::io::{self, Write};
use std::sync::{Mutex, OnceLock, PoisonError};

use crossbeam_utils::CachePadded;
use nix::libc;

use super::{NETPOLL, Netpoll, Token};
use crate::poll::{Ring, Set};
use crate::sched::Scheduler;
use crate::sched::processor::Shared;
use crate::settings::{IoBackend, MAX_PROCS};

pub struct Choice {
    pub backend: IoBackend,
    /// What reports readiness. Epoll does that for less, so rings do it only when asked to.
    pub sockets: IoBackend,
    pub reason: String,
}

impl Netpoll {
    /// Call it outside the runtime.
    #[inline]
    pub(super) fn get_or_start() -> io::Result<&'static Self> {
        NETPOLL.get().map_or_else(Self::start, Ok)
    }

    #[cold]
    fn start() -> io::Result<&'static Self> {
        static TURN: Mutex<()> = Mutex::new(());
        let wanted = Scheduler::get_or_start()?.settings.io_backend;
        let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(netpoll) = NETPOLL.get() {
            return Ok(netpoll);
        }
        let (ring, reason) = first_ring(wanted)?;
        let set = Set::new()?;
        let backend = if ring.is_some() { IoBackend::Uring } else { IoBackend::Epoll };
        let mut rings = Vec::new();
        if let Some(ring) = ring {
            rings.push(OnceLock::from(enlist(&set, ring)?));
            rings.resize_with(MAX_PROCS, OnceLock::new);
        } else if wanted == Some(IoBackend::Uring) {
            _ = writeln!(io::stderr(), "goro: {reason}; using epoll");
        }
        let sockets = wanted.map_or(IoBackend::Epoll, |_| backend);
        let (rings, choice) = (rings.into(), Choice { backend, sockets, reason });
        Ok(NETPOLL.get_or_init(|| Self { set, rings, choice, interests: CachePadded::default() }))
    }

    #[inline]
    pub(super) fn polls_in_rings(&self) -> bool {
        self.choice.sockets == IoBackend::Uring
    }

    /// The ring for the processor that the caller holds, or `None` with epoll. A processor that is
    /// refused one, as at the limit on locked memory, shares the first.
    #[inline]
    pub(super) fn ring_for(&self, processor: &Shared) -> Option<&'static Ring> {
        let first = || *self.rings[0].get().expect("the first ring is made at the start");
        let make = || Ring::new(self.polls_in_rings()).and_then(|ring| enlist(&self.set, ring));
        Some(self.rings.get(processor.index)?.get_or_init(|| make().unwrap_or_else(|_| first())))
    }
}

/// Also says why there is one, or none.
fn first_ring(wanted: Option<IoBackend>) -> io::Result<(Option<Ring>, String)> {
    const ASKED: &str = "it was asked for";
    if wanted == Some(IoBackend::Epoll) {
        return Ok((None, ASKED.into()));
    }
    match Ring::new(wanted.is_some()) {
        Ok(ring) => Ok((Some(ring), wanted.map_or("it is the default", |_| ASKED).into())),
        // That will pass, and epoll would fare no better.
        Err(error) if matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)) => {
            Err(error)
        }
        Err(error) => Ok((None, format!("io_uring was refused: {error}"))),
    }
}

fn enlist(set: &Set, ring: Ring) -> io::Result<&'static Ring> {
    let ring = Box::into_raw(Box::new(ring));
    // SAFETY: it is freed only if the set does not take it, and then nobody else knows of it.
    unsafe {
        let added = set.add_ring(&*ring, Token::Ring(&*ring).encode());
        added.map(|()| &*ring).inspect_err(|_| drop(Box::from_raw(ring)))
    }
}
