//! Bare system calls: the floor for I/O.

use std::io::{ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::FileExt;
use std::thread;
use std::time::Instant;

use compare::child::procs;
use compare::figure::{Figure, Figures};
use compare::io::{ANY_PORT, PAGE, announce, numbered_pages, read_page};
use compare::shape::split;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};
use socket2::SockRef;

/// One epoll loop for each P, with one read and one write for each request.
pub fn serve_echo(buffer_size: u64) -> ! {
    let listener = TcpListener::bind(ANY_PORT).unwrap();
    SockRef::from(&listener).listen(i32::MAX).unwrap();
    announce(listener.local_addr().unwrap());
    let start_loop = |_| {
        let epoll = &*Box::leak(Box::new(Epoll::new(EpollCreateFlags::empty()).unwrap()));
        thread::spawn(move || echo(epoll, &mut vec![0; buffer_size as usize]));
        epoll
    };
    let loops: Vec<&Epoll> = (0..procs()).map(start_loop).collect();
    for epoll in loops.iter().cycle() {
        let stream = &*Box::leak(Box::new(listener.accept().unwrap().0));
        stream.set_nodelay(true).unwrap();
        stream.set_nonblocking(true).unwrap();
        let token = std::ptr::from_ref(stream).expose_provenance() as u64;
        let flags = EpollFlags::EPOLLIN | EpollFlags::EPOLLET;
        epoll.add(stream, EpollEvent::new(flags, token)).unwrap();
    }
    unreachable!("there is at least one P")
}

fn echo(epoll: &Epoll, buffer: &mut [u8]) {
    let mut events = [EpollEvent::empty(); 128];
    loop {
        let ready = epoll.wait(&mut events, EpollTimeout::NONE).unwrap_or(0);
        for event in &events[..ready] {
            let address = std::ptr::with_exposed_provenance::<TcpStream>(event.data() as usize);
            // SAFETY: the token is the address of a stream that is never freed.
            let mut stream = unsafe { &*address };
            match stream.read(buffer) {
                Ok(count) => stream.write_all(&buffer[..count]).unwrap(),
                Err(error) => assert_eq!(error.kind(), ErrorKind::WouldBlock),
            }
        }
    }
}

pub fn pread(count: u64) -> Figures {
    let file = &numbered_pages();
    let start = Instant::now();
    thread::scope(|scope| {
        for share in split(0..count, procs() as u64) {
            scope.spawn(move || {
                let mut page = vec![0; PAGE];
                for index in share {
                    read_page(index, &mut page, |page, at| file.read_at(page, at).unwrap());
                }
            });
        }
    });
    vec![Figure::nanos_each(start.elapsed(), count)]
}
