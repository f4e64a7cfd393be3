//! Goroutines with a name or another stack size.

use std::io;
use std::sync::Arc;

use super::{JoinHandle, Scope, ScopedJoinHandle};
use crate::sched::{self, Options};
use crate::stack::SizeClass;

/// Starts a goroutine with a name or another stack size, and reports failure instead of panicking.
///
/// ```
/// let parser = goro::Builder::new()
///     .name("parser")
///     .stack_size(4 << 20)
///     .spawn(|| goro::current().unwrap().name().map(str::to_owned))?;
/// assert_eq!(parser.join().unwrap().as_deref(), Some("parser"));
/// # std::io::Result::Ok(())
/// ```
#[derive(Debug, Default)]
#[must_use = "nothing starts until `spawn` is called"]
pub struct Builder {
    name: Option<Arc<str>>,
    stack_size: Option<usize>,
}

impl Builder {
    /// No name, and the default stack size.
    pub fn new() -> Self {
        Self::default()
    }

    /// Names the goroutine, for messages about it and for [`current`](crate::current).
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into().into());
        self
    }

    /// Sets how far the stack may grow, up to 1 GiB. This is rounded up to a power of two, and to
    /// at least 32 KiB. Only the pages in use take memory.
    pub fn stack_size(mut self, bytes: usize) -> Self {
        self.stack_size = Some(bytes);
        self
    }

    /// Starts the goroutine.
    ///
    /// # Errors
    ///
    /// If the stack size is above 1 GiB, or the system has no room for the goroutine or no thread
    /// for the runtime. A stack of the default size is reserved only when the goroutine first runs;
    /// if that fails, the process stops with a message.
    #[track_caller]
    pub fn spawn<F, T>(self, closure: F) -> io::Result<JoinHandle<T>>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        sched::spawn(closure, self.into_options()?).map(JoinHandle)
    }

    /// Starts the goroutine in a [`scope`](crate::scope).
    ///
    /// # Errors
    ///
    /// As [`spawn`](Self::spawn).
    #[track_caller]
    pub fn spawn_scoped<'scope, F, T>(
        self,
        scope: &'scope Scope<'scope, '_>,
        closure: F,
    ) -> io::Result<ScopedJoinHandle<'scope, T>>
    where
        F: FnOnce() -> T + Send + 'scope,
        T: Send + 'scope,
    {
        scope.spawn_with(closure, self.into_options()?)
    }

    pub(super) fn into_options(self) -> io::Result<Option<Box<Options>>> {
        Ok(Options::new(self.name, self.stack_size.map(size_class).transpose()?))
    }
}

fn size_class(bytes: usize) -> io::Result<SizeClass> {
    SizeClass::for_limit(bytes).ok_or_else(|| {
        let message = format!("the stack size is {bytes} bytes, but must be at most 1 GiB");
        io::Error::new(io::ErrorKind::InvalidInput, message)
    })
}
