//! How many processors `GOMAXPROCS=auto` wants. It reads no clock and no file.
//!
//! One for each CPU is right as long as the threads that hold them compute. More help only when
//! those threads are *stalled*: asleep in calls so short that a hand-off comes too late. A thread
//! that waits for a CPU is not stalled, and more processors would only lengthen that wait.
//!
//! Growth is a trial, which is taken back unless goroutines get more turns. Each time that growth
//! does not last, the next attempt waits twice as long, so a steady load is soon left alone.

use std::time::Duration;

use crate::settings::MAX_PROCS;

#[cfg(test)]
mod tests;

const MOST_PER_CPU: usize = 8;

// Each pair is further apart than doubling or halving the processors moves the measure.
const STALLED_TO_GROW: f64 = 0.25;
const STALLED_TO_SHRINK: f64 = 0.1;
const IDLE_TO_GROW: f64 = 0.5;
const IDLE_TO_SHRINK: f64 = 0.8;

/// With this share of the CPUs in use, there is too little left to win.
const SATURATED: f64 = 0.95;
/// The share of the wanted CPU time that the quota may withhold without consequence.
const THROTTLED_TO_SHRINK: f64 = 0.1;
/// Giving up a processor to avoid throttling may cost the rest of the CPU time in use.
const CPU_TO_KEEP: f64 = 0.95;
/// How many times as many turns a trial has to bring.
const WORTHWHILE: f64 = 1.05;
/// How many readings in a row have to ask for fewer processors.
const READINGS_TO_SHRINK: u32 = 3;
/// Growth that is taken back after this long, or because the load has gone, was no mistake.
const LASTING: Duration = Duration::from_secs(1);
const SHORTEST_REST: Duration = Duration::from_millis(500);
const LONGEST_REST: Duration = Duration::from_secs(64);

/// Averages over a window of time.
#[derive(Clone, Copy, Debug)]
pub struct Reading {
    pub window: Duration,
    pub procs: usize,
    /// What affinity and the quota allow.
    pub cpus: usize,
    /// The share of the processors' time.
    pub idle: f64,
    /// Goroutines that wait for a processor at the end of the window.
    pub queued: usize,
    pub turns_per_second: f64,
    /// The CPUs that the whole process used.
    pub used: f64,
    /// The CPUs that the quota withheld.
    pub throttled: f64,
    /// The machines that were on a CPU or waiting for one, if that is known.
    pub runnable: Option<f64>,
}

impl Reading {
    /// The share of processors that had no runnable thread behind them.
    fn stalled(&self) -> f64 {
        self.runnable.map_or(0.0, |runnable| 1.0 - runnable / self.procs as f64)
    }

    fn is_throttled(&self) -> bool {
        self.throttled > THROTTLED_TO_SHRINK * (self.used + self.throttled)
    }

    /// What this reading alone asks for, within a factor of two.
    fn wish(&self) -> usize {
        let Self { procs, cpus, .. } = *self;
        let half = procs.div_ceil(2);
        if self.is_throttled() {
            let affordable = procs as f64 * self.used / (self.used + self.throttled);
            (affordable.max(CPU_TO_KEEP * self.used).ceil() as usize).clamp(half, procs)
        } else if procs < cpus {
            // In small steps, to find how many the quota has room for.
            (procs + procs.div_ceil(4)).min(cpus)
        } else if self.idle > IDLE_TO_SHRINK || self.stalled() < STALLED_TO_SHRINK {
            half.max(cpus)
        } else if self.could_use_more() {
            2 * procs
        } else {
            procs
        }
    }

    fn could_use_more(&self) -> bool {
        self.stalled() > STALLED_TO_GROW
            && self.idle < IDLE_TO_GROW
            && 4 * self.queued >= self.procs
            && self.used < SATURATED * self.cpus as f64
    }

    /// Up to one for each CPU, a processor need only do no harm.
    fn bears_out_growth(&self, before: &Self) -> bool {
        let is_harmful = self.is_throttled() && self.wish() < self.procs;
        let is_useful = self.turns_per_second > WORTHWHILE * before.turns_per_second;
        !is_harmful && (is_useful || self.procs <= self.cpus)
    }

    /// The quota may be shared, and whoever has fewer threads gets less of it. So there is a floor.
    fn bound(&self, procs: usize) -> usize {
        procs.clamp(self.cpus.div_ceil(2), (MOST_PER_CPU * self.cpus).min(MAX_PROCS))
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Policy {
    /// The reading that led to growth which is yet to be judged.
    trial: Option<Reading>,
    /// `None` if the last change was not growth.
    since_growth: Option<Duration>,
    /// How long there is to be no growth, and how long that was to begin with.
    rest: Duration,
    last_rest: Duration,
    wishes_to_shrink: u32,
}

impl Policy {
    /// Returns its next state, and the number of processors for the next window.
    pub fn next(mut self, reading: Reading) -> (Self, usize) {
        self.rest = self.rest.saturating_sub(reading.window);
        self.since_growth = self.since_growth.map(|since| since + reading.window);
        let procs = reading.bound(self.choose(reading));
        if procs > reading.procs {
            self.trial = Some(reading);
            self.since_growth = Some(Duration::ZERO);
        } else if procs < reading.procs {
            self.begin_rest(reading);
        }
        (self, procs)
    }

    fn choose(&mut self, reading: Reading) -> usize {
        if let Some(before) = self.trial.take().filter(|before| !reading.bears_out_growth(before)) {
            return before.procs;
        }
        let wish = reading.bound(reading.wish());
        self.wishes_to_shrink = if wish < reading.procs { self.wishes_to_shrink + 1 } else { 0 };
        let is_granted = match self.wishes_to_shrink {
            0 => self.rest.is_zero(),
            wishes => wishes >= READINGS_TO_SHRINK,
        };
        if is_granted { wish } else { reading.procs }
    }

    fn begin_rest(&mut self, reading: Reading) {
        // Throttling near the threshold comes and goes by chance, and can take long to show.
        let lasting = if reading.is_throttled() { LONGEST_REST } else { LASTING };
        let rest = match self.since_growth.take() {
            Some(since) if since < lasting && reading.idle <= IDLE_TO_SHRINK => 2 * self.last_rest,
            Some(_) => Duration::ZERO,
            None => self.last_rest,
        };
        self.last_rest = rest.clamp(SHORTEST_REST, LONGEST_REST);
        self.rest = self.last_rest;
    }
}
