//! The command line.

use std::env;
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use crate::case::{Case, Workload};
use crate::measuring::{Result, value, values};

pub const USAGE: &str = "\
Usage: handoff [WORKLOAD]... [OPTION]...

Workloads: cached, direct, fsync, pipe, socket. The default is all of them.

  --goroutines N,N,..  How many run at once (1,16,256,10000). Pairs round up to an even number
  --millis N           How long each case runs (600)
  --dir PATH           Where the files go (beside this program)
  --json PATH          Also write the results as JSON
  --svg PATH           Also draw a chart of the throughput";

pub struct Options {
    workloads: Vec<Workload>,
    goroutines: Vec<NonZeroUsize>,
    pub duration: Duration,
    pub directory: PathBuf,
    pub json: Option<PathBuf>,
    pub svg: Option<PathBuf>,
}

impl Options {
    /// `None` asks for help.
    pub fn parse(mut words: impl Iterator<Item = String>) -> Result<Option<Self>> {
        let mut options = Self {
            workloads: Vec::new(),
            goroutines: [1, 16, 256, 10_000].into_iter().flat_map(NonZeroUsize::new).collect(),
            duration: Duration::from_millis(600),
            // The usual place for temporary files is often not a disk.
            directory: env::current_exe()?.with_file_name(""),
            json: None,
            svg: None,
        };
        while let Some(word) = words.next() {
            match word.as_str() {
                "-h" | "--help" => return Ok(None),
                "--goroutines" => options.goroutines = values(&word, words.next())?,
                "--millis" => {
                    let millis: NonZeroU32 = value(&word, words.next())?;
                    options.duration = Duration::from_millis(millis.get().into());
                }
                "--dir" => options.directory = value(&word, words.next())?,
                "--json" => options.json = Some(value(&word, words.next())?),
                "--svg" => options.svg = Some(value(&word, words.next())?),
                name => {
                    let workload = Workload::ALL.into_iter().find(|known| known.name() == name);
                    options
                        .workloads
                        .push(workload.ok_or(format!("what is {name:?}?\n\n{USAGE}"))?);
                }
            }
        }
        Ok(Some(options))
    }

    pub fn cases(&self) -> Vec<Case> {
        let is_chosen =
            |workload: &_| self.workloads.is_empty() || self.workloads.contains(workload);
        let mut cases = Vec::new();
        for workload in Workload::ALL.into_iter().filter(is_chosen) {
            for count in &self.goroutines {
                let goroutines =
                    count.get().next_multiple_of(1 + usize::from(workload.is_paired()));
                cases.extend(workload.ways().map(|way| Case { workload, goroutines, way }));
            }
        }
        cases
    }
}
