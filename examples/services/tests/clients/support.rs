//! Starting the programs, and running clients against them.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::NamedTempFile;

/// Far beyond what anything here needs. Reaching it is a hang.
const WATCHDOG: Duration = Duration::from_secs(120);

/// A program that listens on a free port of loopback, until this is dropped.
pub struct Service {
    process: Child,
    log: NamedTempFile,
    pub address: String,
}

impl Service {
    pub fn start(binary: &str, arguments: &[&str]) -> Self {
        let log = NamedTempFile::new().unwrap();
        let mut command = Command::new(binary);
        command.args(arguments).args(["--listen", "127.0.0.1:0"]).env("RUST_BACKTRACE", "0");
        let process = command.stdout(Stdio::piped()).stderr(log.reopen().unwrap()).spawn().unwrap();
        let mut service = Self { process, log, address: String::new() };
        let line = read_line(service.process.stdout.as_mut().unwrap());
        service.address = line.strip_prefix("listening on ").expect("it should start").into();
        service
    }

    pub fn port(&self) -> &str {
        self.address.rsplit(':').next().unwrap()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    pub fn terminate(&self) {
        kill(Pid::from_raw(self.process.id() as i32), Signal::SIGTERM).unwrap();
    }

    pub fn exit_status(&mut self) -> ExitStatus {
        let ticks = (0..WATCHDOG.as_millis()).map(|_| std::thread::sleep(Duration::from_millis(1)));
        ticks.filter_map(|()| self.process.try_wait().unwrap()).next().expect("it should exit")
    }

    /// Sends bytes that no client would, and returns all that comes back.
    pub fn answer_to(&self, bytes: &[u8]) -> String {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(WATCHDOG)).unwrap();
        stream.write_all(bytes).unwrap();
        let mut answer = Vec::new();
        stream.read_to_end(&mut answer).unwrap();
        String::from_utf8_lossy(&answer).into_owned()
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
        // Shown if the test has failed.
        eprintln!("--- the log of {}\n{}", self.address, self.log());
    }
}

/// A client, given as words with spaces between them, under the watchdog.
pub fn client(words: &str) -> Command {
    let mut command = Command::new("timeout");
    command.arg(WATCHDOG.as_secs().to_string()).args(words.split_whitespace());
    command.env("no_proxy", "*").stdin(Stdio::null());
    command
}

/// Runs one of the functions in a script beside this file.
pub fn python(script: &str, arguments: &[&str]) -> Command {
    let mut command = client("python3");
    command.arg(format!("{}/tests/clients/{script}", env!("CARGO_MANIFEST_DIR"))).args(arguments);
    command
}

/// What a client prints. It has to succeed.
#[track_caller]
pub fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    assert!(output.status.success(), "{command:?}: {}\n{stdout}\n{stderr}", output.status);
    stdout.into_owned()
}

#[track_caller]
pub fn run(words: &str) -> String {
    output_of(&mut client(words))
}

/// Takes no more than the line from `source`.
pub fn read_line(source: impl Read) -> String {
    BufReader::with_capacity(1, source).lines().next().map(Result::unwrap).unwrap_or_default()
}

pub fn file_of(contents: impl AsRef<[u8]>) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, contents).unwrap();
    file
}

/// Text in which a gap, a repeat or a swap shows.
pub fn numbered_lines(count: usize) -> String {
    (0..count).map(|number| format!("{number:099}\n")).collect()
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}
