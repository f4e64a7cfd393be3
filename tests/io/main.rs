//! Sockets, pipes and files, through the public interface. Every test runs on both back ends.

#[path = "../support/process.rs"]
mod process;
#[path = "../support/mod.rs"]
mod support;

mod fixtures;

mod backends;
mod closing;
mod contexts;
mod datagrams;
mod files;
mod futures;
#[cfg(feature = "hyper")]
mod http;
mod limits;
mod pipes;
mod races;
mod scheduling;
mod serving;
mod tcp;
mod unix;
