//! Telling from a function's first instructions where its frame pointer is, on x86_64.

use super::WORD;

/// `push rbp; mov rbp, rsp`
const OPENING: [u8; 4] = [0x55, 0x48, 0x89, 0xe5];
/// How far before an address the start of its function is sought.
const REACH: usize = 4096;

/// How far above the stack pointer the frame pointer is, in the function that holds `address`. It is
/// a guess, since bytes may look like an opening, and a function may move its stack pointer later.
pub fn frame_size(address: usize, read: &mut dyn FnMut(usize) -> Option<usize>) -> Option<usize> {
    if !cfg!(target_arch = "x86_64") {
        return None;
    }
    let mut code = |at: usize| {
        let (low, high) = (read(at / WORD * WORD)?, read(at / WORD * WORD + WORD)?);
        let both = (high as u128) << usize::BITS | low as u128;
        Some(((both >> (at % WORD * 8)) as u64).to_le_bytes())
    };
    let mut candidates = (address.checked_sub(REACH)?..address).rev();
    let start = candidates.find(|&at| code(at).is_some_and(|code| code.starts_with(&OPENING)))?;
    let (mut at, mut size) = (start + OPENING.len(), 0);
    loop {
        let (length, pushed) = match code(at)? {
            // `push` of a register.
            [0x50..=0x57, ..] => (1, WORD),
            [0x41, 0x50..=0x57, ..] => (2, WORD),
            // `mov` between registers, which GCC puts in between.
            [0x89, 0xc0..=0xff, ..] => (2, 0),
            [0x40..=0x4f, 0x89, 0xc0..=0xff, ..] => (3, 0),
            // `sub rsp`, which comes last.
            [0x48, 0x83, 0xec, bytes, ..] => return Some(size + usize::from(bytes)),
            [0x48, 0x81, 0xec, a, b, c, d, _] => {
                return Some(size + u32::from_le_bytes([a, b, c, d]) as usize);
            }
            _ => return Some(size),
        };
        (at, size) = (at + length, size + pushed);
    }
}
