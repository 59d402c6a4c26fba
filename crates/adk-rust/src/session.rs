//! A session that has been read from the store, behind adk-rust's traits.

use std::collections::HashMap;

use adk_core::{Event, Result};
use adk_session::{Events, Session, State};
use chrono::{DateTime, Utc};
use serde_json::Value;
use sessiondb::SessionKey;

use crate::convert::{to_adk_event, to_adk_state, to_adk_time};

pub fn to_adk_session(session: sessiondb::Session) -> Result<Box<dyn Session>> {
    Ok(Box::new(SessionCopy {
        state: to_adk_state(&session.state)?,
        events: session.events.iter().map(to_adk_event).collect::<Result<_>>()?,
        updated: to_adk_time(session.updated),
        key: session.key,
    }))
}

/// A session as it was when it was read. Setting its state does not change the store.
struct SessionCopy {
    key: SessionKey,
    state: HashMap<String, Value>,
    events: Vec<Event>,
    updated: DateTime<Utc>,
}

impl Session for SessionCopy {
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

impl State for SessionCopy {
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

impl Events for SessionCopy {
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
