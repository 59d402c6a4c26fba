//! Edits to JSON text that leave every other byte as it is.

use std::{borrow::Cow, ops::Range, sync::LazyLock};

use memchr::memmem::Finder;

use crate::{Error, Result, limits};

/// Each non-finite float, as Python writes it and as it is stored.
const NON_FINITE: [(&str, &str); 3] = [
    ("NaN", r#""\u004eaN""#),
    ("Infinity", r#""\u0049nfinity""#),
    ("-Infinity", r#""-\u0049nfinity""#),
];

pub(super) fn non_finite_spelling(value: f64) -> Option<&'static str> {
    let index = if value.is_nan() { 0 } else { 1 + usize::from(value < 0.0) };
    (!value.is_finite()).then_some(NON_FINITE[index].1)
}

pub(super) fn is_non_finite(text: &str) -> bool {
    NON_FINITE.iter().any(|(_, stored)| *stored == text)
}

pub(crate) struct Compacted<'a> {
    pub text: Cow<'a, str>,
    /// Whether any key has a capital or an escape, as one in camelCase must.
    pub may_have_camel_keys: bool,
}

/// Removes the white space from valid JSON, and checks its depth. The outer `wrappers` levels do
/// not count towards the limit.
pub(crate) fn compact(text: &str, wrappers: usize) -> Result<Compacted<'_>> {
    let (mut depth, mut deepest, mut string, mut may_have_camel_keys) = (0, 0, 0..0, false);
    let compacted = edit(text, |token| {
        match text.as_bytes()[token.start] {
            b'{' | b'[' => {
                depth += 1;
                deepest = deepest.max(depth);
            }
            b'}' | b']' => depth -= 1,
            b'"' => string = token,
            b':' => {
                may_have_camel_keys |= text.as_bytes()[string.clone()]
                    .iter()
                    .any(|byte| matches!(byte, b'A'..=b'Z' | b'\\'))
            }
            b' ' | b'\n' | b'\r' | b'\t' => return Some((token.end, "")),
            _ => {}
        }
        None
    });
    if deepest > limits::JSON_DEPTH + wrappers {
        let (depth, limit) = (deepest - wrappers, limits::JSON_DEPTH);
        return Err(Error::invalid(format!(
            "JSON is nested {depth} deep, and the limit is {limit}"
        )));
    }
    Ok(Compacted { text: compacted, may_have_camel_keys })
}

/// Gives bare `NaN`, `Infinity` and `-Infinity` their stored spelling.
pub(crate) fn quote_non_finite(text: &str) -> Cow<'_, str> {
    static WORDS: LazyLock<[Finder<'_>; 2]> =
        LazyLock::new(|| ["NaN", "Infinity"].map(Finder::new));
    if WORDS.iter().all(|word| word.find(text.as_bytes()).is_none()) {
        return text.into();
    }
    respell(text, NON_FINITE)
}

/// The reverse of [`quote_non_finite`].
pub(crate) fn unquote_non_finite(text: &str) -> Cow<'_, str> {
    if !text.contains(r"\u004") {
        return text.into();
    }
    respell(text, NON_FINITE.map(|(bare, stored)| (stored, bare)))
}

fn respell<'a>(text: &'a str, spellings: [(&str, &'static str); 3]) -> Cow<'a, str> {
    edit(text, |token| {
        let rest = &text.as_bytes()[token.start..];
        let (from, to) = spellings.iter().find(|(from, _)| rest.starts_with(from.as_bytes()))?;
        let end = token.start + from.len();
        let is_key = text[end..].trim_ascii_start().starts_with(':');
        (!is_key).then_some((end, *to))
    })
}

/// Visits each string, and each byte outside strings. `visit` may return an end offset and the
/// text that replaces everything from the token's start to there.
fn edit(
    text: &str,
    mut visit: impl FnMut(Range<usize>) -> Option<(usize, &'static str)>,
) -> Cow<'_, str> {
    let bytes = text.as_bytes();
    let (mut edited, mut copied, mut start) = (String::new(), 0, 0);
    while start < bytes.len() {
        let mut end = if bytes[start] == b'"' { string_end(bytes, start + 1) } else { start + 1 };
        if let Some((replaced_end, replacement)) = visit(start..end) {
            if copied == 0 {
                edited.reserve(text.len());
            }
            edited.push_str(&text[copied..start]);
            edited.push_str(replacement);
            (copied, end) = (replaced_end, replaced_end);
        }
        start = end;
    }
    if copied == 0 {
        return text.into();
    }
    edited.push_str(&text[copied..]);
    edited.into()
}

/// The offset after the quote that closes the string whose content starts at `at`.
fn string_end(bytes: &[u8], mut at: usize) -> usize {
    while let Some(found) = bytes.get(at..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
        if bytes[at + found] == b'"' {
            return at + found + 1;
        }
        at += found + 2;
    }
    bytes.len()
}
