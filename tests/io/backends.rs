//! Which back end is chosen.

use std::env;

use goro::go;
use goro::runtime::{self, Config, ConfigError, IoBackend};
use nix::errno::Errno;
use nix::libc;
use nix::sys::resource::{Resource, setrlimit};
use nix::unistd::Uid;

use crate::fixtures::*;
use crate::process::{is_skipped_as_emulator, refuse_call};
use crate::support::Child;

fn has_io_uring() -> bool {
    io_uring::IoUring::<io_uring::squeue::Entry>::builder().setup_coop_taskrun().build(1).is_ok()
}

fn echo_on_many() {
    let start = |_| {
        let (near, far) = connection();
        near.set_read_timeout(Some(MOMENT)).unwrap();
        go!(move || {
            read_byte(&near).unwrap_err();
            near.set_read_timeout(None).unwrap();
            spawn_echo(far);
            round_trips(&near, 50);
        })
    };
    let clients: Vec<_> = (0..32).map(start).collect();
    clients.into_iter().for_each(|client| client.join().unwrap());
}

#[test]
fn the_environment_chooses_and_the_default_is_io_uring() {
    let child = Child::running(|| println!("<{}>", runtime::io_backend()));
    let printed = |value| child.run(&[("GORO_IO", value)]).assert_passed().stdout.clone();
    assert!(printed(" EPoll ").contains("<epoll, because it was asked for>"));
    let expected = match has_io_uring() {
        true => [
            "<io_uring, because it is the default; epoll for sockets and pipes>",
            "<io_uring, because it was asked for>",
        ],
        false => ["<epoll, because io_uring was refused"; 2],
    };
    assert!(printed("").contains(expected[0]) && printed("uring").contains(expected[1]));
    let complaint = "GORO_IO is \"kqueue\", but must be `uring` or `epoll`";
    child.run(&[("GORO_IO", "kqueue")]).assert_passed().assert_stderr_has(complaint);
}

#[test]
fn code_wins_over_the_environment_unless_that_is_bad() {
    let child = Child::running(|| match Config::new().io_backend(IoBackend::Epoll).install() {
        Ok(()) => assert_eq!(runtime::io_backend().backend, IoBackend::Epoll),
        Err(ConfigError::Invalid(text)) => eprintln!("{text}"),
        Err(other) => panic!("{other}"),
    });
    child.run(&[("GORO_IO", "uring")]).assert_passed();
    child.run(&[("GORO_IO", "select")]).assert_passed().assert_stderr_has("GORO_IO");
}

#[test]
fn a_refusal_falls_back_to_epoll_and_says_why() {
    if is_skipped_as_emulator("has no seccomp") {
        return;
    }
    let child = Child::running(|| {
        let [call, errno] = ["CALL", "ERRNO"].map(|name| env::var(name).unwrap().parse().unwrap());
        refuse_call(call, Errno::from_raw(errno as i32));
        refuse_call(libc::SYS_epoll_pwait2, Errno::ENOSYS);
        echo_on_many();
        assert_eq!(runtime::io_backend().backend, IoBackend::Epoll);
        assert!(runtime::io_backend().reason.contains("os error"));
    });
    for call in [libc::SYS_io_uring_setup, libc::SYS_io_uring_enter].map(|call| call.to_string()) {
        for errno in [libc::EPERM, libc::ENOSYS, libc::EINVAL].map(|errno| errno.to_string()) {
            let variables = [("CALL", &*call), ("ERRNO", &*errno), ("GORO_IO", "uring")];
            child.run(&variables).assert_passed().assert_stderr_has("io_uring was refused");
        }
    }
}

#[test]
fn processors_that_are_refused_a_ring_share_the_first() {
    let child = Child::running(|| {
        let backend = runtime::io_backend().backend;
        setrlimit(Resource::RLIMIT_MEMLOCK, 0, 0).unwrap();
        if Uid::effective().is_root() {
            // The limit does not bind root.
            nix::unistd::setuid(Uid::from_raw(65534)).unwrap();
        }
        echo_on_many();
        assert_eq!(runtime::io_backend().backend, backend);
    });
    child.run(&[("GOMAXPROCS", "8"), ("GORO_IO", "uring")]).assert_passed();
}

#[test]
fn a_program_that_never_waits_for_io_has_no_poller() {
    as_goroutine(|| {
        goro::sleep(MOMENT);
        go!(goro::yield_now).join().unwrap();
        assert_eq!(["io_uring", "eventpoll", "eventfd"].map(descriptors_of), [0; 3]);
    });
}
