//! Reads the events of Google's ADK and of adk-rust, which differ only in the shapes of their parts.

use crate::{
    entry::{Entry, Part, Usage},
    json::{Fields, Node, base64_bytes},
};

/// The JSON in the payload of an adk-rust event. If the event has inline bytes, a zero byte and the JSON's length
/// come before it, and those bytes after it.
pub(crate) fn json_of_rust_payload(payload: &[u8]) -> Option<&[u8]> {
    let (length, rest) = payload.strip_prefix(&[0])?.split_first_chunk()?;
    rest.get(..usize::try_from(u64::from_le_bytes(*length)).ok()?)
}

pub(crate) fn read_event(event: &Fields<'_>, entry: &mut Entry) {
    entry.author = event.text("author").unwrap_or_default();
    let actions = event.get("actions").fields();
    let summary = actions.get("compaction").fields().get("compacted_content");
    for content in [event.get("content"), summary] {
        entry.parts.extend(content.fields().get("parts").items().into_iter().filter_map(read_part));
    }
    for transcription in ["input_transcription", "output_transcription"] {
        entry
            .parts
            .extend(event.get(transcription).fields().text("text").map(|text| Part::Text { text }));
    }
    for name in actions.get("artifact_delta").fields().names() {
        entry.parts.push(Part::Attachment {
            media_type: None,
            name: Some(name.into()),
            size_bytes: None,
        });
    }
    let error = [event.text("error_code"), event.text("error_message")].into_iter().flatten();
    entry.parts.extend(
        error
            .reduce(|code, message| format!("{code}: {message}"))
            .map(|message| Part::Error { message }),
    );

    let usage = event.get("usage_metadata");
    entry.usage = usage.exists().then(|| {
        let counts = usage.fields();
        let count = |name| counts.get(name).number().unwrap_or(0);
        let output_tokens =
            count("candidates_token_count").saturating_add(count("thoughts_token_count"));
        Usage { input_tokens: count("prompt_token_count"), output_tokens }
    });
}

fn read_part(node: Node<'_>) -> Option<Part> {
    let part = node.fields();
    let nested =
        |names: &[&str]| Some(part.any(names)).filter(|node| node.exists()).map(Node::fields);
    if let Some(text) = part.text("text") {
        return Some(if part.get("thought").is_true() {
            Part::Thought { text }
        } else {
            Part::Text { text }
        });
    }
    if let Some(text) = part.text("thinking") {
        return Some(Part::Thought { text });
    }
    if let Some(result) = nested(&["function_response", "functionResponse"]) {
        let (id, name) =
            (result.text("id").or(part.text("id")), result.text("name").unwrap_or_default());
        return Some(Part::ToolResult { id, name, result: result.get("response").json() });
    }
    // Code that the model runs itself is shown as a tool.
    if part.get("executable_code").exists() {
        return Some(Part::ToolCall {
            id: None,
            name: "code".into(),
            arguments: part.get("executable_code").json(),
        });
    }
    if part.get("code_execution_result").exists() {
        return Some(Part::ToolResult {
            id: None,
            name: "code".into(),
            result: part.get("code_execution_result").json(),
        });
    }
    // adk-rust has the fields of a call or of a file in the part itself.
    let inner = nested(&["function_call", "inline_data", "file_data", "resource"]);
    let fields = inner.as_ref().unwrap_or(&part);
    if let Some(name) = fields.text("name") {
        let arguments =
            Some(fields.get("args")).filter(|args| args.exists()).unwrap_or(Node::parse(b"{}"));
        return Some(Part::ToolCall { id: fields.text("id"), name, arguments: arguments.json() });
    }
    let (media_type, name) =
        (fields.text("mime_type"), fields.any(&["display_name", "file_uri", "uri"]).text());
    let size_bytes = fields.text("data").as_deref().map(base64_bytes);
    (media_type.is_some() || name.is_some()).then_some(Part::Attachment {
        media_type,
        name,
        size_bytes,
    })
}
