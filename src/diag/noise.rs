//! Leaving out the frames that only show how goro works.
//!
//! Wherever the program has called goro, the function that it called stays. What that called in turn
//! goes, up to the program's next frame. So do the frames that lead to a goroutine's closure.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use super::symbols::{Frame, Symbols};

/// The name for a closure that has left no frame of its own.
pub const SPAWNED_CLOSURE: &str = "(spawned closure)";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Origin {
    Goro,
    /// Also what is not Rust, which is mostly the C library.
    Std,
    Program,
}

/// goro's `src`, as debug information spells it.
static SOURCES: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
    let frames = Symbols::default().frames((origin as *const ()).addr());
    let file = frames.last()?.file.as_ref().filter(|file| file.ends_with("diag/noise.rs"))?;
    Some(file.parent()?.parent()?.to_owned())
});

/// With line tables alone a function's name has no path, and without them it has no file.
fn origin(frame: &Frame) -> Origin {
    let name = frame.function.trim_start_matches(['<', '&']);
    let is_named = |crates: &[&str]| name.split_once("::").is_some_and(|it| crates.contains(&it.0));
    let file = frame.file.as_deref().unwrap_or(Path::new(""));
    let has_part = |prefix| file.iter().any(|part| part.as_encoded_bytes().starts_with(prefix));
    if name == SPAWNED_CLOSURE {
        Origin::Program
    } else if is_named(&["goro", "corosensei"])
        || SOURCES.as_ref().is_some_and(|sources| file.starts_with(sources))
        || has_part(b"corosensei-")
    {
        Origin::Goro
    } else if is_named(&["std", "core", "alloc"])
        || file.starts_with("/rustc")
        || has_part(b"rustlib")
        || !(name.contains("::") || file.extension().is_some_and(|it| it == "rs"))
        || name == "__rust_try"
    {
        Origin::Std
    } else {
        Origin::Program
    }
}

impl Frame {
    /// Whether it is neither goro's nor std's.
    pub fn is_programs(&self) -> bool {
        origin(self) == Origin::Program
    }
}

impl Symbols {
    /// The frames of a stack that are worth showing, innermost first. If none can be told to be the
    /// program's, that is all of them.
    pub fn telling_frames(&mut self, stack: &[usize]) -> Vec<Frame> {
        self.telling_calls(stack).into_iter().map(|(_, frame)| frame).collect()
    }

    /// Each frame with its address, but for those that lead to the program's first.
    pub fn calls(&mut self, stack: &[usize]) -> Vec<(usize, Frame)> {
        let mut frames = Vec::new();
        for &address in stack {
            frames.extend(self.frames(address).iter().map(|frame| (address, frame.clone())));
        }
        // std marks where a thread's own code begins.
        let is_mark = |(_, it): &(_, Frame)| it.function.contains("__rust_begin_short_backtrace");
        frames.truncate(frames.iter().position(is_mark).unwrap_or(frames.len()));
        // Without debug information, a closure that was inlined passes for goro's first frame.
        let is_first = |(_, it): &(_, Frame)| it.function.starts_with("goro::sched::task::run");
        if let Some(outermost) = frames.iter().rposition(|(_, frame)| frame.is_programs()) {
            frames.truncate(outermost + 1);
        } else if let Some(first) = frames.iter().rposition(is_first) {
            frames[first].1 = Frame { function: SPAWNED_CLOSURE.into(), file: None, line: None };
            frames.truncate(first + 1);
        }
        frames
    }

    /// As [`telling_frames`](Self::telling_frames), with their addresses.
    pub fn telling_calls(&mut self, stack: &[usize]) -> Vec<(usize, Frame)> {
        let frames = self.calls(stack);
        let origins: Vec<_> = frames.iter().map(|(_, frame)| origin(frame)).collect();
        if origins.last() != Some(&Origin::Program) {
            return frames;
        }
        let mut shown = Vec::new();
        let mut start = 0;
        for run in origins.split_inclusive(|&it| it == Origin::Program) {
            let is_goro = |&it: &Origin| it == Origin::Goro;
            if let (Some(inner), Some(outer)) =
                (run.iter().position(is_goro), run.iter().rposition(is_goro))
            {
                // Where the thread is at the moment is never noise.
                shown.extend_from_slice(&frames[..if start == 0 { inner } else { 0 }]);
                shown.extend_from_slice(&frames[start + outer..start + run.len()]);
            } else {
                shown.extend_from_slice(&frames[start..start + run.len()]);
            }
            start += run.len();
        }
        shown
    }
}
