//! An execution trace: what each processor ran, and why it stopped.
//!
//! The file is in Chrome's JSON trace format, which [Perfetto](https://ui.perfetto.dev) opens. Set
//! `GORO_TRACE=file` to trace a whole program, or trace a part of it from code:
//!
//! ```
//! let trace = goro::diag::trace::start(Vec::new())?;
//! goro::Builder::new().name("greeter").spawn(|| println!("hello"))?.join().unwrap();
//! let recording = trace.stop()?;
//! assert!(String::from_utf8_lossy(&recording.writer).contains("greeter"));
//! # Ok::<(), std::io::Error>(())
//! ```
//!
//! A thread of its own does the writing, and memory stays bounded. If that thread falls behind,
//! events are dropped, and the trace says where and how many.

mod encoder;
mod session;

use std::fmt;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::{Arc, mpsc};

use session::Session;
pub(super) use session::stop_at_exit;

use crate::sched::events::Reader;
use crate::sched::{OutsideWaker, Scheduler, blocking};
use crate::sys::fatal::print_raw;

/// Starts a trace into `writer`, which needs no buffering. Starts the runtime.
///
/// This stops the world for a moment, to learn what is running already.
///
/// # Errors
///
/// [`ResourceBusy`](io::ErrorKind::ResourceBusy) if a trace is being recorded, or any error in
/// starting a thread. The writer's errors come from [`Trace::stop`].
pub fn start<W: Write + Send + 'static>(writer: W) -> io::Result<Trace<W>> {
    // Unlike a file, it may do anything, such as send on a channel.
    start_with(|| Ok(writer), Some(OutsideWaker::new()))
}

/// Starts a trace into a new file at `path`, or over an old one.
///
/// # Errors
///
/// As [`start`], which leaves the file alone, or if the file cannot be created.
pub fn start_file(path: impl AsRef<Path>) -> io::Result<Trace<File>> {
    let path = path.as_ref();
    let explain = |error: io::Error| {
        io::Error::new(error.kind(), format!("cannot write a trace to {path:?}: {error}"))
    };
    start_with(|| File::create(path).map_err(explain), None)
}

fn start_with<W: Write + Send + 'static>(
    open: impl FnOnce() -> io::Result<W>,
    waker: Option<OutsideWaker>,
) -> io::Result<Trace<W>> {
    let scheduler = Scheduler::get_or_start()?;
    let (sender, outcome) = mpsc::channel();
    let report = move |result| drop((sender.send(result), waker));
    let prepare = || Ok((open()?, scheduler.stop_the_world(|| Reader::open(scheduler))));
    let session = blocking(|| Session::start(prepare, report))?;
    Ok(Trace { session, outcome })
}

/// Starts the trace that `GORO_TRACE` asks for, as the runtime starts.
pub(super) fn start_for_process(scheduler: &'static Scheduler) -> io::Result<()> {
    let Some(file) = scheduler.settings.trace_file.clone() else { return Ok(()) };
    // A pipe or a terminal has no length.
    _ = file.set_len(0);
    let report = |result: io::Result<_>| {
        if let Err(error) = result {
            print_raw(format_args!("goro: the trace for GORO_TRACE is cut short: {error}"));
        }
    };
    Session::start(|| Ok((file, Reader::open(scheduler))), report).map(drop)
}

/// A trace that is being recorded. Dropping it is [`stop`](Self::stop) without the result.
///
/// One that is still going when `main` returns or `process::exit` is called is completed then.
#[must_use = "the trace stops when this is dropped"]
pub struct Trace<W> {
    session: Arc<Session>,
    outcome: mpsc::Receiver<io::Result<Recording<W>>>,
}

/// A finished trace.
#[derive(Debug)]
#[non_exhaustive]
pub struct Recording<W> {
    /// What it was written to, flushed.
    pub writer: W,
    /// How many events were recorded. A run takes two: its beginning and its end.
    pub events: u64,
    /// How many more were lost because the writer fell behind.
    pub dropped: u64,
}

impl<W> Trace<W> {
    /// Ends the trace, and waits until all of it is written.
    ///
    /// # Errors
    ///
    /// The writer's first error or panic. Recording ended when that happened.
    pub fn stop(self) -> io::Result<Recording<W>> {
        self.finish();
        self.outcome.try_recv().expect("a session reports before it ends")
    }

    fn finish(&self) {
        blocking(|| self.session.stop(None));
    }
}

impl<W> Drop for Trace<W> {
    fn drop(&mut self) {
        self.finish();
    }
}

impl<W> fmt::Debug for Trace<W> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Trace").finish_non_exhaustive()
    }
}
