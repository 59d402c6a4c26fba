//! Converts between JSON text and Rust values.

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// Deserializes text whose depth has been checked.
pub(crate) fn deserialize<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T> {
    let mut deserializer = serde_json::Deserializer::from_str(text);
    deserializer.disable_recursion_limit();
    T::deserialize(&mut deserializer).map_err(invalid)
}

/// JSON that was put together from pieces of text. It is UTF-8, unless a piece came from a file
/// that was forged with valid checksums.
pub(crate) fn into_text(json: Vec<u8>) -> String {
    String::from_utf8(json).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into())
}

/// Appends a value to `out`. It can fail only for a value that was read from a forged file. `out`
/// then ends in incomplete JSON, which whoever parses it will refuse.
pub(crate) fn write_value(value: &(impl Serialize + ?Sized), out: &mut Vec<u8>) {
    let _ = serde_json::to_writer(out, value);
}

pub(crate) fn invalid(error: serde_json::Error) -> Error {
    Error::invalid(format!("invalid JSON: {error}"))
}

/// Deserializes a request or a reply. An error names the field that is wrong.
#[cfg(feature = "transport")]
pub(crate) fn read_fields<T: serde::de::DeserializeOwned>(text: &str) -> Result<T> {
    serde_json::from_str(text).map_err(|error| {
        // Keeping track of the field is slow, so it is done only for the message.
        let deserializer = &mut serde_json::Deserializer::from_str(text);
        match serde_path_to_error::deserialize::<_, T>(deserializer) {
            Err(again) if again.path().iter().len() > 0 => {
                Error::invalid(format!("{:?} is not valid: {error}", again.path().to_string()))
            }
            _ => invalid(error),
        }
    })
}
