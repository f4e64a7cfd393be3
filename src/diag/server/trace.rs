//! An execution trace that is kept in memory, and so has to end before it grows too long.

use std::io::{self, Write};
use std::mem;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::lobby::Client;
use super::lock;
use crate::diag::trace::{self, Trace};

/// The trace is stopped once it is found to have this many bytes.
const ENOUGH: usize = 64 << 20;
const BETWEEN_LOOKS: Duration = Duration::from_millis(20);

pub struct Capture {
    trace: Trace<Buffer>,
    buffer: Buffer,
}

impl Capture {
    pub fn start() -> io::Result<Self> {
        let buffer = Buffer::default();
        Ok(Self { trace: trace::start(buffer.clone())?, buffer })
    }

    pub fn go_on_for(&self, time: Duration, client: &Client<'_>) {
        let end = Instant::now() + time;
        while client.waits_until(end.min(Instant::now() + BETWEEN_LOOKS))
            && Instant::now() < end
            && lock(&self.buffer.0).len() < ENOUGH
        {}
    }

    pub fn finish(self) -> io::Result<Vec<u8>> {
        self.trace.stop()?;
        Ok(mem::take(&mut lock(&self.buffer.0)))
    }
}

#[derive(Clone, Default)]
struct Buffer(Arc<Mutex<Vec<u8>>>);

impl Write for Buffer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        lock(&self.0).write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
