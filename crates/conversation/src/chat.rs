//! Reads the items of the OpenAI Agents SDK and the messages of LangChain, which have the same kinds of content.

use std::collections::HashMap;

use crate::{
    entry::{Entry, Part, Usage},
    json::{Fields, Node, base64_bytes},
};

/// Who a message is from, in the words of either library.
fn author_of_role(role: &str) -> Option<&'static str> {
    Some(match role {
        "user" | "human" | "HumanMessageChunk" => "user",
        "assistant" | "ai" | "AIMessageChunk" => "assistant",
        "system" | "developer" => "system",
        "tool" | "function" => "tool",
        _ => return None,
    })
}

/// Reads messages in their order. A tool's result often has only the id of its call, so this keeps the tools' names.
#[derive(Default)]
pub(crate) struct Chat {
    tools_by_call_id: HashMap<String, String>,
}

impl Chat {
    /// Reads an item of the OpenAI Agents SDK. Returns false if it is not one.
    pub fn read_item(&mut self, node: Node<'_>, item: &Fields<'_>, entry: &mut Entry) -> bool {
        if item.get("__enc__").exists() {
            entry.parts.push(Part::Encrypted);
            return true;
        }
        let Some(kind) = item.text("type").filter(|kind| kind != "message") else {
            return self.read_message(node, entry);
        };
        let id = item.any(&["call_id", "id"]).text();
        entry.author = "assistant".into();
        if let Some(call_kind) = kind.strip_suffix("_call_output") {
            entry.author = "tool".into();
            let name = id
                .as_ref()
                .and_then(|id| self.tools_by_call_id.get(id))
                .map_or(call_kind, |name| name)
                .into();
            entry.parts.push(Part::ToolResult {
                id,
                name,
                result: item.get("output").inner_json(),
            });
        } else if let Some(call_kind) = kind.strip_suffix("_call") {
            let arguments = item.any(&["arguments", "input", "action", "queries", "code"]);
            self.add_call(id, item.text("name").unwrap_or(call_kind.into()), arguments, entry);
        } else if kind == "reasoning" || kind == "compaction" {
            let blocks = [item.get("summary").items(), item.get("content").items()].concat();
            entry.parts.extend(
                blocks
                    .iter()
                    .filter_map(|block| block.fields().text("text"))
                    .map(|text| Part::Thought { text }),
            );
            entry.parts.extend(item.text("encrypted_content").map(|_| Part::Encrypted));
        } else {
            return false;
        }
        true
    }

    /// Reads a message, which may be a pair of a role and its content. Returns false if it is not one.
    pub fn read_message(&mut self, node: Node<'_>, entry: &mut Entry) -> bool {
        let message = node.fields();
        let (role, content) = match node.items()[..] {
            [role, content] => (role, content),
            _ => (message.any(&["role", "type"]), message.get("content")),
        };
        let invalid_calls = message.get("invalid_tool_calls").items();
        let calls = [message.get("tool_calls").items(), invalid_calls].concat();
        // LangChain's `ChatMessage` can have any role.
        let has_own_role =
            message.text("type").is_some_and(|kind| kind == "chat" || kind == "ChatMessageChunk");
        let role = role.text().unwrap_or_default();
        let author = author_of_role(&role).or(has_own_role.then_some(&*role));
        let Some(author) = author.filter(|_| content.exists() || !calls.is_empty()) else {
            return false;
        };
        entry.author =
            message.text("name").filter(|_| author == "assistant").unwrap_or(author.into());
        if author == "tool" {
            let id = message.text("tool_call_id");
            let name =
                message.text("name").or_else(|| self.tools_by_call_id.get(id.as_ref()?).cloned());
            entry.parts.push(Part::ToolResult {
                id,
                name: name.unwrap_or_default(),
                result: content.inner_json(),
            });
            if message.text("status").as_deref() == Some("error") {
                entry.parts.push(Part::Error { message: "the tool failed".into() });
            }
            return true;
        }
        entry.parts.extend(
            [content]
                .into_iter()
                .filter(|content| content.text().is_some())
                .chain(content.items())
                .filter_map(read_block),
        );
        for call in calls.into_iter().map(Node::fields) {
            let function =
                Some(call.get("function")).filter(|node| node.exists()).map(Node::fields);
            let function = function.as_ref().unwrap_or(&call);
            self.add_call(
                call.text("id"),
                function.text("name").unwrap_or_default(),
                function.any(&["args", "arguments"]),
                entry,
            );
            entry.parts.extend(call.text("error").map(|message| Part::Error { message }));
        }
        let refusal = message
            .text("refusal")
            .or_else(|| message.get("additional_kwargs").fields().text("refusal"));
        entry.parts.extend(refusal.map(|text| Part::Text { text }));
        let usage = message.get("usage_metadata").fields();
        let counts = usage.get("input_tokens").number().zip(usage.get("output_tokens").number());
        entry.usage =
            counts.map(|(input_tokens, output_tokens)| Usage { input_tokens, output_tokens });
        true
    }

    fn add_call(
        &mut self,
        id: Option<String>,
        name: String,
        arguments: Node<'_>,
        entry: &mut Entry,
    ) {
        self.tools_by_call_id.extend(id.clone().map(|id| (id, name.clone())));
        entry.parts.push(Part::ToolCall { id, name, arguments: arguments.inner_json() });
    }
}

fn read_block(node: Node<'_>) -> Option<Part> {
    let block = node.fields();
    if let Some(text) = node.text().or_else(|| block.any(&["text", "refusal"]).text()) {
        return (!text.is_empty()).then_some(Part::Text { text });
    }
    if let Some(text) = block.any(&["thinking", "reasoning"]).text() {
        return Some(Part::Thought { text });
    }
    let kind = block.text("type")?;
    if kind == "redacted_thinking" {
        return Some(Part::Encrypted);
    }
    // A block of any other kind, such as a call of a tool, repeats what the message has elsewhere.
    ["image", "file", "audio", "video", "document", "media"]
        .iter()
        .any(|word| kind.contains(word))
        .then(|| attachment(&block))
}

/// A file's fields are in the block itself or in one object inside it, under names that differ by provider.
fn attachment(block: &Fields<'_>) -> Part {
    let inner = block.any(&["image_url", "source", "file", "input_audio"]).fields();
    let text = |names: &[&str]| block.any(names).text().or_else(|| inner.any(names).text());
    let (mut media_type, mut name) =
        (text(&["mime_type", "media_type"]), text(&["filename", "file_id"]));
    let mut size_bytes = text(&["base64", "data"]).as_deref().map(base64_bytes);
    if let Some(url) = text(&["url", "image_url", "file_url", "file_data"]) {
        match url.strip_prefix("data:").and_then(|rest| rest.split_once(";base64,")) {
            Some((kind, data)) => {
                (media_type, size_bytes) = (Some(kind.into()), Some(base64_bytes(data)))
            }
            None => name = name.or(Some(url)),
        }
    }
    Part::Attachment { media_type, name, size_bytes }
}
