//! An open file.

use std::collections::TryReserveError;
use std::fmt;
use std::fs::{FileTimes, Metadata, Permissions};
use std::io::{self, IoSlice, IoSliceMut, Read, Seek, SeekFrom, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, IntoRawFd, OwnedFd, RawFd};
use std::os::unix::fs::FileExt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::Path;
use std::process::Stdio;
use std::time::SystemTime;

use super::route::Traits;
use super::{OpenOptions, Route, hand_off};
use crate::io::stream_traits;

/// As [`std::fs::File`], with [`FileExt`].
///
/// ```
/// use std::os::unix::fs::FileExt;
///
/// let file = goro::fs::File::from(tempfile::tempfile()?);
/// goro::run(move || {
///     file.write_all_at(b"durable", 100)?;
///     file.sync_data()?;
///     let mut word = [0; 4];
///     file.read_exact_at(&mut word, 103)?;
///     assert_eq!(&word, b"able");
///     std::io::Result::Ok(())
/// })?;
/// # std::io::Result::Ok(())
/// ```
pub struct File {
    pub(super) traits: Traits,
    pub(super) inner: std::fs::File,
    pub(super) route: Route,
}

impl File {
    /// Opens a file for reading.
    #[track_caller]
    pub fn open<P: AsRef<Path>>(path: P) -> io::Result<Self> {
        Self::options().read(true).open(path)
    }

    /// Opens a file for writing, and creates or empties it.
    #[track_caller]
    pub fn create<P: AsRef<Path>>(path: P) -> io::Result<Self> {
        Self::options().write(true).create(true).truncate(true).open(path)
    }

    /// Creates a file for reading and writing, and fails if there is one already.
    #[track_caller]
    pub fn create_new<P: AsRef<Path>>(path: P) -> io::Result<Self> {
        Self::options().read(true).write(true).create_new(true).open(path)
    }

    /// The same as [`OpenOptions::new`].
    pub fn options() -> OpenOptions {
        OpenOptions::new()
    }

    /// Chooses the way that this handle's reads, writes and syncs go to the kernel.
    ///
    /// ```
    /// use goro::fs::{File, Route};
    ///
    /// let mut file = File::from(tempfile::tempfile()?);
    /// file.set_route(Route::HandOff);
    /// goro::run(move || file.sync_all())?;
    /// # std::io::Result::Ok(())
    /// ```
    pub fn set_route(&mut self, route: Route) {
        self.route = route;
    }

    /// The way that this handle's reads, writes and syncs go to the kernel.
    pub fn route(&self) -> Route {
        self.route
    }

    /// Waits until the contents and the metadata are on the disk.
    #[track_caller]
    pub fn sync_all(&self) -> io::Result<()> {
        self.sync(true)
    }

    /// Waits until the contents are on the disk, with the metadata that it takes to read them.
    #[track_caller]
    pub fn sync_data(&self) -> io::Result<()> {
        self.sync(false)
    }

    /// Cuts the file to `length`, or fills it up with zeros.
    pub fn set_len(&self, length: u64) -> io::Result<()> {
        hand_off(|| self.inner.set_len(length))
    }

    /// As [`std::fs::File::metadata`].
    pub fn metadata(&self) -> io::Result<Metadata> {
        hand_off(|| self.inner.metadata())
    }

    /// As [`std::fs::File::set_permissions`].
    pub fn set_permissions(&self, permissions: Permissions) -> io::Result<()> {
        hand_off(|| self.inner.set_permissions(permissions.clone()))
    }

    /// As [`std::fs::File::set_times`].
    pub fn set_times(&self, times: FileTimes) -> io::Result<()> {
        hand_off(|| self.inner.set_times(times))
    }

    /// As [`std::fs::File::set_modified`].
    pub fn set_modified(&self, time: SystemTime) -> io::Result<()> {
        self.set_times(FileTimes::new().set_modified(time))
    }

    /// Returns another handle, with the same route, that shares this one's position.
    pub fn try_clone(&self) -> io::Result<Self> {
        Ok(Self { route: self.route, ..self.inner.try_clone()?.into() })
    }

    /// Reads all of a file that has just been opened into `whole`, which grows only once.
    pub(super) fn fill<T>(
        mut self,
        whole: &mut T,
        reserve: fn(&mut T, usize) -> Result<(), TryReserveError>,
        read: fn(&mut Self, &mut T) -> io::Result<usize>,
    ) -> io::Result<usize> {
        reserve(whole, self.traits.first_length as usize)?;
        read(&mut self, whole)
    }
}

impl Read for &File {
    #[track_caller]
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.read_from(buffer, None)
    }

    #[track_caller]
    fn read_vectored(&mut self, buffers: &mut [IoSliceMut<'_>]) -> io::Result<usize> {
        if !self.traits.is_stream() {
            return hand_off(|| (&self.inner).read_vectored(buffers));
        }
        self.read(buffers.iter_mut().find(|it| !it.is_empty()).map_or(&mut [], |it| &mut **it))
    }
}

impl Write for &File {
    #[track_caller]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_to(bytes, None)
    }

    #[track_caller]
    fn write_vectored(&mut self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        if !self.traits.is_stream() {
            return hand_off(|| (&self.inner).write_vectored(slices));
        }
        self.write(slices.iter().find(|it| !it.is_empty()).map_or(&[], |it| &**it))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

stream_traits!(File);

impl Seek for &File {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        hand_off(|| (&self.inner).seek(to))
    }
}

impl Seek for File {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        (&*self).seek(to)
    }
}

impl FileExt for File {
    #[track_caller]
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.read_from(buffer, Some(offset))
    }

    #[track_caller]
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize> {
        self.write_to(bytes, Some(offset))
    }
}

impl From<std::fs::File> for File {
    fn from(inner: std::fs::File) -> Self {
        Self { traits: Traits::of(&inner), inner, route: Route::Auto }
    }
}

impl From<File> for std::fs::File {
    fn from(file: File) -> Self {
        file.inner
    }
}

impl From<OwnedFd> for File {
    fn from(fd: OwnedFd) -> Self {
        std::fs::File::from(fd).into()
    }
}

impl From<File> for OwnedFd {
    fn from(file: File) -> Self {
        file.inner.into()
    }
}

impl From<File> for Stdio {
    fn from(file: File) -> Self {
        file.inner.into()
    }
}

impl AsFd for File {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.inner.as_fd()
    }
}

impl AsRawFd for File {
    fn as_raw_fd(&self) -> RawFd {
        self.inner.as_raw_fd()
    }
}

impl FromRawFd for File {
    unsafe fn from_raw_fd(fd: RawFd) -> Self {
        // SAFETY: passed on to the caller.
        unsafe { OwnedFd::from_raw_fd(fd) }.into()
    }
}

impl IntoRawFd for File {
    fn into_raw_fd(self) -> RawFd {
        self.inner.into_raw_fd()
    }
}

// A panic leaves nothing in it half changed.
impl UnwindSafe for File {}
impl RefUnwindSafe for File {}

impl fmt::Debug for File {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.fmt(formatter)
    }
}
