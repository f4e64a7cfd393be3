//! What the examples that measure have in common: each runs its cases in processes of their own,
//! and draws the results.

pub mod chart;

use std::error::Error;
use std::fmt::Display;
use std::process::{Command, ExitCode};
use std::str::FromStr;

use nix::sys::resource::{Resource, getrlimit, setrlimit};

pub type Result<T> = std::result::Result<T, Box<dyn Error>>;

pub fn exit_code(outcome: Result<()>) -> ExitCode {
    outcome
        .inspect_err(|error| eprintln!("{error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

/// Parses the word that follows `option` on the command line.
pub fn value<T: FromStr<Err: Display>>(option: &str, word: Option<String>) -> Result<T> {
    let word = word.ok_or(format!("{option} needs a value"))?;
    Ok(word.trim().parse().map_err(|error| format!("{option} cannot take {word:?}: {error}"))?)
}

/// The same for a list with commas.
pub fn values<T: FromStr<Err: Display>>(option: &str, word: Option<String>) -> Result<Vec<T>> {
    let list: String = value(option, word)?;
    list.split(',').map(|item| value(option, Some(item.into()))).collect()
}

/// Runs a command and returns what it prints. If it fails, the error is its last complaint.
pub fn output_of(command: &mut Command) -> Result<String> {
    let output = command.output()?;
    if !output.status.success() {
        let complaint = String::from_utf8_lossy(&output.stderr);
        return Err(complaint.lines().last().map_or(output.status.to_string(), Into::into).into());
    }
    Ok(String::from_utf8(output.stdout)?)
}

/// Reads a line of exactly `N` numbers.
pub fn numbers<const N: usize>(line: &str) -> Result<[f64; N]> {
    let numbers: Vec<f64> = line.split_whitespace().flat_map(str::parse).collect();
    Ok(numbers.try_into().map_err(|_| format!("unexpected output {line:?}"))?)
}

pub fn allow_many_files() -> Result<()> {
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    Ok(setrlimit(Resource::RLIMIT_NOFILE, most, most)?)
}
