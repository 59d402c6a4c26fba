//! ADK's JSON for a whole session, as in a `.session.json` file.

use serde_json::value::RawValue;

use super::{
    Case, Defaults,
    event::{field, object, parse_quoted, parse_timestamp, write_event},
};
use crate::{
    Error, Json, Result, Scope, Session, SessionKey, State,
    model::{json, write_object},
};

/// Marks a window of a session, so that it is never stored in place of the whole.
const OMITTED_FIELD: &str = "sessiondb_omitted_events";

/// What a saved session or a line of an export holds.
#[derive(Debug, Clone, PartialEq)]
pub enum Document {
    /// A session. Its state has the keys of every scope, as ADK merges them.
    Session(Session),
    /// State that no session is left to show: an object with no `id` and no `events`.
    Shared {
        /// The app.
        app: String,
        /// The user whose `user:` keys are meant.
        user: String,
        /// The `app:` and `user:` keys.
        state: State,
    },
}

/// Reads a session, in either case.
pub fn parse_session(text: &str) -> Result<Session> {
    match parse_document(&json::quote_non_finite(text))? {
        Document::Session(session) => Ok(session),
        Document::Shared { .. } => Err(not_a_session("it has no \"id\"")),
    }
}

/// Reads one document, or an array of them. A bad one does not spoil the others.
pub fn parse_documents(text: &str) -> Vec<Result<Document>> {
    let text = json::quote_non_finite(text);
    if !text.trim_start().starts_with('[') {
        return vec![parse_document(&text)];
    }
    match serde_json::from_str::<Vec<&RawValue>>(&text) {
        Ok(items) => items.iter().map(|item| parse_document(item.get())).collect(),
        Err(error) => vec![Err(json::invalid(error))],
    }
}

fn not_a_session(reason: &str) -> Error {
    Error::invalid(format!("this is not an ADK session: {reason}"))
}

fn parse_document(text: &str) -> Result<Document> {
    let (mut app, mut user, mut id, mut updated) = (None, None, None, None);
    let (mut state, mut events, mut omitted) = (State::new(), None, None);
    for (key, value) in json::members(text)? {
        match &*key {
            "app_name" | "appName" => app = field::<String>(&key, value, "a string")?,
            "user_id" | "userId" => user = field::<String>(&key, value, "a string")?,
            "id" => id = field::<String>(&key, value, "a string")?,
            "last_update_time" | "lastUpdateTime" => updated = parse_timestamp(&key, value)?,
            "state" => {
                for (key, value) in object(&key, value)? {
                    state.set(&key, Json::from_raw(value)?);
                }
            }
            OMITTED_FIELD => omitted = field(&key, value, "a whole number")?,
            "events" => events = field::<Vec<&RawValue>>(&key, value, "an array")?,
            _ => return Err(not_a_session(&format!("it has a field {key:?}"))),
        }
    }
    let needed = |part: Option<String>, name: &str| {
        part.ok_or_else(|| not_a_session(&format!("it has no {name:?}")))
    };
    let (app, user) = (needed(app, "app_name")?, needed(user, "user_id")?);
    if id.is_none() && events.is_none() && state.scope(Scope::Session).is_empty() {
        return Ok(Document::Shared { app, user, state });
    }
    let key = SessionKey::new(&app, &user, &needed(id, "id")?);
    let parse = |(index, event): (usize, &RawValue)| {
        let event = parse_quoted(event.get(), Defaults::default());
        event.map_err(|error| Error::invalid(format!("event {} of {key}: {error}", index + 1)))
    };
    let events = events.into_iter().flatten().enumerate().map(parse).collect::<Result<_>>()?;
    let session = Session::new(key, state, events);
    Ok(Document::Session(Session {
        updated: updated.unwrap_or(session.updated),
        omitted_events: omitted.unwrap_or(0),
        ..session
    }))
}

/// Appends a [`Document::Shared`] to `out`, as one line of JSON.
pub fn write_shared(app: &str, user: &str, state: &State, case: Case, out: &mut Vec<u8>) {
    out.push(b'{');
    write_owner(app, user, state, case, out);
    out.push(b'}');
}

fn write_owner(app: &str, user: &str, state: &State, case: Case, out: &mut Vec<u8>) {
    out.extend_from_slice(case.pick(r#""app_name":"#, r#""appName":"#).as_bytes());
    json::write_value(app, out);
    out.extend_from_slice(case.pick(r#","user_id":"#, r#","userId":"#).as_bytes());
    json::write_value(user, out);
    out.extend_from_slice(br#","state":"#);
    write_object(state.changes(), out);
}

/// A session as one line of JSON.
pub fn session_json(session: &Session, case: Case) -> String {
    let mut out = Vec::new();
    write_session(session, case, &mut out);
    json::into_text(out)
}

/// Appends [`session_json`] to `out`.
pub fn write_session(session: &Session, case: Case, out: &mut Vec<u8>) {
    let key = &session.key;
    out.extend_from_slice(br#"{"id":"#);
    json::write_value(key.id(), out);
    out.push(b',');
    write_owner(key.app(), key.user(), &session.state, case, out);
    out.extend_from_slice(br#","events":["#);
    for event in &session.events {
        super::case::separate(out);
        write_event(event, case, out);
    }
    out.extend_from_slice(
        case.pick(r#"],"last_update_time":"#, r#"],"lastUpdateTime":"#).as_bytes(),
    );
    json::write_value(&session.updated.seconds(), out);
    if session.omitted_events > 0 {
        out.extend_from_slice(
            format!(r#","{OMITTED_FIELD}":{}"#, session.omitted_events).as_bytes(),
        );
    }
    out.push(b'}');
}
