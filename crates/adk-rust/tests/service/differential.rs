//! Makes the same random calls on this service and on adk-rust's own, and compares what they return.
//!
//! The reference is the in-memory service. The SQLite one has no rewind, and it cannot be linked in
//! this workspace, because sqlx and rusqlite need different versions of SQLite.

use adk_core::{AdkError, Content, Event, Part, Result};
use adk_session::{
    AppendEventRequest, CreateRequest, DeleteRequest, EncryptedSession, EncryptionKey, GetRequest,
    InMemorySessionService, ListRequest, Session, SessionService,
};
use chrono::{DateTime, Utc};
use fastrand::Rng;
use futures_util::FutureExt;
use serde_json::{Value, json};
use sessiondb_adk::Service;

use crate::stored_events::parts_with_bytes;

/// The words by which callers tell the errors of adk-rust's own services apart.
const ERROR_WORDS: [&str; 4] = [
    "session not found",
    "was not found for app",
    "target event not found",
    "rewind steps exceeds event count",
];

#[derive(Debug)]
enum Call {
    Create(CreateRequest),
    Get(GetRequest),
    List(ListRequest),
    Delete(DeleteRequest),
    Append(AppendEventRequest),
    AppendById { id: String, event: Event },
    Rewind { id: String, target: String },
    RewindSteps { id: String, steps: usize },
}

fn view(session: Box<dyn Session>) -> Value {
    let (state, events) = (session.state().all(), session.events().all());
    json!([session.app_name(), session.user_id(), session.id(), state, events])
}

impl Call {
    async fn make(&self, service: &dyn SessionService) -> Result<Value> {
        Ok(match self {
            Self::Create(request) => view(service.create(request.clone()).await?),
            Self::Get(request) => view(service.get(request.clone()).await?),
            // The in-memory service lists events and outdated state, which no other service does.
            Self::List(request) => {
                let sessions = service.list(request.clone()).await?;
                let mut ids: Vec<_> = sessions.iter().map(|session| session.id()).collect();
                ids.sort_unstable();
                json!(ids)
            }
            Self::Delete(request) => json!(service.delete(request.clone()).await?),
            Self::Append(request) => {
                json!(service.append_event_for_identity(request.clone()).await?)
            }
            Self::AppendById { id, event } => json!(service.append_event(id, event.clone()).await?),
            Self::Rewind { id, target } => view(service.rewind(id, target).await?),
            Self::RewindSteps { id, steps } => view(service.rewind_steps(id, *steps).await?),
        })
    }
}

struct Generator {
    random: Rng,
    step: i64,
}

impl Generator {
    fn time(step: i64) -> DateTime<Utc> {
        DateTime::from_timestamp(1_800_000_000 + step, 123_456_789).unwrap()
    }

    fn text(&mut self) -> String {
        self.random.choice(["", " ", "plain", "a\0b", "会话🌙", "NaN", "\"\\\n"]).unwrap().into()
    }

    fn value(&mut self) -> Value {
        let nested = json!({"camelCase": [self.text()], "data": [1, 2]});
        let values = [json!(null), json!(u64::MAX), json!(0.1 + 0.2), json!(self.text()), nested];
        self.random.choice(values).unwrap()
    }

    fn state(&mut self, keys: &[&str]) -> std::collections::HashMap<String, Value> {
        let count = self.random.usize(..3);
        (0..count).map(|_| (self.random.choice(keys).unwrap().to_string(), self.value())).collect()
    }

    fn event_id(step: i64) -> String {
        match step {
            20 => String::new(),
            _ if step % 5 == 0 => format!("{}{step}", "long".repeat(300)),
            _ => format!(" é/{step}"),
        }
    }

    fn event(&mut self) -> Event {
        let invocation_id = self.text().repeat(self.random.choice([1, 400]).unwrap());
        let mut event = Event::with_id(Self::event_id(self.step), invocation_id);
        event.timestamp = Self::time(self.step);
        event.author = self.text();
        event.branch = self.text();
        event.actions.state_delta =
            self.state(&["k", "", "a\0/é", "app:k", "app:", "user:k", "temp:k"]);
        event.provider_metadata.insert(self.text(), self.text());
        let call = Part::FunctionCall {
            name: self.text(),
            args: self.value(),
            id: None,
            thought_signature: None,
        };
        let mut parts = parts_with_bytes(&self.text().into_bytes());
        parts.extend([Part::Text { text: self.text() }, call]);
        parts.retain(|_| self.random.u8(..3) == 0);
        event.llm_response.content = Some(Content { role: self.text(), parts });
        event
    }

