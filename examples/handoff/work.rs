//! The operations that are timed, each way.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use goro::fs::{File, Route};
use goro::go;
use goro::io::Pollable;
use nix::unistd;

use crate::case::{Case, Way, Workload};

/// One goroutine's operation.
pub type Operation = Box<dyn FnMut() -> io::Result<()> + Send>;

const PAGE: usize = 4096;
const PAGES: usize = 2048;
const MESSAGE: usize = 64;

#[repr(align(4096))]
struct Page([u8; PAGE]);

pub fn prepare(case: Case, directory: &Path) -> io::Result<Vec<Operation>> {
    if !case.workload.is_paired() {
        let file = Arc::new(open_file(case, directory)?);
        let operation = |index| on_file(case.workload, Arc::clone(&file), index);
        return Ok((0..case.goroutines).map(operation).collect());
    }
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let pair = |_| match case.workload {
        Workload::Pipe => over_pipes(case.way),
        _ => over_tcp(case.way, &listener),
    };
    (0..case.goroutines / 2).map(pair).collect()
}

/// Each page is filled with its number.
fn open_file(case: Case, directory: &Path) -> io::Result<File> {
    let mut original = tempfile::NamedTempFile::new_in(directory)?;
    (0..PAGES).try_for_each(|number| original.write_all(&[number as u8; PAGE]))?;
    original.as_file().sync_all()?;
    let flags = if case.workload == Workload::Direct { nix::libc::O_DIRECT } else { 0 };
    let mut file = File::options().read(true).write(true).custom_flags(flags).open(&original)?;
    file.set_route(match case.way {
        Way::HandOff => Route::HandOff,
        Way::Uring => Route::Ring,
        _ => Route::Auto,
    });
    Ok(file)
}

fn on_file(workload: Workload, file: Arc<File>, index: usize) -> Operation {
    let (mut page, mut number) = (Box::new(Page([0; PAGE])), index);
    Box::new(move || {
        number = (number + 331) % PAGES;
        let offset = (number * PAGE) as u64;
        if workload == Workload::Fsync {
            return file.write_all_at(&page.0, offset).and_then(|()| file.sync_data());
        }
        file.read_exact_at(&mut page.0, offset)?;
        check(page.0[PAGE - 1] == number as u8)
    })
}

/// One end of a pipe or a socket.
enum End {
    /// For plain system calls, announced as blocking.
    HandOff(OwnedFd),
    Pipe(Pollable),
    Socket(goro::net::TcpStream),
}

impl End {
    fn read(&self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::HandOff(fd) => Ok(goro::blocking(|| unistd::read(fd, buffer))?),
            Self::Pipe(pipe) => (&*pipe).read(buffer),
            Self::Socket(stream) => (&*stream).read(buffer),
        }
    }

    fn write(&self, bytes: &[u8]) -> io::Result<()> {
        let count = match self {
            Self::HandOff(fd) => goro::blocking(|| unistd::write(fd, bytes))?,
            Self::Pipe(pipe) => (&*pipe).write(bytes)?,
            Self::Socket(stream) => (&*stream).write(bytes)?,
        };
        check(count == bytes.len())
    }
}

fn over_pipes(way: Way) -> io::Result<Operation> {
    // Both ends in one descriptor, or 10,000 goroutines would need 20,000.
    let pipe = || {
        let (reader, _writer) = io::pipe()?;
        let path = format!("/proc/self/fd/{}", reader.as_raw_fd());
        let both = std::fs::File::options().read(true).write(true).open(path)?;
        io::Result::Ok(Arc::new(match way {
            Way::HandOff => End::HandOff(both.into()),
            _ => End::Pipe(Pollable::new(both)?),
        }))
    };
    let (there, back) = (pipe()?, pipe()?);
    Ok(round_trip([Arc::clone(&back), Arc::clone(&there)], [there, back]))
}

fn over_tcp(way: Way, listener: &TcpListener) -> io::Result<Operation> {
    let ends = [TcpStream::connect(listener.local_addr()?)?, listener.accept()?.0];
    for end in &ends {
        end.set_nodelay(true)?;
        // An orderly close would keep the port from the next case.
        socket2::SockRef::from(end).set_linger(Some(Duration::ZERO))?;
    }
    let wrap = |end: TcpStream| match way {
        Way::HandOff => End::HandOff(end.into()),
        _ => End::Socket(end.into()),
    };
    let [near, far] = ends.map(wrap).map(Arc::new).map(|end| [Arc::clone(&end), end]);
    Ok(round_trip(near, far))
}

/// Starts a goroutine that echoes on `far`. Each side reads its first, and writes to its second.
fn round_trip(near: [Arc<End>; 2], far: [Arc<End>; 2]) -> Operation {
    // Longer than a message, as a real program's buffer is.
    let mut buffer = [0; 4 * MESSAGE];
    go!(move || {
        while let count @ 1.. = far[0].read(&mut buffer)? {
            far[1].write(&buffer[..count])?;
        }
        io::Result::Ok(())
    });
    let mut serial = 0u8;
    Box::new(move || {
        serial = serial.wrapping_add(1);
        near[1].write(&[serial; MESSAGE])?;
        let count = near[0].read(&mut buffer)?;
        check(buffer[..count] == [serial; MESSAGE])
    })
}

fn check(is_right: bool) -> io::Result<()> {
    is_right.then_some(()).ok_or_else(|| io::Error::other("wrong bytes came back"))
}
