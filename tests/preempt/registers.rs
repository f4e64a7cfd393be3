//! The signal leaves vector registers, flags and the red zone as they were.
//!
//! Two goroutines share one processor. Each loads a pattern, passes the turn to the other, and
//! spins in the same assembly block until it comes back, which takes a preemption.

use std::arch::asm;
use std::array;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use crate::load::{SHORT_SLICE, join_all, spawn_many, spin_until, start_with_slice};
use crate::support::with_procs;

const TURNS: u64 = 400;
static TURN: AtomicU64 = AtomicU64::new(0);

/// Room for 32 registers of 64 bytes.
type Vectors = [u8; 2048];

fn pattern<const LENGTH: usize>(turn: u64) -> [u8; LENGTH] {
    array::from_fn(|index| (index as u64 * 7 + index as u64 / 256 + turn * 13) as u8)
}

/// `hold` must store `turn + 1` in `TURN`, and return once that is `turn + 2`.
fn take_turns(hold: fn(u64)) {
    start_with_slice(SHORT_SLICE);
    join_all(spawn_many(2, move |player| {
        spin_until(|| TURN.load(SeqCst) == player as u64);
        (player as u64..TURNS).step_by(2).for_each(hold);
        TURN.fetch_add(1, SeqCst);
    }));
    assert_eq!(TURN.load(SeqCst), TURNS + 2);
}

#[cfg(target_arch = "x86_64")]
#[test]
fn vectors_flags_and_the_red_zone_survive() {
    /// Carry, parity, adjust, zero, sign, direction and overflow.
    const FLAGS: u64 = 0b1100_1101_0101;

    macro_rules! holder {
        ($move:literal, $register:literal, $width:literal, $count:literal, $numbers:literal) => {
            |turn| {
                let (vectors, red_zone): (Vectors, [u8; 128]) = (pattern(turn), pattern(turn + 5));
                let (mut vectors_after, mut red_zone_after) = ([0u8; 2048], [0u8; 128]);
                let flags = turn.wrapping_mul(0x9e37_79b9) & FLAGS;
                let flags_after: u64;
                // SAFETY: the CPU has these registers, which the C ABI lets us clobber. The accesses
                // stay within the arrays and the red zone, and the direction flag ends up clear.
                unsafe {
                    asm!(
                        concat!(".irp n,", $numbers),
                        concat!($move, " ", $register, r"\n, [{vectors} + \n * ", $width, "]"),
                        ".endr",
                        "push rax",
                        "popfq",
                        ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15",
                        r"mov rcx, [{red_zone} + \n * 8]",
                        r"mov [rsp + \n * 8 - 128], rcx",
                        ".endr",
                        "mov [{turn}], {passed}",
                        // Nothing in this loop changes a flag.
                        "2: mov rcx, [{turn}]",
                        "lea rcx, [rcx + {minus_awaited}]",
                        "jrcxz 3f",
                        "jmp 2b",
                        "3:",
                        ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15",
                        r"mov rcx, [rsp + \n * 8 - 128]",
                        r"mov [{red_zone_after} + \n * 8], rcx",
                        ".endr",
                        "pushfq",
                        "pop rax",
                        "cld",
                        concat!(".irp n,", $numbers),
                        concat!($move, r" [{vectors_after} + \n * ", $width, "], ", $register, r"\n"),
                        ".endr",
                        vectors = in(reg) &vectors,
                        vectors_after = in(reg) &mut vectors_after,
                        red_zone = in(reg) &red_zone,
                        red_zone_after = in(reg) &mut red_zone_after,
                        turn = in(reg) TURN.as_ptr(),
                        passed = in(reg) turn + 1,
                        minus_awaited = in(reg) (turn + 2).wrapping_neg(),
                        inout("rax") flags => flags_after,
                        out("rcx") _,
                        clobber_abi("C"),
                    );
                }
                assert_eq!(vectors_after[..$width * $count], vectors[..$width * $count]);
                assert_eq!((flags_after & FLAGS, red_zone_after), (flags, red_zone));
            }
        };
    }

    with_procs(&[1], || {
        take_turns(if is_x86_feature_detected!("avx512f") {
            holder!(
                "vmovups",
                "zmm",
                64,
                32,
                "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31"
            )
        } else if is_x86_feature_detected!("avx") {
            holder!("vmovups", "ymm", 32, 16, "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15")
        } else {
            holder!("movups", "xmm", 16, 16, "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15")
        });
    });
}

/// Linux on aarch64 has no red zone.
#[cfg(target_arch = "aarch64")]
#[test]
fn vectors_and_flags_survive() {
    fn hold(turn: u64) {
        let (vectors, mut vectors_after): (Vectors, Vectors) = (pattern(turn), [0; 2048]);
        let flags = (turn % 16) << 28;
        let flags_after: u64;
        // SAFETY: the vector registers are declared clobbered, and the accesses stay in the arrays.
        unsafe {
            asm!(
                ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31",
                r"ldr q\n, [{vectors}, \n * 16]",
                ".endr",
                "msr nzcv, x0",
                "stlr {passed}, [{turn}]",
                // Nothing in this loop changes a flag.
                "2: ldar x0, [{turn}]",
                "sub x0, x0, {awaited}",
                "cbnz x0, 2b",
                "mrs x0, nzcv",
                ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31",
                r"str q\n, [{vectors_after}, \n * 16]",
                ".endr",
                vectors = in(reg) &vectors,
                vectors_after = in(reg) &mut vectors_after,
                turn = in(reg) TURN.as_ptr(),
                passed = in(reg) turn + 1,
                awaited = in(reg) turn + 2,
                inout("x0") flags => flags_after,
                clobber_abi("C"),
            );
        }
        assert_eq!((flags_after, &vectors_after[..32 * 16]), (flags, &vectors[..32 * 16]));
    }
    with_procs(&[1], || take_turns(hold));
}
