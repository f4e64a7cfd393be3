//! Standard input.

use std::fmt;
use std::io::{self, BufRead, BufReader, Lines, Read};
use std::sync::OnceLock;

use super::{Bounds, Unflagged};
use crate::sync::{Mutex, MutexGuard};

type Reader = BufReader<Raw>;

/// Standard input, whether that is a file, a pipe or a terminal. See [`stdin`].
pub struct Stdin(&'static Mutex<Reader>);

/// Standard input, for one reader at a time. See [`Stdin::lock`].
pub struct StdinLock(MutexGuard<'static, Reader>);

struct Raw(Unflagged<io::Stdin>);

/// Returns standard input, for reads that block only the goroutine and end with their context.
///
/// It leaves the descriptor's `O_NONBLOCK` flag alone, which the shell shares. All handles use one
/// buffer, but not that of [`std::io::stdin`], so keep to one of the two.
///
/// ```no_run
/// use std::time::Duration;
///
/// let patience = goro::context::Context::background().with_timeout(Duration::from_secs(5));
/// let mut answer = String::new();
/// if patience.run(|| goro::io::stdin().read_line(&mut answer)).is_err() {
///     println!("no answer");
/// }
/// ```
pub fn stdin() -> Stdin {
    static READER: OnceLock<Mutex<Reader>> = OnceLock::new();
    Stdin(READER.get_or_init(|| Mutex::new(BufReader::new(Raw(Unflagged::new(io::stdin()))))))
}

impl Stdin {
    /// Waits for other readers, and keeps them out while the result lives.
    #[track_caller]
    pub fn lock(&self) -> StdinLock {
        StdinLock(self.0.lock())
    }

    /// Appends a line to `line`, with its newline. After an error, `line` has what was read of it.
    #[track_caller]
    pub fn read_line(&self, line: &mut String) -> io::Result<usize> {
        self.take_turn()?.read_line(line)
    }

    /// The lines, without their newlines. Other readers wait until the iterator is dropped.
    #[track_caller]
    pub fn lines(self) -> Lines<StdinLock> {
        self.lock().lines()
    }

    #[track_caller]
    fn take_turn(&self) -> io::Result<StdinLock> {
        let mut bounds = Bounds::begin(None)?;
        // SAFETY: we only lock it.
        while !unsafe { self.0.raw() }.lock_within(bounds.limit()) {
            bounds.check_context()?;
        }
        // SAFETY: we have locked it, and have no other guard.
        Ok(StdinLock(unsafe { self.0.make_guard_unchecked() }))
    }
}

impl Read for Stdin {
    #[track_caller]
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.take_turn()?.read(buffer)
    }
}

impl Read for StdinLock {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        Bounds::begin(None)?;
        self.0.read(buffer)
    }
}

impl BufRead for StdinLock {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        Bounds::begin(None)?;
        self.0.fill_buf()
    }

    fn consume(&mut self, count: usize) {
        self.0.consume(count);
    }
}

impl Read for Raw {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl fmt::Debug for Stdin {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Stdin").finish_non_exhaustive()
    }
}

impl fmt::Debug for StdinLock {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("StdinLock").finish_non_exhaustive()
    }
}
