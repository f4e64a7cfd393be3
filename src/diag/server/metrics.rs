//! The runtime's statistics in Prometheus's text format. None of it is users' text.

use std::fmt::{Display, Write};

use crate::runtime::{Histogram, Stats};

pub const FORMAT: &str = "text/plain; version=0.0.4; charset=utf-8";

pub fn render(stats: &Stats) -> String {
    let mut page = Page::default();
    page.gauge("goroutines", "Goroutines that have not finished.", stats.goroutines);
    page.family("goroutines_by_state", "gauge", "The same, by what they are doing.");
    for (state, count) in states(stats) {
        page.sample(format_args!("{{state=\"{state}\"}}"), count);
    }
    page.gauge(
        "tied_goroutines",
        "Goroutines that may not leave their thread.",
        stats.tied_goroutines,
    );
    page.gauge("procs", "Processors (GOMAXPROCS).", stats.procs);
    page.gauge("idle_procs", "Processors that no thread holds.", stats.idle_procs);
    page.gauge("threads", "Threads that run goroutines, idle ones included.", stats.threads);
    page.gauge("spinning_threads", "Threads that are looking for work.", stats.spinning_threads);
    page.gauge("idle_threads", "Threads that sleep until there is work.", stats.idle_threads);
    page.gauge("global_queue_length", "Goroutines in the shared queue.", stats.global_queue);
    page.family("local_queue_length", "gauge", "Goroutines in each processor's own queue.");
    for (index, length) in stats.local_queues.iter().enumerate() {
        page.sample(format_args!("{{proc=\"{index}\"}}"), length);
    }
    page.gauge("stacks", "Stacks that are in use or kept warm.", stats.stacks);
    page.gauge("stack_memory_bytes", "The least memory that they take.", stats.stack_memory);
    page.gauge("stack_reserved_bytes", "Address space set aside for stacks.", stats.stack_reserved);
    let [uptime, total, idle] =
        [stats.uptime, stats.total_time, stats.idle_time].map(|time| time.as_secs_f64());
    page.gauge("uptime_seconds", "Time since the runtime started.", uptime);
    page.counter("proc_seconds_total", "The time of all processors together.", total);
    page.counter("proc_idle_seconds_total", "The part of it without a goroutine.", idle);
    page.counter("steals_total", "Steals from another processor's queue.", stats.steals);
    page.counter("stolen_goroutines_total", "Goroutines moved by steals.", stats.stolen_goroutines);
    page.counter("preemptions_total", "Turns that were cut short.", stats.preemptions);
    page.counter("hand_offs_total", "Processors that left a blocked thread.", stats.hand_offs);
    page.family(
        "scheduling_latency_seconds",
        "histogram",
        "Waits of runnable goroutines for a turn.",
    );
    page.histogram(&stats.latency);
    page.text
}

pub fn states(stats: &Stats) -> [(&'static str, usize); 5] {
    [
        ("running", stats.running),
        ("runnable", stats.runnable),
        ("preempted", stats.preempted),
        ("blocked", stats.blocked),
        ("waiting", stats.waiting),
    ]
}

#[derive(Default)]
struct Page {
    text: String,
    family: &'static str,
}

impl Page {
    fn family(&mut self, name: &'static str, kind: &str, help: &str) {
        self.family = name;
        _ = writeln!(self.text, "# HELP goro_{name} {help}\n# TYPE goro_{name} {kind}");
    }

    fn sample(&mut self, suffix: impl Display, value: impl Display) {
        _ = writeln!(self.text, "goro_{}{suffix} {value}", self.family);
    }

    fn gauge(&mut self, name: &'static str, help: &str, value: impl Display) {
        self.family(name, "gauge", help);
        self.sample("", value);
    }

    fn counter(&mut self, name: &'static str, help: &str, value: impl Display) {
        self.family(name, "counter", help);
        self.sample("", value);
    }

    /// Each bucket is a series for Prometheus to keep, so only every power of four is: from a
    /// microsecond to four seconds.
    fn histogram(&mut self, histogram: &Histogram) {
        let mut below = 0;
        for (range, count) in histogram.buckets() {
            below += count;
            if (10..=32).step_by(2).any(|power| range.end.as_nanos() == 1 << power) {
                self.sample(format_args!("_bucket{{le=\"{}\"}}", range.end.as_secs_f64()), below);
            }
        }
        self.sample("_bucket{le=\"+Inf\"}", below);
        self.sample("_sum", histogram.sum().as_secs_f64());
        self.sample("_count", below);
    }
}
