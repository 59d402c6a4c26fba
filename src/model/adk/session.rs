//! ADK's JSON for a whole session, as in a `.session.json` file.

use std::borrow::Cow;

use serde_json::value::RawValue;

use super::{
    Case, Defaults,
    event::{field, object, parse_quoted, write_saved_event},
    foreign,
    time::{self, LargeTimes},
};
use crate::{
    Error, Event, Json, Result, Scope, Session, SessionKey, State, Timestamp,
    model::{json, limits, write_object},
};

/// Marks a window of a session, so that it is never stored in place of the whole.
const OMITTED_FIELD: &str = "sessiondb_omitted_events";
/// Says what the bytes of a binary event mean.
const READING_FIELD: &str = "sessiondb_reading";
/// Stands for the time of an event that has none, until its neighbours have been read.
const MISSING_TIME: Timestamp = Timestamp::MIN;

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

/// Reads a saved session, in either case.
///
/// The same text always gives the same session. Times in milli-, micro- or nanoseconds are converted,
/// an event with no `timestamp` takes that of its neighbour, and one with no `id` gets one from its place.
pub fn parse_session(text: &str) -> Result<Session> {
    match parse_document(&json::quote_non_finite(text))? {
        Document::Session(session) => Ok(session),
        Document::Shared { .. } => Err(not_a_session("it has no \"id\"")),
    }
}

/// Reads one document, an array of them, or several of either in a row. A bad one does not spoil the others.
///
/// An array in which no session has any event is refused, since that is how ADK lists sessions.
pub fn parse_documents(text: &str) -> Vec<Result<Document>> {
    let text = json::quote_non_finite(text);
    let documents = parse_value(&text);
    // Most texts are one value, so they are split only when that fails.
    if let [Err(_)] = documents[..]
        && let Ok(values) = serde_json::Deserializer::from_str(&text)
            .into_iter()
            .collect::<Result<Vec<&RawValue>, _>>()
        && values.len() > 1
    {
        return values.iter().flat_map(|value| parse_value(value.get())).collect();
    }
    documents
}

fn parse_value(text: &str) -> Vec<Result<Document>> {
    if !text.trim_start().starts_with('[') {
        return vec![parse_document(text)];
    }
    let documents: Vec<_> = match serde_json::from_str::<Vec<&RawValue>>(text) {
        Ok(items) => items.iter().map(|item| parse_document(item.get())).collect(),
        Err(error) => return vec![Err(json::invalid(error))],
    };
    if documents.is_empty() {
        return vec![Err(Error::invalid("the array has no sessions"))];
    }
    let has_no_events = |document: &Result<Document>| matches!(document, Ok(Document::Session(session)) if session.events.is_empty());
    if documents.iter().all(has_no_events) {
        return vec![Err(Error::invalid(
            "this is a list of sessions without their events, as ADK's API server lists them. \
             Get each session by its id, and import those. If they really have no events, \
             give them one a line: jq -c '.[]' FILE",
        ))];
    }
    documents
}

fn not_a_session(reason: &str) -> Error {
    Error::invalid(format!("this is not an ADK session: {reason}"))
}

/// Says what an object is, from a field of it that no session has.
fn unknown_field(key: &str, members: &json::Members<'_>) -> Error {
    let has = |name: &str| members.iter().any(|(key, _)| key == name);
    if has("event_count") {
        Error::invalid(
            "this is a session listed without its events, as `sessiondb ls --json` prints it. \
             `sessiondb export` and `sessiondb show --json` give whole sessions",
        )
    } else if has("sessions") {
        not_a_session(
            "it is a list of sessions, which ADK gives without their events. \
             Get each session by its id, and import those",
        )
    } else if has("author") && !has("events") {
        not_a_session("it is a single event")
    } else {
        not_a_session(&format!("it has a field {key:?}"))
    }
}

fn parse_document(text: &str) -> Result<Document> {
    let document = parse_fields(text, LargeTimes::Keep)?;
    let Document::Session(session) = &document else { return Ok(document) };
    // An export comes back exactly, even if the store held times that look like milliseconds.
    let is_export = |case| session_json(session, case) == text.trim();
    if has_only_calendar_times(session) || is_export(Case::Snake) || is_export(Case::Camel) {
        return Ok(document);
    }
    parse_fields(text, LargeTimes::Convert)
}

fn has_only_calendar_times(session: &Session) -> bool {
    session
        .events
        .iter()
        .map(Event::timestamp)
        .chain([session.updated])
        .all(Timestamp::is_in_calendar)
}

