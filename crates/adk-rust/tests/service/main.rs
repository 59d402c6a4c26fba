//! The service, through adk-rust's own interface and runner.

#![allow(clippy::unwrap_used)]

#[allow(dead_code)]
#[path = "../../examples/chat.rs"]
mod chat;

mod cancellation;
mod differential;
mod stored_events;

use adk_core::Event;
use adk_session::{CreateRequest, GetRequest, ListRequest, Session, SessionService};
use serde_json::json;
use sessiondb::Store;
use sessiondb_adk::Service;

async fn create(service: &Service, user: &str) {
    let (app_name, user_id, session_id) = ("app".into(), user.into(), Some("s".into()));
    let state = [("k".into(), json!("first"))].into();
    service.create(CreateRequest { app_name, user_id, session_id, state }).await.unwrap();
}

fn request() -> GetRequest {
    let [app_name, user_id, session_id] = ["app", "user", "s"].map(String::from);
    GetRequest { app_name, user_id, session_id, num_recent_events: None, after: None }
}

async fn get(service: &Service) -> Box<dyn Session> {
    service.get(request()).await.unwrap()
}

fn event(id: &str) -> Event {
    let mut event = Event::with_id(id, "invocation");
    event.actions.state_delta = ["k", "user:k", "temp:k"].map(|key| (key.into(), json!(id))).into();
    event
}

#[tokio::test]
async fn a_runner_continues_a_conversation_after_a_restart() {
    let dir = tempfile::tempdir().unwrap();
    for count in [1, 3, 5] {
        assert_eq!(chat::talk(dir.path()).await.unwrap(), format!("I was shown {count} messages."));
    }
}

#[tokio::test]
async fn a_rewind_restores_the_sessions_own_state() {
    let service = Service::new(Store::in_memory().unwrap());
    create(&service, "user").await;
    let events = ["a", "b", "c"].map(event);
    for event in events.iter().chain(&events) {
        service.append_event("s", event.clone()).await.unwrap();
    }
    let session = service.rewind("s", "b").await.unwrap();
    assert_eq!(json!(session.state().all()), json!({"k": "b", "user:k": "c"}));
    assert_eq!(session.events().at(1).unwrap().timestamp, events[1].timestamp);
    assert!(service.rewind_steps("s", 3).await.is_err());
    let session = service.rewind_steps("s", 2).await.unwrap();
    assert_eq!((session.events().len(), session.state().get("k")), (0, Some(json!("first"))));
}

#[tokio::test]
async fn a_bare_id_must_name_one_session() {
    let service = Service::new(Store::in_memory().unwrap());
    assert!(service.append_event("s", event("a")).await.unwrap_err().is_not_found());
    create(&service, "mei").await;
    create(&service, "tom").await;
    let ambiguous = service.append_event("s", event("a")).await.unwrap_err();
    assert!(
        ambiguous.to_string().contains(r#"ambiguous session_id "s": 2 sessions"#),
        "{ambiguous}"
    );

    service.delete_all_sessions("app", "tom").await.unwrap();
    service.append_event("s", event("a")).await.unwrap();
    let list =
        ListRequest { app_name: "app".into(), user_id: "mei".into(), limit: None, offset: None };
    assert_eq!(service.list(list).await.unwrap()[0].state().get("k"), Some(json!("a")));
}
