//! A panic ends its goroutine, says which, and by default leaves the rest alone.

use std::{panic, thread};

use goro::runtime::Config;
use goro::{Builder, chan, go};
use nix::sys::signal::Signal;

use crate::fixtures::{
    Drops, assert_killed_by, assert_printed_as_expected, expect_on_stderr, panic_text, wait_until,
    wait_until_all_have_finished,
};
use crate::process::forbid_core_dump;
use crate::support::{Child, on_each_procs};

#[test]
fn join_returns_the_payload() {
    on_each_procs(|| {
        let number = 7;
        assert_eq!(panic_text(go!(|| panic!("plain")).join().unwrap_err()), "plain");
        assert_eq!(panic_text(go!(move || panic!("no. {number}")).join().unwrap_err()), "no. 7");
        let payload = go!(|| panic::panic_any([1u8, 2])).join().unwrap_err();
        assert_eq!(payload.downcast_ref(), Some(&[1u8, 2]));
    });
}

#[test]
fn unwinding_drops_captures_and_locals_and_the_payload_goes_once() {
    on_each_procs(|| {
        let drops = Drops::default();
        let failing = || {
            let (captured, drops) = (drops.token(), drops.clone());
            go!(move || {
                let (_captured, _local) = (&captured, drops.token());
                goro::yield_now();
                panic::panic_any(drops.token());
            })
        };
        let payload = failing().join().unwrap_err();
        assert_eq!(drops.count(), 2);
        drop(payload);
        drop(failing());
        wait_until("all are dropped", || drops.count() >= 6);
        wait_until_all_have_finished();
        assert_eq!(drops.count(), 6);
    });
}

#[test]
fn others_go_on_among_many_panics() {
    on_each_procs(|| {
        let work = |number: u32| {
            goro::yield_now();
            assert!(!thread::panicking());
            if number.is_multiple_of(2) { number } else { panic::resume_unwind(Box::new(number)) }
        };
        let handles: Vec<_> = (0..200).map(|number| (number, go!(move || work(number)))).collect();
        for (number, handle) in handles {
            let ending = handle.join().map_err(|payload| *payload.downcast::<u32>().unwrap());
            assert_eq!(ending, if number.is_multiple_of(2) { Ok(number) } else { Err(number) });
        }
    });
}

#[test]
fn a_panic_disconnects_the_goroutines_channels() {
    on_each_procs(|| {
        let (sender, receiver) = chan::bounded(0);
        go!(move || {
            sender.send(1).unwrap();
            panic!("after one message");
        });
        assert_eq!(receiver.iter().collect::<Vec<_>>(), [1]);
    });
}

#[test]
fn the_message_has_the_id_and_the_spawn_site() {
    let child = Child::running(|| {
        let (handle, line) = (go!(|| panic!("out of {}", "luck")), line!());
        let id = handle.goroutine().id();
        expect_on_stderr(format!("goro: goroutine {id} (spawned at {}:{line}:", file!()));
        handle.join().unwrap_err();
    });
    let outcome = child.run(&[]);
    outcome.assert_passed().assert_stderr_has(") panicked: out of luck\n");
    assert_printed_as_expected(&outcome);
}

#[test]
fn the_message_quotes_the_name_even_of_a_detached_goroutine() {
    let child = Child::running(|| {
        let builder = Builder::new().name("two\n\"lines\"");
        let (handle, line) = (builder.spawn(|| panic!("unheard")), line!());
        let id = handle.unwrap().goroutine().id();
        let site = format!("{}:{line}:", file!());
        expect_on_stderr(format!(r#"goroutine {id} "two\n\"lines\"" (spawned at {site}"#));
        wait_until_all_have_finished();
    });
    assert_printed_as_expected(child.run(&[]).assert_passed());
}

#[test]
fn the_spawn_site_is_the_callers_for_every_way_to_start() {
    let child = Child::running(|| {
        let expect_site = |line| expect_on_stderr(format!("(spawned at {}:{line}:", file!()));
        let (group, fail) = (goro::sync::WaitGroup::new(), || panic!("failing"));
        goro::spawn(fail).join().map_err(|_| expect_site(line!())).unwrap_err();
        group.go(fail).join().map_err(|_| expect_site(line!())).unwrap_err();
        panic::catch_unwind(|| goro::run(fail)).map_err(|_| expect_site(line!())).unwrap_err();
    });
    assert_printed_as_expected(child.run(&[]).assert_passed());
}

#[test]
fn abort_on_panic_ends_the_process_after_the_message() {
    let child = Child::running(|| {
        forbid_core_dump();
        Config::new().abort_on_panic(true).install().unwrap();
        _ = go!(|| panic!("the end")).join();
    });
    let outcome = child.run(&[]);
    assert_killed_by(outcome.assert_stderr_has(") panicked: the end"), Signal::SIGABRT);
}

#[test]
fn abort_on_panic_spares_a_panic_that_the_goroutine_catches() {
    on_each_procs(|| {
        Config::new().abort_on_panic(true).install().unwrap();
        let caught = go!(|| panic::catch_unwind(|| panic!("caught")).unwrap_err());
        assert_eq!(panic_text(caught.join().unwrap()), "caught");
    });
}
