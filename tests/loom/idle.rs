//! Machines going to sleep: work never waits while a processor is idle.
//!
//! A machine that finds a job keeps its processor for good, as if the job never ended. So each job
//! needs a machine and a processor of its own, and one wake-up too few is a deadlock.

use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;

use crate::base::list::Node;
use crate::base::parker::Parker;
use crate::sched::idle::{Awakening, Bedtime, Idle, Numbered, Outlook};
use crate::sys::clock::Time;
use crate::sys::sync::{AtomicBool, AtomicU64, AtomicUsize, Bell};
use crate::{check, spawn};

struct Processor(usize);

impl Numbered for Processor {
    fn index(&self) -> usize {
        self.0
    }
}

/// The queues are Relaxed counts, so that all ordering has to come from `Idle`.
struct World {
    idle: Idle<Processor>,
    shared_jobs: AtomicUsize,
    local_jobs: AtomicUsize,
    timer: AtomicU64,
    /// `None` while nobody waits for I/O, which spares the other models these steps.
    poller: Option<Poller>,
}

/// One bell stands for the poller's own and for the descriptors that it watches.
struct Poller {
    bell: Bell,
    has_event: AtomicBool,
    has_listener: AtomicBool,
}

impl World {
    fn new(processors: usize) -> Rc<Self> {
        Self::with_poller(processors, None)
    }

    fn awaiting_io(processors: usize) -> Rc<Self> {
        let [has_event, has_listener] = [false; 2].map(AtomicBool::new);
        Self::with_poller(processors, Some(Poller { bell: Bell::new(), has_event, has_listener }))
    }

    fn with_poller(processors: usize, poller: Option<Poller>) -> Rc<Self> {
        let idle = Idle::new(processors);
        idle.set_limit(processors);
        (0..processors).for_each(|index| idle.add(Processor(index)));
        Rc::new(Self {
            idle,
            shared_jobs: AtomicUsize::new(0),
            local_jobs: AtomicUsize::new(0),
            timer: AtomicU64::new(Time::NEVER.0),
            poller,
        })
    }

    fn outlook(&self) -> Outlook {
        Outlook {
            shared_work: self.shared_jobs.load(Relaxed) > 0,
            local_work: self.local_jobs.load(Relaxed) > 0,
            next_timer: Time(self.timer.load(Relaxed)),
            awaits_io: self.poller.is_some(),
        }
    }

    fn look_again(&self) {
        self.idle.look_again(|| self.outlook());
    }

    fn inject(&self) {
        self.shared_jobs.fetch_add(1, Relaxed);
        self.idle.notify_shared();
    }

    /// The kernel tells nobody but a listener.
    fn finish_io(&self) {
        let poller = self.poller.as_ref().unwrap();
        poller.has_event.store(true, Relaxed);
        poller.bell.ring();
    }

    fn listen(&self, parker: &Parker, alarm: Time) -> bool {
        let poller = self.poller.as_ref().unwrap();
        assert!(!poller.has_listener.swap(true, Relaxed), "there are two listeners");
        let has_token = parker.park_with(poller.bell, || {
            // An event stays in the set until somebody takes it.
            if !poller.has_event.load(Relaxed) {
                poller.bell.wait(alarm);
            }
        });
        poller.has_listener.store(false, Relaxed);
        has_token
    }

    fn take_job(&self) -> bool {
        let take = |jobs: &AtomicUsize| jobs.fetch_update(Relaxed, Relaxed, |n| n.checked_sub(1));
        let fire = |timer| (timer == Time::SOON.0).then_some(Time::NEVER.0);
        take(&self.shared_jobs).is_ok()
            || take(&self.local_jobs).is_ok()
            || self.timer.fetch_update(Relaxed, Relaxed, fire).is_ok()
            || self.poller.as_ref().is_some_and(|poller| poller.has_event.swap(false, Relaxed))
    }

    /// A machine that has just failed to find work.
    fn spinner(&self) -> Bedtime<Processor> {
        let processor = self.idle.acquire(None);
        assert!(processor.is_some() && self.idle.try_start_spinning());
        Bedtime { processor, was_spinning: true, doze_until: Time::NEVER }
    }

    fn dozer(&self, doze_until: Time) -> Bedtime<Processor> {
        Bedtime { doze_until, ..self.spinner() }
    }

    /// The run loop, from going to sleep until it has a job. `None` if it is dismissed first.
    fn run(&self, mut bedtime: Bedtime<Processor>) -> Option<Processor> {
        let bed = Node::default();
        let listen = |parker: &Parker, alarm| self.listen(parker, alarm);
        while self.idle.sleep(&bed, bedtime, || self.outlook(), listen) != Awakening::Dismissed {
            let processor = self.idle.acquire(None);
            if processor.is_some() && self.take_job() {
                self.idle.stop_spinning(|| self.outlook());
                return processor;
            }
            bedtime = Bedtime { processor, was_spinning: true, doze_until: Time::NEVER };
        }
        None
    }

    fn run_new(&self) -> Option<Processor> {
        self.run(Bedtime { processor: None, was_spinning: false, doze_until: Time::NEVER })
    }

