//! The command line.

use std::collections::BTreeSet;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::{env, thread};

use crate::case::{Case, Load, Procs, Runtime};
use crate::measuring::{Result, value, values};

pub const USAGE: &str = "\
Usage: procs [LOAD]... [OPTION]...

Loads: cpu, io, mix, blocking. The default is all of them.

  --multiples X,X,..  Processors per core (0.5,1,2,4). 1 is always run, and on goro so is `auto`
  --millis N          How long each run is timed, after warming up (300)
  --rounds N          How often each case is run (5)
  --no-go             Leave Go out
  --svg PATH          Where the chart goes (procs.svg, beside this program)
  --log PATH          Add every run to this file, and report on all that it holds";

/// goro's limit.
const MAX_PROCS: usize = 1024;

pub struct Options {
    loads: BTreeSet<Load>,
    multiples: Vec<f64>,
    pub cores: usize,
    pub millis: NonZeroU32,
    pub rounds: u32,
    pub wants_go: bool,
    pub svg: PathBuf,
    pub log: Option<PathBuf>,
}

impl Options {
    /// `None` asks for help.
    pub fn parse(mut words: impl Iterator<Item = String>) -> Result<Option<Self>> {
        let mut options = Self {
            loads: BTreeSet::new(),
            multiples: vec![0.5, 1.0, 2.0, 4.0],
            cores: thread::available_parallelism()?.get(),
            millis: 300.try_into()?,
            rounds: 5,
            wants_go: true,
            svg: env::current_exe()?.with_file_name("procs.svg"),
            log: None,
        };
        while let Some(word) = words.next() {
            match word.as_str() {
                "-h" | "--help" => return Ok(None),
                "--multiples" => options.multiples = values(&word, words.next())?,
                "--millis" => options.millis = value(&word, words.next())?,
                "--rounds" => options.rounds = value(&word, words.next())?,
                "--no-go" => options.wants_go = false,
                "--svg" => options.svg = value(&word, words.next())?,
                "--log" => options.log = Some(value(&word, words.next())?),
                name => {
                    let load = Load::named(name).ok_or(format!("what is {name:?}?\n\n{USAGE}"))?;
                    options.loads.insert(load);
                }
            }
        }
        if !options.multiples.iter().all(|multiple| multiple.is_finite() && *multiple > 0.0) {
            return Err("--multiples takes numbers above 0".into());
        }
        if options.rounds == 0 && options.log.is_none() {
            return Err("--rounds 0 has nothing to report without --log".into());
        }
        if options.loads.is_empty() {
            options.loads = Load::ALL.into();
        }
        Ok(Some(options))
    }

    /// Each with the program that runs it. The runtimes take turns.
    pub fn cases<'a>(&self, programs: &'a [(Runtime, PathBuf)]) -> Vec<(Case, &'a Path)> {
        let count = |multiple| ((multiple * self.cores as f64) as usize).clamp(1, MAX_PROCS);
        let fixed = self.multiples.iter().chain(&[1.0]).map(count).map(Procs::Fixed);
        let settings: BTreeSet<_> = fixed.chain([Procs::Auto]).collect();
        let mut cases = Vec::new();
        for &load in &self.loads {
            for &procs in &settings {
                for &(runtime, ref program) in programs {
                    if (runtime, procs) != (Runtime::Go, Procs::Auto) {
                        cases.push((Case { load, runtime, procs }, program.as_path()));
                    }
                }
            }
        }
        cases
    }
}
