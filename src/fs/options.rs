//! How to open a file.

use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use super::{File, hand_off};

/// As [`std::fs::OpenOptions`].
///
/// ```
/// use std::io::Write;
///
/// let directory = tempfile::tempdir()?;
/// let path = directory.path().join("log");
/// for line in ["one\n", "two\n"] {
///     let mut log = goro::fs::OpenOptions::new().create(true).append(true).open(&path)?;
///     log.write_all(line.as_bytes())?;
/// }
/// assert_eq!(goro::fs::read_to_string(&path)?, "one\ntwo\n");
/// # std::io::Result::Ok(())
/// ```
#[derive(Clone, Debug)]
pub struct OpenOptions(std::fs::OpenOptions);

macro_rules! switches {
    ($($name:ident),*) => {$(
        #[doc = concat!("As [`std::fs::OpenOptions::", stringify!($name), "`].")]
        pub fn $name(&mut self, $name: bool) -> &mut Self {
            self.0.$name($name);
            self
        }
    )*};
}

impl OpenOptions {
    /// Every option off.
    pub fn new() -> Self {
        Self(std::fs::OpenOptions::new())
    }

    switches!(read, write, append, truncate, create, create_new);

    /// Opens the file at `path`.
    #[track_caller]
    pub fn open<P: AsRef<Path>>(&self, path: P) -> io::Result<File> {
        let path = path.as_ref();
        hand_off(|| self.0.open(path).map(File::from))
    }
}

impl Default for OpenOptions {
    fn default() -> Self {
        Self::new()
    }
}

impl From<std::fs::OpenOptions> for OpenOptions {
    fn from(options: std::fs::OpenOptions) -> Self {
        Self(options)
    }
}

impl OpenOptionsExt for OpenOptions {
    fn mode(&mut self, mode: u32) -> &mut Self {
        self.0.mode(mode);
        self
    }

    fn custom_flags(&mut self, flags: i32) -> &mut Self {
        self.0.custom_flags(flags);
        self
    }
}
