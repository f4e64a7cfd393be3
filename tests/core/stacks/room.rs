//! Ordinary things fit the default stack, in debug builds too.

use std::hint::black_box;
use std::io::{self, Read, Seek};
use std::net::ToSocketAddrs;

use goro::{Builder, go};

use crate::fixtures::{descend, group_of};
use crate::support::{Child, on_each_procs};

/// Each must fit with half the stack taken by its callers.
const CALLERS: usize = 128 << 10;

#[test]
fn a_panic_with_a_full_backtrace_fits() {
    let child = Child::running(|| {
        go!(|| descend::<()>(CALLERS, || panic!("deep down"))).join().unwrap_err();
    });
    let outcome = child.run(&[("RUST_BACKTRACE", "full")]);
    outcome.assert_passed().assert_stderr_has("stack backtrace:").assert_stderr_has("descend");
}

#[test]
fn a_name_lookup_fits() {
    on_each_procs(|| {
        let lookup = go!(|| descend(CALLERS, || ("localhost", 80).to_socket_addrs()));
        assert!(lookup.join().unwrap().unwrap().any(|address| address.ip().is_loopback()));
    });
}

#[test]
fn io_copy_fits() {
    const LENGTH: u64 = 100_000;
    fn copy_through_files() -> io::Result<Vec<u8>> {
        let (mut first, mut second) = (tempfile::tempfile()?, tempfile::tempfile()?);
        io::copy(&mut io::repeat(7).take(LENGTH), &mut first)?;
        first.rewind()?;
        io::copy(&mut first, &mut second)?;
        second.rewind()?;
        let mut bytes = Vec::new();
        io::copy(&mut second, &mut bytes).map(|_| bytes)
    }
    on_each_procs(|| {
        let bytes = go!(|| descend(CALLERS, copy_through_files)).join().unwrap().unwrap();
        assert!(bytes == [7; LENGTH as usize]);
    });
}

#[test]
fn a_stack_holds_what_was_asked_for() {
    /// For the frames above and below the recursion.
    const MARGIN: usize = 4 << 10;
    on_each_procs(|| {
        assert_eq!(go!(|| descend((256 << 10) - MARGIN, || 7)).join().unwrap(), 7);
        for size in [32 << 10, 100_000, 1 << 20, 16 << 20] {
            let diver = Builder::new().stack_size(size).spawn(move || descend(size - MARGIN, || 7));
            assert_eq!(diver.unwrap().join().unwrap(), 7);
        }
    });
}

#[test]
fn the_smallest_and_the_largest_stack_can_be_had() {
    on_each_procs(|| {
        for size in [0, 1 << 30] {
            let handle = Builder::new().stack_size(size).spawn(|| go!(|| 7).join().unwrap());
            assert_eq!(handle.unwrap().join().unwrap(), 7);
        }
    });
}

#[test]
fn full_stacks_do_not_overlap() {
    const COUNT: u8 = 100;
    on_each_procs(|| {
        let all_filled = group_of(COUNT.into());
        let fill = |mark: u8| {
            let all_filled = all_filled.clone();
            go!(move || {
                let mut frame = [mark; 224 << 10];
                black_box(&mut frame);
                all_filled.done();
                all_filled.wait();
                black_box(&frame).iter().step_by(64).all(|&byte| byte == mark)
            })
        };
        let fillers: Vec<_> = (1..=COUNT).map(fill).collect();
        assert!(fillers.into_iter().all(|filler| filler.join().unwrap()));
    });
}
