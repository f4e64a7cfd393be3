//! Preemption where a seccomp filter refuses `membarrier`.

use goro::go;
use nix::libc::{self, sock_filter, sock_fprog};
use nix::sys::prctl;

use crate::load::{Hogs, SHORT_SLICE, start_with_slice, stress};
use crate::support::{Child, is_emulated, with_procs};

/// Makes the call fail with `EPERM` on every thread of this process.
fn refuse_membarrier() {
    let instruction = |code: u32, k, jf| sock_filter { code: code as u16, jt: 0, jf, k };
    let mut filter = [
        // The call's number is the first word.
        instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        instruction(libc::BPF_JMP | libc::BPF_JEQ, libc::SYS_membarrier as u32, 1),
        instruction(libc::BPF_RET, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32, 0),
        instruction(libc::BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
    ];
    let program = sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    prctl::set_no_new_privs().unwrap();
    let (mode, flags) = (libc::SECCOMP_SET_MODE_FILTER, libc::SECCOMP_FILTER_FLAG_TSYNC);
    // SAFETY: the kernel only reads the program, which outlives the call.
    assert_eq!(unsafe { libc::syscall(libc::SYS_seccomp, mode, flags, &raw const program) }, 0);
}

fn has_seccomp() -> bool {
    if is_emulated() {
        println!("skipped: qemu-user does not let its guest install a seccomp filter");
    }
    !is_emulated()
}

#[test]
fn processors_change_hands_without_membarrier() {
    if !has_seccomp() {
        return;
    }
    with_procs(&[1, 2], || {
        refuse_membarrier();
        let (sender, receiver) = goro::chan::unbounded();
        stress(move |hog, step| match hog % 4 {
            0 => {}
            1 => std::thread::sleep(SHORT_SLICE),
            2 => assert_eq!(go!(move || step).join().unwrap(), step),
            _ => {
                sender.send(step).unwrap();
                assert_eq!(receiver.try_recv(), Ok(step));
            }
        });
    });
}

#[test]
fn losing_membarrier_after_the_start_ends_the_process_with_advice() {
    if !has_seccomp() {
        return;
    }
    let child = Child::running(|| {
        start_with_slice(SHORT_SLICE);
        refuse_membarrier();
        Hogs::spinning(2).await_rounds(10);
    });
    let outcome = child.run(&[("GOMAXPROCS", "1")]);
    assert!(!outcome.assert_stderr_has("allow it in the seccomp filter").status.success());
}
