//! Reads the events of Google's ADK and of adk-rust, which differ only in the shapes of their parts.

use crate::{
    entry::{Entry, Part, Usage},
    json::{Fields, Node, base64_bytes},
};

/// The sections of a payload. An adk-rust event with inline bytes has a zero byte and then several, each after
/// its length: its JSON, and then the bytes of each part that has some. Any other payload has none.
pub(crate) fn sections_of(payload: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut rest = payload.strip_prefix(&[0]).unwrap_or_default();
    std::iter::from_fn(move || {
        let length = u64::from_le_bytes(*rest.split_off(..8)?.first_chunk()?);
        rest.split_off(..usize::try_from(length).ok()?)
    })
}

/// `file_sizes` are those of the sections after the JSON.
pub(crate) fn read_event(
    event: &Fields<'_>,
    mut file_sizes: impl Iterator<Item = u64>,
    entry: &mut Entry,
) {
    entry.author = event.text("author").unwrap_or_default();
    let actions = event.get("actions").fields();
    let summary = actions.get("compaction").fields().get("compacted_content");
    for content in [event.get("content"), summary] {
        let parts = content.fields().get("parts").items().into_iter();
        entry.parts.extend(parts.filter_map(|part| read_part(part, &mut file_sizes)));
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

fn read_part(node: Node<'_>, file_sizes: &mut impl Iterator<Item = u64>) -> Option<Part> {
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
        file_sizes.take(result.get("inline_data").items().len()).for_each(drop);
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
    let data = Some(fields.get("data")).filter(|data| data.exists());
    let size_bytes = data
        .and_then(|data| file_sizes.next().or_else(|| data.text().as_deref().map(base64_bytes)));
    (media_type.is_some() || name.is_some()).then_some(Part::Attachment {
        media_type,
        name,
        size_bytes,
    })
}
