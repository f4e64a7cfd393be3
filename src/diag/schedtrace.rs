//! The periodic line about the scheduler that `GORO_SCHEDTRACE` asks for.

use std::time::Duration;
use std::{fmt, io};

use crate::runtime::Stats;
use crate::sched::Scheduler;
use crate::sys::clock::Time;
use crate::sys::fatal::print_raw;
use crate::sys::thread;

/// It has a thread of its own, so it needs no processor.
pub fn start(scheduler: &'static Scheduler) -> io::Result<()> {
    let Some(period) = scheduler.settings.schedtrace else { return Ok(()) };
    thread::spawn(c"goro-schedtrace", move || print_every(period, scheduler))
}

fn print_every(period: Duration, scheduler: &Scheduler) {
    let mut previous = Stats::default();
    let mut due = Time::now();
    loop {
        let stats = Stats::of(scheduler);
        // Past std's lock, which a stopped goroutine may hold.
        print_raw(format_args!("{}", Line { uptime: stats.uptime, stats: stats.since(&previous) }));
        previous = stats;
        // Lines that were missed, as while the process was suspended, are not made up for.
        due = (due + period).max(Time::after(period / 2));
        std::thread::sleep(due - Time::now());
    }
}

struct Line {
    uptime: Duration,
    /// Since the last line.
    stats: Stats,
}

impl fmt::Display for Line {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let stats = &self.stats;
        let fields = |formatter: &mut fmt::Formatter<'_>, fields: &[(&str, usize)]| {
            fields.iter().try_for_each(|(name, value)| write!(formatter, " {name}={value}"))
        };
        write!(formatter, "SCHED {}ms:", self.uptime.as_millis())?;
        fields(
            formatter,
            &[
                ("gomaxprocs", stats.procs),
                ("idleprocs", stats.idle_procs),
                ("threads", stats.threads),
                ("spinningthreads", stats.spinning_threads),
                ("idlethreads", stats.idle_threads),
                ("runqueue", stats.global_queue),
            ],
        )?;
        let queues: Vec<_> = stats.local_queues.iter().map(usize::to_string).collect();
        write!(formatter, " [{}]", queues.join(" "))?;
        fields(
            formatter,
            &[
                ("goroutines", stats.goroutines),
                ("running", stats.running),
                ("runnable", stats.runnable),
                ("preempted", stats.preempted),
                ("blocked", stats.blocked),
                ("waiting", stats.waiting),
                ("stacks", stats.stacks),
            ],
        )?;
        let micros = |share| stats.latency.quantile(share).as_nanos().div_ceil(1000);
        write!(
            formatter,
            " idle={:.0}% steals={} preemptions={} handoffs={} p50={}us p99={}us",
            stats.idle_share() * 100.0,
            stats.steals,
            stats.preemptions,
            stats.hand_offs,
            micros(0.5),
            micros(0.99),
        )
    }
}
