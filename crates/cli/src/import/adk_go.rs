//! Reads the rows of ADK Go's database service, which has a column for each field of an event.

use anyhow::Result;
use rusqlite::{Row, types::ValueRef};
use sessiondb::Timestamp;

use super::rows::text;
use crate::duration::parse_date;

/// The columns that hold JSON, text or a flag, each with the name of its field in an event's JSON.
const JSON_COLUMNS: [(&str, &str); 11] = [
    ("actions", "actions"),
    ("content", "content"),
    ("grounding_metadata", "groundingMetadata"),
    ("custom_metadata", "customMetadata"),
    ("usage_metadata", "usageMetadata"),
    ("citation_metadata", "citationMetadata"),
    ("long_running_tool_ids_json", "longRunningToolIds"),
    ("routes_json", "routes"),
    ("output_json", "output"),
    ("node_info_json", "nodeInfo"),
    ("requested_input_json", "requestedInput"),
];
const TEXT_COLUMNS: [(&str, &str); 5] = [
    ("author", "author"),
    ("branch", "branch"),
    ("isolation_scope", "isolationScope"),
    ("error_code", "errorCode"),
    ("error_message", "errorMessage"),
];
const FLAG_COLUMNS: [(&str, &str); 2] =
    [("turn_complete", "turnComplete"), ("interrupted", "interrupted")];

/// An event's JSON, without its ids and its time. An older file lacks some of the columns.
pub fn event_json(row: &Row<'_>) -> Result<String> {
    let value_of = |column| row.get_ref(column).ok().filter(|value| *value != ValueRef::Null);
    let mut members = Vec::new();
    for (column, field) in JSON_COLUMNS {
        match value_of(column) {
            // SQLite may have turned JSON that is only a number into one.
            Some(ValueRef::Integer(number)) => members.push(format!(r#""{field}":{number}"#)),
            Some(ValueRef::Real(number)) => members.push(format!(r#""{field}":{number:?}"#)),
            Some(value) if !value.as_bytes()?.is_empty() => {
                let json: &serde_json::value::RawValue = serde_json::from_slice(value.as_bytes()?)?;
                members.push(format!(r#""{field}":{json}"#));
            }
            _ => {}
        }
    }
    for (column, field) in TEXT_COLUMNS {
        if let Some(value) = value_of(column) {
            members.push(format!(r#""{field}":{}"#, serde_json::to_string(value.as_str()?)?));
        }
    }
    let flags =
        FLAG_COLUMNS.iter().filter(|(column, _)| value_of(column) == Some(ValueRef::Integer(1)));
    members.extend(flags.map(|(_, field)| format!(r#""{field}":true"#)));
    Ok(format!("{{{}}}", members.join(",")))
}

/// A time, exact to the nanosecond. One of Go's drivers writes it as `2027-01-02 16:46:52.5 +0100 CET m=+0.01`.
pub fn time(row: &Row<'_>, column: usize) -> Result<Timestamp> {
    let date = match Vec::from_iter(text(row, column)?.split(' '))[..] {
        [day, time, offset, ..] => parse_date(&format!("{day}T{time}{offset}"))?,
        _ => parse_date(text(row, column)?)?,
    };
    Ok(Timestamp::from_nanos(date.as_nanosecond()))
}
