//! Random programs of sleeps and timeouts, against arithmetic.

use std::sync::Mutex;
use std::time::Duration;

use goro::context::Context;
use goro::{chan, go, select, time};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::patient;
use crate::support::on_each_procs;

#[derive(Clone, Debug)]
enum Step {
    Sleep(u64),
    /// Waits for some ticks of a period.
    Ticks(u64, u64),
    /// Starts programs, and waits for them all.
    Fork(Vec<Vec<Step>>),
    /// Starts a program, and waits for it in one of several ways, up to a timeout.
    Race(Vec<Step>, u64, u8),
    Locked(Vec<Step>),
}

/// After which step, and when.
type Event = (*const Step, u64);

/// So that a timeout never ties with an end, it is a nanosecond short of its minutes, and whoever
/// times out sleeps for that nanosecond.
const MINUTE: Duration = Duration::from_secs(60);
const INSTANT: Duration = Duration::from_nanos(1);

fn programs() -> impl Strategy<Value = Vec<Step>> {
    let leaf = prop_oneof![
        (0..9u64).prop_map(Step::Sleep),
        (1..4u64, 1..4u64).prop_map(|(count, period)| Step::Ticks(count, period)),
    ];
    let step = leaf.prop_recursive(3, 40, 4, |step| {
        let program = || prop::collection::vec(step.clone(), 0..4);
        prop_oneof![
            prop::collection::vec(program(), 0..4).prop_map(Step::Fork),
            (program(), 1..15u64, 0..4u8).prop_map(|(it, limit, way)| Step::Race(it, limit, way)),
            program().prop_map(Step::Locked),
        ]
    });
    prop::collection::vec(step, 0..6)
}

/// Returns when the program ends.
fn predict(program: &[Step], start: u64, events: &mut Vec<Event>) -> u64 {
    program.iter().fold(start, |now, step| {
        let end = match step {
            Step::Sleep(minutes) => now + minutes,
            Step::Ticks(count, period) => now + count * period,
            Step::Fork(all) => all.iter().map(|it| predict(it, now, events)).max().unwrap_or(now),
            Step::Race(rival, limit, _) => predict(rival, now, events).min(now + limit),
            Step::Locked(inner) => predict(inner, now, events),
        };
        events.push((step, end));
        end
    })
}

fn minutes(count: u64) -> Duration {
    MINUTE * count as u32
}

fn perform<'s>(program: &'s [Step], s: &'s goro::Scope<'s, '_>, log: &'s (dyn Fn(&Step) + Sync)) {
    for step in program {
        match step {
            Step::Sleep(count) => goro::sleep(minutes(*count)),
            Step::Ticks(count, period) => {
                chan::tick(minutes(*period)).iter().take(*count as usize).for_each(drop);
            }
            Step::Fork(all) => {
                let children = all.iter().map(|it| go!(s, move || perform(it, s, log)));
                children.collect::<Vec<_>>().into_iter().for_each(|child| child.join().unwrap());
            }
            Step::Race(rival, limit, way) => {
                let (sender, done) = chan::bounded(1);
                go!(s, move || {
                    perform(rival, s, log);
                    _ = sender.send(());
                });
                if !arrives(&done, minutes(*limit) - INSTANT, *way) {
                    goro::sleep(INSTANT);
                }
            }
            Step::Locked(inner) => {
                let _lock = goro::lock_os_thread();
                perform(inner, s, log);
            }
        }
        log(step);
    }
}

fn arrives(done: &chan::Receiver<()>, limit: Duration, way: u8) -> bool {
    let context = Context::background().with_timeout(limit);
    match way {
        0 => done.recv_timeout(limit).is_ok(),
        1 => select! { recv(done) -> _ => true, default(limit) => false },
        2 => select! { recv(done) -> _ => true, recv(context.done()) -> _ => false },
        _ => context.recv(done).is_ok(),
    }
}

#[test]
fn random_programs_keep_to_the_model() {
    on_each_procs(|| {
        let config = Config {
            cases: 150,
            rng_seed: RngSeed::Fixed(7),
            failure_persistence: None,
            ..Config::default()
        };
        let result = TestRunner::new(config).run(&programs(), |program| {
            patient().run(move || {
                let (start, seen) = (time::now(), Mutex::new(Vec::new()));
                let log = |step: &Step| {
                    let mut seen = seen.lock().unwrap();
                    seen.push((time::now() - start, std::ptr::from_ref(step).addr()));
                };
                goro::scope(|s| perform(&program, s, &log));
                let mut seen = seen.into_inner().unwrap();
                assert!(seen.is_sorted_by_key(|(time, _)| *time));

                let mut events = Vec::new();
                predict(&program, 0, &mut events);
                let mut expected: Vec<_> =
                    events.into_iter().map(|(step, end)| (minutes(end), step.addr())).collect();
                // Steps that end at the same time may do so in any order.
                seen.sort();
                expected.sort();
                assert_eq!(seen, expected);
            });
            Ok(())
        });
        result.unwrap();
    });
}
