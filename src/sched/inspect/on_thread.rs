//! Inspecting a goroutine that is on a thread, which may go on at any moment.
//!
//! | The thread | Its registers come from |
//! |---|---|
//! | Is the inspector's | Right here |
//! | Waits on goro | Its entry among the [`thread_waits`] |
//! | Waits for a processor | Its [`Window`](super::Window) |
//! | Is blocked in the kernel | `/proc` |
//! | Computes in an announced call | Its window, as they were when the call began |
//! | Computes | Its signal handler, where it waits meanwhile |
//!
//! Only the last takes a signal, and that is sent only to a thread which has computed without a
//! break, as for preemption.

use std::collections::HashMap;
use std::thread;
use std::time::Duration;

use super::{DEEPEST, Finding, Inspector, NO_WALK, State};
use crate::sched::machine::Machine;
use crate::sched::registry::Held;
use crate::sched::status::Phase;
use crate::sched::{Scheduler, thread_waits};
use crate::sys::backoff::Backoff;
use crate::sys::clock::Time;
use crate::sys::tasks::{can_read_calls, changing_memory};
use crate::unwind::Walk;

/// How much CPU time without blocking shows that a thread computes.
const STEADY: Duration = Duration::from_millis(1);
/// When to do without a stack: after so much of the thread's CPU time, or of the clock's.
const MOST_CPU: Duration = Duration::from_millis(100);
const LONGEST: Duration = Duration::from_secs(2);
/// A walk that ends early may have met a frame that was changing, or just one without a table.
const ATTEMPTS: usize = 3;

/// Machines by the goroutine that each had when last seen.
#[derive(Default)]
pub struct Machines(HashMap<usize, &'static Machine>);

impl Machines {
    fn running(&mut self, goroutine: usize) -> Option<&'static Machine> {
        let known = |all: &Self| all.0.get(&goroutine).copied();
        if known(self).is_none_or(|machine| machine.running_address() != goroutine) {
            let machines = Scheduler::get().threads.machines();
            self.0 = machines.map(|machine| (machine.running_address(), machine)).collect();
        }
        known(self)
    }
}

/// What is known of a thread from one attempt to the next.
struct Pursuit {
    machine: &'static Machine,
    deadline: Time,
    cpu_limit: Duration,
    /// How often it had blocked, and its CPU time when that was first seen.
    last_break: Option<(u64, Duration)>,
}

impl Pursuit {
    fn is_over(&self) -> bool {
        self.deadline.has_passed() || self.machine.thread().cpu_time() > self.cpu_limit
    }

    fn computes_steadily(&mut self) -> bool {
        let thread = self.machine.thread();
        let cpu = thread.cpu_time();
        let Some(status) = thread.status().filter(|status| !status.is_blocked) else {
            return false;
        };
        self.last_break.take_if(|(blocks, _)| *blocks != status.blocks);
        let (_, since) = *self.last_break.get_or_insert((status.blocks, cpu));
        cpu >= since + STEADY
    }
}

impl Inspector {
    /// `None` if the goroutine leaves its stack first, or never gets onto it.
    pub(super) fn on_thread(&mut self, held: &Held<'_>) -> Option<Finding> {
        let (deadline, mut backoff) = (Time::after(LONGEST), Backoff::default());
        let is_on_stack = || held.status.phase() == Some(Phase::OnStack);
        let (mut pursuit, mut attempts) = (None, 0);
        while is_on_stack() {
            let Some(machine) = self.machines.running(held.address()) else {
                // It is a few instructions from being on its thread, or off it.
                (!deadline.has_passed()).then(|| backoff.snooze())?;
                continue;
            };
            let pursuit = pursuit.get_or_insert_with(|| {
                let cpu_limit = machine.thread().cpu_time() + MOST_CPU;
                Pursuit { machine, deadline, cpu_limit, last_break: None }
            });
            let finding = self.attempt(pursuit);
            // Being held, it cannot have been away in between.
            if machine.running_address() != held.address() {
                continue;
            }
            attempts += usize::from(finding.is_some());
            match finding {
                Some(finding) if is_whole(finding.walk) || attempts == ATTEMPTS => {
                    return Some(finding);
                }
                None if pursuit.is_over() || machine.thread().status().is_none() => {
                    return Some(Finding::new(State::Running, NO_WALK));
                }
                _ => thread::sleep(STEADY / 10),
            }
        }
        None
    }

    fn attempt(&mut self, pursuit: &mut Pursuit) -> Option<Finding> {
        let (machine, thread) = (pursuit.machine, pursuit.machine.thread());
        if machine.is_current() {
            return Some(Finding::new(State::Running, self.walker.walk_here(&mut self.addresses)));
        }
        if let Some(finding) = thread_waits::with_wait(thread, |wait| self.waiting(wait)) {
            return Some(finding);
        }
        if let Some(walk) = machine.window.with_stop(|registers| self.walk_still(registers)) {
            return Some(Finding::new(State::Preempted, walk));
        }
        let Self { walker, addresses, .. } = self;
        if let Some(call) = thread.call() {
            let (counter, stack) = (call.program_counter, call.stack_pointer);
            let walk = walker.walk_blocked(counter, stack, &mut changing_memory(), addresses);
            // It may have gone to sleep in one of the ways above just now.
            let is_ours =
                machine.window.with_stop(drop).or(thread_waits::with_wait(thread, |_| ()));
            return is_ours.is_none().then(|| Finding::new(State::SystemCall, walk));
        }
        if let Some(registers) = machine.announced_call() {
            let walk = walker.walk(registers, &mut changing_memory(), addresses);
            return Some(Finding::new(State::Running, walk));
        }
        // Without the right to read `/proc`'s registers, waiting for a blocked thread gains nothing.
        if !can_read_calls() && thread.status().is_some_and(|status| status.is_blocked) {
            return Some(Finding::new(State::SystemCall, NO_WALK));
        }
        if !pursuit.computes_steadily() {
            return None;
        }
        // A thread that is stopped first cannot answer until it is resumed.
        let give_up = || pursuit.is_over() || machine.window.with_stop(drop).is_some();
        let walk = machine.while_interrupted(|registers| self.walk_still(registers), give_up)?;
        Some(Finding::new(State::Running, walk))
    }
}

fn is_whole(walk: Walk) -> bool {
    walk.reached_root || walk.depth == DEEPEST
}