fn parse_fields(text: &str, large_times: LargeTimes) -> Result<Document> {
    let (mut app, mut user, mut id, mut updated) = (None, None, None, None);
    let (mut state, mut events, mut omitted) = (State::new(), None, None);
    let members = json::members(text)?;
    foreign::check_session(&members)?;
    for (key, value) in &members {
        match &**key {
            "app_name" | "appName" => app = field::<String>(key, value, "a string")?,
            "user_id" | "userId" => user = field::<String>(key, value, "a string")?,
            "id" => id = field::<String>(key, value, "a string")?,
            "last_update_time" | "lastUpdateTime" => {
                let given = time::parse(key, value)?;
                updated = given.map(|given| large_times.apply(key, given)).transpose()?;
            }
            "state" => {
                for (key, value) in object(key, value)? {
                    state.set(&key, Json::from_raw(value)?);
                }
            }
            OMITTED_FIELD => omitted = field(key, value, "a whole number")?,
            "events" => events = field::<Vec<&RawValue>>(key, value, "an array")?,
            _ => return Err(unknown_field(key, &members)),
        }
    }
    let needed = |part: Option<String>, name: &str| {
        part.ok_or_else(|| not_a_session(&format!("it has no {name:?}")))
    };
    let (app, user) = (needed(app, "app_name")?, needed(user, "user_id")?);
    if id.is_none()
        && events.is_none()
        && !state.is_empty()
        && state.scope(Scope::Session).is_empty()
    {
        return Ok(Document::Shared { app, user, state });
    }
    let key = SessionKey::new(&app, &user, &needed(id, "id")?);
    let parse = |(index, event): (usize, &RawValue)| {
        let event = parse_session_event(event.get(), index + 1, large_times);
        event.map_err(|error| Error::invalid(format!("event {} of {key}: {error}", index + 1)))
    };
    let mut events: Vec<_> =
        events.into_iter().flatten().enumerate().map(parse).collect::<Result<_>>()?;
    fill_missing_times(&mut events, updated.unwrap_or_default());
    Ok(Document::Session(Session {
        updated: updated.or(events.last().map(Event::timestamp)).unwrap_or_default(),
        omitted_events: omitted.unwrap_or(0),
        ..Session::new(key, state, events)
    }))
}

/// Reads a session's event, which is the `number`th. It may have [`MISSING_TIME`].
fn parse_session_event(text: &str, number: usize, large_times: LargeTimes) -> Result<Event> {
    let id = format!("imported-{number}");
    let defaults = Defaults { id: Some(&id), invocation_id: "", timestamp: Some(MISSING_TIME) };
    let event = parse_quoted(text, defaults, large_times)?;
    // ADK accepts an event with no timestamp, but not a null one, which means that it was lost.
    let is_null =
        |(key, value): &(Cow<'_, str>, &RawValue)| key == "timestamp" && value.get() == "null";
    if event.timestamp() == MISSING_TIME && json::members(text)?.iter().any(is_null) {
        return Err(Error::invalid(
            "\"timestamp\" must be a number of seconds since 1970, not null",
        ));
    }
    Ok(event)
}

/// Gives each event that has no time that of the one before it, or else the first time that is known.
fn fill_missing_times(events: &mut [Event], updated: Timestamp) {
    let first_known = events.iter().map(Event::timestamp).find(|time| *time != MISSING_TIME);
    let mut previous = first_known.unwrap_or(updated);
    for event in events {
        if event.timestamp() == MISSING_TIME {
            *event = event.with_timestamp(previous);
        }
        previous = event.timestamp();
    }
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
    write_session_with_readings(session, case, |_| None, out);
}

/// As [`write_session`]. Each binary event also gets what `reading_of` gives, in a field that reading the session
/// back ignores.
pub fn write_session_with_readings(
    session: &Session,
    case: Case,
    reading_of: impl Fn(&Event) -> Option<Json>,
    out: &mut Vec<u8>,
) {
    // Other times come back exactly only from a line that has nothing added.
    let may_add = session.events.iter().any(Event::is_binary) && has_only_calendar_times(session);
    let key = &session.key;
    out.extend_from_slice(br#"{"id":"#);
    json::write_value(key.id(), out);
    out.push(b',');
    write_owner(key.app(), key.user(), &session.state, case, out);
    out.extend_from_slice(br#","events":["#);
    for event in &session.events {
        super::case::separate(out);
        write_saved_event(event, case, out);
        let reading = if may_add && event.is_binary() { reading_of(event) } else { None };
        if let Some(reading) =
            reading.filter(|reading| reading.as_str().len() <= limits::APPEND_BYTES)
        {
            out.pop();
            out.extend_from_slice(format!(r#","{READING_FIELD}":{reading}}}"#).as_bytes());
        }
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
