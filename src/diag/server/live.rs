//! What the index page shows, as JSON.

use std::sync::Mutex;
use std::time::{Duration, Instant};
use std::{env, process};

use super::{lock, metrics};
use crate::diag::goroutines::{Group, Snapshot};
use crate::diag::json::{Quoted, array, object};
use crate::diag::symbols::{Frame, Symbols};
use crate::runtime::{self, Stats};
use crate::sys::observe::ThreadId;

const SHOWN_STACKS: usize = 12;
/// In characters.
const LONGEST_NAME: usize = 200;
/// Of many more goroutines than this, a random sample of about so many is looked at.
const SAMPLE: usize = 10_000;
/// A survey is shown for this many times the CPU time that it took, however many pages are open.
const REST_PER_WORK: u32 = 50;

pub fn stats(stats: &Stats) -> String {
    let program = env::current_exe().unwrap_or_default();
    let states =
        metrics::states(stats).map(|(state, count)| format!("[{},{count}]", Quoted(state)));
    let latency = stats
        .latency
        .buckets()
        .map(|(range, count)| array([range.end.as_secs_f64(), count as f64]));
    object([
        ("program", text(&program.file_name().unwrap_or_default().to_string_lossy())),
        ("pid", process::id().to_string()),
        ("uptime", seconds(stats.uptime)),
        ("total_time", seconds(stats.total_time)),
        ("idle_time", seconds(stats.idle_time)),
        ("procs", stats.procs.to_string()),
        ("idle_procs", stats.idle_procs.to_string()),
        ("threads", stats.threads.to_string()),
        ("goroutines", stats.goroutines.to_string()),
        ("states", array(states)),
        ("global_queue", stats.global_queue.to_string()),
        ("local_queues", array(&stats.local_queues)),
        ("steals", stats.steals.to_string()),
        ("preemptions", stats.preemptions.to_string()),
        ("hand_offs", stats.hand_offs.to_string()),
        ("latency", array(latency)),
    ])
}

/// The commonest stacks.
pub fn stacks() -> String {
    static LATEST: Mutex<Option<Survey>> = Mutex::new(None);
    let mut latest = lock(&LATEST);
    latest.take_if(|survey| survey.began.elapsed() > survey.took * REST_PER_WORK);
    let survey = latest.get_or_insert_with(Survey::take);
    object([
        ("age", seconds(survey.began.elapsed())),
        ("one_in", survey.one_in.to_string()),
        ("total", survey.total.to_string()),
        ("stacks", survey.stacks.clone()),
    ])
}

struct Survey {
    began: Instant,
    took: Duration,
    one_in: usize,
    /// How many different stacks were found.
    total: usize,
    stacks: String,
}

impl Survey {
    fn take() -> Self {
        let (began, one_in) = (Instant::now(), (runtime::num_goroutines() / SAMPLE).max(1));
        let before = ThreadId::current().cpu_time();
        let groups = Snapshot::of_sample(one_in).groups;
        // Without the symbols, which are slow only the first time.
        let (took, mut symbols) = (ThreadId::current().cpu_time() - before, Symbols::default());
        let shown =
            groups.iter().take(SHOWN_STACKS).map(|group| stack(group, one_in, &mut symbols));
        Self { began, took, one_in, total: groups.len(), stacks: array(shown) }
    }
}

fn stack(group: &Group, one_in: usize, symbols: &mut Symbols) -> String {
    let first = &group.members[0].name;
    let more = if group.members.iter().all(|member| member.name == *first) { "" } else { ", …" };
    let name = first.as_ref().map(|name| format!("{name:.LONGEST_NAME$}{more}"));
    let frames = symbols.telling_frames(&group.stack.0);
    let own = frames.iter().find(|frame| frame.is_programs());
    let describe = |frame: &Frame| {
        let place = frame
            .file
            .as_ref()
            .map(|file| format!("{}:{}", file.display(), frame.line.unwrap_or(0)));
        array([Quoted(&frame.function), Quoted(&place.unwrap_or_default())])
    };
    object([
        ("count", (group.members.len() * one_in).to_string()),
        ("state", text(group.state.label())),
        ("name", text(&name.unwrap_or_default())),
        ("spawn_site", text(&group.spawn_site.to_string())),
        ("function", text(own.map_or("", |frame| &frame.function))),
        ("frames", array(frames.iter().map(describe))),
    ])
}

fn text(text: &str) -> String {
    Quoted(text).to_string()
}

fn seconds(time: Duration) -> String {
    time.as_secs_f64().to_string()
}
