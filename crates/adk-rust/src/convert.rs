//! Turns adk-rust's values into the store's, and back.
//!
//! Its events are shaped unlike Google ADK's, so they are binary events whose payload has everything
//! but the state delta.

use std::{borrow::Cow, collections::HashMap};

use adk_core::{AdkError, ErrorCategory, ErrorComponent, Event, Result};
use adk_session::{Events, Session, State};
use chrono::{DateTime, Utc};
use serde_json::Value;
use sessiondb::{Error, Json, SessionKey, Timestamp, limits};

use crate::payload;

const NANOS: i128 = 1_000_000_000;

pub fn not_found(message: String) -> AdkError {
    AdkError::not_found(ErrorComponent::Session, "session.not_found", message)
}

pub fn failure(error: Error) -> AdkError {
    let category = match error {
        Error::NotFound(_) => return not_found(format!("session not found: {error}")),
        Error::InvalidInput(_) | Error::AlreadyExists(_) | Error::EventIdReused { .. } => {
            ErrorCategory::InvalidInput
        }
        Error::Unavailable(_) | Error::Locked { .. } => ErrorCategory::Unavailable,
        _ => ErrorCategory::Internal,
    };
    AdkError::new(ErrorComponent::Session, category, error.kind(), error.to_string())
}

pub fn from_time(time: DateTime<Utc>) -> Timestamp {
    Timestamp::from_nanos(
        i128::from(time.timestamp()) * NANOS + i128::from(time.timestamp_subsec_nanos()),
    )
}

pub fn from_state(state: &HashMap<String, Value>) -> Result<sessiondb::State> {
    state.iter().map(|(key, value)| Ok((key, Json::new(value).map_err(failure)?))).collect()
}

fn to_state(state: &sessiondb::State) -> Result<HashMap<String, Value>> {
    state.iter().map(|(key, value)| Ok((key.into(), value.to().map_err(failure)?))).collect()
}

/// The id under which the store knows an event or an invocation. adk-rust takes any text, so an id that
/// the store would refuse gets an alias. The payload has the id itself.
pub fn stored_id(id: &str) -> Cow<'_, str> {
    if (1..=limits::ID_BYTES).contains(&id.len()) {
        return id.into();
    }
    format!("sessiondb-xxh3:{:032x}", xxhash_rust::xxh3::xxh3_128(id.as_bytes())).into()
}

pub fn from_event(mut event: Event) -> Result<sessiondb::Event> {
    let delta = from_state(&std::mem::take(&mut event.actions.state_delta))?;
    let invocation_id = match event.invocation_id.as_str() {
        "" => "".into(),
        id => stored_id(id),
    };
    let envelope = sessiondb::Event::binary(&[])
        .with_id(&stored_id(&event.id))
        .with_invocation_id(&invocation_id)
        .with_timestamp(from_time(event.timestamp))
        .with_state_delta(&delta);
    Ok(envelope.with_binary_payload(&payload::encode(event).map_err(failure)?))
}

fn to_event(stored: &sessiondb::Event) -> Result<Event> {
    let mut event = payload::decode(stored.payload()).map_err(|reason| {
        AdkError::session(format!("event {:?} was not written by adk-rust: {reason}", stored.id()))
    })?;
    event.actions.state_delta = to_state(&stored.state_delta())?;
    Ok(event)
}

pub fn to_session(session: sessiondb::Session) -> Result<Box<dyn Session>> {
    let nanos = session.updated.nanos();
    let updated =
        DateTime::from_timestamp(nanos.div_euclid(NANOS) as i64, nanos.rem_euclid(NANOS) as u32);
    Ok(Box::new(Read {
        state: to_state(&session.state)?,
        events: session.events.iter().map(to_event).collect::<Result<_>>()?,
        updated: updated.unwrap_or_default(),
        key: session.key,
    }))
}

/// A session as it was read.
struct Read {
    key: SessionKey,
    state: HashMap<String, Value>,
    events: Vec<Event>,
    updated: DateTime<Utc>,
}

impl Session for Read {
    fn id(&self) -> &str {
        self.key.id()
    }

    fn app_name(&self) -> &str {
        self.key.app()
    }

    fn user_id(&self) -> &str {
        self.key.user()
    }

    fn state(&self) -> &dyn State {
        self
    }

    fn events(&self) -> &dyn Events {
        self
    }

    fn last_update_time(&self) -> DateTime<Utc> {
        self.updated
    }
}

impl State for Read {
    fn get(&self, key: &str) -> Option<Value> {
        self.state.get(key).cloned()
    }

    fn set(&mut self, key: String, value: Value) {
        self.state.insert(key, value);
    }

    fn all(&self) -> HashMap<String, Value> {
        self.state.clone()
    }
}

impl Events for Read {
    fn all(&self) -> Vec<Event> {
        self.events.clone()
    }

    fn len(&self) -> usize {
        self.events.len()
    }

    fn at(&self, index: usize) -> Option<&Event> {
        self.events.get(index)
    }
}
