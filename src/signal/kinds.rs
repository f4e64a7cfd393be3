//! The signals that a program can ask for.

use std::{error, fmt};

use nix::sys::signal::Signal as System;

macro_rules! signals {
    ($($(#[$documentation:meta])* $name:ident,)*) => {
        /// A signal that can be received.
        ///
        /// Left out are those that cannot be caught, those that report a fault, SIGURG, which
        /// preempts goroutines, and the real-time signals.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Signal {
            $($(#[$documentation])* $name,)*
        }

        impl Signal {
            pub(super) const ALL: &[Self] = &[$(Self::$name),*];

            pub(super) const fn to_system(self) -> System {
                match self {
                    $(Self::$name => System::$name,)*
                }
            }
        }
    };
}

signals! {
    /// The terminal has gone or, by custom, the configuration is to be read again.
    SIGHUP,
    /// Ctrl-C.
    SIGINT,
    /// Ctrl-\\.
    SIGQUIT,
    /// For the program to define.
    SIGUSR1,
    /// For the program to define.
    SIGUSR2,
    /// A write found no reader.
    SIGPIPE,
    /// The timer of `alarm` has run out.
    SIGALRM,
    /// A request to end.
    SIGTERM,
    /// A child process has ended, stopped or gone on.
    SIGCHLD,
    /// The process goes on after a stop.
    SIGCONT,
    /// Ctrl-Z.
    SIGTSTP,
    /// A background process reads from its terminal.
    SIGTTIN,
    /// A background process writes to its terminal.
    SIGTTOU,
    /// The limit on CPU time is reached.
    SIGXCPU,
    /// The limit on a file's size is reached.
    SIGXFSZ,
    /// The timer for user CPU time has run out.
    SIGVTALRM,
    /// The terminal has another size.
    SIGWINCH,
    /// A descriptor with `O_ASYNC` is ready.
    SIGIO,
    /// The power is failing.
    SIGPWR,
}

impl Signal {
    /// The system's number for it.
    pub const fn number(self) -> i32 {
        self.to_system() as i32
    }

    /// The signal with this number, if it is one of these.
    pub fn from_number(number: i32) -> Option<Self> {
        Self::ALL.iter().copied().find(|signal| signal.number() == number)
    }
}

impl fmt::Display for Signal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.to_system().as_str())
    }
}

/// The [`cause`](crate::context::Context::cause) of a context that a signal has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Received(pub Signal);

impl fmt::Display for Received {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "received {}", self.0)
    }
}

impl error::Error for Received {}