    /// Starts a machine, but only once one is asked for.
    fn supply(&self) -> Option<Processor> {
        self.idle.thread_wanted.park();
        assert!(self.idle.is_short_handed());
        self.run_new()
    }

    /// Every job was taken, every processor is in `held`, and no machine is counted as looking.
    fn assert_settled<const N: usize>(&self, held: [Option<Processor>; N]) {
        assert!(!self.take_job() && !self.idle.has_processor());
        for processor in held {
            self.idle.release(processor.expect("each machine has found a job"));
        }
        self.idle.notify_local();
        assert!(self.idle.is_short_handed(), "a spinner or a dozer was not counted out");
    }
}

#[test]
fn work_arrives_as_the_last_spinner_gives_up() {
    check(3, || {
        let world = World::new(1);
        let spinner = world.spinner();
        let machine = spawn(&world, |world| world.run(spinner));
        world.inject();
        world.assert_settled([machine.join().unwrap()]);
    });
}

#[test]
fn a_spinner_that_finds_work_wakes_another_for_the_rest() {
    check(1, || {
        let world = World::new(2);
        let spinner = world.spinner();
        world.inject();
        let sleeper = spawn(&world, World::run_new);
        let producer = spawn(&world, World::inject);
        assert!(world.take_job());
        world.idle.stop_spinning(|| world.outlook());
        producer.join().unwrap();
        world.assert_settled([spinner.processor, sleeper.join().unwrap()]);
    });
}

#[test]
fn two_jobs_wake_two_machines() {
    check(1, || {
        let world = World::new(2);
        let spinner = world.spinner();
        let machines = [spawn(&world, |world| world.run(spinner)), spawn(&world, World::run_new)];
        world.inject();
        world.inject();
        world.assert_settled(machines.map(|machine| machine.join().unwrap()));
    });
}

#[test]
fn shared_work_does_not_wait_for_a_doze_to_end() {
    check(3, || {
        let world = World::new(1);
        let dozer = world.dozer(Time::LATE);
        let machine = spawn(&world, |world| world.run(dozer));
        world.inject();
        world.assert_settled([machine.join().unwrap()]);
    });
}

#[test]
fn a_call_races_with_the_end_of_a_doze() {
    check(3, || {
        let world = World::new(1);
        let dozer = world.dozer(Time::SOON);
        let machine = spawn(&world, |world| world.run(dozer));
        world.inject();
        world.assert_settled([machine.join().unwrap()]);
    });
}

#[test]
fn local_work_gets_help_by_the_next_look_of_the_monitor() {
    check(2, || {
        let world = World::new(2);
        let busy = world.idle.acquire(None);
        let dozer = world.dozer(Time::SOON);
        let machine = spawn(&world, |world| world.run(dozer));
        world.local_jobs.fetch_add(1, Relaxed);
        world.idle.notify_local();
        world.look_again();
        world.assert_settled([busy, machine.join().unwrap()]);
    });
}

#[test]
fn local_work_gets_help_without_a_spare_cpu_only_from_the_monitor() {
    crate::sys::sync::CPUS.set(1);
    check(2, || {
        let world = World::new(2);
        let busy = world.idle.acquire(None);
        world.local_jobs.fetch_add(1, Relaxed);
        world.idle.notify_local();
        assert!(!world.idle.is_short_handed(), "nobody is called");
        let machine = spawn(&world, |world| world.run_new());
        world.look_again();
        world.assert_settled([busy, machine.join().unwrap()]);
    });
}

#[test]
fn work_that_comes_while_short_handed_gets_its_thread_too() {
    check(2, || {
        let world = World::new(2);
        let supplier = spawn(&world, |world| [world.supply(), world.supply()]);
        world.inject();
        world.inject();
        world.assert_settled(supplier.join().unwrap());
    });
}

#[test]
fn a_timekeeper_that_is_called_away_leaves_the_timer_to_another() {
    check(1, || {
        let world = World::new(2);
        world.timer.store(Time::SOON.0, Relaxed);
        let machines = [(); 2].map(|()| spawn(&world, World::run_new));
        world.inject();
        world.assert_settled(machines.map(|machine| machine.join().unwrap()));
    });
}

#[test]
fn an_earlier_timer_does_not_wait_for_the_timekeeper() {
    check(2, || {
        let world = World::new(2);
        let busy = world.idle.acquire(None);
        world.timer.store(Time::LATE.0, Relaxed);
        let machine = spawn(&world, World::run_new);
        world.timer.store(Time::SOON.0, Relaxed);
        world.look_again();
        world.assert_settled([busy, machine.join().unwrap()]);
    });
}

#[test]
fn work_arrives_as_a_processor_is_freed_by_a_thread_that_stays_awake() {
    check(1, || {
        let world = World::new(1);
        let processor = world.idle.acquire(None).unwrap();
        let machine = spawn(&world, World::run_new);
        let producer = spawn(&world, World::inject);
        world.idle.release(processor);
        world.look_again();
        producer.join().unwrap();
        world.assert_settled([machine.join().unwrap()]);
    });
}

