//! Blocking calls give up their processor, announced or not, and are left in peace.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::process::{Command, Stdio};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc;
use std::time::Duration;
use std::{fs, panic, thread};

use goro::{chan, go, runtime};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll, ppoll};
use nix::sys::stat::Mode;
use nix::unistd;

use crate::load::{
    ENDLESS_SLICE, Hogs, SHORT_SLICE, compute_for, join_all, spawn_many, start_with_slice, stress,
    wait_until,
};
use crate::probe::Thread;
use crate::support::{on_each_procs, with_procs};

/// On one processor, `unblock` can run only if `block` loses it. Returns what `block` does.
fn hand_off<T: Send>(
    block: impl FnOnce() -> T + Send,
    unblock: impl FnOnce() + Send + 'static,
) -> T {
    goro::run(|| {
        let helper = go!(unblock);
        let result = block();
        helper.join().unwrap();
        result
    })
}

fn on_one_processor_without_preemption(body: impl FnOnce()) {
    with_procs(&[1], || {
        start_with_slice(ENDLESS_SLICE);
        body();
    });
}

#[test]
fn thread_sleep_gives_up_its_processor() {
    static ASLEEP: AtomicUsize = AtomicUsize::new(0);
    on_each_procs(|| {
        start_with_slice(ENDLESS_SLICE);
        spawn_many(50, |_| {
            ASLEEP.fetch_add(1, SeqCst);
            thread::sleep(Duration::MAX);
        });
        wait_until(|| ASLEEP.load(SeqCst) == 50);
        assert_eq!(goro::run(runtime::num_goroutines), 51);
    });
}

#[test]
fn std_fs_gives_up_its_processor() {
    on_one_processor_without_preemption(|| {
        let directory = tempfile::tempdir().unwrap();
        let fifo = directory.path().join("fifo");
        unistd::mkfifo(&fifo, Mode::S_IRWXU).unwrap();
        let same_fifo = fifo.clone();
        let read = hand_off(|| fs::read(fifo), || fs::write(same_fifo, "text").unwrap());
        assert_eq!(read.unwrap(), b"text");
    });
}

#[test]
fn std_net_gives_up_its_processor() {
    on_one_processor_without_preemption(|| {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let address = listener.local_addr().unwrap();
        let read = hand_off(
            || io::read_to_string(listener.accept()?.0),
            move || TcpStream::connect(address).unwrap().write_all(b"text").unwrap(),
        );
        assert_eq!(read.unwrap(), "text");
    });
}

#[test]
fn waiting_for_a_child_gives_up_the_processor() {
    on_one_processor_without_preemption(|| {
        let mut cat = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
        let input = cat.stdin.take();
        assert!(hand_off(|| cat.wait(), || drop(input)).unwrap().success());
    });
}

#[test]
fn c_code_gives_up_its_processor() {
    on_one_processor_without_preemption(|| {
        let (reader, mut writer) = io::pipe().unwrap();
        let read = || unistd::read(&reader, &mut [0; 8]);
        assert_eq!(hand_off(read, move || writer.write_all(b"text").unwrap()), Ok(4));
    });
}

#[test]
fn a_call_site_that_has_been_quick_still_gives_up_its_processor() {
    on_one_processor_without_preemption(|| {
        let (sender, receiver) = mpsc::channel();
        let receive = move || goro::blocking(|| receiver.recv());
        (0..1000).for_each(|number| sender.send(number).unwrap());
        let sum = goro::run(move || {
            let quick: i32 = (0..1000).map(|_| receive().unwrap()).sum();
            go!(move || sender.send(1000).unwrap());
            quick + receive().unwrap()
        });
        assert_eq!(sum, (0..=1000).sum());
    });
}

#[test]
fn an_announced_call_may_compute_nest_call_goro_and_panic() {
    on_one_processor_without_preemption(|| {
        goro::run(|| {
            let other = go!(|| 1);
            goro::blocking(|| {
                let thread = Thread::current();
                while !other.is_finished() {}
                goro::sleep(Duration::from_millis(1));
                goro::yield_now();
                assert_eq!(goro::blocking(|| go!(|| 2).join().unwrap()), 2);
                assert_eq!(Thread::current(), thread);
            });
            assert!(panic::catch_unwind(|| goro::blocking(|| panic!("on purpose"))).is_err());
            assert_eq!(go!(|| 3).join().unwrap(), 3);
        });
    });
}

/// Computes for up to three slices, so that the signal comes at every point of what follows.
fn compute_until_about_preempted(step: u64) {
    compute_for(SHORT_SLICE * (step * 7 % 30) as u32 / 10);
}

#[test]
fn a_signal_that_races_with_a_blocking_call_loses_no_goroutine() {
    with_procs(&[1, 2], || {
        start_with_slice(SHORT_SLICE);
        let (sender, receiver) = chan::bounded(0);
        let total = go!(move || receiver.iter().count());
        let nap = Duration::from_micros(30);
        join_all(spawn_many(Hogs::crowd(), move |worker| {
            for step in 0..400 {
                compute_until_about_preempted(step);
                match (worker as u64 + step) % 4 {
                    0 => thread::sleep(nap),
                    1 => goro::blocking(|| thread::sleep(nap)),
                    2 => goro::sleep(nap),
                    _ => sender.send(()).unwrap(),
                }
            }
        }));
        assert_eq!(total.join().unwrap(), 100 * Hogs::crowd());
    });
}

#[test]
fn an_announced_call_never_sees_eintr() {
    with_procs(&[1, 2], || {
        stress(|_, step| {
            compute_until_about_preempted(step);
            // Mostly so short that the call site counts as quick, and keeps its processor.
            let timeout = Duration::from_micros(if step % 3 == 0 { 200 } else { 0 });
            assert_eq!(goro::blocking(|| ppoll(&mut [], Some(timeout.into()), None)), Ok(0));
        });
    });
}

#[test]
fn a_thread_that_is_blocked_gets_no_signals() {
    static INTERRUPTIONS: AtomicUsize = AtomicUsize::new(0);
    static POLLING: AtomicUsize = AtomicUsize::new(0);
    with_procs(&[1], || {
        start_with_slice(SHORT_SLICE);
        let hogs = Hogs::spinning(2);
        let (mut reader, mut writer) = io::pipe().unwrap();
        let blocked = go!(move || {
            compute_for(10 * SHORT_SLICE);
            POLLING.store(unistd::gettid().as_raw() as usize, SeqCst);
            let mut readable = [PollFd::new(reader.as_fd(), PollFlags::POLLIN)];
            while poll(&mut readable, PollTimeout::NONE) == Err(Errno::EINTR) {
                INTERRUPTIONS.fetch_add(1, SeqCst);
            }
            reader.read(&mut [0]).unwrap()
        });
        // A signal may race with the start of the call, so counting begins after that.
        wait_until(|| POLLING.load(SeqCst) != 0);
        let thread = Thread(unistd::Pid::from_raw(POLLING.load(SeqCst) as i32));
        hogs.await_rounds(10);
        wait_until(|| !thread.is_runnable());
        let before = INTERRUPTIONS.load(SeqCst);
        hogs.await_rounds(50);
        assert_eq!(INTERRUPTIONS.load(SeqCst), before);
        writer.write_all(b"x").unwrap();
        assert_eq!(blocked.join().unwrap(), 1);
    });
}
