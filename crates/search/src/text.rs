//! The text of an entry of a conversation, as it is searched.

use sessiondb::Json;
use sessiondb_conversation::{Entry, Part};

use crate::words::BREAK;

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
            push_unescaped(json, &mut out);
        }
    }
    out
}

/// Appends JSON as a person would read it: with no quotes or escapes, and with spaces.
fn push_unescaped(json: &Json, out: &mut String) {
    let mut rest = json.as_str();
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
        let mut strings =
            serde_json::Deserializer::from_str(rest).into_iter::<&serde_json::value::RawValue>();
        let Some(Ok(quoted)) = strings.next() else { return };
        let quoted = quoted.get();
        // Half of a surrogate pair is no Rust string. Such text keeps its escapes.
        let unescaped =
            quoted.contains('\\').then(|| serde_json::from_str::<String>(quoted).ok()).flatten();
        out.push_str(unescaped.as_deref().unwrap_or(&quoted[1..quoted.len() - 1]));
        rest = &rest[quoted.len()..];
    }
}
