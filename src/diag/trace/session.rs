//! The thread that writes a trace, from its start until a stop or the end of the process.

use std::io::{self, Write};
use std::panic::{self, AssertUnwindSafe};
use std::process;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, Once, OnceLock, PoisonError, Weak};
use std::time::Duration;

use nix::libc;

use super::Recording;
use super::encoder::Encoder;
use crate::sched::events::{self, READER_WANTED, Reader};
use crate::sys::clock::Time;
use crate::sys::fatal::print_raw;
use crate::sys::thread;

/// How long events may wait to be written, and so about how much a crash loses.
const PERIOD: Duration = Duration::from_millis(50);
/// How long a writer that is stuck, as on a full pipe, may keep the process from ending.
const EXIT_PATIENCE: Duration = Duration::from_secs(10);

static LATEST: Mutex<Weak<Session>> = Mutex::new(Weak::new());

pub struct Session {
    /// A child of `fork` has the session, but not its thread.
    process: u32,
    stopped_at: OnceLock<Time>,
    has_ended: Mutex<bool>,
    ended: Condvar,
}

impl Session {
    /// Calls `prepare` only if no other session is going. `report` runs on the session's thread.
    pub fn start<W: Write + Send + 'static>(
        prepare: impl FnOnce() -> io::Result<(W, Reader)>,
        report: impl FnOnce(io::Result<Recording<W>>) + Send + 'static,
    ) -> io::Result<Arc<Self>> {
        let session = Self::reserve()?;
        let own = Arc::clone(&session);
        let started = prepare().and_then(|(writer, reader)| {
            thread::spawn(c"goro-trace", move || {
                let written = panic::catch_unwind(AssertUnwindSafe(|| own.write(writer, reader)));
                report(written.unwrap_or_else(|_| Err(io::Error::other("the writer panicked"))));
                own.end();
            })
        });
        started.inspect_err(|_| session.end())?;
        Ok(session)
    }

    fn reserve() -> io::Result<Arc<Self>> {
        static EXIT_HOOK: Once = Once::new();
        // SAFETY: the function is fit to be called at any time.
        EXIT_HOOK.call_once(|| _ = unsafe { libc::atexit(stop_at_exit) });
        let mut latest = lock(&LATEST);
        if latest.upgrade().is_some_and(|session| !*lock(&session.has_ended)) {
            let message = "a trace is being recorded already, and there can be only one";
            return Err(io::Error::new(io::ErrorKind::ResourceBusy, message));
        }
        let session = Arc::new(Self {
            process: process::id(),
            stopped_at: OnceLock::new(),
            has_ended: Mutex::new(false),
            ended: Condvar::new(),
        });
        *latest = Arc::downgrade(&session);
        Ok(session)
    }

    fn write<W: Write>(&self, writer: W, mut reader: Reader) -> io::Result<Recording<W>> {
        let mut encoder = Encoder::begin(writer, reader.opened)?;
        loop {
            let stopped_at = self.stopped_at.get().copied();
            reader.read(|processor, batch| encoder.add(processor, batch))?;
            if let Some(end) = stopped_at {
                return encoder.finish(end);
            }
            encoder.flush()?;
            READER_WANTED.park_until(Time::after(PERIOD));
        }
    }

    fn end(&self) {
        *lock(&self.has_ended) = true;
        self.ended.notify_all();
    }

    /// Waits for the rest to be written, and returns whether that took less than `patience`.
    pub fn stop(&self, patience: Option<Duration>) -> bool {
        let has_ended = lock(&self.has_ended);
        // Once it has ended, the events may be another session's.
        if !*has_ended {
            events::turn_off();
            self.stopped_at.get_or_init(Time::now);
            READER_WANTED.unpark();
        }
        let patience = patience.unwrap_or(Duration::MAX);
        let waited = self.ended.wait_timeout_while(has_ended, patience, |has_ended| !*has_ended);
        *waited.unwrap_or_else(PoisonError::into_inner).0
    }
}

pub extern "C" fn stop_at_exit() {
    let latest = lock(&LATEST).upgrade().filter(|session| session.process == process::id());
    if latest.is_some_and(|session| !session.stop(Some(EXIT_PATIENCE))) {
        print_raw(format_args!("goro: the trace is cut short: its writer is stuck"));
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
