//! What an event takes in the store, and that older events still load.

use adk_core::{
    BlobResourceContents, Content, EmbeddedResource, Event, EventCompaction, FunctionResponseData,
    InlineDataPart, Part, UsageMetadata,
};
use adk_session::SessionService;
use serde_json::json;
use sessiondb::{SessionKey, Store};
use sessiondb_adk::Service;

use crate::{chat, create, get};

/// One part of each kind that holds bytes, each with other bytes.
pub fn parts_with_bytes(bytes: &[u8]) -> Vec<Part> {
    let data = |last: u8| [bytes, &[last]].concat();
    let mime_type = "image/png".to_string();
    let inline = InlineDataPart {
        mime_type: mime_type.clone(),
        data: data(0),
        uri: None,
        annotations: None,
    };
    let function_response = FunctionResponseData {
        inline_data: vec![inline],
        ..FunctionResponseData::new("tool", json!({}))
    };
    let blob = BlobResourceContents::new("file:///a", None, data(1)).unwrap();
    vec![
        Part::InlineData { mime_type, data: bytes.into(), uri: None, annotations: None },
        Part::FunctionResponse { function_response, id: None, annotations: None },
        Part::EmbeddedResource { resource: EmbeddedResource::Blob(blob) },
    ]
}

#[tokio::test]
async fn a_model_event_does_not_keep_its_prompt() {
    let dir = tempfile::tempdir().unwrap();
    for _ in 0..3 {
        chat::talk(dir.path()).await.unwrap();
    }
    let store = Store::open(dir.path()).unwrap();
    let session = store.get(&SessionKey::new("chat", "mei", "trip")).await.unwrap().unwrap();
    let stored: String =
        session.events.iter().map(|event| String::from_utf8_lossy(event.payload())).collect();
    assert_eq!((stored.matches("Hello").count(), stored.matches("I was shown").count()), (3, 3));
}

#[tokio::test]
async fn bytes_take_their_own_size_and_come_back_whole() {
    let store = Store::in_memory().unwrap();
    let service = Service::new(store.clone());
    create(&service, "user").await;
    let bytes: Vec<u8> = (0..=255).cycle().take(100_000).collect();
    let content = |bytes| Content { role: "user".into(), parts: parts_with_bytes(bytes) };
    let mut event = Event::new("invocation");
    event.llm_response.content = Some(content(&bytes));
    event.actions.compaction = Some(EventCompaction {
        start_timestamp: event.timestamp,
        end_timestamp: event.timestamp,
        compacted_content: content(&bytes[1..]),
    });
    service.append_event("s", event.clone()).await.unwrap();
    assert!(json!(get(&service).await.events().all()) == json!([event]));
    let stored = store.get(&SessionKey::new("app", "user", "s")).await.unwrap().unwrap();
    assert!(stored.events[0].size_bytes() < 6 * bytes.len() + 2000);
}

#[tokio::test]
async fn an_event_that_the_first_release_stored_loads_whole() {
    let payload = json!({
        "actions": {"artifact_delta": {}, "escalate": false, "skip_summarization": false, "state_delta": {}, "transfer_to_agent": null},
        "author": "agent", "branch": "",
        "content": {"parts": [{"data": [0, 1, 255], "mime_type": "image/png"}], "role": "model"},
        "error_code": null, "error_message": null,
        "event_metadata": {"gcp.vertex.agent.llm_request": "the prompt"},
        "finish_reason": null, "id": "e", "interrupted": false, "invocation_id": "i",
        "llm_request": "the prompt", "long_running_tool_ids": [], "partial": false,
        "timestamp": "2027-01-01T00:00:00Z", "turn_complete": true, "usage_metadata": null,
    });
    let store = Store::in_memory().unwrap();
    let stored = sessiondb::Event::binary(payload.to_string().as_bytes());
    store.append(&SessionKey::new("app", "user", "s"), stored).create_if_missing().await.unwrap();
    assert_eq!(json!(get(&Service::new(store)).await.events().all()), json!([payload]));
}

#[tokio::test]
async fn a_stored_session_reads_as_a_conversation() {
    let store = Store::in_memory().unwrap();
    let service = Service::new(store.clone());
    create(&service, "user").await;
    let mut event = Event::new("invocation");
    event.author = "clerk".into();
    let parts = json!([
        {"text": "One moment"},
        {"name": "refund", "args": {"order": 7}, "id": "c"},
        {"functionResponse": {"name": "refund", "response": {"ok": true}}, "id": "c"},
    ]);
    let mut parts: Vec<Part> = serde_json::from_value(parts).unwrap();
    parts.extend(parts_with_bytes(&[0; 3000]));
    parts.push(parts_with_bytes(&[0; 7]).remove(0));
    event.llm_response.content = Some(Content { role: "model".into(), parts });
    event.llm_response.usage_metadata = Some(UsageMetadata {
        prompt_token_count: 12,
        candidates_token_count: 5,
        ..UsageMetadata::default()
    });
    event.actions.state_delta.insert("status".into(), json!("refunded"));
    let key = store.list("app").await.unwrap().sessions.remove(0).key;
    service.append_event(key.id(), event).await.unwrap();

    let events = store.get(&key).await.unwrap().unwrap().events;
    let entry = json!(sessiondb_conversation::Reader::default().read(&events)[0]);
    let parts = json!([
        {"type": "text", "text": "One moment"},
        {"type": "tool_call", "id": "c", "name": "refund", "arguments": {"order": 7}},
        {"type": "tool_result", "id": "c", "name": "refund", "result": {"ok": true}},
        {"type": "attachment", "media_type": "image/png", "name": null, "size_bytes": 3000},
        {"type": "tool_result", "id": null, "name": "tool", "result": {}},
        {"type": "attachment", "media_type": null, "name": "file:///a", "size_bytes": 3001},
        {"type": "attachment", "media_type": "image/png", "name": null, "size_bytes": 7},
    ]);
    assert_eq!((&entry["author"], &entry["parts"]), (&json!("clerk"), &parts));
    assert_eq!(entry["usage"], json!({"input_tokens": 12, "output_tokens": 5}));
    let change = json!({"key": "status", "action": "set", "value": {"json": "refunded"}});
    assert_eq!(entry["changes"], json!([change]));
}
