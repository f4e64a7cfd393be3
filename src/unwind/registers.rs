//! Where a walk begins.

use std::arch::asm;
use std::ffi::c_void;

use framehop::{FrameAddress, UnwindRegsNative};
use nix::libc::ucontext_t;

use crate::switch;

/// The registers that unwind tables start from.
#[derive(Clone, Copy, Debug, Default)]
pub struct Registers {
    /// Within the instruction that is being executed.
    program_counter: usize,
    stack_pointer: usize,
    frame_pointer: usize,
    /// aarch64's return address, which a leaf function never saves. 0 if it is not known.
    #[cfg_attr(target_arch = "x86_64", expect(dead_code))]
    link: usize,
}

impl Registers {
    /// Those of the calling function, good until it returns.
    #[inline(always)]
    pub fn here() -> Self {
        let (program_counter, stack_pointer, frame_pointer);
        // SAFETY: it only copies registers. The frame pointer comes first, as an output may be it.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            asm!(
                "mov {}, rbp", "mov {}, rsp", "lea {}, [rip - 1]",
                out(reg) frame_pointer, out(reg) stack_pointer, out(reg) program_counter,
                options(nomem, preserves_flags),
            );
            #[cfg(target_arch = "aarch64")]
            asm!(
                "mov {}, x29", "mov {}, sp", "adr {}, .",
                out(reg) frame_pointer, out(reg) stack_pointer, out(reg) program_counter,
                // Which makes the function save its return address first.
                out("x30") _,
                options(nomem, preserves_flags),
            );
        }
        Self { program_counter, stack_pointer, frame_pointer, link: 0 }
    }

    /// Those of the code that a signal has interrupted.
    ///
    /// # Safety
    ///
    /// `context` must be the third argument of a signal handler that is still running.
    pub unsafe fn interrupted(context: *const c_void) -> Self {
        // SAFETY: that argument is a `ucontext_t`.
        let saved = unsafe { &(*context.cast::<ucontext_t>()).uc_mcontext };
        #[cfg(target_arch = "x86_64")]
        let [program_counter, stack_pointer, frame_pointer, link] = {
            use nix::libc::{REG_RBP, REG_RIP, REG_RSP};
            let get = |register| saved.gregs[register as usize] as usize;
            [get(REG_RIP), get(REG_RSP), get(REG_RBP), 0]
        };
        #[cfg(target_arch = "aarch64")]
        let [program_counter, stack_pointer, frame_pointer, link] =
            [saved.pc, saved.sp, saved.regs[29], saved.regs[30]].map(|value| value as usize);
        Self { program_counter, stack_pointer, frame_pointer, link }
    }

    /// Those of a suspended fiber, whose frames begin at `lowest`.
    pub fn suspended(lowest: usize, read: &mut dyn FnMut(usize) -> Option<usize>) -> Option<Self> {
        Some(Self {
            // It is to go on after the switch, which may be where another line begins.
            program_counter: read(lowest + switch::SAVED.program_counter)?.wrapping_sub(1),
            stack_pointer: lowest + switch::SAVED.size,
            frame_pointer: read(lowest + switch::SAVED.frame_pointer)?,
            link: 0,
        })
    }

    /// For those of [`here`](Self::here), to keep in atomics.
    #[inline]
    pub fn words(self) -> [usize; 3] {
        [self.program_counter, self.stack_pointer, self.frame_pointer]
    }

    pub fn from_words([program_counter, stack_pointer, frame_pointer]: [usize; 3]) -> Self {
        Self { program_counter, stack_pointer, frame_pointer, link: 0 }
    }

    pub(super) fn in_system_call(after: usize, stack_pointer: usize, frame_pointer: usize) -> Self {
        // A caller that no table covers, so that the walk goes on from the frame record.
        let link = if frame_pointer == 0 { 0 } else { UNKNOWN_CALLER };
        Self { program_counter: after.wrapping_sub(1), stack_pointer, frame_pointer, link }
    }

    pub(super) fn unpack(self) -> (FrameAddress, UnwindRegsNative) {
        let (stack_pointer, frame_pointer) = (self.stack_pointer as u64, self.frame_pointer as u64);
        #[cfg(target_arch = "x86_64")]
        let state =
            UnwindRegsNative::new(self.program_counter as u64, stack_pointer, frame_pointer);
        #[cfg(target_arch = "aarch64")]
        let state = UnwindRegsNative::new_with_ptr_auth_mask(
            // Addresses have 48 bits, and the rest may hold a signature.
            framehop::aarch64::PtrAuthMask::from_max_known_address((1 << 48) - 1),
            self.link as u64,
            stack_pointer,
            frame_pointer,
        );
        (FrameAddress::InstructionPointer(self.program_counter as u64), state)
    }
}

/// Stands for a return address that was only in a register.
const UNKNOWN_CALLER: usize = 1;
