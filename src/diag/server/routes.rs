//! What each URL answers.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{env, io};

use super::http::{Request, Response, Status, TEXT};
use super::lobby::Client;
use super::trace::Capture;
use super::{live, metrics};
use crate::diag::dump;
use crate::diag::profile::{self, Kind, Profile};
use crate::runtime;
use crate::sched::Scheduler;

pub const ROOT: &str = "/debug/pprof/";

const MAX_SECONDS: f64 = 600.0;
const CPU_TIME: Duration = Duration::from_secs(30);
const TRACE_TIME: Duration = Duration::from_secs(1);
/// How many requests may be recording, so that they leave threads for the quick ones.
const MAX_RECORDINGS: usize = 8;

const JSON: &str = "application/json";

/// Either is sent.
type Answer = Result<Response, Response>;

pub fn answer(request: &Request, client: &Client<'_>) -> Response {
    route(request, client).unwrap_or_else(|refusal| refusal)
}

fn route(request: &Request, client: &Client<'_>) -> Answer {
    let unknown = || Status::NotFound.because(format!("goro has no such page: see {ROOT}"));
    let Some(page) = request.path.strip_prefix(ROOT) else {
        return match request.path.as_str() {
            "/metrics" => Ok(Response::new(metrics::FORMAT, metrics::render(&runtime::stats()))),
            "/" | "/debug/pprof" => Ok(Status::Found.because(ROOT).with_header("Location", ROOT)),
            _ => Err(unknown()),
        };
    };
    Ok(match page {
        "" => Response::new("text/html; charset=utf-8", include_str!("index.html")),
        "live/page.js" => Response::new("text/javascript; charset=utf-8", include_str!("page.js")),
        "live/stats" => Response::new(JSON, live::stats(&runtime::stats())),
        "live/stacks" => Response::new(JSON, live::stacks()),
        "cmdline" => Response::new(TEXT, command_line()),
        "goroutine" if debug_level(request)? >= 2 => Response::new(TEXT, dump()),
        "goroutine" => format(request)?(&profile::goroutines()),
        "profile" => record(request, client, profile::cpu, seconds(request)?.unwrap_or(CPU_TIME))?,
        "block" => waits(request, client, Kind::Block, profile::block)?,
        "mutex" => waits(request, client, Kind::Mutex, profile::mutex)?,
        "trace" => execution_trace(request, client)?,
        _ => return Err(unknown()),
    })
}

fn command_line() -> Vec<u8> {
    env::args_os().map(|word| word.into_encoded_bytes()).collect::<Vec<_>>().join(&0)
}

type Start = fn() -> io::Result<profile::Recording>;

fn waits(request: &Request, client: &Client<'_>, kind: Kind, start: Start) -> Answer {
    match seconds(request)? {
        Some(time) => record(request, client, start, time),
        None => Ok(format(request)?(&profile::so_far(kind))),
    }
}

fn record(request: &Request, client: &Client<'_>, start: Start, time: Duration) -> Answer {
    let format = format(request)?;
    let recording = run(start, |_| _ = client.waits_until(Instant::now() + time))?;
    Ok(format(&recording.finish()))
}

fn execution_trace(request: &Request, client: &Client<'_>) -> Answer {
    let time = seconds(request)?.unwrap_or(TRACE_TIME);
    // A client must not start the runtime ahead of the program's `Config`.
    if Scheduler::running().is_none() {
        return Err(Status::Unavailable.because("the runtime has not started"));
    }
    let capture = run(Capture::start, |capture| capture.go_on_for(time, client))?;
    let json = capture.finish().map_err(|error| Status::InternalError.because(error))?;
    Ok(Response::new(JSON, json)
        .with_header("Content-Disposition", "attachment; filename=\"trace.json\""))
}

/// Starts a recording, and returns it after `wait`.
fn run<R>(start: impl FnOnce() -> io::Result<R>, wait: impl FnOnce(&R)) -> Result<R, Response> {
    /// Relaxed: it is only a count.
    static RECORDINGS: AtomicUsize = AtomicUsize::new(0);
    let one_more = |count| (count < MAX_RECORDINGS).then_some(count + 1);
    RECORDINGS.fetch_update(Relaxed, Relaxed, one_more).map_err(|count| {
        Status::TooManyRequests.because(format!("{count} recordings are being made already"))
    })?;
    let recording = start().inspect(wait);
    RECORDINGS.fetch_sub(1, Relaxed);
    recording.map_err(|error| match error.kind() {
        io::ErrorKind::ResourceBusy => Status::Conflict.because(error),
        _ => Status::InternalError.because(error),
    })
}

/// How to send a profile. Asked before one is taken, so that a refusal is quick.
fn format(request: &Request) -> Result<fn(&Profile) -> Response, Response> {
    match debug_level(request)? {
        #[cfg(feature = "pprof")]
        0 => Ok(|profile| {
            Response::new("application/octet-stream", profile.to_pprof())
                .with_header("Content-Disposition", "attachment; filename=\"profile.pb.gz\"")
        }),
        #[cfg(not(feature = "pprof"))]
        0 => Err(Status::NotFound.because(
            "pprof's format needs goro's Cargo feature `pprof` (cargo add goro --features pprof); \
             debug=1 gives this profile as text",
        )),
        _ => Ok(|profile| Response::new(TEXT, profile.to_string())),
    }
}

fn debug_level(request: &Request) -> Result<u8, Response> {
    let level = request.parameter("debug").map_or(Ok(0), str::parse);
    level.map_err(|_| Status::BadRequest.because("debug must be 0, 1 or 2"))
}

fn seconds(request: &Request) -> Result<Option<Duration>, Response> {
    let parse = |text: &str| {
        let seconds = text.strip_suffix('s').unwrap_or(text).parse().ok();
        let seconds = seconds.filter(|&seconds| 0.0 < seconds && seconds <= MAX_SECONDS);
        seconds.map(Duration::from_secs_f64).ok_or_else(|| {
            Status::BadRequest.because(format!("seconds must be above 0 and at most {MAX_SECONDS}"))
        })
    };
    request.parameter("seconds").map(parse).transpose()
}
