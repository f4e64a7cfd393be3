//! Nothing is lost when a timeout, a cancellation or a close meets a completion.

use std::io::{ErrorKind, Read, Write};
use std::time::Duration;

use goro::context::Context;
use goro::go;
use goro::net::{TcpListener, TcpStream, UnixStream};

use crate::fixtures::*;

/// Pauses of up to 63 µs, the same on every run, and different for each `seed`.
fn pauses(seed: u64) -> impl Iterator<Item = Duration> {
    let mix =
        |step: u64| (step.wrapping_mul(step).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 58) * 1000;
    (seed << 20..).map(move |step| Duration::from_nanos(mix(step) + 1))
}

#[test]
fn reads_that_time_out_lose_no_byte() {
    as_every_caller(|| {
        let (mut near, mut far) = connection();
        far.set_nodelay(true).unwrap();
        go!(move || {
            for (chunk, pause) in pattern(1500).chunks(3).zip(pauses(1)) {
                far.write_all(chunk).unwrap();
                goro::sleep(pause);
            }
        });
        let mut received = Vec::<u8>::new();
        for pause in pauses(2) {
            near.set_read_timeout(Some(pause)).unwrap();
            let mut buffer = [0; 8];
            match near.read(&mut buffer) {
                Ok(0) => break,
                Ok(count) => received.extend(&buffer[..count]),
                Err(error) => assert_eq!((error.kind(), buffer), (ErrorKind::WouldBlock, [0; 8])),
            }
        }
        assert_eq!(received, pattern(1500));
    });
}

#[test]
fn writes_that_time_out_say_exactly_what_they_sent() {
    as_every_caller(|| {
        let (mut near, mut far) = UnixStream::pair().unwrap();
        let reader = soon(move || {
            let mut received = Vec::new();
            far.read_to_end(&mut received).map(|_| received).unwrap()
        });
        let sent = pattern(4 << 20);
        let (mut rest, mut pauses) = (&sent[..], pauses(3));
        while !rest.is_empty() {
            near.set_write_timeout(pauses.next()).unwrap();
            match near.write(rest) {
                Ok(count) => rest = &rest[count..],
                Err(error) => assert_eq!(error.kind(), ErrorKind::WouldBlock),
            }
        }
        drop(near);
        assert!(reader.join().unwrap() == sent);
    });
}

#[test]
fn accepts_that_are_cut_short_lose_no_connection() {
    as_every_caller(|| {
        let before = descriptors_of("socket:");
        let listener = TcpListener::bind(ANY_PORT).unwrap();
        let address = listener.local_addr().unwrap();
        let client = go!(move || {
            for (number, pause) in (0..100).zip(pauses(4)) {
                TcpStream::connect(address).unwrap().write_all(&[number]).unwrap();
                goro::sleep(pause);
            }
        });
        let accept =
            |pause| Context::background().with_timeout(pause).run(|| listener.accept()).ok();
        let streams = pauses(5).filter_map(accept).take(100);
        let mut numbers: Vec<_> = streams.map(|(stream, _)| read_byte(stream).unwrap()).collect();
        numbers.sort_unstable();
        assert!(numbers.into_iter().eq(0..100));
        client.join().unwrap();
        drop(listener);
        assert_eq!(descriptors_of("socket:"), before);
    });
}

/// Descriptor numbers and the runtime's records are reused all the time here.
#[test]
fn a_close_that_races_with_a_byte_harms_no_other_socket() {
    as_goroutine(|| {
        let race = |(tag, pause): (u8, Duration)| {
            let (near, mut far) = UnixStream::pair().unwrap();
            let clone = near.try_clone().unwrap();
            let closer = go!(move || (goro::sleep(pause), clone.close().unwrap()));
            let writer = go!(move || {
                goro::sleep(Duration::from_micros(30));
                _ = far.write(&[tag]);
                // The end, or a reset if the byte was not read.
                assert!(!far.read(&mut [0]).is_ok_and(|count| count > 0));
            });
            match read_byte(&near) {
                Ok(byte) => assert_eq!(byte, tag),
                failed => assert_closed(failed),
            }
            closer.join().and(writer.join()).unwrap();
        };
        let racers: Vec<_> =
            (0..8).map(|seed| go!(move || (0..200).zip(pauses(seed)).for_each(race))).collect();
        racers.into_iter().for_each(|racer| racer.join().unwrap());
        assert_eq!(descriptors_of("socket:"), 0);
    });
}
