//! A digest of JSON text that ignores white space, escapes and the order of an object's members.
//!
//! Numbers count as they are spelled, because the store keeps them so.

use serde::{Deserializer as _, de::Visitor};
use sessiondb::{Error, Result, limits};
use xxhash_rust::xxh3::{xxh3_128, xxh3_128_with_seed};

/// No request that the store takes is nested this deep.
const DEEPEST: usize = 2 * limits::JSON_DEPTH;

/// Keeps a string apart from a number or a word with the same letters.
const STRING_SEED: u64 = 1;

/// An array or an object whose end has not been reached.
enum Unfinished {
    /// With the digest of its items so far.
    Array { items: u128 },
    /// With the digest of its members so far, and of the name whose value comes next.
    Object { members: u128, name: Option<u128> },
}

impl Unfinished {
    fn add(&mut self, value: u128) {
        match self {
            Self::Array { items } => *items = pair(*items, value),
            Self::Object { members, name } => match name.take() {
                None => *name = Some(value),
                // A sum is the same in any order.
                Some(name) => *members = members.wrapping_add(pair(name, value)),
            },
        }
    }

    fn close(self) -> u128 {
        match self {
            Self::Array { items } => pair(b'['.into(), items),
            Self::Object { members, .. } => pair(b'{'.into(), members),
        }
    }
}

/// `text` must be a request that has been parsed. It is then valid JSON, except that it may have
/// `NaN` and `Infinity`, which is why serde cannot read it here.
pub(super) fn json_digest(text: &str) -> Result<u128> {
    let mut open = Vec::new();
    let mut rest = text.as_bytes();
    while let Some(first) = rest.first() {
        let mut length = 1;
        // The digest of the value that this token completes, if it completes one.
        let finished = match first {
            b'[' | b'{' if open.len() == DEEPEST => {
                let limit = limits::JSON_DEPTH;
                return Err(Error::InvalidInput(format!("JSON is nested more than {limit} deep")));
            }
            b'[' => {
                open.push(Unfinished::Array { items: 0 });
                None
            }
            b'{' => {
                open.push(Unfinished::Object { members: 0, name: None });
                None
            }
            b']' | b'}' => open.pop().map(Unfinished::close),
            b'"' => {
                length = string_length(rest);
                Some(string_digest(&rest[..length])?)
            }
            byte if ends_word(byte) => None,
            _ => {
                length = rest.iter().position(ends_word).unwrap_or(rest.len());
                Some(xxh3_128(&rest[..length]))
            }
        };
        rest = &rest[length..];
        match (finished, open.last_mut()) {
            (Some(value), Some(parent)) => parent.add(value),
            (Some(value), None) => return Ok(value),
            (None, _) => {}
        }
    }
    Err(Error::InvalidInput("the JSON ends too early".into()))
}

fn pair(first: u128, second: u128) -> u128 {
    xxh3_128([first.to_le_bytes(), second.to_le_bytes()].as_flattened())
}

fn ends_word(byte: &u8) -> bool {
    matches!(byte, b',' | b':' | b']' | b'}') || byte.is_ascii_whitespace()
}

/// The length of the string at the start of `text`, with both its quotes.
fn string_length(text: &[u8]) -> usize {
    let mut at = 1;
    while let Some(byte) = text.get(at) {
        match byte {
            b'"' => return at + 1,
            b'\\' => at += 2,
            _ => at += 1,
        }
    }
    text.len()
}

/// Reads the string as bytes, since half a surrogate pair is not text.
fn string_digest(quoted: &[u8]) -> Result<u128> {
    struct Digest;

    impl Visitor<'_> for Digest {
        type Value = u128;

        fn expecting(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            formatter.write_str("a string")
        }

        fn visit_bytes<E>(self, bytes: &[u8]) -> Result<u128, E> {
            Ok(xxh3_128_with_seed(bytes, STRING_SEED))
        }
    }

    serde_json::Deserializer::from_slice(quoted)
        .deserialize_bytes(Digest)
        .map_err(|error| Error::InvalidInput(format!("invalid JSON string: {error}")))
}

#[cfg(test)]
mod tests {
    use super::json_digest;

    #[test]
    fn only_spellings_of_one_value_share_a_digest() {
        let values: &[&[&str]] = &[
            &[
                r#"{"a":1,"b":{"c":[],"d":NaN}}"#,
                "{ \"b\" : {\"d\":NaN ,\n\"c\":[ ]},\t\"\\u0061\":1 }",
            ],
            &[r#""é/🌙\"\\""#, r#""\u00e9\/\uD83C\udf19\u0022\u005c""#],
            &[r#""\ud800a""#, r#""\uD800\u0061""#],
            &[r#""\ud801a""#],
            &[r#"{"a":1,"b":2}"#],
            &[r#"{"a":2,"b":1}"#],
            &[r#"{"a":"b"}"#],
            &[r#"{"b":"a"}"#],
            &[r#"["a","b"]"#],
            &[r#"["b","a"]"#],
            &[r#"[["a"],"b"]"#],
            &[r#"["a b"]"#],
            &[r#"["ab"]"#],
            &["[]"],
            &["{}"],
            &["[[]]"],
            &["1"],
            &[r#""1""#],
            &["18446744073709551616"],
            &["18446744073709551617"],
        ];
        let mut seen = std::collections::HashSet::new();
        for spellings in values {
            let digests: Vec<_> = spellings.iter().map(|text| json_digest(text).ok()).collect();
            assert!(digests.iter().all(|digest| digest.is_some() && *digest == digests[0]));
            assert!(seen.insert(digests[0]), "{spellings:?}");
        }
    }
}
