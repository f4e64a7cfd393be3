//! Writing JSON.
//!
//! Not with serde_json: it lets numbers be compared with its values, and merely linking it makes
//! the likes of `assert_eq!(total, numbers.sum())` ambiguous in every crate that depends on goro.

use std::fmt::{self, Display, Formatter, Write};

/// Displays as a JSON string.
pub struct Quoted<'a>(pub &'a str);

impl Display for Quoted<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        out.write_char('"')?;
        for character in self.0.chars() {
            match character {
                '"' | '\\' => write!(out, "\\{character}")?,
                _ if character.is_control() => write!(out, "\\u{:04x}", u32::from(character))?,
                _ => out.write_char(character)?,
            }
        }
        out.write_char('"')
    }
}

/// Each item must display as JSON.
pub fn array(items: impl IntoIterator<Item: Display>) -> String {
    format!("[{}]", joined(items))
}

/// Each value must display as JSON.
pub fn object<'a>(fields: impl IntoIterator<Item = (&'a str, impl Display)>) -> String {
    let fields = fields.into_iter().map(|(key, value)| format!("{}:{value}", Quoted(key)));
    format!("{{{}}}", joined(fields))
}

fn joined(items: impl IntoIterator<Item: Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(",")
}
