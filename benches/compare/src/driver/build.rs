//! Builds each runtime's binary.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use crate::runtime::Runtime;

pub const PACKAGE_DIRECTORY: &str = env!("CARGO_MANIFEST_DIR");

/// Where [`build`] puts the runtime's binary.
pub fn binary_path(runtime: Runtime) -> Result<PathBuf> {
    Ok(release_directory()?.join("runtimes").join(runtime.name()))
}

pub fn build(runtime: Runtime) -> Result<()> {
    let binary = binary_path(runtime)?;
    eprintln!("building {}", binary.display());
    fs::create_dir_all(binary.parent().context("the binary has no directory")?)?;
    match runtime {
        Runtime::Go => build_go(&binary),
        _ => build_rust(runtime, &binary),
    }
    .with_context(|| format!("could not build {runtime}"))
}

fn build_go(binary: &Path) -> Result<()> {
    run(Command::new("go")
        .args(["build", "-buildvcs=false", "-o"])
        .arg(binary)
        .current_dir(Path::new(PACKAGE_DIRECTORY).join("go")))
}

fn build_rust(runtime: Runtime, binary: &Path) -> Result<()> {
    let source = if runtime.is_goro() { Runtime::Goro } else { runtime };
    let target = format!("on-{}", source.name());
    run(Command::new(env!("CARGO"))
        .args(["build", "--release", "--bin", &target, "--features", runtime.name()])
        .arg("--manifest-path")
        .arg(Path::new(PACKAGE_DIRECTORY).join("Cargo.toml")))?;
    // Cargo gives both builds of goro the same path.
    fs::copy(release_directory()?.join(target), binary)?;
    Ok(())
}

/// The driver is a release build of the same package, so Cargo puts the others beside it.
fn release_directory() -> Result<PathBuf> {
    ensure!(!cfg!(debug_assertions), "run the driver as `cargo compare`, or with --release");
    let mut directory = env::current_exe()?;
    directory.pop();
    Ok(directory)
}

fn run(command: &mut Command) -> Result<()> {
    let status = command.status()?;
    ensure!(status.success(), "{command:?} ended with {status}");
    Ok(())
}
