//! What TCP and Unix listeners have in common.

use std::io;
use std::time::Duration;

use nix::errno::Errno;

use crate::context::Context;

const SHORTEST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

/// Whether the system is short of something, or the error was that of one incoming connection.
fn will_pass(error: &io::Error) -> bool {
    use Errno::*;
    let shortages = [EMFILE, ENFILE, ENOBUFS, ENOMEM];
    // Linux reports a connection's pending network error as that of `accept`.
    let of_connections =
        [ECONNABORTED, EPROTO, ENOPROTOOPT, ENETDOWN, ENETUNREACH, ENONET, EHOSTDOWN, EHOSTUNREACH];
    let errno = error.raw_os_error().map(Errno::from_raw);
    errno.is_some_and(|errno| shortages.contains(&errno) || of_connections.contains(&errno))
}

/// How long to leave a listener alone after each failure in a row.
pub struct Pauses(Duration);

impl Default for Pauses {
    fn default() -> Self {
        Self(SHORTEST_PAUSE)
    }
}

impl Pauses {
    /// Sleeps, or gives the error back if it is there to stay.
    #[track_caller]
    pub fn after(&mut self, error: io::Error) -> io::Result<()> {
        if !will_pass(&error) {
            return Err(error);
        }
        Context::current().sleep(self.0)?;
        self.0 = LONGEST_PAUSE.min(self.0 * 2);
        Ok(())
    }
}

macro_rules! listener {
    ($listener:ident, $stream:ident, $address:ident) => {
        impl $listener {
            /// As [`accept`](Self::accept), but rides out errors that pass, such as a lack of
            /// descriptors, by trying again at intervals of up to 100 ms. So a server's loop can
            /// end at the first error, as after a close or the end of its context.
            #[track_caller]
            pub fn accept_retrying(&self) -> std::io::Result<($stream, $address)> {
                let mut pauses = $crate::net::listener::Pauses::default();
                loop {
                    match self.accept() {
                        Err(error) => pauses.after(error)?,
                        accepted => return accepted,
                    }
                }
            }
        }
    };
}

pub(super) use listener;