    /// No two sessions share an id, since the reference then picks either.
    fn session(&mut self) -> GetRequest {
        let longest = "x".repeat(512);
        let keys = [
            ["app", "mei", "s"],
            ["app", "mei", " s "],
            ["app", "a/..", "会话"],
            ["a:b", &longest, &longest],
        ];
        let [app_name, user_id, session_id] = self.random.choice(keys).unwrap().map(String::from);
        GetRequest { app_name, user_id, session_id, num_recent_events: None, after: None }
    }

    fn call(&mut self, session: &GetRequest, exists: bool) -> Call {
        self.step += 1;
        let GetRequest { app_name, user_id, session_id: id, .. } = session.clone();
        let recent = self.step - self.random.i64(0..20);
        match self.random.u8(..20) {
            // The reference replaces a session that exists, and its rewind drops a session's own initial keys.
            0..10 if !exists => {
                let state = self.state(&["app:k", "user:k", "temp:k"]);
                Call::Create(CreateRequest { app_name, user_id, session_id: Some(id), state })
            }
            0..11 => {
                let identity = session.try_identity().unwrap();
                Call::Append(AppendEventRequest { identity, event: self.event() })
            }
            11..13 => Call::AppendById { id, event: self.event() },
            13..15 => Call::Get(GetRequest {
                num_recent_events: self.random.bool().then(|| self.random.usize(..4)),
                after: self.random.bool().then(|| Self::time(recent)),
                ..session.clone()
            }),
            15 => Call::List(ListRequest { app_name, user_id, limit: None, offset: None }),
            16 => Call::Delete(DeleteRequest { app_name, user_id, session_id: id }),
            17..19 => Call::Rewind { id, target: Self::event_id(recent) },
            _ => Call::RewindSteps { id, steps: self.random.usize(..4) },
        }
    }
}

/// A result, with an error cut down to the words that callers look for.
fn comparable(result: Result<Value>) -> std::result::Result<Value, Option<&'static str>> {
    result.map_err(|error: AdkError| {
        ERROR_WORDS.into_iter().find(|words| error.message.contains(words))
    })
}

async fn compare(seed: u64, ours: &dyn SessionService, reference: &dyn SessionService) {
    let mut generator = Generator { random: Rng::with_seed(seed), step: 0 };
    for step in 0..150 {
        let session = generator.session();
        let get = Call::Get(session.clone());
        let call = generator.call(&session, get.make(reference).await.is_ok());
        let context = format!("seed {seed}, step {step}: {call:?}");
        if generator.random.u8(..4) > 0 {
            let expected = comparable(call.make(reference).await);
            assert_eq!(comparable(call.make(ours).await), expected, "{context}");
        } else {
            // The call is dropped after its first poll. The next read shows whether it was stored,
            // and that must not change later.
            drop(call.make(ours).now_or_never());
            if comparable(get.make(ours).await) != comparable(get.make(reference).await) {
                call.make(reference).await.unwrap();
            }
        }
        let expected = comparable(get.make(reference).await);
        assert_eq!(comparable(get.make(ours).await), expected, "{context}");
    }
}

#[tokio::test]
async fn it_answers_as_adk_rusts_own_service_does() {
    for seed in 0..6 {
        let dir = tempfile::tempdir().unwrap();
        compare(seed, &Service::open(dir.path()).unwrap(), &InMemorySessionService::new()).await;
    }
}

#[tokio::test]
async fn it_answers_alike_inside_the_encrypting_wrapper() {
    fn encrypted<S: SessionService>(service: S) -> EncryptedSession<S> {
        EncryptedSession::new(service, EncryptionKey::generate(), Vec::new())
    }
    let dir = tempfile::tempdir().unwrap();
    let ours = encrypted(Service::open(dir.path()).unwrap());
    compare(6, &ours, &encrypted(InMemorySessionService::new())).await;
}
