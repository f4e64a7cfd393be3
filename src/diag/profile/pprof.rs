//! pprof's format: a gzipped protocol buffer, described by `profile.proto` in its repository.

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::UNIX_EPOCH;
use std::{env, fs};

use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;

use super::calls::Call;
use super::{Kind, Profile, cpu};
use crate::diag::symbols::Frame;

/// The fields that goro fills in. Text is an index into `string_table`, and ids begin at 1.
mod wire {
    macro_rules! messages {
        ($($name:ident { $($field:ident: $type:ty [$($encoding:tt)*],)* })*) => {$(
            #[derive(prost::Message)]
            pub struct $name {
                $(#[prost($($encoding)*)] pub $field: $type,)*
            }
        )*};
    }

    messages! {
        Profile {
            sample_type: Vec<ValueType> [message, repeated, tag = "1"],
            sample: Vec<Sample> [message, repeated, tag = "2"],
            mapping: Vec<Mapping> [message, repeated, tag = "3"],
            location: Vec<Location> [message, repeated, tag = "4"],
            function: Vec<Function> [message, repeated, tag = "5"],
            string_table: Vec<String> [string, repeated, tag = "6"],
            time_nanos: i64 [int64, tag = "9"],
            duration_nanos: i64 [int64, tag = "10"],
            period_type: Option<ValueType> [message, optional, tag = "11"],
            period: i64 [int64, tag = "12"],
            comment: Vec<i64> [int64, repeated, tag = "13"],
        }
        ValueType {
            name: i64 [int64, tag = "1"],
            unit: i64 [int64, tag = "2"],
        }
        Sample {
            location_id: Vec<u64> [uint64, repeated, tag = "1"],
            value: Vec<i64> [int64, repeated, tag = "2"],
            label: Vec<Label> [message, repeated, tag = "3"],
        }
        Label {
            key: i64 [int64, tag = "1"],
            text: i64 [int64, tag = "2"],
        }
        Mapping {
            id: u64 [uint64, tag = "1"],
            memory_limit: u64 [uint64, tag = "3"],
            filename: i64 [int64, tag = "5"],
            has_functions: bool [bool, tag = "7"],
            has_filenames: bool [bool, tag = "8"],
            has_line_numbers: bool [bool, tag = "9"],
            has_inline_frames: bool [bool, tag = "10"],
        }
        Location {
            id: u64 [uint64, tag = "1"],
            mapping_id: u64 [uint64, tag = "2"],
            address: u64 [uint64, tag = "3"],
            line: Vec<Line> [message, repeated, tag = "4"],
        }
        Line {
            function_id: u64 [uint64, tag = "1"],
            line: i64 [int64, tag = "2"],
        }
        // Without a system name, or pprof would take Rust's names for C++ and cut out each `<..>`.
        Function {
            id: u64 [uint64, tag = "1"],
            name: i64 [int64, tag = "2"],
            filename: i64 [int64, tag = "4"],
        }
    }
}

/// One mapping stands for all code, and says that there is nothing left to look up.
const MAPPING: u64 = 1;

impl Profile {
    /// The profile in pprof's format, gzipped. It has its symbols, so no binary is needed to read
    /// it. Needs the `pprof` feature.
    pub fn to_pprof(&self) -> Vec<u8> {
        let message = Encoder::default().encode(self).encode_to_vec();
        // The compressor is built on the stack.
        crate::grow_stack(|| {
            let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
            gzip.write_all(&message).and_then(|()| gzip.finish()).expect("a Vec takes every write")
        })
    }

