//! Each program under clients that others wrote: curl, wrk, h2load, redis-cli, redis-benchmark, and
//! Python's `ssl` and `websockets`. openssl makes the certificate.

mod chat;
mod http;
mod redis;
mod support;
mod tls_proxy;
