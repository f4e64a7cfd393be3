//! Seeing inside a running program. None of this costs anything until it is used.

#[allow(dead_code)]
mod json;
#[allow(dead_code)]
pub mod profile;
mod symbols;
