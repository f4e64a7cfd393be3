//! Accepting connections, and shutting down.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use hyper_util::server::conn::auto;

use super::connection::{self, MOST_STREAMS};
use super::service::Limits;
use super::site::{Phase, Site};
use super::{Executor, Request, ResponseWriter, Timer};
use crate::context::Context;
use crate::net::TcpListener;

/// For a request's line and headers together. It also bounds hyper's buffers.
const LARGEST_HEAD: u32 = 64 << 10;
/// Longer timeouts would overflow in hyper or in the kernel.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(24 * 24 * 3600);

/// An HTTP/1.1 and HTTP/2 server, without TLS. See the [module](super) for an example.
#[derive(Clone, Debug)]
#[must_use = "a server does nothing until `serve` is called"]
pub struct Server {
    pub(super) limits: Limits,
    pub(super) header_timeout: Duration,
    shutdown_timeout: Duration,
}

impl Default for Server {
    fn default() -> Self {
        let half_a_minute = Duration::from_secs(30);
        let limits = Limits::default();
        Self { limits, header_timeout: half_a_minute, shutdown_timeout: half_a_minute }
    }
}

impl Server {
    /// A server with the default limits.
    pub fn new() -> Self {
        Self::default()
    }

    /// How long a connection may take to bring the headers of its next request: 30 seconds by
    /// default. An idle HTTP/2 connection is asked to close within twice this time.
    pub fn header_timeout(mut self, timeout: Duration) -> Self {
        self.header_timeout = timeout.min(LONGEST_TIMEOUT);
        self
    }

    /// How long a client may send none of a request's body, or take none of a response, while its
    /// handler waits for that: 60 seconds by default.
    pub fn stall_timeout(mut self, timeout: Duration) -> Self {
        self.limits.stall_timeout = timeout.min(LONGEST_TIMEOUT);
        self
    }

    /// The largest body that a request may have: 16 MiB by default. A larger one gets 413.
    pub fn max_body_size(mut self, bytes: u64) -> Self {
        self.limits.max_body_size = bytes;
        self
    }

    /// How long a shutdown waits for requests that are under way: 30 seconds by default.
    pub fn shutdown_timeout(mut self, timeout: Duration) -> Self {
        self.shutdown_timeout = timeout;
        self
    }

    /// Serves until `context` ends or the listener is closed. It then closes the listener and idle
    /// connections, and returns once the requests that are under way have been answered.
    ///
    /// `handler` runs for each request, in a goroutine and with goroutine-locals of its own. It runs
    /// under a [`Context`] with the values of `context`, which is cancelled when the connection ends
    /// or the client resets the stream. If it fails or panics, that is printed, and the client gets
    /// 500, or a response that is visibly cut off.
    ///
    /// # Errors
    ///
    /// If the listener fails, or a timeout is zero. `TimedOut` if requests outlast the
    /// [`shutdown_timeout`](Self::shutdown_timeout): they are cut off and their contexts cancelled.
    pub fn serve<F>(&self, context: &Context, listener: TcpListener, handler: F) -> io::Result<()>
    where
        F: Fn(Request, &mut ResponseWriter) -> io::Result<()> + Send + Sync + 'static,
    {
        crate::io::check_timeout(self.header_timeout.min(self.limits.stall_timeout))?;
        let site = Arc::new(Site::new(self.clone(), self.protocols(), context, handler));
        let error = context.run(|| {
            loop {
                match listener.accept_retrying() {
                    Ok((stream, peer)) => connection::start(&site, stream, peer),
                    Err(error) => break error,
                }
            }
        });
        listener.close()?;
        site.enter(Phase::Draining);
        if !site.clients.wait_timeout(self.shutdown_timeout) {
            site.enter(Phase::Stopped);
            let reason = format!("requests were cut off after {:?}", self.shutdown_timeout);
            return Err(io::Error::new(ErrorKind::TimedOut, reason));
        }
        let is_meant = |cause: &(dyn std::error::Error + Send + Sync + 'static)| {
            cause.is::<crate::context::Error>() || cause.is::<crate::io::Closed>()
        };
        if error.get_ref().is_some_and(is_meant) { Ok(()) } else { Err(error) }
    }

    fn protocols(&self) -> auto::Builder<Executor> {
        let mut builder = auto::Builder::new(Executor);
        let mut http1 = builder.http1();
        http1.timer(Timer).header_read_timeout(self.header_timeout);
        // Copying a small body behind its head costs less than a vectored write.
        http1.max_buf_size(LARGEST_HEAD as usize).writev(false);
        let mut http2 = builder.http2();
        http2.timer(Timer).max_concurrent_streams(MOST_STREAMS).max_header_list_size(LARGEST_HEAD);
        builder
    }
}
