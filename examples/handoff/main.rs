//! Runs the same I/O by blocking calls that hand off their processor, through io_uring, and through
//! epoll, and compares them. Each case runs in a process of its own.
//!
//!     cargo run --release --example handoff -- --json results.json --svg chart.svg

#[path = "../measuring/mod.rs"]
mod measuring;

mod case;
mod chart;
mod measure;
mod options;
mod report;
mod work;

use std::process::{Command, ExitCode};
use std::{env, fs};

use case::Case;
use measure::Figures;
use measuring::{Result, numbers, output_of};
use options::Options;

/// Has this process run the case with that number, and print its figures.
const CASE: &str = "HANDOFF_CASE";

/// A case with its figures, or with the reason why it could not run here.
struct Row {
    case: Case,
    outcome: std::result::Result<Figures, String>,
}

fn main() -> ExitCode {
    measuring::exit_code(run())
}

fn run() -> Result<()> {
    let Some(options) = Options::parse(env::args().skip(1))? else {
        println!("{}", options::USAGE);
        return Ok(());
    };
    let cases = options.cases();
    if let Ok(number) = env::var(CASE) {
        println!("{}", measure::run(cases[number.parse::<usize>()?], &options)?.to_line());
        return Ok(());
    }
    let mut rows = Vec::new();
    for (number, &case) in cases.iter().enumerate() {
        eprintln!("[{:2}/{}] {case}", number + 1, cases.len());
        rows.push(Row { case, outcome: run_child(number).map_err(|error| error.to_string()) });
    }
    println!("\n{}", report::table(&rows));
    if let Some(path) = &options.json {
        fs::write(path, report::json(&rows))?;
    }
    if let Some(path) = &options.svg {
        fs::write(path, chart::svg(&rows))?;
    }
    rows.iter().any(|row| row.outcome.is_ok()).then_some(()).ok_or("no case could run".into())
}

fn run_child(number: usize) -> Result<Figures> {
    let mut command = Command::new(env::current_exe()?);
    command.args(env::args().skip(1)).env(CASE, number.to_string());
    Ok(Figures(numbers(&output_of(&mut command)?)?))
}
