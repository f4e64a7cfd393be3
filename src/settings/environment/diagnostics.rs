//! The variables that turn on diagnostics.

use std::env;
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::time::Duration;

use nix::libc;

use super::{Invalid, Variable};
use crate::settings::SCHEDTRACE_PERIODS;

const SCHEDTRACE: Variable = Variable {
    name: "GORO_SCHEDTRACE",
    accepts: "a period from 1 ms to a day, such as `1000` (milliseconds), `250ms` or `1.5 s`, or `0`",
};

const TRACE: Variable =
    Variable { name: "GORO_TRACE", accepts: "the path of a file that can be written" };

/// The time between lines that `GORO_SCHEDTRACE` asks for.
pub fn schedtrace() -> Result<Option<Duration>, Invalid> {
    parse_schedtrace(&SCHEDTRACE.read()?)
}

fn parse_schedtrace(text: &str) -> Result<Option<Duration>, Invalid> {
    match text.trim().to_ascii_lowercase().as_str() {
        "" | "off" => Ok(None),
        period => match duration(period) {
            Some(Duration::ZERO) => Ok(None),
            Some(period) if SCHEDTRACE_PERIODS.contains(&period) => Ok(Some(period)),
            _ => Err(SCHEDTRACE.invalid(text)),
        },
    }
}

/// Converts a lower-case duration. A bare number is in milliseconds.
fn duration(text: &str) -> Option<Duration> {
    let (number, unit) = super::split_unit(text)?;
    let seconds = match unit {
        "us" | "µs" => 1e-6,
        "" | "ms" | "msec" | "millisecond" | "milliseconds" => 1e-3,
        "s" | "sec" | "secs" | "second" | "seconds" => 1.0,
        "m" | "min" | "mins" | "minute" | "minutes" => 60.0,
        "h" | "hour" | "hours" => 3600.0,
        _ => return None,
    };
    Duration::try_from_secs_f64(number.parse::<f64>().ok()? * seconds).ok()
}

/// Opens the file that `GORO_TRACE` names. It is not emptied, since the runtime may not start.
pub fn trace_file() -> Result<Option<Arc<File>>, Invalid> {
    let value = env::var_os(TRACE.name).unwrap_or_default();
    let path = OsStr::from_bytes(value.as_bytes().trim_ascii());
    if path.is_empty() || has_gained_privileges() {
        return Ok(None);
    }
    match File::options().write(true).create(true).truncate(false).open(path) {
        Ok(file) => Ok(Some(Arc::new(file))),
        Err(error) => Err(Invalid { cause: Some(error.to_string()), ..TRACE.invalid(&value) }),
    }
}

/// As a setuid program has. Whoever started it must not get to pick a file for it to overwrite.
fn has_gained_privileges() -> bool {
    // SAFETY: `getauxval` has no preconditions.
    unsafe { libc::getauxval(libc::AT_SECURE) != 0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn periods_are_read_as_people_type_them() {
        let cases =
            [("1", 1), (" 250 MS\n", 250), ("1.5s", 1500), ("2 min", 120_000), ("1000us", 1)];
        for (text, millis) in cases {
            assert_eq!(parse_schedtrace(text), Ok(Some(Duration::from_millis(millis))), "{text}");
        }
        for text in ["", " ", "0", "0s", "Off"] {
            assert_eq!(parse_schedtrace(text), Ok(None), "{text}");
        }
        for text in
            ["-5", "ms", "0.5", "25h", "1e3", "nan", "1.2.3", "10 parsecs", &"9".repeat(400)]
        {
            assert!(parse_schedtrace(text).is_err(), "{text}");
        }
    }
}
