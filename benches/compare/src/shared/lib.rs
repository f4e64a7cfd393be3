//! The parts of the workloads that are the same on every Rust runtime. `go/` mirrors them.

pub mod check;
pub mod child;
pub mod cpu;
pub mod figure;
pub mod flows;
pub mod hog;
pub mod io;
pub mod million;
pub mod shape;
pub mod work;
