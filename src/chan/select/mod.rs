//! Waiting for the first of several operations.
//!
//! [`choose`] decides among [`arm`]s. The macros keep theirs on the stack, and a [`Select`] in a list.

mod arm;
mod choose;
mod list;
mod macros;

pub use list::{Select, SelectedOperation};
pub use macros::support;
