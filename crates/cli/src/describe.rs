//! Turns the entries of a conversation into text for people, and into JSON for exports.

use std::collections::HashMap;

use sessiondb::{
    Json, Session,
    adk::{self, Case},
};
use sessiondb_conversation::{Action, Change, Entry, Part, Value};

use crate::format::{bytes, count, number, time};

/// Tables cut an entry or a value to this many characters.
const CELL_CHARS: usize = 100;

/// How much of an entry to show.
#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    /// What was said and done, and the keys that were changed.
    Brief,
    /// Also thoughts, token use and the values that were set. Nothing is cut.
    Full,
}

impl Detail {
    pub fn of_flag(is_full: bool) -> Self {
        if is_full { Self::Full } else { Self::Brief }
    }

    /// Cuts text that is too long for a cell.
    pub fn fit(self, text: String) -> String {
        match text.char_indices().nth(CELL_CHARS) {
            Some((end, _)) if self == Self::Brief => format!("{}…", &text[..end]),
            _ => text,
        }
    }
}

/// Whether an entry has more to show than that a list of messages has grown, which other entries show.
pub fn is_worth_showing(entry: &Entry) -> bool {
    let is_about_messages = |change: &Change| matches!(change.value, Some(Value::Messages(_)));
    !entry.parts.is_empty()
        || entry.changes.is_empty()
        || !entry.changes.iter().all(is_about_messages)
}

/// The position, the time, the author, and a line that says what happened.
pub fn entry_row(entry: &Entry, detail: Detail) -> [String; 4] {
    let author = match &entry.subgraph {
        Some(subgraph) => format!("{subgraph}/{}", entry.author),
        None => entry.author.clone(),
    };
    let mut words: Vec<_> =
        entry.parts.iter().filter_map(|part| describe_part(part, detail)).collect();
    words.extend(describe_changes(&entry.changes, detail));
    if let Some(usage) = entry.usage.filter(|_| detail == Detail::Full) {
        words.push(format!(
            "[{} in, {} out]",
            count(usage.input_tokens, "token"),
            number(usage.output_tokens)
        ));
    }
    [entry.position.to_string(), time(entry.timestamp), author, words.join(" ")]
}

fn describe_part(part: &Part, detail: Detail) -> Option<String> {
    Some(match part {
        Part::Text { text } => text.clone(),
        Part::Thought { text } => (detail == Detail::Full).then(|| format!("[thinks: {text}]"))?,
        Part::ToolCall { name, arguments, .. } => format!("calls {name} {}", readable(arguments)),
        Part::ToolResult { name, result, .. } => format!("{name} returns {}", readable(result)),
        Part::Attachment { media_type, name, size_bytes } => {
            let facts = [name.clone(), media_type.clone(), size_bytes.map(bytes)];
            format!("[attachment {}]", Vec::from_iter(facts.into_iter().flatten()).join(", "))
        }
        Part::Error { message } => format!("[error: {message}]"),
        Part::Interrupt { value } => format!("stops to ask {}", readable(value)),
        Part::Resume { value } => format!("resumes with {}", readable(value)),
        Part::Branch { position } => format!("[goes back to position {position}]"),
        Part::Encrypted => "[encrypted]".into(),
        Part::Unknown { size_bytes } => bytes(*size_bytes),
    })
}

fn describe_changes(changes: &[Change], detail: Detail) -> Vec<String> {
    let verbs = [
        (Action::Set, "sets"),
        (Action::Add, "adds to"),
        (Action::Write, "writes to"),
        (Action::Remove, "removes"),
    ];
    let describe = |Change { key, value, .. }: &Change| match value {
        Some(Value::Messages(_)) => None,
        Some(value) if detail == Detail::Full || *value == Value::Encrypted => {
            Some(format!("{key} = {}", describe_value(value)))
        }
        _ => Some(key.clone()),
    };
    let by_verb = verbs.into_iter().filter_map(|(action, verb)| {
        let keys: Vec<_> =
            changes.iter().filter(|change| change.action == action).filter_map(describe).collect();
        (!keys.is_empty()).then(|| format!("[{verb} {}]", keys.join(", ")))
    });
    by_verb.collect()
}

pub fn describe_value(value: &Value) -> String {
    match value {
        Value::Json(json) => readable(json),
        Value::Messages(message_count) => format!("({})", count(*message_count, "message")),
        Value::Encrypted => "(encrypted)".into(),
        Value::Unreadable(format) => format!("(stored as {format})"),
    }
}

/// The value's JSON, with characters in place of `\u` escapes. A value that has an object in it is
/// left as it is, because parsing it would reorder the keys.
fn readable(value: &Json) -> String {
    let text = value.to_python_text();
    if text.contains("\\u")
        && !text.contains('{')
        && let Ok(parsed) = serde_json::from_str::<serde_json::Value>(&text)
    {
        return parsed.to_string();
    }
    text.to_string()
}

/// Appends a session as ADK saves it. Beside the bytes of each binary event are the entries that it gives.
pub fn write_saved_session(session: &Session, entries: &[Entry], case: Case, out: &mut Vec<u8>) {
    let by_event = entries.chunk_by(|one, next| one.position == next.position);
    let by_position: HashMap<_, _> =
        by_event.map(|entries| (entries[0].position, entries)).collect();
    let is_unknown = |entries: &[Entry]| matches!(entries[0].parts[..], [Part::Unknown { .. }]);
    let reading_of = |position| {
        by_position
            .get(&position)
            .filter(|entries| !is_unknown(entries))
            .and_then(|entries| Json::new(entries).ok())
    };
    adk::write_session_with_readings(session, case, |event| reading_of(event.position()), out);
}
