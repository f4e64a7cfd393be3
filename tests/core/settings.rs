//! `GOMAXPROCS`, `GORO_STACK_SIZE` and `Config`.

use std::time::Duration;
use std::{env, thread};

use goro::go;
use goro::runtime::{Config, ConfigError, procs};
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;

use crate::fixtures::descend;
use crate::stacks::{assert_overflowed_at, overflow};
use crate::support::{Child, Outcome, with_procs};

const BAD_PROCS: [&str; 7] = ["0", "-1", "1025", "2.5", "two", "1 2", "99999999999999999999999"];
const BAD_STACK_SIZES: [&str; 7] = ["0", "-1k", "2 GiB", "1.5", "big", "k", "12 parsecs"];
const PROCS_ACCEPTED: &str = "a whole number from 1 to 1024";
const STACK_SIZES_ACCEPTED: &str = "a size above 0 and at most 1 GiB";

/// Each bad setting, with how its message must begin.
fn bad_settings() -> impl Iterator<Item = ((&'static str, &'static str), String)> {
    let procs = BAD_PROCS.map(|value| ("GOMAXPROCS", value, PROCS_ACCEPTED));
    let sizes = BAD_STACK_SIZES.map(|value| ("GORO_STACK_SIZE", value, STACK_SIZES_ACCEPTED));
    procs.into_iter().chain(sizes).map(|(name, value, accepted)| {
        ((name, value), format!("{name} is {value:?}, but must be {accepted}"))
    })
}

/// Confines the main thread, whose affinity counts for the process, to one CPU.
fn keep_one_cpu() {
    let allowed = sched_getaffinity(Pid::this()).unwrap();
    let mut only = CpuSet::new();
    only.set((0..CpuSet::count()).find(|&cpu| allowed.is_set(cpu).unwrap()).unwrap()).unwrap();
    sched_setaffinity(Pid::this(), &only).unwrap();
}

#[track_caller]
fn assert_passed_in_silence(outcome: &Outcome) {
    assert!(outcome.assert_passed().stderr.is_empty(), "{}", outcome.context);
}

#[test]
fn install_refuses_a_bad_variable_and_says_what_it_accepts() {
    let child = Child::running(|| match Config::new().install() {
        Err(error @ ConfigError::Invalid(_)) => {
            assert!(error.to_string().starts_with(&env::var("MESSAGE").unwrap()), "{error}");
        }
        other => panic!("{other:?}"),
    });
    for (setting, message) in bad_settings() {
        assert_passed_in_silence(&child.run(&[setting, ("MESSAGE", &message)]));
    }
}

#[test]
fn install_names_every_bad_variable() {
    let child = Child::running(|| eprintln!("{}", Config::new().install().unwrap_err()));
    let outcome = child.run(&[("GOMAXPROCS", "x"), ("GORO_STACK_SIZE", "y")]);
    outcome.assert_passed().assert_stderr_has("GOMAXPROCS").assert_stderr_has("GORO_STACK_SIZE");
}

#[test]
fn an_implicit_start_warns_once_and_goes_on_with_the_default() {
    let child = Child::running(|| {
        keep_one_cpu();
        assert_eq!(go!(|| descend(240 << 10, || 7)).join().unwrap(), 7);
        assert_eq!(procs(), 1);
    });
    for (setting, message) in bad_settings() {
        let outcome = child.run(&[setting]);
        outcome.assert_passed().assert_stderr_has(&message).assert_stderr_has("using the default");
        assert_eq!(outcome.stderr.lines().count(), 1, "{}", outcome.context);
    }
}

#[test]
fn a_bad_variable_does_not_spoil_a_good_one() {
    let child = Child::running(|| assert_eq!(procs(), 5));
    child.run(&[("GOMAXPROCS", "5"), ("GORO_STACK_SIZE", "big")]).assert_passed();
}

#[test]
fn gomaxprocs_wins_over_affinity_and_ignores_case_and_spaces() {
    let child = Child::running(|| {
        keep_one_cpu();
        assert_eq!(goro::run(procs).to_string(), env::var("EXPECTED").unwrap());
    });
    let cases =
        [("3", "3"), (" 7\t", "7"), ("1024", "1024"), (" AuTo ", "1"), ("", "1"), (" ", "1")];
    for (value, expected) in cases {
        assert_passed_in_silence(&child.run(&[("GOMAXPROCS", value), ("EXPECTED", expected)]));
    }
}

#[test]
fn the_default_follows_affinity() {
    let child = Child::running(|| {
        keep_one_cpu();
        assert_eq!(procs(), 1);
    });
    assert_passed_in_silence(&child.run(&[]));
}

#[test]
fn the_default_uses_every_allowed_cpu() {
    let child = Child::running(|| {
        // std rounds a fractional quota down, where we round up and keep at least two.
        let allowed = thread::available_parallelism().unwrap().get().min(1024);
        assert!((allowed..=allowed + 1).contains(&procs()), "{} of {allowed}", procs());
    });
    assert_passed_in_silence(&child.run(&[]));
}

#[test]
fn goro_stack_size_sets_the_limit_in_any_spelling() {
    let child = Child::running(|| go!(overflow).join().unwrap());
    let cases = [("1048576", 1024), ("512k", 512), (" 64 KIB ", 64), ("2 mIb", 2048), ("", 256)];
    for (value, kib) in cases {
        assert_overflowed_at(&child.run(&[("GORO_STACK_SIZE", value)]), kib);
    }
}

#[test]
fn config_wins_over_the_environment() {
    let child = Child::running(|| {
        Config::new().procs(3).stack_size(128 << 10).install().unwrap();
        assert_eq!(procs(), 3);
        go!(overflow).join().unwrap();
    });
    assert_overflowed_at(&child.run(&[("GOMAXPROCS", "5"), ("GORO_STACK_SIZE", "1m")]), 128);
}

#[test]
fn a_bad_config_is_named_and_can_be_corrected() {
    with_procs(&[2], || {
        let cases = [
            (Config::new().procs(0), "procs is 0, but must be from 1 to 1024"),
            (Config::new().procs(1025), "procs is 1025"),
            (Config::new().stack_size(0), "stack_size is 0"),
            (Config::new().stack_size(usize::MAX), "at most 1 GiB"),
            (Config::new().max_threads(0), "max_threads is 0"),
            (Config::new().time_slice(Duration::ZERO), "time_slice is 0ns"),
        ];
        for (config, text) in cases {
            let error = config.install().unwrap_err();
            assert!(error.to_string().contains(text), "{error}");
        }
        Config::new().procs(3).install().unwrap();
        assert_eq!(procs(), 3);
    });
}

#[test]
fn a_late_install_is_refused_and_changes_nothing() {
    with_procs(&[2], || {
        go!(|| ()).join().unwrap();
        assert!(matches!(Config::new().procs(3).install(), Err(ConfigError::AlreadyStarted)));
        assert_eq!(procs(), 2);
    });
}

#[test]
fn of_racing_installs_exactly_one_wins() {
    with_procs(&[2], || {
        let install = |count| Config::new().procs(count).install().map(|()| count);
        let racers = [3, 4, 5, 6].map(|count| thread::spawn(move || install(count)));
        let winners: Vec<_> = racers.into_iter().flat_map(|racer| racer.join().unwrap()).collect();
        assert_eq!(winners, [procs()]);
    });
}
