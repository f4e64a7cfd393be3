//! Runs the same I/O by blocking calls that hand off their processor, through io_uring, and through
//! epoll, and compares them. Each case runs in a process of its own.
//!
//!     cargo run --release --example handoff -- --json results.json --svg chart.svg

mod case;
mod chart;
mod measure;
mod options;
mod report;
mod work;

use std::error::Error;
use std::process::{Command, ExitCode};
use std::{env, fs};

use case::Case;
use measure::Figures;
use options::Options;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Has this process run the case with that number, and print its figures.
const CASE: &str = "HANDOFF_CASE";

/// A case with its figures, or with the reason why it could not run here.
struct Row {
    case: Case,
    outcome: std::result::Result<Figures, String>,
}

fn main() -> ExitCode {
    run().map_or_else(
        |error| {
            eprintln!("{error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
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
    let output = command.args(env::args().skip(1)).env(CASE, number.to_string()).output()?;
    if !output.status.success() {
        let complaint = String::from_utf8_lossy(&output.stderr);
        return Err(complaint.lines().last().map_or(output.status.to_string(), Into::into).into());
    }
    Figures::from_line(&String::from_utf8(output.stdout)?)
}
