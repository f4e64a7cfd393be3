//! The lease: a processor never has two owners, and is never lost.

use std::rc::Rc;

use crate::sched::lease::Lease;
use crate::sys::sync::{Backoff, Cell};
use crate::{check, spawn};

/// Counts its uses. Loom reports two that are not ordered.
type Processor = Rc<Cell<u32>>;

fn use_once(processor: &Processor) {
    processor.set(processor.get() + 1);
}

struct Machine {
    lease: Lease<Processor>,
    /// Written by the monitor while it is taking the processor, and read inside the runtime.
    alarm_is_armed: Cell<bool>,
}

impl Machine {
    /// Inside the runtime, with a processor.
    fn new(asymmetric_fence: bool) -> Rc<Self> {
        let lease = Lease::new(asymmetric_fence);
        // SAFETY: a new lease is marked, and has nothing to settle.
        unsafe { lease.install(Processor::default()) };
        Rc::new(Self { lease, alarm_is_armed: Cell::new(false) })
    }

    /// Enters and uses the processor. Returns whether there was one.
    fn enter(&self) -> bool {
        let is_held = self.lease.enter() || !self.lease.settle().is_vacant();
        // SAFETY: marked and settled.
        let processor = unsafe { self.lease.processor() };
        assert_eq!(processor.is_some(), is_held);
        assert_eq!(self.alarm_is_armed.get(), !is_held);
        processor.iter().for_each(use_once);
        is_held
    }

    fn call(&self) -> bool {
        let is_held = self.enter();
        self.lease.leave();
        is_held
    }

    /// Only while entered.
    fn vacate(&self) -> Option<Processor> {
        // SAFETY: marked and settled.
        unsafe { self.lease.vacate() }
    }

    /// The monitor's side. It uses the processor once.
    fn take(&self, attempts: usize) -> Option<Processor> {
        // SAFETY: each model has one monitor.
        let (processor, taken) = (0..attempts).find_map(|_| unsafe { self.lease.try_take() })?;
        self.alarm_is_armed.set(true);
        drop(taken);
        use_once(&processor);
        Some(processor)
    }

    /// Exactly one side ends up with the processor, and no use of it has been lost.
    fn assert_one_owner(&self, taken: Option<Processor>, own_uses: u32) {
        let uses = own_uses + u32::from(taken.is_some()) + u32::from(self.enter());
        let owned: Vec<_> = taken.into_iter().chain(self.vacate()).map(|one| one.get()).collect();
        assert_eq!(owned, [uses]);
    }
}

fn calls_race_with_the_monitor(asymmetric_fence: bool) {
    check(3, move || {
        let machine = Machine::new(asymmetric_fence);
        machine.lease.leave();
        // The second attempt may find the first one's request still standing.
        let monitor = spawn(&machine, |machine| machine.take(2));
        let uses = (0..2).map(|_| u32::from(machine.call())).sum();
        machine.assert_one_owner(monitor.join().unwrap(), uses);
    });
}

#[test]
fn the_monitor_takes_only_from_outside_the_runtime() {
    calls_race_with_the_monitor(true);
}

#[test]
fn the_same_holds_without_membarrier() {
    calls_race_with_the_monitor(false);
}

#[test]
fn the_machine_vacates_and_installs_while_the_monitor_asks() {
    check(3, || {
        let machine = Machine::new(true);
        machine.lease.leave();
        let monitor = spawn(&machine, |machine| machine.take(2));
        let was_held = machine.enter();
        if let Some(processor) = machine.vacate() {
            use_once(&processor);
            // SAFETY: marked and settled.
            unsafe { machine.lease.install(processor) };
        }
        machine.lease.leave();
        machine.assert_one_owner(monitor.join().unwrap(), 2 * u32::from(was_held));
    });
}

#[test]
fn notices_about_the_slice_do_not_disturb_a_request() {
    check(3, || {
        let machine = Machine::new(true);
        let monitor = spawn(&machine, |machine| {
            machine.lease.expire();
            machine.lease.make_overdue();
            machine.take(1)
        });
        machine.lease.renew();
        machine.lease.leave();
        let uses = u32::from(machine.call());
        machine.assert_one_owner(monitor.join().unwrap(), uses);
    });
}

#[test]
fn a_machine_that_stays_outside_loses_its_processor() {
    check(3, || {
        let machine = Machine::new(true);
        let monitor = spawn(&machine, |machine| {
            let mut backoff = Backoff::default();
            loop {
                match machine.take(1) {
                    Some(processor) => return processor,
                    None => backoff.snooze(),
                }
            }
        });
        machine.lease.leave();
        let uses = u32::from(machine.call());
        machine.assert_one_owner(Some(monitor.join().unwrap()), uses);
    });
}
