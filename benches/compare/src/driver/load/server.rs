//! A runtime's binary, serving on loopback until it is dropped.

use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::time::ClockId;
use nix::unistd::Pid;

const THIS_THREAD: Pid = Pid::from_raw(0);

pub struct Server {
    process: Process,
    pub address: SocketAddr,
}

struct Process(Child);

impl Server {
    /// Leaves the calling thread on the client's core.
    pub fn start(binary: &Path, name: &str, buffer: usize, procs: usize) -> Result<Self> {
        let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
        setrlimit(Resource::RLIMIT_NOFILE, most, most)?;
        let allowed = sched_getaffinity(THIS_THREAD)?;
        let cores: Vec<usize> =
            (0..CpuSet::count()).filter(|&core| allowed.is_set(core) == Ok(true)).collect();
        keep_to(&cores[..procs.min(cores.len())])?;
        let mut command = Command::new(binary);
        command.args([name, &buffer.to_string()]);
        command.env("GOMAXPROCS", procs.to_string());
        let mut process = Process(command.stdout(Stdio::piped()).spawn()?);
        keep_to(&cores[cores.len() - 1..])?;

        let mut line = String::new();
        BufReader::new(process.0.stdout.take().expect("it is piped")).read_line(&mut line)?;
        let address = line.trim().parse().context("the server did not start")?;
        Ok(Self { process, address })
    }

    /// Also returns the CPU time that the server used meanwhile.
    pub fn time<T>(&self, load: impl FnOnce() -> Result<T>) -> Result<(T, Duration)> {
        let clock = ClockId::pid_cpu_clock_id(Pid::from_raw(self.process.0.id() as i32))?;
        let before = clock.now()?;
        let result = load()?;
        Ok((result, (clock.now()? - before).into()))
    }

    pub fn resident_bytes(&self) -> u64 {
        compare::million::resident_bytes_of(self.process.0.id())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

fn keep_to(cores: &[usize]) -> Result<()> {
    let mut set = CpuSet::new();
    cores.iter().try_for_each(|&core| set.set(core))?;
    Ok(sched_setaffinity(THIS_THREAD, &set)?)
}
