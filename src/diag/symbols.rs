//! From code addresses to functions, files and lines.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use crate::goroutine::with_room;

/// For reading debug information or unwind tables. An unoptimised build was seen to use 150 KiB.
pub const STACK_NEEDED: usize = 512 << 10;

/// A function that an address lies in.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    /// Demangled, without its hash. The address in hexadecimal if there is no symbol.
    pub function: String,
    /// Known only with debug information, as is the line.
    pub file: Option<PathBuf>,
    pub line: Option<u32>,
}

/// Remembers what it has looked up. It allocates and locks.
#[derive(Default)]
pub struct Symbols(HashMap<usize, Arc<[Frame]>>);

impl Symbols {
    /// The functions at an address from a [`Walker`](crate::unwind::Walker): those that were
    /// inlined, innermost first, and last the one that holds them. Never empty.
    pub fn frames(&mut self, address: usize) -> Arc<[Frame]> {
        let find = || with_room(STACK_NEEDED, || look_up(address)).into();
        Arc::clone(self.0.entry(address).or_insert_with(find))
    }
}

fn look_up(address: usize) -> Vec<Frame> {
    let nameless = || format!("{address:#x}");
    let mut frames = Vec::new();
    // The crate expects a return address, and steps back from it.
    backtrace::resolve(address.wrapping_add(1) as _, |symbol| {
        frames.push(Frame {
            function: symbol.name().map_or_else(nameless, |name| format!("{name:#}")),
            file: symbol.filename().map(PathBuf::from),
            line: symbol.lineno(),
        });
    });
    if frames.is_empty() {
        frames.push(Frame { function: nameless(), file: None, line: None });
    }
    frames
}
