//! What a search finds.

use std::fmt;

use serde::{Deserialize, Serialize, Serializer};

use super::{Event, SessionKey};

/// One message, tool call or result that matches a search.
#[derive(Debug, Clone, PartialEq)]
pub struct Hit {
    /// The session that it is in.
    pub key: SessionKey,
    /// The event that has it.
    pub event: Event,
    /// `user`, or the name of an agent or a node.
    pub author: String,
    /// The text around the match.
    pub snippet: Snippet,
}

/// A short run of text on one line. It displays with each match between `«` and `»`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "transport", derive(schemars::JsonSchema))]
#[serde(transparent)]
pub struct Snippet {
    /// The text in parts, of which the second, the fourth and so on are matches. None of it is markup.
    pub parts: Vec<String>,
}

/// One page of a search's hits, the best first.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[cfg_attr(feature = "transport", derive(schemars::JsonSchema))]
pub struct Hits {
    /// The hits.
    pub hits: Vec<Hit>,
    /// The offset of the next page, if there are more.
    pub next: Option<usize>,
}

impl fmt::Display for Snippet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.parts.iter().enumerate().try_for_each(|(index, part)| match index % 2 {
            0 => f.write_str(part),
            _ => write!(f, "«{part}»"),
        })
    }
}

/// One message, tool call or result that matches a search.
#[derive(Serialize)]
#[cfg_attr(feature = "transport", derive(schemars::JsonSchema))]
pub(crate) struct HitFields<'a> {
    app_name: &'a str,
    user_id: &'a str,
    /// The session's id.
    id: &'a str,
    /// The event's position in the session.
    position: u64,
    author: &'a str,
    /// The text around the match, with each match between « and ».
    snippet: String,
    /// The same text in parts, of which the second, the fourth and so on are matches.
    snippet_parts: &'a Snippet,
    event: &'a Event,
}

impl Serialize for Hit {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { key, event, author, snippet } = self;
        let fields = HitFields {
            app_name: key.app(),
            user_id: key.user(),
            id: key.id(),
            position: event.position(),
            author,
            snippet: snippet.to_string(),
            snippet_parts: snippet,
            event,
        };
        fields.serialize(serializer)
    }
}
