#![doc = include_str!("../../../docs/profiling.md")]

mod cpu;
#[cfg(feature = "pprof")]
mod pprof;
mod recording;
mod text;

use std::cmp::Reverse;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

#[allow(unused_imports)]
pub(super) use recording::so_far;
pub use recording::{Recording, block, cpu, mutex};

use super::symbols::{Frame, Symbols};
use crate::sched::sampling::{Labels, Tally};

/// Stacks with their symbols, and how much each accounts for.
///
/// `save` and `to_pprof`, with the `pprof` feature, give it to `go tool pprof`. `Display` gives
/// text, the heaviest stack first.
#[derive(Clone)]
pub struct Profile {
    kind: Kind,
    #[cfg_attr(not(feature = "pprof"), expect(dead_code))]
    began: SystemTime,
    duration: Duration,
    samples: Vec<Sample>,
    /// What its reader should know, such as that it is incomplete.
    notes: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Goroutine,
    Cpu,
    Block,
    Mutex,
}

#[derive(Clone)]
struct Sample {
    /// Addresses and their functions, innermost first.
    stack: Vec<(usize, Arc<[Frame]>)>,
    labels: Vec<(&'static str, String)>,
    count: u64,
    time: Duration,
}

impl Profile {
    fn new(kind: Kind, began: SystemTime, mut samples: Vec<Sample>) -> Self {
        samples.sort_by_key(|sample| Reverse((sample.time, sample.count)));
        for sample in samples.iter_mut().filter(|sample| sample.stack.is_empty()) {
            let unknown = Frame { function: "[no stack]".into(), file: None, line: None };
            sample.stack.push((0, [unknown].into()));
        }
        Self { kind, began, duration: Duration::ZERO, samples, notes: Vec::new() }
    }

    fn of_tally(kind: Kind, tally: Tally) -> Self {
        let duration = tally.began.elapsed().unwrap_or_default();
        let mut symbols = Symbols::default();
        let samples = tally.sums.into_iter().map(|((addresses, labels), amount)| {
            let stack = addresses.iter().map(|&address| (address, symbols.frames(address)));
            let mut stack = stack.collect();
            if kind != Kind::Cpu {
                trim_to_call(&mut stack);
            }
            let count = amount.count.round() as u64;
            Sample { stack, labels: spell_out(labels), count, time: amount.time }
        });
        let mut profile = Self::new(kind, tally.began, crate::grow_stack(|| samples.collect()));
        profile.duration = duration;
        if tally.has_overflowed {
            profile
                .notes
                .push("Too many different samples: some lost their labels or stack".into());
        }
        profile
    }
}

fn trim_to_call(_: &mut Vec<(usize, Arc<[Frame]>)>) {}

fn spell_out(labels: Labels) -> Vec<(&'static str, String)> {
    let all = [
        ("goroutine", labels.name.as_deref().map(str::to_owned)),
        ("spawn_site", labels.spawn_site.map(ToString::to_string)),
        ("thread", labels.thread.as_deref().map(str::to_owned)),
        ("reason", labels.reason),
    ];
    all.into_iter().filter_map(|(key, text)| Some((key, text?))).collect()
}

impl fmt::Debug for Profile {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("Profile");
        fields
            .field("kind", &self.kind)
            .field("samples", &self.samples.len())
            .finish_non_exhaustive()
    }
}