    /// Writes [`to_pprof`](Self::to_pprof) to a file, for `go tool pprof`.
    ///
    /// # Errors
    ///
    /// If the file cannot be written.
    pub fn save(&self, path: impl AsRef<Path>) -> io::Result<()> {
        fs::write(path, self.to_pprof())
    }
}

#[derive(Default)]
struct Encoder {
    message: wire::Profile,
    strings: HashMap<String, i64>,
    functions: HashMap<(i64, i64), u64>,
    /// An inlined function has its own, since a stack may show only some of those at an address.
    locations: HashMap<Arc<Call>, u64>,
}

impl Encoder {
    fn encode(mut self, profile: &Profile) -> wire::Profile {
        self.string("");
        let (columns, period_column, period): (&[_], _, _) = match profile.kind {
            Kind::Goroutine => (&[("goroutine", "count")], 0, 1),
            Kind::Cpu => {
                (&[("samples", "count"), ("cpu", "nanoseconds")], 1, cpu::PERIOD.as_nanos())
            }
            Kind::Block | Kind::Mutex => {
                (&[("contentions", "count"), ("delay", "nanoseconds")], 0, 1)
            }
        };
        self.message.sample_type = columns.iter().map(|&column| self.value_type(column)).collect();
        self.message.period_type = Some(self.value_type(columns[period_column]));
        self.message.period = period as i64;
        let since_epoch = profile.began.duration_since(UNIX_EPOCH).unwrap_or_default();
        self.message.time_nanos = since_epoch.as_nanos() as i64;
        self.message.duration_nanos = profile.duration.as_nanos() as i64;
        self.message.comment = profile.notes.iter().map(|note| self.string(note)).collect();
        self.message.mapping = vec![wire::Mapping {
            id: MAPPING,
            memory_limit: u64::MAX,
            filename: self.string(&env::current_exe().unwrap_or_default().to_string_lossy()),
            has_functions: true,
            has_filenames: true,
            has_line_numbers: true,
            has_inline_frames: true,
        }];
        for sample in &profile.samples {
            let location_id = sample.stack.iter().map(|call| self.location(call)).collect();
            let label = sample
                .labels
                .iter()
                .map(|(key, text)| wire::Label { key: self.string(key), text: self.string(text) });
            let label = label.collect();
            let value =
                [sample.count as i64, sample.time.as_nanos() as i64][..columns.len()].to_vec();
            self.message.sample.push(wire::Sample { location_id, value, label });
        }
        self.message
    }

    fn value_type(&mut self, (name, unit): (&str, &str)) -> wire::ValueType {
        wire::ValueType { name: self.string(name), unit: self.string(unit) }
    }

    fn string(&mut self, text: &str) -> i64 {
        let table = &mut self.message.string_table;
        *self.strings.entry(text.to_owned()).or_insert_with(|| {
            table.push(text.to_owned());
            table.len() as i64 - 1
        })
    }

    fn location(&mut self, call: &Arc<Call>) -> u64 {
        let next = self.locations.len() as u64 + 1;
        let id = *self.locations.entry(Arc::clone(call)).or_insert(next);
        if id == next {
            let (address, line) = (call.0 as u64, vec![self.line(&call.1)]);
            self.message.location.push(wire::Location { id, mapping_id: MAPPING, address, line });
        }
        id
    }

    fn line(&mut self, frame: &Frame) -> wire::Line {
        let file = frame.file.as_deref().map(Path::to_string_lossy).unwrap_or_default();
        let (name, filename) = (self.string(&distinct_name(frame)), self.string(&file));
        let next = self.functions.len() as u64 + 1;
        let id = *self.functions.entry((name, filename)).or_insert(next);
        if id == next {
            self.message.function.push(wire::Function { id, name, filename });
        }
        wire::Line { function_id: id, line: frame.line.unwrap_or(0).into() }
    }
}

/// pprof adds up by name, and with line tables alone many names have no path. Every first closure
/// would count as one function.
fn distinct_name(frame: &Frame) -> String {
    let before_generics = frame.function.split('<').next().unwrap_or_default();
    let is_bare = !before_generics.is_empty() && !before_generics.contains("::");
    match frame.file.as_deref().and_then(Path::file_name).filter(|_| is_bare) {
        Some(file) => format!("{} [{}]", frame.function, file.display()),
        None => frame.function.clone(),
    }
}
