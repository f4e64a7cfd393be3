//! Files behave as std's do, on every route.

use std::io::{ErrorKind, IoSlice, IoSliceMut, Read, Seek, SeekFrom, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::sync::Arc;

use goro::fs::{self, File, Route};
use goro::go;
use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};
use nix::libc;
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{SigHandler, Signal, signal};

use crate::fixtures::*;

const ROUTES: [Route; 3] = [Route::Auto, Route::HandOff, Route::Ring];
const PAGE: usize = 4096;

fn routed(file: impl Into<File>, route: Route) -> File {
    let mut file = file.into();
    file.set_route(route);
    file
}

#[test]
fn the_position_moves_as_in_std() {
    as_every_caller(|| {
        for route in ROUTES {
            let mut file = routed(tempfile::tempfile().unwrap(), route);
            file.write_all(b"abc").unwrap();
            assert_eq!(file.write_vectored(&[IoSlice::new(b"d"), IoSlice::new(b"ef")]).unwrap(), 3);
            file.write_all_at(b"B", 1).unwrap();
            assert_eq!(file.try_clone().unwrap().stream_position().unwrap(), 6);
            file.seek(SeekFrom::Start(1)).unwrap();
            let mut buffer = [0; 8];
            assert_eq!(file.read_vectored(&mut [IoSliceMut::new(&mut buffer[..1])]).unwrap(), 1);
            assert_eq!(file.read(&mut buffer[1..]).unwrap(), 4);
            assert_eq!((&buffer[..5], file.read(&mut [0]).unwrap()), (&b"Bcdef"[..], 0));
            file.set_len(2).unwrap();
            assert_eq!(
                (file.metadata().unwrap().len(), file.read_at(&mut buffer, 0).unwrap()),
                (2, 2)
            );
        }
    });
}

#[test]
fn a_read_is_whole_however_little_is_cached() {
    as_goroutine(|| {
        let contents = pattern(256 * PAGE);
        for route in ROUTES {
            let mut file = routed(tempfile::tempfile().unwrap(), route);
            file.write_all(&contents).and_then(|()| file.sync_all()).unwrap();
            for cached in [0, 16 * PAGE] {
                posix_fadvise(&file, 0, 0, PosixFadviseAdvice::POSIX_FADV_DONTNEED).unwrap();
                file.read_exact_at(&mut vec![0; cached], 0).unwrap();
                file.rewind().unwrap();
                let mut buffer = vec![0; contents.len() + 1];
                assert_eq!(file.read(&mut buffer).unwrap(), contents.len());
                assert!(buffer[..contents.len()] == contents);
            }
        }
    });
}

#[test]
fn more_direct_reads_than_a_ring_holds_each_get_their_page() {
    #[repr(align(4096))]
    struct Page([u8; PAGE]);
    as_goroutine(|| {
        let path = tempfile::NamedTempFile::new().unwrap().into_temp_path();
        let contents = Arc::new(pattern(64 * PAGE));
        fs::write(&path, &*contents).unwrap();
        let open = || File::options().read(true).custom_flags(libc::O_DIRECT).open(&path);
        // Some file systems have no direct I/O.
        let file = Arc::new(routed(open().or_else(|_| File::open(&path)).unwrap(), Route::Ring));
        let start = |offset: usize| {
            let (file, contents) = (Arc::clone(&file), Arc::clone(&contents));
            go!(move || {
                let mut page = Box::new(Page([0; PAGE]));
                file.read_exact_at(&mut page.0, offset as u64).unwrap();
                assert!(page.0 == contents[offset..][..PAGE]);
            })
        };
        let readers: Vec<_> = (0..400).map(|index| start(index % 64 * PAGE)).collect();
        readers.into_iter().for_each(|reader| reader.join().unwrap());
    });
}

#[test]
fn direct_reads_move_the_position() {
    #[repr(align(4096))]
    struct Page([u8; PAGE]);
    as_goroutine(|| {
        let path = tempfile::NamedTempFile::new().unwrap().into_temp_path();
        let contents = pattern(4 * PAGE);
        fs::write(&path, &contents).unwrap();
        for route in ROUTES {
            let direct = File::options().read(true).custom_flags(libc::O_DIRECT).open(&path);
            let mut file = routed(direct.or_else(|_| File::open(&path)).unwrap(), route);
            let mut page = Box::new(Page([0; PAGE]));
            for expected in contents.chunks(PAGE) {
                file.read_exact(&mut page.0).unwrap();
                assert!(page.0 == expected);
            }
            assert_eq!(file.read(&mut page.0).unwrap(), 0);
        }
    });
}

#[test]
fn a_pipe_refuses_the_wrong_direction() {
    as_every_caller(|| {
        let (reader, writer) = std::io::pipe().unwrap();
        let [mut reader, mut writer] =
            [OwnedFd::from(reader), writer.into()].map(|end| File::from(std::fs::File::from(end)));
        assert_eq!(writer.read(&mut [0]).unwrap_err().raw_os_error(), Some(libc::EBADF));
        assert_eq!(reader.write(b"a").unwrap_err().raw_os_error(), Some(libc::EBADF));
    });
}

#[test]
fn errors_are_those_of_std() {
    as_every_caller(|| {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("file");
        assert_eq!(kind(fs::read(&path)), ErrorKind::NotFound);
        fs::write(&path, [0xff]).unwrap();
        assert_eq!(kind(fs::read_to_string(&path)), ErrorKind::InvalidData);
        assert_eq!(kind(File::create_new(&path)), ErrorKind::AlreadyExists);
        assert_eq!(kind(fs::read(directory.path())), ErrorKind::IsADirectory);
        for route in ROUTES {
            let mut file = routed(File::open(&path).unwrap(), route);
            assert_eq!(file.write(b"a").unwrap_err().raw_os_error(), Some(libc::EBADF));
            assert_eq!(kind(file.read_at(&mut [0], u64::MAX)), ErrorKind::InvalidInput);
            let mut full = routed(File::options().write(true).open("/dev/full").unwrap(), route);
            assert_eq!(kind(full.write(b"a")), ErrorKind::StorageFull);
        }
    });
}

#[test]
fn a_file_that_cannot_grow_takes_what_fits() {
    const MOST: u64 = 1 << 20;
    as_every_caller(|| {
        // SAFETY: that installs no handler.
        unsafe { signal(Signal::SIGXFSZ, SigHandler::SigIgn) }.unwrap();
        setrlimit(Resource::RLIMIT_FSIZE, MOST, MOST).unwrap();
        for route in ROUTES {
            let file = routed(tempfile::tempfile().unwrap(), route);
            assert_eq!(kind(file.write_all_at(b"abcd", MOST - 2)), ErrorKind::FileTooLarge);
            assert_eq!(file.metadata().unwrap().len(), MOST);
        }
    });
}

#[test]
fn a_file_without_a_length_or_a_cache_is_read_to_its_end() {
    as_every_caller(|| {
        assert_eq!(fs::read("/proc/version").unwrap(), std::fs::read("/proc/version").unwrap())
    });
}
