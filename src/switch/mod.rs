//! Stack switching.
