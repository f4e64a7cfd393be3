use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::*;

const WINDOW: Duration = Duration::from_millis(100);
const WINDOWS_PER_MINUTE: usize = 600;

/// Eight processors on eight CPUs, whose threads sleep half of the time while work waits.
const STALLED: Reading = Reading {
    window: WINDOW,
    procs: 8,
    cpus: 8,
    idle: 0.0,
    queued: 100,
    turns_per_second: 1000.0,
    used: 4.0,
    throttled: 0.0,
    runnable: Some(4.0),
};
const COMPUTING: Reading = Reading { used: 8.0, runnable: Some(8.0), ..STALLED };

/// The number of processors after each reading, whose own `procs` counts only for the first.
fn replay(readings: &[Reading]) -> Vec<usize> {
    let mut state = (Policy::default(), readings[0].procs);
    let step = |reading: &Reading| {
        state = state.0.next(Reading { procs: state.1, ..*reading });
        state.1
    };
    readings.iter().map(step).collect()
}

#[test]
fn only_stalls_with_work_waiting_and_cpus_to_spare_bring_growth() {
    for (case, reading, expected) in [
        ("stalled", STALLED, 16),
        ("computing", COMPUTING, 8),
        ("waiting for CPUs that others have", Reading { runnable: Some(8.0), ..STALLED }, 8),
        ("plain threads use the CPUs", Reading { used: 7.8, ..STALLED }, 8),
        ("mostly idle", Reading { idle: 0.6, ..STALLED }, 8),
        ("hardly a queue", Reading { queued: 1, ..STALLED }, 8),
        ("throttled", Reading { throttled: 1.0, ..STALLED }, 8),
        ("the kernel does not say", Reading { runnable: None, ..STALLED }, 8),
        ("near the ceiling", Reading { procs: 48, ..STALLED }, 64),
        ("near the limit", Reading { procs: 600, cpus: 600, queued: 600, ..STALLED }, MAX_PROCS),
        ("throttled no longer", Reading { procs: 5, ..COMPUTING }, 7),
    ] {
        assert_eq!(replay(&[reading]), [expected], "{case}");
    }
}

#[test]
fn shrinking_takes_three_readings_in_a_row() {
    let crowded = Reading { procs: 32, runnable: Some(31.0), ..COMPUTING };
    let throttled = |used, throttled| Reading { used, throttled, ..COMPUTING };
    for (case, reading, expected) in [
        ("waiting for CPUs", crowded, 16),
        ("idle", Reading { procs: 32, idle: 0.9, ..STALLED }, 16),
        ("idle, with one for each CPU", Reading { idle: 1.0, ..STALLED }, 8),
        ("still stalled, with no CPU to spare", Reading { runnable: Some(24.0), ..crowded }, 32),
        ("a shared quota", throttled(5.0, 3.0), 5),
        ("a quota that others use up", throttled(1.0, 7.0), 4),
        ("a little throttling", throttled(7.0, 0.5), 8),
        ("a quota of 1.5", Reading { procs: 2, cpus: 2, ..throttled(1.5, 2.0) }, 2),
        ("a quota of 1.02", Reading { procs: 2, cpus: 2, ..throttled(1.02, 1.1) }, 1),
    ] {
        assert_eq!(replay(&[reading; 3]), [reading.procs, reading.procs, expected], "{case}");
    }
    let content = Reading { runnable: Some(26.0), ..crowded };
    assert_eq!(replay(&[crowded, crowded, content, crowded, crowded]), [32; 5]);
}

#[test]
fn growth_stays_only_if_it_brings_more_turns_and_no_throttling() {
    let with_turns = |turns_per_second| Reading { turns_per_second, ..STALLED };
    assert_eq!(replay(&[1000.0, 1900.0, 3000.0, 3100.0].map(with_turns)), [16, 32, 64, 32]);
    assert_eq!(replay(&[0.0, 0.0].map(with_turns)), [16, 8]);
    assert_eq!(replay(&[STALLED, Reading { throttled: 4.0, ..with_turns(2000.0) }]), [16, 8]);
}

#[test]
fn each_vain_trial_doubles_the_rest_up_to_a_limit() {
    let history = replay(&[STALLED; 4 * WINDOWS_PER_MINUTE]);
    let trials: Vec<_> = (0..history.len()).filter(|&window| history[window] == 16).collect();
    let rests: Vec<_> = trials.windows(2).map(|pair| pair[1] - pair[0] - 1).collect();
    assert_eq!(rests, [5, 10, 20, 40, 80, 160, 320, 640, 640]);
}

/// A machine with a steady load.
#[derive(Clone, Copy, Debug)]
struct World {
    cpus: usize,
    /// The share of the CPUs that neighbours leave.
    share: f64,
    /// Whether they take the rest through the quota, or else by competing.
    throttles: bool,
    /// The share of a turn that its thread sleeps.
    asleep: f64,
    goroutines: usize,
    /// How many can get on at once. The others hold their processor and sleep on a lock.
    parallelism: usize,
}

impl World {
    fn turns(&self, procs: usize) -> f64 {
        let working = procs.min(self.goroutines).min(self.parallelism) as f64;
        working.min(self.share * self.cpus as f64 / (1.0 - self.asleep))
    }

