//! A profile as text, laid out as Go's are with `debug=1`, so that the same scripts read it.

use std::fmt::{self, Display, Formatter};

use super::{Kind, Profile, Sample};
use crate::diag::json::{self, Quoted};

impl Display for Profile {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let total: u64 = self.samples.iter().map(|sample| sample.count).sum();
        match self.kind {
            Kind::Goroutine => writeln!(out, "goroutine profile: total {total}")?,
            Kind::Cpu => writeln!(out, "cpu profile: total {total} in {:.2?}", self.duration)?,
            Kind::Block => writeln!(out, "--- contention:\ncycles/second=1000000000")?,
            Kind::Mutex => writeln!(out, "--- mutex:\ncycles/second=1000000000")?,
        }
        self.notes.iter().try_for_each(|note| writeln!(out, "# {note}"))?;
        for sample in &self.samples {
            if matches!(self.kind, Kind::Block | Kind::Mutex) {
                write!(out, "{} ", sample.time.as_nanos())?;
            }
            writeln!(out, "{sample}")?;
        }
        Ok(())
    }
}

impl Display for Sample {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        write!(out, "{} @", self.count)?;
        self.stack.iter().try_for_each(|call| write!(out, " {:#x}", call.0))?;
        writeln!(out)?;
        if !self.labels.is_empty() {
            let labels = self.labels.iter().map(|(key, text)| (*key, Quoted(text)));
            writeln!(out, "# labels: {}", json::object(labels))?;
        }
        for (address, frame) in self.stack.iter().map(|call| &**call) {
            write!(out, "#\t{address:#x}\t{}", frame.function)?;
            if let Some(file) = &frame.file {
                write!(out, "\t{}:{}", file.display(), frame.line.unwrap_or(0))?;
            }
            writeln!(out)?;
        }
        Ok(())
    }
}
