//! Refreshes one table of a Markdown page.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

const END: &str = "<!-- end -->";

/// A page, less the part that is to be replaced.
pub struct Page<'a> {
    path: &'a Path,
    before: String,
    after: String,
}

impl<'a> Page<'a> {
    pub fn open(path: &'a Path, workloads: &[String]) -> Result<Self> {
        let text = fs::read_to_string(path).with_context(|| path.display().to_string())?;
        let names: String = workloads.iter().map(|name| format!("{name} ")).collect();
        let start = format!("<!-- cargo compare {names}-->");
        let (before, after) = text
            .split_once(&start)
            .and_then(|(before, rest)| Some((before, rest.split_once(END)?.1)))
            .with_context(|| format!("{} has no `{start}` followed by `{END}`", path.display()))?;
        Ok(Self { path, before: format!("{before}{start}"), after: format!("{END}{after}") })
    }

    pub fn write(&self, output: &str) -> Result<()> {
        let text = format!("{}\n\n{output}\n\n{}", self.before, self.after);
        fs::write(self.path, text).with_context(|| self.path.display().to_string())
    }
}
