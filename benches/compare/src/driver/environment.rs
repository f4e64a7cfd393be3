//! Describes the machine and the versions that a table was measured with.

use std::path::Path;
use std::process::Command;
use std::{fs, thread};

use crate::build::PACKAGE_DIRECTORY;
use crate::runtime::Runtime;

/// A Markdown list, which leaves out whatever cannot be found.
pub fn describe(runtimes: &[Runtime]) -> String {
    let mut versions = vec![output_of("rustc", &["--version"])];
    for &runtime in runtimes {
        match runtime {
            Runtime::Goro | Runtime::GoroAsm => versions.push(goro_version()),
            Runtime::Go => versions.push(go_version()),
            Runtime::Tokio => versions.extend(["tokio", "kanal"].map(crate_version)),
            Runtime::May => versions.push(crate_version("may")),
            Runtime::Threads => versions.push(crate_version("rayon-core")),
        }
    }
    versions.dedup();
    let machine = vec![
        cpu_model(),
        thread::available_parallelism().ok().map(|count| format!("{count} CPUs available")),
        output_of("uname", &["-srm"]),
    ];
    format!("- Machine: {}\n- Versions: {}", list(machine), list(versions))
}

/// `None` if there is no working `go` on `PATH`.
pub fn go_version() -> Option<String> {
    output_of("go", &["env", "GOVERSION"])
}

fn goro_version() -> Option<String> {
    let version = crate_version("goro")?;
    Some(match output_of("git", &["describe", "--always", "--dirty"]) {
        Some(commit) => format!("{version} ({commit})"),
        None => version,
    })
}

fn crate_version(name: &str) -> Option<String> {
    let lock_file = fs::read_to_string(Path::new(PACKAGE_DIRECTORY).join("Cargo.lock")).ok()?;
    let (_, rest) = lock_file.split_once(&format!("name = \"{name}\"\nversion = \""))?;
    let (version, _) = rest.split_once('"')?;
    Some(format!("{name} {version}"))
}

fn cpu_model() -> Option<String> {
    let cpu_info = fs::read_to_string("/proc/cpuinfo").ok()?;
    let line = cpu_info.lines().find(|line| line.starts_with("model name"))?;
    Some(line.split_once(':')?.1.trim().to_owned())
}

fn output_of(program: &str, arguments: &[&str]) -> Option<String> {
    let output =
        Command::new(program).args(arguments).current_dir(PACKAGE_DIRECTORY).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

fn list(items: Vec<Option<String>>) -> String {
    items.into_iter().flatten().collect::<Vec<String>>().join(", ")
}
