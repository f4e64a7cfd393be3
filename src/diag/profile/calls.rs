//! From a stack's addresses to the calls that a profile shows.

use std::sync::Arc;

use super::Kind;
use crate::diag::symbols::{Frame, Symbols};

/// Innermost first. Never empty, since pprof would show a sample without a stack nowhere.
pub type Calls = Arc<[Call]>;

/// One of the functions at an address, which has several if some were inlined.
pub struct Call {
    pub address: usize,
    pub index: usize,
    frames: Arc<[Frame]>,
}

impl Call {
    pub fn frame(&self) -> &Frame {
        &self.frames[self.index]
    }
}

pub fn of(addresses: &[usize], kind: Kind, symbols: &mut Symbols) -> Calls {
    if addresses.is_empty() {
        let unknown = Frame { function: "[no stack]".into(), file: None, line: None };
        return [Call { address: 0, index: 0, frames: [unknown].into() }].into();
    }
    let telling = crate::grow_stack(|| symbols.telling_frames(addresses));
    let mut calls = Vec::new();
    for &address in addresses {
        let frames = symbols.frames(address);
        calls.extend((0..frames.len()).map(|index| Call {
            address,
            index,
            frames: frames.clone(),
        }));
    }
    if kind == Kind::Cpu {
        // Time inside goro is worth seeing, so only the frames that lead to the closure go.
        let outermost = calls.iter().rposition(|call| Some(call.frame()) == telling.last());
        calls.truncate(outermost.map_or(calls.len(), |index| index + 1));
    } else {
        let mut telling = telling.iter().peekable();
        calls.retain(|call| telling.next_if_eq(&call.frame()).is_some());
    }
    calls.into()
}
