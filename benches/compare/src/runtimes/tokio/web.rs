//! hyper on tokio, with an async handler, and set up as goro's server sets it up.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use compare::figure::Figures;
use hyper::Response;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;

pub async fn serve() -> Figures {
    let mut builder = Builder::new(TokioExecutor::new());
    let timeout = Duration::from_secs(30);
    builder.http1().timer(TokioTimer::new()).header_read_timeout(timeout).writev(false);
    let builder = Arc::new(builder);
    let hello = service_fn(|_| async {
        let mut response = Response::new(String::from("Hello, World!"));
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain"));
        Ok::<_, Infallible>(response)
    });
    crate::io::serve(|stream| {
        let builder = Arc::clone(&builder);
        async move {
            builder.serve_connection(TokioIo::new(stream), hello).await.map_err(io::Error::other)
        }
    })
    .await
}
