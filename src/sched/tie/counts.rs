//! Finding the thread-local words that count shared borrows of a `RefCell`.
//!
//! Optimised x86 code reaches the program's own thread-locals as `fs:[offset]`, so a borrower keeps
//! no address, and only the count tells of it. But a count of 1 looks like the state of a lazy
//! thread-local, which must tie nobody. The difference is that a count is decremented, so this
//! module searches the program for instructions that decrement 64 bits relative to `fs`.
//!
//! It matches bytes and does not know where instructions begin. A wrong match is a false alarm.

use std::sync::OnceLock;

use crate::sys::tls;

const FS_PREFIX: u8 = 0x64;
/// How far before its use the offset of another crate's thread-local is looked for.
const OFFSET_REACH: usize = 16 << 10;
/// How far apart the instructions that make up one decrement may be.
const NEARBY: usize = 16;

/// Their offsets from the thread pointer, sorted. The first call reads all of the program's code.
pub fn offsets() -> &'static [i32] {
    static OFFSETS: OnceLock<Vec<i32>> = OnceLock::new();
    OFFSETS.get_or_init(|| {
        let code = if cfg!(target_arch = "x86_64") { tls::program_code() } else { Vec::new() };
        let mut offsets: Vec<_> = code.into_iter().flat_map(decremented_in).collect();
        offsets.sort_unstable();
        offsets.dedup();
        offsets
    })
}

fn decremented_in(code: &[u8]) -> impl Iterator<Item = i32> {
    tls::positions(FS_PREFIX, code).filter_map(|at| decremented_by(&code[..at], &code[at + 1..]))
}

/// The offset that `instruction`, which follows `before` and the prefix, decrements.
fn decremented_by(before: &[u8], instruction: &[u8]) -> Option<i32> {
    // A 64-bit operation with no index register. The prefix holds the registers' high bits.
    let &[rex @ (0x48 | 0x49 | 0x4c | 0x4d), opcode, mod_rm, ref rest @ ..] = instruction else {
        return None;
    };
    let register = (rex & 4) << 1 | mod_rm >> 3 & 7;
    let (base, displacement, after) = memory_operand(rex, mod_rm, rest)?;
    let is_decrement = match (opcode, register) {
        // dec [word]
        (0xff, 1) => true,
        // add [word], -1
        (0x83, 0) => after.first() == Some(&0xff),
        // mov register, -1; add [word], register
        (0x01, _) => constants(register, before, NEARBY).next() == Some(-1),
        // mov register, [word]; dec register
        (0x8b, _) => {
            let decrement = [0x48 | register >> 3, 0xff, 0xc8 | register & 7];
            after.windows(3).take(NEARBY).any(|bytes| bytes == decrement)
        }
        _ => false,
    };
    match base {
        _ if !is_decrement => None,
        None => Some(displacement),
        // Thread-locals lie below the thread pointer.
        Some(base) => constants(base, before, OFFSET_REACH)
            .find(|&offset| offset < -1)?
            .checked_add(displacement),
    }
}

/// Returns the base register if there is one, the displacement, and the code that follows.
fn memory_operand(rex: u8, mod_rm: u8, rest: &[u8]) -> Option<(Option<u8>, i32, &[u8])> {
    let (mode, low_bits) = (mod_rm >> 6, mod_rm & 7);
    let base = Some((rex & 1) << 3 | low_bits);
    let (base, width, rest) = match (mode, low_bits, rest) {
        (0, 4, [0x25, rest @ ..]) => (None, 2, rest),
        (_, 4, [0x24, rest @ ..]) => (base, mode, rest),
        (_, 4, _) | (0, 5, _) => return None,
        _ => (base, mode, rest),
    };
    match (width, rest) {
        (0, _) => Some((base, 0, rest)),
        (1, [byte, rest @ ..]) => Some((base, byte.cast_signed().into(), rest)),
        (2, &[a, b, c, d, ref rest @ ..]) => Some((base, i32::from_le_bytes([a, b, c, d]), rest)),
        _ => None,
    }
}

/// What the last `reach` bytes of `code` move into `register`, the latest first.
fn constants(register: u8, code: &[u8], reach: usize) -> impl Iterator<Item = i32> {
    let mov = [0x48 | register >> 3, 0xc7, 0xc0 | register & 7];
    let instructions = code.windows(7).rev().take(reach);
    instructions
        .filter_map(move |bytes| bytes.strip_prefix(&mov)?.try_into().ok())
        .map(i32::from_le_bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(hex: &str) -> Vec<i32> {
        let bytes = hex.split_whitespace().map(|byte| u8::from_str_radix(byte, 16).unwrap());
        decremented_in(&bytes.collect::<Vec<_>>()).collect()
    }

    #[test]
    fn each_way_in_which_rustc_releases_a_shared_borrow_is_found() {
        for (assembly, hex) in [
            ("dec fs:[-104]", "64 48 ff 0c 25 98 ff ff ff"),
            ("add fs:[-104], -1", "64 48 83 04 25 98 ff ff ff ff"),
            ("mov rcx, -1; add fs:[-104], rcx", "48 c7 c1 ff ff ff ff 64 48 01 0c 25 98 ff ff ff"),
            ("mov rax, fs:[-104]; dec rax", "64 48 8b 04 25 98 ff ff ff 48 ff c8"),
            ("mov r14, -104; call rdi; dec fs:[r14]", "49 c7 c6 98 ff ff ff ff d7 64 49 ff 0e"),
            ("mov r12, -112; dec fs:[r12 + 8]", "49 c7 c4 90 ff ff ff 64 49 ff 4c 24 08"),
        ] {
            assert_eq!(found(hex), [-104], "{assembly}");
        }
    }

    #[test]
    fn other_uses_of_thread_locals_are_not() {
        for (assembly, hex) in [
            ("inc fs:[-104]", "64 48 ff 04 25 98 ff ff ff"),
            ("add fs:[-104], 1", "64 48 83 04 25 98 ff ff ff 01"),
            ("mov ecx, 1; add fs:[-104], rcx", "b9 01 00 00 00 64 48 01 0c 25 98 ff ff ff"),
            ("mov rax, fs:[-104]; inc rax", "64 48 8b 04 25 98 ff ff ff 48 ff c0"),
            ("cmp byte fs:[-104], 1", "64 80 3c 25 98 ff ff ff 01"),
            ("cut short", "64 48 ff 0c 25 98"),
        ] {
            assert_eq!(found(hex), [], "{assembly}");
        }
    }
}
