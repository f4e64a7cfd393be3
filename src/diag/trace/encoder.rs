//! Turning events into Chrome's JSON trace format.
//!
//! The file is an array with one record on each line. The format lets the closing bracket be
//! missing, and only whole records are written, so what a crash leaves behind still opens.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::panic::Location;
use std::{fmt, process, ptr};

use super::Recording;
use crate::diag::json::{Quoted, object};
use crate::sched::events::{Batch, Event, Runner, Stop};
use crate::sys::clock::Time;

/// Records are passed on once they come to this many bytes.
const CHUNK: usize = 64 << 10;
/// In characters. A goroutine's name is repeated for each of its runs.
const LONGEST_NAME: usize = 200;

pub struct Encoder<W> {
    recording: Recording<W>,
    pending: Vec<u8>,
    origin: Time,
    process: u32,
    /// For each processor that has a track, the run that has begun there and not ended.
    open_runs: Vec<Option<(Time, Runner)>>,
    /// Spawn sites as JSON. There are only as many as the source has.
    sites: BTreeMap<*const Location<'static>, String>,
}

impl<W: Write> Encoder<W> {
    pub fn begin(writer: W, origin: Time) -> io::Result<Self> {
        let process = process::id();
        let title = r#""name":"process_name","args":{"name":"goro"}"#;
        let mut encoder = Self {
            recording: Recording { writer, events: 0, dropped: 0 },
            pending: format!(r#"[{{"ph":"M","pid":{process},{title}}}"#).into_bytes(),
            origin,
            process,
            open_runs: Vec::new(),
            sites: BTreeMap::new(),
        };
        encoder.flush()?;
        Ok(encoder)
    }

    pub fn add(&mut self, processor: usize, batch: &mut Batch) -> io::Result<()> {
        self.name_tracks_up_to(processor)?;
        self.recording.events += batch.events.len() as u64;
        let mut last = self.origin;
        for (time, event) in batch.events.drain(..) {
            self.add_event(processor, time, event)?;
            last = time;
            if self.pending.len() >= CHUNK {
                self.flush()?;
            }
        }
        if batch.dropped > 0 {
            self.recording.dropped += batch.dropped;
            self.end_run(processor, last, &"unknown: events were dropped")?;
            self.instant(processor, last, "events dropped", &[("count", batch.dropped)])?;
        }
        Ok(())
    }

    fn add_event(&mut self, processor: usize, time: Time, event: Event) -> io::Result<()> {
        match event {
            Event::Run(runner) => self.open_runs[processor] = Some((time, runner)),
            Event::Steal { victim, goroutines } => {
                let details =
                    [("from_processor", victim as u64), ("goroutines", goroutines as u64)];
                self.instant(processor, time, "steal", &details)?;
            }
            Event::Stop(stop) => {
                let goroutine = self.end_run(processor, time, &stop)?;
                let mark = match stop {
                    Stop::GaveWay | Stop::Interrupted => "preemption",
                    Stop::Blocking | Stop::Blocked => "hand-off",
                    _ => return Ok(()),
                };
                self.instant(
                    processor,
                    time,
                    mark,
                    goroutine.map(|id| ("goroutine", id)).as_slice(),
                )?;
            }
        }
        Ok(())
    }

    /// Returns the goroutine's id, if a run was open.
    fn end_run(
        &mut self,
        processor: usize,
        end: Time,
        why: &dyn fmt::Display,
    ) -> io::Result<Option<u64>> {
        let Some((start, Runner { id, name, spawn_site })) = self.open_runs[processor].take()
        else {
            return Ok(None);
        };
        self.open_record("X", processor, start)?;
        let out = &mut self.pending;
        write!(out, r#","dur":{},"cat":"run","name":"#, Micros(start, end))?;
        match name {
            Some(name) => write!(out, "{}", Quoted(&format!("{name:.LONGEST_NAME$}")))?,
            None => write!(out, r#""goroutine {id}""#)?,
        }
        let site = self.sites.entry(ptr::from_ref(spawn_site));
        let site = site.or_insert_with(|| Quoted(&spawn_site.to_string()).to_string());
        write!(out, r#","args":{{"goroutine":{id},"spawned_at":{site},"stopped":"{why}"}}}}"#)?;
        Ok(Some(id))
    }

    fn instant(
        &mut self,
        processor: usize,
        time: Time,
        name: &str,
        args: &[(&str, u64)],
    ) -> io::Result<()> {
        let args = object(args.iter().copied());
        self.open_record("i", processor, time)?;
        write!(self.pending, r#","s":"t","cat":"scheduler","name":"{name}","args":{args}}}"#)
    }

    fn open_record(&mut self, phase: &str, processor: usize, time: Time) -> io::Result<()> {
        // Viewers take thread 0 for the kernel's idle task.
        let (pid, tid, ts) = (self.process, processor + 1, Micros(self.origin, time));
        write!(self.pending, ",\n{{\"ph\":\"{phase}\",\"pid\":{pid},\"tid\":{tid},\"ts\":{ts}")
    }

    fn name_tracks_up_to(&mut self, last: usize) -> io::Result<()> {
        for processor in self.open_runs.len()..=last {
            self.open_runs.push(None);
            self.open_record("M", processor, self.origin)?;
            write!(self.pending, r#","name":"thread_name","args":{{"name":"P{processor}"}}}}"#)?;
        }
        Ok(())
    }

    pub fn flush(&mut self) -> io::Result<()> {
        if !self.pending.is_empty() {
            self.recording.writer.write_all(&self.pending)?;
            self.pending.clear();
            self.recording.writer.flush()?;
        }
        Ok(())
    }

    pub fn finish(mut self, end: Time) -> io::Result<Recording<W>> {
        for processor in 0..self.open_runs.len() {
            self.end_run(processor, end, &"still running")?;
        }
        let totals = [("events", self.recording.events), ("dropped", self.recording.dropped)];
        self.instant(0, end, "end of trace", &totals)?;
        self.pending.extend_from_slice(b"\n]\n");
        self.flush()?;
        Ok(self.recording)
    }
}

/// The time from the first to the second, in the format's unit.
struct Micros(Time, Time);

impl fmt::Display for Micros {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let nanos = self.1.0.saturating_sub(self.0.0);
        write!(formatter, "{}.{:03}", nanos / 1000, nanos % 1000)
    }
}

impl fmt::Display for Stop {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Parked(Some(reason)) => return write!(formatter, "waits: {}", reason.label()),
            Self::Parked(None) => "waits",
            Self::WaitsOnThread => "waits with its thread",
            Self::Finished => "finished",
            Self::Yielded => "yielded",
            Self::GaveWay => "preempted at a runtime call",
            Self::Interrupted => "preempted with its thread",
            Self::Blocking => "called blocking",
            Self::Blocked => "blocked in the kernel",
        })
    }
}
