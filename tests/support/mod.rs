//! Running a test in a process of its own, under a watchdog.
//!
//! A process has one runtime, so a test that needs its own settings, or that crashes, runs its
//! body in a child: the same test binary, asked for just that test.

#![allow(dead_code, reason = "each test binary uses a part")]

use std::fs::File;
use std::io::{Read, Seek};
use std::process::{self, Command, ExitStatus, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{env, thread};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

/// Far beyond what any test needs, emulated and on a crowded machine. Reaching it is a hang.
const WATCHDOG: Duration = Duration::from_secs(120);
const IN_CHILD: &str = "GORO_TEST_CHILD";
/// Printed by a child whose body has returned, so that one which ran no test cannot pass.
const BODY_RETURNED: &str = "<body returned>";

/// One processor, two, and more than the cores of a small machine.
pub const PROCS: [usize; 3] = [1, 2, 8];

/// Runs `body` once for each of [`PROCS`], each time in a fresh process.
pub fn on_each_procs(body: impl FnOnce()) {
    with_procs(&PROCS, body);
}

/// Runs `body` once for each value of `GOMAXPROCS`, each time in a fresh process.
pub fn with_procs(counts: &[usize], body: impl FnOnce()) {
    let child = Child::running(body);
    for procs in affordable(counts) {
        child.run(&[("GOMAXPROCS", &procs.to_string())]).assert_passed();
    }
}

/// An emulator starts processes slowly, and the architecture has no bearing on the number of
/// processors. So there only the middle count is tried.
pub fn affordable(counts: &[usize]) -> &[usize] {
    let middle = counts.len() / 2;
    counts.get(middle..=middle).filter(|_| is_emulated()).unwrap_or(counts)
}

/// The calling test, ready to be run in other processes.
pub struct Child {
    test: String,
}

impl Child {
    /// In a child, runs `body` and exits. Call it once, from the test's own thread.
    pub fn running(body: impl FnOnce()) -> Self {
        if env::var_os(IN_CHILD).is_some() {
            body();
            println!("{BODY_RETURNED}");
            process::exit(0);
        }
        Self { test: thread::current().name().expect("libtest names its threads").to_owned() }
    }

    /// Runs the body in a fresh process, with these variables and none other of goro's.
    pub fn run(&self, variables: &[(&str, &str)]) -> Outcome {
        self.run_and(variables, wait_or_kill)
    }

    /// The same for a body that takes `duration`. It calls `disturb` on the child every millisecond.
    pub fn run_disturbed(
        &self,
        variables: &[(&str, &str)],
        duration: Duration,
        mut disturb: impl FnMut(Pid),
    ) -> Outcome {
        let deadline = Instant::now() + duration + 2 * WATCHDOG;
        self.run_and(variables, |mut child| {
            // Until it has been waited for, its id is nobody else's.
            while Instant::now() < deadline {
                if let Some(status) = child.try_wait().unwrap() {
                    return Some(status);
                }
                disturb(Pid::from_raw(child.id() as i32));
                thread::sleep(Duration::from_millis(1));
            }
            child.kill().unwrap();
            None
        })
    }

    /// `wait` returns `None` if the child hung.
    fn run_and(
        &self,
        variables: &[(&str, &str)],
        wait: impl FnOnce(process::Child) -> Option<ExitStatus>,
    ) -> Outcome {
        let [stdout, stderr] = [(); 2].map(|()| tempfile::tempfile().unwrap());
        let mut command = own_executable();
        command.args([&self.test, "--exact", "--nocapture", "--include-ignored"]);
        for (name, _) in env::vars_os() {
            if name == "GOMAXPROCS" || name.as_encoded_bytes().starts_with(b"GORO_") {
                command.env_remove(name);
            }
        }
        command.env(IN_CHILD, "1").envs(variables.iter().copied()).stdin(Stdio::null());
        command.stdout(stdout.try_clone().unwrap()).stderr(stderr.try_clone().unwrap());
        let status = wait(command.spawn().unwrap());
        let [stdout, stderr] = [stdout, stderr].map(contents);
        let context = format!("with {variables:?}\n--- stdout\n{stdout}\n--- stderr\n{stderr}");
        let status = status.unwrap_or_else(|| panic!("{} hung {context}", self.test));
        Outcome { status, stdout, stderr, context }
    }
}

pub struct Outcome {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
    /// The variables and all output, for a failed assertion.
    pub context: String,
}

impl Outcome {
    #[track_caller]
    pub fn assert_passed(&self) -> &Self {
        let has_passed = self.status.success() && self.stdout.contains(BODY_RETURNED);
        assert!(has_passed, "the child failed ({}) {}", self.status, self.context);
        self
    }

    #[track_caller]
    pub fn assert_stderr_has(&self, text: &str) -> &Self {
        assert!(self.stderr.contains(text), "{text:?} was not printed {}", self.context);
        self
    }
}

/// The emulator that Cargo runs this binary in, with its arguments.
fn emulator() -> Option<String> {
    let architecture = env::consts::ARCH.to_uppercase();
    env::var(format!("CARGO_TARGET_{architecture}_UNKNOWN_LINUX_GNU_RUNNER")).ok()
}

pub fn is_emulated() -> bool {
    emulator().is_some()
}

fn own_executable() -> Command {
    let emulator = emulator().unwrap_or_default();
    let mut words = emulator.split_whitespace().map(Into::into).chain(env::current_exe());
    let mut command = Command::new(words.next().expect("the test binary has a path"));
    command.args(words);
    command
}

/// `None` if the watchdog had to kill it.
fn wait_or_kill(mut child: process::Child) -> Option<ExitStatus> {
    let pid = Pid::from_raw(child.id() as i32);
    let (exited, has_exited) = mpsc::channel();
    thread::spawn(move || exited.send(child.wait().unwrap()));
    has_exited.recv_timeout(WATCHDOG).inspect_err(|_| _ = kill(pid, Signal::SIGKILL)).ok()
}

fn contents(mut file: File) -> String {
    let mut bytes = Vec::new();
    file.rewind().and_then(|()| file.read_to_end(&mut bytes)).unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}