    fn reading(&self, procs: usize, mut jitter: impl FnMut() -> f64) -> Reading {
        let (busy, turns) = (procs.min(self.goroutines), self.turns(procs));
        let used = turns * (1.0 - self.asleep);
        let runnable = busy.min(self.parallelism) as f64 - turns * self.asleep;
        let withheld = runnable.min(self.cpus as f64) - used;
        Reading {
            window: WINDOW,
            procs,
            cpus: self.cpus,
            idle: jitter() * (1.0 - busy as f64 / procs as f64),
            queued: self.goroutines - busy,
            turns_per_second: jitter() * turns,
            used: jitter() * used,
            throttled: if self.throttles { jitter() * withheld } else { 0.0 },
            runnable: Some(jitter() * runnable),
        }
    }

    /// The processors in each window. Each measure is off by up to `noise` of itself.
    fn run(
        &self,
        state: &mut (Policy, usize),
        windows: usize,
        noise: f64,
        seed: u64,
    ) -> Vec<usize> {
        let mut random = SmallRng::seed_from_u64(seed);
        let mut jitter = || 1.0 + random.random_range(-noise..=noise);
        let step = |_| {
            *state = state.0.next(self.reading(state.1, &mut jitter));
            state.1
        };
        (0..windows).map(step).collect()
    }

    fn start(&self) -> (Policy, usize) {
        (Policy::default(), self.cpus)
    }
}

/// Each number of processors in turn, and for how many windows it stayed.
fn stays(history: &[usize]) -> Vec<(usize, usize)> {
    history.chunk_by(usize::eq).map(|stay| (stay[0], stay.len())).collect()
}

fn worlds() -> impl Strategy<Value = World> {
    let share = prop_oneof![Just(1.0), 0.1..1.0];
    let asleep = prop_oneof![Just(0.0), 0.0..0.95];
    let counts = || prop_oneof![Just(10_000), 1..100_usize];
    (1..=64_usize, share, any::<bool>(), asleep, counts(), counts()).prop_map(
        |(cpus, share, throttles, asleep, goroutines, parallelism)| World {
            cpus,
            share,
            throttles,
            asleep,
            goroutines,
            parallelism,
        },
    )
}

fn wild_readings() -> impl Strategy<Value = Reading> {
    let measure = || prop_oneof![4 => 0.0..1.0, 4 => 0.0..2000.0, 1 => prop::num::f64::ANY];
    let measures = [(); 4].map(|()| measure());
    (1..=MAX_PROCS, 0..5000_usize, 0..10_000_u64, measures, prop::option::of(measure())).prop_map(
        |(cpus, queued, millis, [idle, turns_per_second, used, throttled], runnable)| Reading {
            window: Duration::from_millis(millis),
            procs: cpus,
            cpus,
            idle,
            queued,
            turns_per_second,
            used,
            throttled,
            runnable,
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_readings_leave_it_in_bounds(readings in prop::collection::vec(wild_readings(), 1..40)) {
        for (procs, Reading { cpus, .. }) in replay(&readings).into_iter().zip(readings) {
            prop_assert!(2 * procs >= cpus && procs <= 8 * cpus && procs <= MAX_PROCS);
        }
    }

    #[test]
    fn a_steady_load_settles_but_for_a_brief_trial_once_a_minute(world in worlds()) {
        let history = world.run(&mut world.start(), 4 * WINDOWS_PER_MINUTE, 0.0, 0);
        let stays = stays(&history[3 * WINDOWS_PER_MINUTE..]);
        let at = |procs| stays.iter().filter(|stay| stay.0 == procs).map(|stay| stay.1).sum::<usize>();
        let settled = stays.iter().map(|stay| at(stay.0)).max().unwrap();
        prop_assert!(settled >= WINDOWS_PER_MINUTE - 5, "{stays:?}");
    }

    #[test]
    fn noise_does_not_make_it_oscillate(world in worlds(), seed: u64) {
        let history = world.run(&mut world.start(), 4 * WINDOWS_PER_MINUTE, 0.03, seed);
        let stays = stays(&history[3 * WINDOWS_PER_MINUTE..]);
        // A minute holds one trial, and perhaps the end of the last.
        let peaks = stays.windows(3).filter(|run| run[1].0 > run[0].0.max(run[2].0)).count();
        prop_assert!(peaks <= 2, "{stays:?}");
    }

    #[test]
    fn computing_keeps_one_for_each_cpu_whatever_came_before(before in worlds(), seed: u64) {
        let mut state = before.start();
        before.run(&mut state, 20, 0.03, seed);
        let world = World { throttles: false, asleep: 0.0, goroutines: 10_000, parallelism: 10_000, ..before };
        let history = world.run(&mut state, 100, 0.03, seed);
        prop_assert!(history[30..].iter().all(|&procs| procs == world.cpus), "{history:?}");
    }

    #[test]
    fn sleepy_loads_get_near_their_best_within_half_a_second(cpus in 1..=64_usize, asleep in 0.3..0.99) {
        let world = World { cpus, share: 1.0, throttles: false, asleep, goroutines: 10_000, parallelism: 10_000 };
        let history = world.run(&mut world.start(), 50, 0.0, 0);
        let best = world.turns(MOST_PER_CPU * cpus);
        prop_assert!(history[4..].iter().all(|&procs| world.turns(procs) >= 0.95 * best), "{history:?}");
    }
}
