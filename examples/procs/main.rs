//! How many processors should there be? Sweeps `GOMAXPROCS` over several loads, on goro and, if `go`
//! is on the `PATH`, on Go. Each run has a process of its own. `docs/tuning.md` discusses the results.
//!
//!     cargo run --release --example procs

#[path = "../measuring/mod.rs"]
mod measuring;

mod case;
mod cipher;
mod loads;
mod options;
mod proxy;
mod report;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs};

use case::{Case, Procs, Run, Runtime};
use measuring::{Result, numbers, output_of};
use options::Options;

/// Has a process run `LOAD CORES WARM_UP_MILLIS MILLIS`, and print its throughput and processors.
const ORDER: &str = "PROCS_ORDER";

fn main() -> ExitCode {
    measuring::exit_code(env::var(ORDER).map_or_else(|_| sweep(), |order| loads::run(&order)))
}

fn sweep() -> Result<()> {
    let Some(options) = Options::parse(env::args().skip(1))? else {
        println!("{}", options::USAGE);
        return Ok(());
    };
    if cfg!(debug_assertions) {
        eprintln!("This is a debug build, so its figures mean little. Use --release.");
    }
    let mut programs = vec![(Runtime::Goro, env::current_exe()?)];
    if options.wants_go {
        match build_go() {
            Ok(program) => programs.push((Runtime::Go, program)),
            Err(error) => println!("Leaving Go out, because `go build` failed: {error}"),
        }
    }
    // Children inherit both. goro's threads have that slack anyway, and Go's would sleep 50 µs more.
    measuring::allow_many_files()?;
    nix::sys::prctl::set_timerslack(1_000)?;

    let (mut log, mut runs) = options.log.as_deref().map(open_log).transpose()?.unzip();
    let runs = runs.get_or_insert_default();
    let mut cases = options.cases(&programs);
    for round in 1..=options.rounds {
        eprintln!("round {round} of {}: {} runs", options.rounds, cases.len());
        for &(case, program) in &cases {
            let run = run(case, program, &options).map_err(|error| format!("{case}: {error}"))?;
            log.iter_mut().try_for_each(|log| writeln!(log, "{run}"))?;
            runs.push(run);
        }
        // So that a machine which is slowing down favours no case.
        cases.reverse();
    }

    let sweeps = report::sweeps(runs, options.cores);
    println!("\n{}", report::text(&sweeps));
    let path = &options.svg;
    fs::write(path, report::chart(&sweeps)).map_err(|error| format!("{path:?}: {error}"))?;
    println!("\nThe chart is in {}", path.display());
    Ok(())
}

fn run(case: Case, program: &Path, options: &Options) -> Result<Run> {
    let (cores, millis) = (options.cores, options.millis.get());
    // `auto` needs a few of its windows to settle.
    let warm_up = if case.procs == Procs::Auto { millis } else { millis / 4 };
    let mut command = Command::new(program);
    command.env(ORDER, format!("{} {cores} {warm_up} {millis}", case.load));
    let output = output_of(command.env("GOMAXPROCS", case.procs.to_string()))?;
    let [throughput, final_procs] = numbers(&output)?;
    Ok(Run { case, throughput, final_procs })
}

fn build_go() -> Result<PathBuf> {
    let program = env::current_exe()?.with_file_name("procs-go");
    let source = program.with_extension("go");
    fs::write(&source, include_str!("loads.go"))?;
    output_of(Command::new("go").args(["build", "-o"]).args([&program, &source]))?;
    Ok(program)
}

/// Also returns the runs that it holds already.
fn open_log(path: &Path) -> Result<(fs::File, Vec<Run>)> {
    let open = || -> Result<_> {
        let file = fs::File::options().create(true).append(true).open(path)?;
        Ok((file, fs::read_to_string(path)?.lines().map(str::parse).collect::<Result<_>>()?))
    };
    Ok(open().map_err(|error| format!("{path:?}: {error}"))?)
}
