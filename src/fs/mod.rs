//! Files whose calls block only the goroutine. This mirrors [`std::fs`].
//!
//! Under [`Context::run`](crate::context::Context::run), calls fail once the context has ended. One
//! that the disk is already working on finishes first. For what is missing here, call std inside
//! [`blocking`](crate::blocking).
//!
//! ```
//! let directory = tempfile::tempdir()?;
//! let path = directory.path().join("greeting");
//! let text = goro::run(move || {
//!     goro::fs::write(&path, "hello")?;
//!     goro::fs::read_to_string(&path)
//! })?;
//! assert_eq!(text, "hello");
//! # std::io::Result::Ok(())
//! ```

mod file;
mod options;
mod route;

#[doc(no_inline)]
pub use std::fs::{FileTimes, Metadata, Permissions};
use std::io::{self, Read, Write};
use std::path::Path;

pub use file::File;
pub use options::OpenOptions;
pub use route::Route;

use crate::io::Bounds;
use crate::sched;

/// Returns all of a file.
#[track_caller]
pub fn read<P: AsRef<Path>>(path: P) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.fill(&mut bytes, Vec::try_reserve_exact, Read::read_to_end)?;
    Ok(bytes)
}

/// Returns all of a file, which must be UTF-8.
#[track_caller]
pub fn read_to_string<P: AsRef<Path>>(path: P) -> io::Result<String> {
    let mut text = String::new();
    File::open(path)?.fill(&mut text, String::try_reserve_exact, Read::read_to_string)?;
    Ok(text)
}

/// Makes `contents` all of a file, which is created if need be.
#[track_caller]
pub fn write<P: AsRef<Path>, C: AsRef<[u8]>>(path: P, contents: C) -> io::Result<()> {
    File::create(path)?.write_all(contents.as_ref())
}

/// Makes a blocking call, unless the context has ended. Each caller is timed as a site of its own.
#[inline]
#[track_caller]
fn hand_off<T>(call: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    Bounds::begin(None)?;
    sched::blocking(|| uninterrupted(call))
}

/// A ring's completions can interrupt the thread. Not inlined, since it reads `errno`.
#[inline(never)]
fn uninterrupted<T>(mut call: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    loop {
        match call() {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            result => return result,
        }
    }
}
