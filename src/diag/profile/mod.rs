#![doc = include_str!("../../../docs/profiling.md")]

mod calls;
mod cpu;
#[cfg(feature = "pprof")]
mod pprof;
mod recording;
mod text;

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fmt;
use std::time::{Duration, SystemTime};

pub(super) use recording::so_far;
pub use recording::{Recording, block, cpu, mutex};

use self::calls::{Calls, Resolver};
use super::goroutines::Snapshot;
use crate::sched::sampling::{Amount, Labels, MAX_LABELLED, Tally};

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
    stack: Calls,
    labels: Vec<(&'static str, String)>,
    count: u64,
    time: Duration,
}

/// Where every goroutine is now. The program goes on meanwhile.
///
/// ```
/// let profile = goro::run(goro::diag::profile::goroutines);
/// assert!(profile.to_string().starts_with("goroutine profile: total 1"));
/// ```
pub fn goroutines() -> Profile {
    let (began, snapshot) = (SystemTime::now(), Snapshot::take());
    let mut profile = Profile::new(Kind::Goroutine, began);
    let (mut resolver, mut room) = (Resolver::default(), MAX_LABELLED);
    for group in &snapshot.groups {
        let stack = resolver.resolve(Kind::Goroutine, &group.stack.0, Some(group.spawn_site));
        let mut names = HashMap::new();
        group.members.iter().for_each(|member| *names.entry(&member.name).or_default() += 1);
        if names.len() > room.max(1) {
            names = HashMap::from([(&None, group.members.len() as u64)]);
            profile.notes = vec!["Too many different names: some stacks are shown without".into()];
        }
        room = room.saturating_sub(names.len());
        for (name, count) in names {
            let (name, spawn_site) = (name.clone(), Some(group.spawn_site));
            let mut labels = spell_out(Labels { name, spawn_site, ..Labels::default() });
            labels.push(("state", group.state.label().into()));
            profile.samples.push(Sample {
                stack: stack.clone(),
                labels,
                count,
                time: Duration::ZERO,
            });
        }
    }
    profile.sorted()
}

impl Profile {
    fn new(kind: Kind, began: SystemTime) -> Self {
        Self { kind, began, duration: Duration::ZERO, samples: Vec::new(), notes: Vec::new() }
    }

    fn sorted(mut self) -> Self {
        self.samples.sort_by_key(|sample| Reverse((sample.time, sample.count)));
        self
    }

    fn of_tally(kind: Kind, tally: Tally) -> Self {
        let mut profile = Self::new(kind, tally.began);
        profile.duration = tally.began.elapsed().unwrap_or_default();
        let mut resolver = Resolver::default();
        for ((addresses, labels), Amount { count, time }) in tally.sums {
            let stack = resolver.resolve(kind, &addresses, labels.spawn_site);
            let count = count.round() as u64;
            profile.samples.push(Sample { stack, labels: spell_out(labels), count, time });
        }
        if tally.has_overflowed {
            profile
                .notes
                .push("Too many different samples: some lost their labels or stack".into());
        }
        profile.sorted()
    }
}

fn spell_out(labels: Labels) -> Vec<(&'static str, String)> {
    let all = [
        ("goroutine", labels.name.as_deref().map(str::to_owned)),
        ("spawn_site", labels.spawn_site.map(ToString::to_string)),
        ("thread", labels.thread.as_deref().map(str::to_owned)),
        ("reason", labels.reason.map(str::to_owned)),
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
