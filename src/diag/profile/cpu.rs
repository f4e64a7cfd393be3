//! Sampling what threads compute.
//!
//! Every thread of the process gets a timer on its own CPU clock, which raises SIGPROF on that
//! thread and interrupts no system call. The handler walks the stack into a queue. A collector
//! empties that, and looks for new threads.

use std::collections::HashMap;
use std::ffi::{CStr, c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{io, mem};

use crossbeam_queue::ArrayQueue;
use nix::errno::Errno;
use nix::libc;
use nix::sys::signal::{SigSet, Signal};

use crate::sched::sampling::{Amount, Labels, Tally};
use crate::sys::cpu_alarm::CpuAlarm;
use crate::sys::observe::ThreadId;
use crate::sys::random::Random;
use crate::sys::signal::Chained;
use crate::sys::{tasks, thread};
use crate::unwind::Registers;
use crate::unwind::pool::{self, MAX_DEPTH};

/// The CPU time that a sample stands for.
pub const PERIOD: Duration = Duration::from_millis(10);
/// How often the collector comes round.
const ROUND: Duration = Duration::from_millis(20);
/// The pause after a search for threads is this many times its CPU time, in case there are many.
const REST_PER_WORK: u32 = 50;
/// Room for two rounds on 500 CPUs, or for a collector that is kept waiting on fewer.
const QUEUED_SAMPLES: usize = 2048;

static HANDLER: Chained = Chained::new(Signal::SIGPROF);
/// Acquire on setting pairs with Release on clearing.
static IS_RUNNING: AtomicBool = AtomicBool::new(false);
/// Only the collector pops, and it has no timer. So a push never waits for its own thread.
static SAMPLES: OnceLock<ArrayQueue<Sample>> = OnceLock::new();
/// Periods for which there was no walker, or no room. Relaxed: it is only a count.
static MISSED: AtomicU32 = AtomicU32::new(0);

struct Sample {
    addresses: [usize; MAX_DEPTH],
    depth: usize,
    periods: u32,
    labels: Labels,
    thread_name: [u8; 16],
}

/// The one CPU profile that is being taken.
pub struct Sampler {
    stop: mpsc::SyncSender<()>,
    outcome: mpsc::Receiver<Outcome>,
}

pub struct Outcome {
    pub tally: Tally,
    /// Why some thread went without a timer.
    pub refusal: Option<io::Error>,
}

impl Sampler {
    /// Call [`pool::prepare`] first.
    pub fn start() -> io::Result<Self> {
        let mut collector = Collector::new()?;
        collector.find_threads(None)?;
        if collector.alarms.values().all(Option::is_none)
            && let Some(refusal) = collector.refusal.take()
        {
            return Err(refusal);
        }
        let ((stop, stopped), (done, outcome)) = (mpsc::sync_channel(1), mpsc::channel());
        thread::spawn(c"goro-profiler", move || _ = done.send(collector.run(&stopped)))?;
        Ok(Self { stop, outcome })
    }

    /// Returns once another can start.
    pub fn stop(self) -> Outcome {
        drop(self.stop);
        self.outcome.recv().expect("the collector ends by sending")
    }
}

struct Collector {
    alarms: HashMap<libc::pid_t, Option<CpuAlarm>>,
    refusal: Option<io::Error>,
    tally: Tally,
    samples: &'static ArrayQueue<Sample>,
}

impl Collector {
    fn new() -> io::Result<Self> {
        if IS_RUNNING.swap(true, Acquire) {
            let reason = "a CPU profile is already being taken, and there can be one at a time";
            return Err(io::Error::new(io::ErrorKind::ResourceBusy, reason));
        }
        let samples = SAMPLES.get_or_init(|| ArrayQueue::new(QUEUED_SAMPLES));
        // A handler can be late for the end of the last profile.
        while samples.pop().is_some() {}
        MISSED.store(0, Relaxed);
        Ok(Self { alarms: HashMap::new(), refusal: None, tally: Tally::default(), samples })
    }

    fn run(mut self, stopped: &mpsc::Receiver<()>) -> Outcome {
        let (own, mut next_search) = (ThreadId::current(), Instant::now());
        while stopped.recv_timeout(ROUND) == Err(RecvTimeoutError::Timeout) {
            self.collect();
            if Instant::now() >= next_search {
                let before = own.cpu_time();
                if let Err(error) = self.find_threads(Some(own)) {
                    self.refusal = Some(error);
                }
                next_search = Instant::now() + (own.cpu_time() - before) * REST_PER_WORK;
            }
        }
        self.alarms.clear();
        self.collect();
        Outcome { tally: mem::take(&mut self.tally), refusal: self.refusal.take() }
    }

    /// Gives new threads a timer, and frees those of threads that have ended.
    fn find_threads(&mut self, except: Option<ThreadId>) -> io::Result<()> {
        // Each time, in case the program has put a handler of its own in front.
        HANDLER.install(on_signal);
        let threads = tasks::listed().map_err(|error| {
            io::Error::new(error.kind(), format!("cannot list the threads in /proc: {error}"))
        })?;
        let mut known = mem::take(&mut self.alarms);
        for thread in threads.into_iter().filter(|&thread| Some(ThreadId(thread)) != except) {
            let alarm = known.remove(&thread).unwrap_or_else(|| self.new_alarm(ThreadId(thread)));
            self.alarms.insert(thread, alarm);
        }
        Ok(())
    }

    fn new_alarm(&mut self, thread: ThreadId) -> Option<CpuAlarm> {
        let mut alarm = match CpuAlarm::for_thread(thread, Signal::SIGPROF) {
            Ok(alarm) => alarm,
            // It has ended since it was listed.
            Err(Errno::EINVAL) => return None,
            Err(error) => {
                let reason =
                    format!("the system refused a thread its timer (`ulimit -i`): {error}");
                self.refusal = Some(io::Error::other(reason));
                return None;
            }
        };
        // At random, or threads that use less than a period would never be seen.
        let first = 1 + Random::new().below(PERIOD.as_nanos() as usize);
        alarm.arm_after(Duration::from_nanos(first as u64), PERIOD);
        Some(alarm)
    }

    fn collect(&mut self) {
        let amount = |periods: u32| Amount { count: periods.into(), time: PERIOD * periods };
        while let Some(mut sample) = self.samples.pop() {
            if sample.labels.spawn_site.is_none() {
                let name = CStr::from_bytes_until_nul(&sample.thread_name).unwrap_or_default();
                sample.labels.thread = Some(name.to_string_lossy().into());
            }
            self.tally.add(
                &sample.addresses[..sample.depth],
                &sample.labels,
                amount(sample.periods),
            );
        }
        if let missed @ 1.. = MISSED.swap(0, Relaxed) {
            self.tally.add(&[], &Labels::default(), amount(missed));
        }
    }
}

impl Drop for Collector {
    fn drop(&mut self) {
        self.alarms.clear();
        IS_RUNNING.store(false, Release);
    }
}

/// It stays installed, since a signal may be on its way when a profile ends.
extern "C" fn on_signal(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    let errno = Errno::last_raw();
    // SAFETY: these are the handler's own arguments. A timer's signal says how many it stands for.
    unsafe {
        if !CpuAlarm::raised(&*info) {
            HANDLER.forward(signal, info, context);
        } else if Chained::passes(info) == 0 {
            take_sample(Registers::interrupted(context), 1 + (*info).si_overrun().cast_unsigned());
        }
    }
    Errno::set_raw(errno);
}

fn take_sample(registers: Registers, periods: u32) {
    // Until the handler returns. This also keeps the thread from being preempted in mid-push.
    _ = SigSet::all().thread_block();
    let mut is_queued = false;
    let mut queue = |stack: &[usize]| {
        let mut thread_name = [0; 16];
        // SAFETY: the kernel writes at most 16 bytes.
        unsafe { libc::prctl(libc::PR_GET_NAME, &raw mut thread_name) };
        // In a library loaded with `dlopen`, a foreign thread's first look at a thread-local allocates.
        let is_machine = thread_name.starts_with(b"goro-machine");
        let labels = if is_machine { Labels::of_goroutine() } else { Labels::default() };
        let mut addresses = [0; MAX_DEPTH];
        addresses[..stack.len()].copy_from_slice(stack);
        let sample = Sample { addresses, depth: stack.len(), periods, labels, thread_name };
        // Dropping it frees nothing, since the goroutine still has its name.
        is_queued = SAMPLES.get().is_some_and(|samples| samples.push(sample).is_ok());
    };
    // SAFETY: signals are blocked.
    unsafe { pool::walk(registers, &mut queue) };
    if !is_queued {
        MISSED.fetch_add(periods, Relaxed);
    }
}