#[test]
fn a_timer_gets_a_keeper_once_there_is_a_processor_for_it() {
    check(2, || {
        let world = World::new(1);
        let processor = world.idle.acquire(None).unwrap();
        let machine = spawn(&world, World::run_new);
        world.timer.store(Time::SOON.0, Relaxed);
        world.idle.release(processor);
        world.look_again();
        world.assert_settled([machine.join().unwrap()]);
    });
}

fn dismissal_races_with(add_work: fn(&World)) {
    check(2, move || {
        let world = World::new(1);
        // The second machine is not dismissed: no round has found it asleep before.
        let machine = spawn(&world, |world| world.run_new().or_else(|| world.supply()));
        world.idle.dismiss_spare(0);
        add_work(&world);
        world.idle.dismiss_spare(0);
        world.look_again();
        world.assert_settled([machine.join().unwrap()]);
    });
}

#[test]
fn work_that_follows_a_dismissal_gets_a_new_thread() {
    dismissal_races_with(|world| {
        world.idle.dismiss_spare(0);
        world.inject();
    });
}

#[test]
fn a_dismissed_timekeeper_is_replaced() {
    dismissal_races_with(|world| world.timer.store(Time::SOON.0, Relaxed));
}

fn the_monitor_is_roused_by(event: fn(&World)) {
    check(4, move || {
        let world = World::new(1);
        let monitor = spawn(&world, |world| {
            if world.idle.try_excuse_monitor() {
                world.idle.monitor_wanted.park();
            }
            assert!(!world.idle.try_excuse_monitor());
        });
        event(&world);
        monitor.join().unwrap();
        assert!(!world.idle.monitor_wanted.has_token());
    });
}

#[test]
fn the_monitor_wakes_when_a_processor_is_taken() {
    the_monitor_is_roused_by(|world| assert!(world.idle.acquire(None).is_some()));
}

#[test]
fn the_monitor_wakes_when_threads_run_short() {
    the_monitor_is_roused_by(World::inject);
}

#[test]
fn the_monitor_wakes_when_the_world_stops() {
    the_monitor_is_roused_by(|world| world.idle.set_limit(0));
}

#[test]
fn work_arrives_as_the_limit_is_raised() {
    check(1, || {
        let world = World::new(1);
        world.idle.set_limit(0);
        let machine = spawn(&world, World::run_new);
        let producer = spawn(&world, World::inject);
        world.idle.set_limit(1);
        world.look_again();
        producer.join().unwrap();
        world.assert_settled([machine.join().unwrap()]);
    });
}

#[test]
fn a_processor_that_is_freed_as_the_limit_falls_is_not_used_again() {
    check(3, || {
        let world = World::new(2);
        let spinner = world.spinner();
        assert_eq!(spinner.processor.as_ref().unwrap().index(), 1);
        let machine = spawn(&world, |world| world.run(spinner));
        world.idle.set_limit(1);
        world.look_again();
        world.inject();
        let processor = machine.join().unwrap();
        assert_eq!(processor.as_ref().unwrap().index(), 0);
        assert!(world.idle.is_within_limit());
        world.assert_settled([processor]);
    });
}

#[test]
fn a_listener_is_woken_for_other_work() {
    check(3, || {
        let world = World::awaiting_io(1);
        let machine = spawn(&world, World::run_new);
        world.inject();
        world.assert_settled([machine.join().unwrap()]);
    });
}

#[test]
fn io_gets_a_listener_once_there_is_a_processor_for_it() {
    check(3, || {
        let world = World::awaiting_io(1);
        let processor = world.idle.acquire(None).unwrap();
        let machine = spawn(&world, World::run_new);
        world.idle.release(processor);
        world.look_again();
        world.finish_io();
        world.assert_settled([machine.join().unwrap()]);
    });
}

#[test]
fn a_listener_that_is_called_away_is_replaced_by_the_next_look_of_the_monitor() {
    check(1, || {
        let world = World::awaiting_io(2);
        let machines =
            [(); 2].map(|()| spawn(&world, |world| (world.run_new(), world.look_again()).0));
        world.inject();
        world.finish_io();
        world.assert_settled(machines.map(|machine| machine.join().unwrap()));
    });
}

#[test]
fn a_spinner_that_leaves_every_processor_idle_leaves_a_listener() {
    check(3, || {
        let world = World::awaiting_io(1);
        let spinner = world.spinner();
        let machine = spawn(&world, World::run_new);
        world.idle.release(spinner.processor.unwrap());
        world.idle.stop_spinning(|| world.outlook());
        world.finish_io();
        world.assert_settled([machine.join().unwrap()]);
    });
}

#[test]
fn dismissal_leaves_a_listener() {
    check(2, || {
        let world = World::awaiting_io(1);
        let machine = spawn(&world, |world| world.run_new().or_else(|| world.supply()));
        world.idle.dismiss_spare(0);
        world.idle.dismiss_spare(0);
        world.look_again();
        world.finish_io();
        world.assert_settled([machine.join().unwrap()]);
    });
}
