//! What a conversation is made of, whichever framework stored it.

use serde::Serialize;
use sessiondb::{Event, Json, State, Timestamp};

use crate::json::Node;

/// What one author did at one step. An event may give none, one or several.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Entry {
    /// The position of its event or patch.
    pub position: u64,
    /// When it happened.
    pub timestamp: Timestamp,
    /// `user`, or the name of an agent or a node. It is empty if the framework does not say.
    pub author: String,
    /// The LangGraph subgraph that it happened in, if any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subgraph: Option<String>,
    /// What was said and done.
    pub parts: Vec<Part>,
    /// The tokens that the model used for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    /// How it changed the state.
    pub changes: Vec<Change>,
}

impl Entry {
    /// An entry that has nothing yet but its place.
    pub(crate) fn at(position: u64, timestamp: Timestamp) -> Self {
        let (author, parts, changes) = Default::default();
        Self { position, timestamp, author, subgraph: None, parts, usage: None, changes }
    }

    /// The names of the tools that it calls, or has the results of.
    pub fn tools(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().filter_map(|part| match part {
            Part::ToolCall { name, .. } | Part::ToolResult { name, .. } => Some(name.as_str()),
            _ => None,
        })
    }

    pub(crate) fn of_event(event: &Event) -> Self {
        Self::at(event.position(), event.timestamp())
    }
}

/// One thing that was said or done.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Part {
    Text {
        text: String,
    },
    /// A model's reasoning.
    Thought {
        text: String,
    },
    ToolCall {
        id: Option<String>,
        name: String,
        arguments: Json,
    },
    /// `id` is that of the call.
    ToolResult {
        id: Option<String>,
        name: String,
        result: Json,
    },
    /// A file. `name` is its name or its URL, and `size_bytes` is known if it is stored here.
    Attachment {
        media_type: Option<String>,
        name: Option<String>,
        size_bytes: Option<u64>,
    },
    Error {
        message: String,
    },
    /// The run has stopped to ask a person.
    Interrupt {
        value: Json,
    },
    /// The person's answer.
    Resume {
        value: Json,
    },
    /// A LangGraph thread goes on from the checkpoint at this position, and leaves the steps since then behind.
    Branch {
        position: u64,
    },
    /// The framework has encrypted it.
    Encrypted,
    /// Bytes that are in no form that is known.
    Unknown {
        size_bytes: u64,
    },
}

impl Part {
    /// What has gone wrong, if this is an error, or the result of a tool that says that it has failed.
    ///
    /// No framework marks such a result. It counts as one if it has an `error`, has the `status` "error" or is
    /// marked `isError` as MCP does, or is the text that the OpenAI Agents SDK gives for an exception.
    pub fn error(&self) -> Option<String> {
        let result = match self {
            Self::Error { message } => return Some(message.clone()),
            Self::ToolResult { result, .. } => result,
            _ => return None,
        };
        let node = Node::parse(result.as_str().as_bytes());
        if let Some(text) = node.text() {
            return text.starts_with("An error occurred while running the tool").then_some(text);
        }
        let fields = node.fields();
        let error = fields.get("error");
        let has_failed = (error.exists()
            && !["false", "0", "[]", "{}", r#""""#].contains(&error.json().as_str()))
            || fields.text("status").is_some_and(|status| status.eq_ignore_ascii_case("error"))
            || fields.any(&["isError", "is_error"]).is_true();
        let message = || fields.any(&["error_message", "error", "message"]).text();
        has_failed.then(|| message().unwrap_or_else(|| result.to_string()))
    }
}

/// The tokens of one call of a model.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Usage {
    /// Those of the prompt.
    pub input_tokens: u64,
    /// Those of the answer, with any reasoning.
    pub output_tokens: u64,
}

/// A change of one key of state, or of one LangGraph channel.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Change {
    /// The key.
    pub key: String,
    /// What was done to it.
    pub action: Action,
    /// The value that was set, added or written. `None` for a removal.
    pub value: Option<Value>,
}

impl Change {
    pub(crate) fn all_of(set: &State) -> impl Iterator<Item = Self> {
        set.iter().map(|(key, json)| Self {
            key: key.into(),
            action: Action::Set,
            value: Some(Value::Json(json.clone())),
        })
    }
}

/// What a change does to its key.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    /// It replaces the value.
    Set,
    /// It adds items at the end of a list.
    Add,
    /// It gives a value to a LangGraph delta channel, whose result only the graph's own code can tell.
    Write,
    /// It removes the key.
    Remove,
}

/// A value of state, as far as it can be shown.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Value {
    /// The value itself.
    Json(Json),
    /// A list of so many messages, which are entries of their own.
    Messages(u64),
    /// The framework has encrypted it.
    Encrypted,
    /// It is in this format, such as `pickle`, which only the program that stored it can read.
    Unreadable(String),
}
