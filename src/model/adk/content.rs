//! Builds and reads the common kinds of ADK event, with no JSON in the caller's hands.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::event::PAYLOAD_START;
use crate::{
    Event, Json,
    model::{EntryKind, json},
};

#[derive(Default, Deserialize)]
struct Payload<'a> {
    author: Option<String>,
    #[serde(borrow)]
    content: Option<Content<'a>>,
}

#[derive(Deserialize)]
struct Content<'a> {
    #[serde(borrow)]
    parts: Option<Vec<Part<'a>>>,
}

#[derive(Deserialize)]
struct Part<'a> {
    text: Option<String>,
    thought: Option<bool>,
    #[serde(borrow)]
    function_call: Option<Function<'a>>,
    #[serde(borrow)]
    function_response: Option<Function<'a>>,
}

#[derive(Deserialize)]
struct Function<'a> {
    name: Option<String>,
    #[serde(borrow, alias = "response")]
    args: Option<&'a RawValue>,
}

impl Event {
    /// What the user said.
    pub fn user(text: &str) -> Self {
        Self::with_part("user", "user", &format!(r#""text":{}"#, Json::from(text)))
    }

    /// What an agent answered.
    pub fn model(author: &str, text: &str) -> Self {
        Self::with_part(author, "model", &format!(r#""text":{}"#, Json::from(text)))
    }

    /// An agent's call of a tool. `args` is a JSON object.
    pub fn tool_call(author: &str, call_id: &str, tool: &str, args: &Json) -> Self {
        let (id, name) = (Json::from(call_id), Json::from(tool));
        let part = format!(r#""function_call":{{"id":{id},"args":{args},"name":{name}}}"#);
        Self::with_part(author, "model", &part)
    }

    /// What a tool returned to an agent. `response` is a JSON object.
    pub fn tool_result(author: &str, call_id: &str, tool: &str, response: &Json) -> Self {
        let (id, name) = (Json::from(call_id), Json::from(tool));
        let part =
            format!(r#""function_response":{{"id":{id},"name":{name},"response":{response}}}"#);
        Self::with_part(author, "user", &part)
    }

    fn with_part(author: &str, role: &str, part: &str) -> Self {
        let content = format!(r#"{{"parts":[{{{part}}}],"role":"{role}"}}"#);
        let author = Json::from(author);
        let payload = format!(r#"{PAYLOAD_START}}},"author":{author},"content":{content}}}"#);
        Self::with_new_id(EntryKind::AdkEvent, payload.as_bytes())
    }

    /// `user`, or the name of the agent that made the event.
    pub fn author(&self) -> Option<String> {
        self.fields().author
    }

    /// The event's text parts, joined, without the model's thoughts.
    pub fn text(&self) -> Option<String> {
        let spoken = self.parts().filter(|part| part.thought != Some(true));
        spoken.filter_map(|part| part.text).reduce(|text, more| text + &more)
    }

    /// The name and the arguments of each tool that the event calls.
    pub fn tool_calls(&self) -> Vec<(String, Json)> {
        self.parts().filter_map(|part| part.function_call).map(Function::into_pair).collect()
    }

    /// The name and the response of each tool whose result the event carries.
    pub fn tool_results(&self) -> Vec<(String, Json)> {
        self.parts().filter_map(|part| part.function_response).map(Function::into_pair).collect()
    }

    fn parts(&self) -> impl Iterator<Item = Part<'_>> {
        self.fields().content.and_then(|content| content.parts).into_iter().flatten()
    }

    /// An event that is not shaped as ADK's has none of these fields.
    fn fields(&self) -> Payload<'_> {
        let text = str::from_utf8(self.payload()).ok().filter(|_| !self.is_binary());
        text.and_then(|text| json::deserialize(text).ok()).unwrap_or_default()
    }
}

impl Function<'_> {
    fn into_pair(self) -> (String, Json) {
        (self.name.unwrap_or_default(), Json::trusted(self.args.map_or("{}", RawValue::get)))
    }
}
