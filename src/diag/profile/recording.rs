//! Profiles that are taken over a stretch of time.

use std::{fmt, io};

use super::cpu::Sampler;
use super::{Kind, Profile};
use crate::sched::sampling::{Meter, contention, waits};
use crate::unwind::pool;

/// Starts sampling what all goroutines and threads compute, 100 times for each second of CPU time.
///
/// # Errors
///
/// [`ResourceBusy`](io::ErrorKind::ResourceBusy) while another CPU profile is being taken. Also if
/// `/proc` is missing, or the system refuses timers, a thread or memory.
///
/// ```
/// let recording = goro::diag::profile::cpu()?;
/// assert!(goro::diag::profile::cpu().is_err());
/// println!("{}", recording.finish());
/// # Ok::<(), std::io::Error>(())
/// ```
pub fn cpu() -> io::Result<Recording> {
    prepare_walkers()?;
    Ok(Recording(Some(Source::Cpu(crate::blocking(Sampler::start)?))))
}

/// Starts recording how long goroutines and threads wait in goro's calls, by the stack that waits.
/// A wait counts when it ends, if this recording or another was on when it began.
///
/// # Errors
///
/// If the system refuses memory.
pub fn block() -> io::Result<Recording> {
    Recording::of_waits(Kind::Block)
}

/// Starts recording how long goro's mutexes, reader-writer locks and semaphores are waited for, by
/// the stack that unlocks.
///
/// # Errors
///
/// If the system refuses memory.
pub fn mutex() -> io::Result<Recording> {
    Recording::of_waits(Kind::Mutex)
}

/// What the oldest block or mutex recording that is still on has so far.
pub fn so_far(kind: Kind) -> Profile {
    let tally = meter(kind).oldest();
    let is_off = tally.is_none();
    let mut profile = Profile::of_tally(kind, tally.unwrap_or_default());
    if is_off {
        profile
            .notes
            .push("Recording is off: add ?seconds=10 to the URL, or start it from code".into());
    }
    profile
}

fn meter(kind: Kind) -> &'static Meter {
    if kind == Kind::Mutex { &contention::METER } else { &waits::METER }
}

fn prepare_walkers() -> io::Result<()> {
    crate::grow_stack(pool::prepare)
}

/// A profile that is being taken. Dropping it ends that, and discards the profile.
#[must_use = "recording stops when this is dropped"]
pub struct Recording(Option<Source>);

enum Source {
    Cpu(Sampler),
    Waits { kind: Kind, ticket: u64 },
}

impl Recording {
    fn of_waits(kind: Kind) -> io::Result<Self> {
        prepare_walkers()?;
        Ok(Self(Some(Source::Waits { kind, ticket: meter(kind).open() })))
    }

    /// Stops recording, and looks up the symbols.
    pub fn finish(mut self) -> Profile {
        match self.0.take().expect("only this and `drop` take it") {
            Source::Cpu(sampler) => {
                let outcome = crate::blocking(|| sampler.stop());
                let mut profile = Profile::of_tally(Kind::Cpu, outcome.tally);
                profile
                    .notes
                    .extend(outcome.refusal.map(|why| format!("Threads are missing: {why}")));
                profile
            }
            Source::Waits { kind, ticket } => {
                Profile::of_tally(kind, meter(kind).close(ticket).unwrap_or_default())
            }
        }
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        match self.0.take() {
            Some(Source::Cpu(sampler)) => drop(crate::blocking(|| sampler.stop())),
            Some(Source::Waits { kind, ticket }) => drop(meter(kind).close(ticket)),
            None => {}
        }
    }
}

impl fmt::Debug for Recording {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Recording").finish_non_exhaustive()
    }
}
