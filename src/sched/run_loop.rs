//! What a machine does all its life: find a goroutine, run it, and sleep when there is none.

use super::entered::Pause;
use super::goroutine::{GoroutineRef, RECORDS, Runnable};
use super::idle::{Awakening, Bed, Bedtime};
use super::machine::{Inside, Machine};
use super::pick::Work;
use super::steal::{Search, Thief};
use super::task::MACHINE_FREES;
use super::{Scheduler, goroutine};
use crate::base::list::Node;
use crate::switch::Step;
use crate::sys::clock::Time;
use crate::sys::fatal::fatal;

pub struct RunLoop {
    inside: Inside,
    scheduler: &'static Scheduler,
    thief: Thief,
    bed: Node<Bed>,
    /// Whether `idle` counts this machine as spinning.
    spinning: bool,
}

impl RunLoop {
    /// Runs goroutines until the thread is no longer needed.
    ///
    /// # Safety
    ///
    /// `machine` must be the calling thread's, marked and without a processor.
    pub unsafe fn run(machine: &'static Machine) {
        let mut this = Self {
            // SAFETY: passed on to the caller. This is not used while a goroutine has the mark.
            inside: unsafe { Inside::new(machine) },
            scheduler: machine.scheduler,
            thief: Thief::new(machine.address() as u64),
            bed: Node::default(),
            spinning: false,
        };
        // A new machine starts out in the list of sleepers, whose second look wakes it if need be.
        if this.sleep(Time::NEVER) == Awakening::Dismissed {
            return;
        }
        while let Some(goroutine) = this.next_goroutine() {
            this.give_turn(goroutine.into_goroutine());
            // A goroutine that ends while locked to the thread may have left it in any state.
            if machine.pins.get() != 0 {
                return this.inside.release();
            }
        }
    }

    #[inline(always)]
    fn next_goroutine(&mut self) -> Option<Runnable> {
        match self.inside.processor().and_then(|processor| processor.pick()) {
            None => self.wait_for_goroutine(),
            picked => picked,
        }
    }

    /// Returns with a processor and a goroutine to run on it, or with neither if dismissed.
    #[inline(never)]
    fn wait_for_goroutine(&mut self) -> Option<Runnable> {
        loop {
            let doze_until = match self.search() {
                Search::Found(Work::Run(goroutine)) => {
                    self.stop_spinning();
                    return Some(goroutine);
                }
                Search::Found(Work::HandOver(thread)) => {
                    thread.resume(self.inside.vacate());
                    Time::NEVER
                }
                Search::Doze(duration) => Time::after(duration),
                Search::Nothing => Time::NEVER,
            };
            if self.sleep(doze_until) == Awakening::Dismissed {
                return None;
            }
        }
    }

    fn search(&mut self) -> Search {
        if self.inside.processor().is_none() {
            self.inside.try_acquire();
        }
        let Some(processor) = self.inside.processor().filter(|held| !held.is_surplus()) else {
            return Search::Nothing;
        };
        if let Some(work) = processor.pick_widely() {
            return Search::Found(work);
        }
        self.spinning = self.spinning || self.scheduler.idle.try_start_spinning();
        if self.spinning { self.thief.search(processor) } else { Search::Nothing }
    }

    fn stop_spinning(&mut self) {
        if std::mem::take(&mut self.spinning) {
            self.scheduler.idle.stop_spinning(|| self.scheduler.outlook());
        }
    }

    fn sleep(&mut self, doze_until: Time) -> Awakening {
        let bedtime =
            Bedtime { processor: self.inside.vacate(), was_spinning: self.spinning, doze_until };
        let began = Time::now();
        let awakening = self.scheduler.idle.sleep(&self.bed, bedtime, || self.scheduler.outlook());
        if doze_until == Time::NEVER {
            self.thief.slept(Time::now() - began);
        }
        self.spinning = awakening != Awakening::Dismissed;
        awakening
    }

    /// Runs a goroutine until it switches back. By then the processor may be another, or gone.
    #[inline(always)]
    fn give_turn(&mut self, goroutine: GoroutineRef) {
        let machine = self.inside.machine();
        let processor = self.inside.processor().expect("goroutines are found with a processor");
        processor.shared.pulse.turn.raise();
        machine.lease.renew();
        goroutine.on_stack.acquire();
        let new_stack =
            || processor.caches.stacks.take().unwrap_or_else(|error| no_stack(&goroutine, &error));
        // SAFETY: we have the right to run it, and it is off its stack, so fiber and stack are ours.
        let step = unsafe {
            goroutine.start_once(new_stack);
            let started = goroutine.started();
            (*started.stack.get()).activate();
            machine.running.set(Some(goroutine));
            let step = (*started.fiber.get()).resume(machine.address());
            machine.running.set(None);
            (*started.stack.get()).deactivate();
            step
        };
        match step {
            Step::Suspended(message) => self.requeue(goroutine, Pause::from_message(message)),
            Step::Finished(message) => self.bury(goroutine, message == MACHINE_FREES),
        }
    }

    #[inline(always)]
    fn requeue(&mut self, goroutine: GoroutineRef, pause: Pause) {
        goroutine.on_stack.release();
        // SAFETY: it is used only where the goroutine gave way without leaving a waiter.
        let runnable = || unsafe { Runnable::new(goroutine) };
        match (pause, self.inside.processor()) {
            (Pause::Park, _) => {}
            (Pause::Yield, Some(processor)) => processor.push_yielded(runnable()),
            (Pause::Overran, _) => {
                self.scheduler.sidelines.push_long_runner(runnable());
                self.scheduler.idle.notify_shared();
            }
            (Pause::Yield | Pause::Stranded, _) => self.scheduler.inject(runnable()),
        }
    }

    /// Recycles a finished goroutine's stack, and its record too unless its task will.
    #[inline(always)]
    fn bury(&mut self, goroutine: GoroutineRef, frees_record: bool) {
        // SAFETY: the fiber has finished, and nobody will read the stack from the record again.
        let stack = unsafe { goroutine.started().stack.get().read() };
        let record = if frees_record {
            // SAFETY: the goroutine is off its stack, and has seen its task go.
            Some(unsafe { goroutine.destroy() })
        } else {
            goroutine.on_stack.release();
            None
        };
        match self.inside.processor() {
            Some(processor) => {
                processor.caches.stacks.give(stack);
                record
                    .into_iter()
                    .for_each(|slot| RECORDS.give(&mut processor.caches.records, slot));
            }
            None => {
                stack.free();
                record.into_iter().for_each(|slot| RECORDS.give_one(slot));
            }
        }
    }
}

#[cold]
fn no_stack(goroutine: &goroutine::Goroutine, error: &std::io::Error) -> ! {
    fatal!("no stack for {goroutine}: {error}")
}
