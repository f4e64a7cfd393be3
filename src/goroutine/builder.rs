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
    pack_when_idle: bool,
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

    /// Lets the runtime *pack* the goroutine while it waits: its frames move to a small copy, and its
    /// pages go back to the kernel until it is woken. It then takes just over 1 KB instead of 5.
    ///
    /// That happens after two idle seconds, or sooner while stacks take much memory, and makes the
    /// next wake-up take a few microseconds. Before Linux 6.13 the stack is only shrunk.
    ///
    /// # Safety
    ///
    /// While the goroutine waits in a goro call, nobody else may use its stack, except through
    /// [`scope`](crate::scope), [`ErrGroup`](crate::sync::ErrGroup), [`run`](crate::run) or
    /// [`block_on`](crate::block_on). So it must not wait inside [`std::thread::scope`] or another
    /// library's scope, or while it has pinned a future on its stack that it polls by hand.
    ///
    /// Whoever touches a packed stack stops the process, with a message that names the goroutine.
    ///
    /// ```
    /// let (sender, receiver) = goro::chan::bounded(0);
    /// // SAFETY: the closure lends nothing.
    /// let builder = unsafe { goro::Builder::new().pack_when_idle() };
    /// let doubler = builder.spawn(move || receiver.recv().unwrap() * 2)?;
    /// sender.send(21).unwrap();
    /// assert_eq!(doubler.join().unwrap(), 42);
    /// # std::io::Result::Ok(())
    /// ```
    pub unsafe fn pack_when_idle(mut self) -> Self {
        self.pack_when_idle = true;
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
        let stack_class = self.stack_size.map(size_class).transpose()?;
        Ok(Options::new(self.name, stack_class, self.pack_when_idle))
    }
}

fn size_class(bytes: usize) -> io::Result<SizeClass> {
    SizeClass::for_limit(bytes).ok_or_else(|| {
        let message = format!("the stack size is {bytes} bytes, but must be at most 1 GiB");
        io::Error::new(io::ErrorKind::InvalidInput, message)
    })
}
