//! Linux calls.
