//! A blocking function as one of hyper's services.

use std::convert::Infallible;
use std::fmt;
use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use hyper::body::{Body, Incoming};
use hyper::{Method, Response};

use super::pipe::{ResponseBody, ResponseFuture};
use super::request::Refusal;
use super::response::Terms;
use super::{Request, RequestBody, ResponseWriter};
use crate::context::{Cancel, Context};
use crate::sched;

/// What a client may do to a handler.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub max_body_size: u64,
    pub stall_timeout: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self { max_body_size: 16 << 20, stall_timeout: Duration::from_secs(60) }
    }
}

impl Limits {
    pub fn check_size(self, bytes: u64) -> Result<(), Refusal> {
        if bytes > self.max_body_size { Err(Refusal::TooLarge(self.max_body_size)) } else { Ok(()) }
    }

    /// Waits for the client, under the caller's context. `None` if the client has stalled.
    #[track_caller]
    pub fn wait_for<F: Future>(self, progress: F) -> io::Result<Option<F::Output>> {
        let context = Context::current();
        match context.with_timeout(self.stall_timeout).block_on(progress) {
            Ok(output) => Ok(Some(output)),
            Err(_) => Ok(context.check().map(|()| None)?),
        }
    }
}

/// Runs a blocking function for each request, in a goroutine. Use it with hyper's builders where a
/// [`Server`](super::Server) does not fit. Handlers behave as they do there.
///
/// ```
/// use std::io::{self, Write};
///
/// use goro::hyper::{Service, Timer};
/// use hyper::server::conn::http1;
///
/// let (mut client, stream) = goro::net::UnixStream::pair()?;
/// let service = Service::new(|_, response| response.write_all(b"hello"));
/// goro::go!(|| goro::block_on(http1::Builder::new().timer(Timer).serve_connection(stream, service)));
/// client.write_all(b"GET / HTTP/1.0\r\n\r\n")?;
/// assert!(io::read_to_string(client)?.ends_with("hello"));
/// # io::Result::Ok(())
/// ```
pub struct Service<F> {
    handler: Arc<F>,
    limits: Limits,
}

impl<F> Service<F>
where
    F: Fn(Request, &mut ResponseWriter) -> io::Result<()> + Send + Sync + 'static,
{
    /// A service with the default limits.
    pub fn new(handler: F) -> Self {
        Self { handler: Arc::new(handler), limits: Limits::default() }
    }

    /// As [`Server::max_body_size`](super::Server::max_body_size).
    #[must_use]
    pub fn max_body_size(mut self, bytes: u64) -> Self {
        self.limits.max_body_size = bytes;
        self
    }

    /// As [`Server::stall_timeout`](super::Server::stall_timeout).
    #[must_use]
    pub fn stall_timeout(mut self, timeout: Duration) -> Self {
        self.limits.stall_timeout = timeout;
        self
    }
}

impl<F> hyper::service::Service<hyper::Request<Incoming>> for Service<F>
where
    F: Fn(Request, &mut ResponseWriter) -> io::Result<()> + Send + Sync + 'static,
{
    type Response = Response<ResponseBody>;
    type Error = Infallible;
    type Future = ResponseFuture;

    fn call(&self, request: hyper::Request<Incoming>) -> ResponseFuture {
        let handler = Arc::clone(&self.handler);
        let terms = Terms { limits: self.limits, peer: None, receipt: None };
        let lifetime = Lifetime::within(&Context::background());
        start(request, terms, lifetime, Ok(move |request, to: &mut _| handler(request, to)))
    }
}

/// A handler's context.
pub struct Lifetime {
    context: Arc<Context>,
    cancel: Option<Cancel>,
}

impl Lifetime {
    /// It also ends if hyper gives the response up.
    pub fn within(parent: &Context) -> Self {
        let (context, cancel) = parent.with_cancel();
        Self { context: Arc::new(context), cancel: Some(cancel) }
    }

    pub fn same_as(context: &Arc<Context>) -> Self {
        Self { context: Arc::clone(context), cancel: None }
    }
}

/// The response of `handler`, or a refusal.
pub fn start(
    request: hyper::Request<Incoming>,
    terms: Terms,
    Lifetime { context, cancel }: Lifetime,
    handler: Result<
        impl Fn(Request, &mut ResponseWriter) -> io::Result<()> + Send + 'static,
        Refusal,
    >,
) -> ResponseFuture {
    let (limits, wants_body) = (terms.limits, request.method() != Method::HEAD);
    let handler = limits.check_size(request.body().size_hint().lower()).and(handler);
    ResponseFuture::new(cancel, |inlet| {
        let mut response = ResponseWriter::new(inlet, terms, wants_body);
        let handler = handler.map_err(|refusal| response.finish(Err(refusal.into()))).ok()?;
        Some(Box::new(move |come_back: &mut dyn FnMut()| {
            let request = request.map(|incoming| RequestBody::new(incoming, limits));
            // As `Context::run`, which would allocate. An errand starts under no context.
            let (result, has_left) = sched::with_ambient(Some(context), || {
                let result = handler(request, &mut response);
                let has_left = result.is_err() && Context::current().is_done();
                (result, has_left)
            });
            // If that succeeds, nothing has been sent, and so there is room for the rest.
            come_back();
            if let (Err(error), false) = (response.finish(result), has_left) {
                // Quoted, since it may hold the client's text.
                _ = writeln!(io::stderr(), "goro: an HTTP handler failed: {:?}", error.to_string());
            }
        }))
    })
}

impl<F> Clone for Service<F> {
    fn clone(&self) -> Self {
        Self { handler: Arc::clone(&self.handler), limits: self.limits }
    }
}

impl<F> fmt::Debug for Service<F> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Service").field("limits", &self.limits).finish_non_exhaustive()
    }
}
