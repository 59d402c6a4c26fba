//! The text of an entry of a conversation, as it is searched.

use serde_json::value::RawValue;
use sessiondb_conversation::{Entry, Part};

use crate::words::BREAK;

/// A tool often returns JSON inside a string of JSON. So many levels of that are read.
const MOST_NESTED_TEXTS: usize = 3;

/// What was said, the names, arguments and results of tools, errors, and the names of attachments.
///
/// A model's reasoning is left out, since people are often not meant to see it.
pub fn searched_text(entry: &Entry) -> String {
    let mut out = String::new();
    for part in &entry.parts {
        let (words, json) = match part {
            Part::Text { text } | Part::Error { message: text } => (text.as_str(), None),
            Part::ToolCall { name, arguments: json, .. }
            | Part::ToolResult { name, result: json, .. } => (name.as_str(), Some(json)),
            Part::Interrupt { value } | Part::Resume { value } => ("", Some(value)),
            Part::Attachment { name: Some(name), .. } => (name.as_str(), None),
            _ => continue,
        };
        out.extend((!out.is_empty()).then_some(BREAK));
        out.push_str(words);
        if let Some(json) = json {
            out.extend((!words.is_empty()).then_some(BREAK));
            push_unescaped(json.as_str(), MOST_NESTED_TEXTS, &mut out);
        }
    }
    out
}

/// Appends JSON as a person would read it: with no quotes or escapes, and with spaces.
fn push_unescaped(json: &str, levels_left: usize, out: &mut String) {
    let mut rest = json;
    while let Some(next) = rest.chars().next() {
        if next != '"' {
            out.push(next);
            match next {
                ':' => out.push(' '),
                ',' => out.push(BREAK),
                _ => {}
            }
            rest = &rest[next.len_utf8()..];
            continue;
        }
        let mut strings = serde_json::Deserializer::from_str(rest).into_iter::<&RawValue>();
        let Some(Ok(quoted)) = strings.next() else { return };
        let quoted = quoted.get();
        // Half of a surrogate pair is no Rust string. Such text keeps its escapes.
        let unescaped =
            quoted.contains('\\').then(|| serde_json::from_str::<String>(quoted).ok()).flatten();
        push_text(unescaped.as_deref().unwrap_or(&quoted[1..quoted.len() - 1]), levels_left, out);
        rest = &rest[quoted.len()..];
    }
}

/// Appends a string, which may be a value with escapes of its own: JSON, or a dict or a list as Python prints it.
fn push_text(text: &str, levels_left: usize, out: &mut String) {
    if levels_left == 0 || !text.trim_start().starts_with(['{', '[']) || !text.contains('\\') {
        out.push_str(text);
    } else if serde_json::from_str::<&RawValue>(text).is_ok() {
        push_unescaped(text, levels_left - 1, out);
    } else {
        let with_spaces =
            |part: &str| part.replace(r"\n", " ").replace(r"\t", " ").replace(r"\r", " ");
        out.push_str(&Vec::from_iter(text.split(r"\\").map(with_spaces)).join(r"\"));
    }
}
