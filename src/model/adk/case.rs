//! Respells the names of ADK's own fields.

use std::sync::LazyLock;

use hashbrown::HashMap;
use serde_json::value::RawValue;

use super::fields;
use crate::{Result, model::json};

/// How the names of ADK's fields are spelled.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Case {
    /// `invocation_id`, as in ADK's databases and `model_dump`.
    #[default]
    Snake,
    /// `invocationId`, as in `.session.json` files and ADK's API server.
    Camel,
}

impl Case {
    pub(super) fn pick<'a>(self, snake: &'a str, camel: &'a str) -> &'a str {
        if self == Self::Snake { snake } else { camel }
    }
}

#[derive(Clone)]
struct Field {
    snake: &'static str,
    camel: String,
    is_nesting: bool,
}

/// Each field, under both of its spellings.
static FIELDS: LazyLock<HashMap<String, Field>> = LazyLock::new(|| {
    let mut by_name = HashMap::new();
    for (names, is_nesting) in [(fields::NESTING, true), (fields::PLAIN, false)] {
        for snake in names.split_whitespace() {
            let mut words = snake.split('_');
            let first = words.next().unwrap_or_default().to_owned();
            let camel =
                words.fold(first, |name, word| name + &word[..1].to_uppercase() + &word[1..]);
            let field = Field { snake, camel, is_nesting };
            by_name.insert(field.camel.clone(), field.clone());
            by_name.insert(snake.to_owned(), field);
        }
    }
    by_name
});

/// Appends `"key":value`, with the key and the fields inside the value spelled in `case`, if any.
pub(super) fn write_member(
    key: &str,
    value: &RawValue,
    case: Option<Case>,
    out: &mut Vec<u8>,
) -> Result<()> {
    let (field, case) = (case.and_then(|_| FIELDS.get(key)), case.unwrap_or_default());
    json::write_value(field.map_or(key, |field| case.pick(field.snake, &field.camel)), out);
    out.push(b':');
    // `custom_metadata` is users' data in an event, and a list of ADK's fields in a grounding chunk.
    let is_list = |field: &Field| field.snake == "custom_metadata" && value.get().starts_with('[');
    if field.is_some_and(|field| field.is_nesting || is_list(field)) {
        return write_fields(value.get(), case, out);
    }
    out.extend_from_slice(value.get().as_bytes());
    Ok(())
}

/// Appends compact JSON whose keys are ADK's fields, spelled in `case`.
pub(super) fn write_fields(text: &str, case: Case, out: &mut Vec<u8>) -> Result<()> {
    match text.as_bytes().first() {
        Some(b'{') => {
            out.push(b'{');
            for (key, value) in json::members(text)? {
                separate(out);
                write_member(&key, value, Some(case), out)?;
            }
            out.push(b'}');
        }
        Some(b'[') => {
            out.push(b'[');
            for item in json::deserialize::<Vec<&RawValue>>(text)? {
                separate(out);
                write_fields(item.get(), case, out)?;
            }
            out.push(b']');
        }
        _ => out.extend_from_slice(text.as_bytes()),
    }
    Ok(())
}

/// Appends a comma, unless an object or an array has just been opened.
pub(super) fn separate(out: &mut Vec<u8>) {
    if !matches!(out.last(), Some(b'{' | b'[')) {
        out.push(b',');
    }
}
