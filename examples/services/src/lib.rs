//! What the four programs share: their command line.

use std::fmt::Display;
use std::str::FromStr;
use std::{env, io, process};

use goro::context::Context;
use goro::net::TcpListener;
use goro::signal::{self, Signal};

/// The arguments that have not been taken yet. A bad one ends the program with its usage.
pub struct Arguments {
    usage: &'static str,
    rest: Vec<String>,
}

impl Arguments {
    pub fn new(usage: &'static str) -> Self {
        let rest = env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
        let rest: Vec<String> = rest.collect();
        if rest.iter().any(|word| word == "--help" || word == "-h") {
            println!("usage: {usage}");
            process::exit(0);
        }
        Self { usage, rest }
    }

    /// Takes `--name VALUE`, which is required unless there is a default.
    pub fn take<T: FromStr<Err: Display>>(&mut self, name: &str, default: Option<&str>) -> T {
        let at = self.rest.iter().position(|word| word == name);
        let value = match at {
            Some(at) => self.rest.drain(at..self.rest.len().min(at + 2)).nth(1),
            None => default.map(String::from),
        };
        let value = value.unwrap_or_else(|| self.refuse(format!("{name} needs a value")));
        value.trim().parse().unwrap_or_else(|error| self.refuse(format!("{name} {value}: {error}")))
    }

    /// Listens on `--listen`, the last argument to be taken, and prints the address.
    pub fn listen(mut self, default: &str) -> TcpListener {
        let address: String = self.take("--listen", Some(default));
        if let Some(unknown) = self.rest.first() {
            self.refuse(format!("unexpected argument {unknown}"));
        }
        let bound = TcpListener::bind(&address).and_then(|it| Ok((it.local_addr()?, it)));
        let (address, listener) =
            bound.unwrap_or_else(|error| self.refuse(format!("--listen {address}: {error}")));
        println!("listening on {address}");
        listener
    }

    pub fn refuse(&self, reason: impl Display) -> ! {
        eprintln!("error: {reason}\nusage: {}", self.usage);
        process::exit(2)
    }
}

/// A context that SIGTERM or Ctrl-C ends. A second one ends the program.
pub fn until_terminated() -> io::Result<Context> {
    signal::notify_context(&Context::background(), &[Signal::SIGTERM, Signal::SIGINT])
}
