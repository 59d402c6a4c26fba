//! How the model's values look in the JSON of requests and replies. They need serde_json.

use std::{str::FromStr, time::Duration};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error as _, ser::Error as _};
use serde_json::value::RawValue;

use super::{
    Event, FeedChange, FeedCursor, Json, Session, SessionKey, State, Timestamp, Ttl, Version,
};
use crate::{Cursor, Error, adk};

impl FromStr for Version {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let parse = |(incarnation, revision): (&str, &str)| {
            Some(Self { incarnation: incarnation.parse().ok()?, revision: revision.parse().ok()? })
        };
        let version = text.split_once('.').and_then(parse);
        version.ok_or_else(|| Error::invalid(format!("{text:?} is not a session version")))
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct KeyFields<T, I> {
    app: T,
    user: T,
    id: I,
}

impl Serialize for SessionKey {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        KeyFields { app: self.app(), user: self.user(), id: self.id() }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for SessionKey {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let KeyFields::<String, String> { app, user, id } = KeyFields::deserialize(deserializer)?;
        Ok(Self::new(&app, &user, &id))
    }
}

/// A key whose id, if it is missing, is a new UUID.
pub(crate) fn new_key<'de, D: Deserializer<'de>>(deserializer: D) -> Result<SessionKey, D::Error> {
    let KeyFields::<String, Option<String>> { app, user, id } =
        KeyFields::deserialize(deserializer)?;
    Ok(SessionKey::new(&app, &user, &id.unwrap_or_else(super::new_id)))
}

/// Types that are JSON text already.
macro_rules! as_raw {
    ($($name:ty: $write:expr, $read:expr;)*) => {$(
        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                RawValue::from_string($write(self)).map_err(S::Error::custom)?.serialize(serializer)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                $read(Box::<RawValue>::deserialize(deserializer)?.get()).map_err(D::Error::custom)
            }
        }
    )*};
}

as_raw! {
    Json: Json::to_string, Json::parse;
    State: |state: &State| state.to_json().to_string(), State::parse;
    Event: event_text, adk::parse_event;
}

/// Types that are strings.
macro_rules! as_string {
    ($($name:ty),*) => {$(
        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(D::Error::custom)
            }
        }
    )*};
}

as_string!(Version, Cursor, FeedCursor);

impl Serialize for FeedChange {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut json = Vec::with_capacity(self.action.size_bytes() + 512);
        self.write_json(&mut json);
        let raw = RawValue::from_string(super::json::into_text(json));
        raw.map_err(S::Error::custom)?.serialize(serializer)
    }
}

#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "a number of seconds, or a string")]
enum Seconds {
    Number(f64),
    Text(String),
}

/// Seconds, or a string of nanoseconds where a float would not be exact.
impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let nanos = self.needs_nanos().then(|| Seconds::Text(self.nanos().to_string()));
        nanos.unwrap_or(Seconds::Number(self.seconds())).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Seconds::deserialize(deserializer)? {
            Seconds::Number(seconds) => Self::from_seconds(seconds).map_err(D::Error::custom),
            Seconds::Text(nanos) => nanos.parse().map(Self::from_nanos).map_err(D::Error::custom),
        }
    }
}

/// Seconds, `"never"` or `"default"`.
impl Serialize for Ttl {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Default => serializer.serialize_str("default"),
            Self::Never => serializer.serialize_str("never"),
            Self::Idle(idle) => serializer.serialize_f64(idle.as_secs_f64()),
        }
    }
}

impl<'de> Deserialize<'de> for Ttl {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let ttl = match Seconds::deserialize(deserializer)? {
            Seconds::Number(seconds) => Duration::try_from_secs_f64(seconds).ok().map(Self::Idle),
            Seconds::Text(text) if text == "default" => Some(Self::Default),
            Seconds::Text(text) => (text == "never").then_some(Self::Never),
        };
        ttl.ok_or_else(|| {
            D::Error::custom(r#"a ttl is a positive number of seconds, "never" or "default""#)
        })
    }
}

/// A session to store. What a read returns is one too.
#[derive(Deserialize)]
#[cfg_attr(feature = "transport", derive(schemars::JsonSchema), schemars(rename = "SessionInput"))]
#[serde(deny_unknown_fields, expecting = "a session")]
pub(crate) struct SessionFields {
    key: SessionKey,
    version: Option<Version>,
    updated: Timestamp,
    state: State,
    events: Vec<Event>,
    omitted_events: Option<u64>,
    expires: Option<Timestamp>,
}

impl<'de> Deserialize<'de> for Session {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let SessionFields { key, version, mut updated, state, events, omitted_events, expires } =
            SessionFields::deserialize(deserializer)?;
        // What a store wrote has a version, and its time is kept whatever it is.
        if version.is_none() && !updated.is_in_calendar() {
            updated = adk::saved_time("updated", updated.seconds()).map_err(D::Error::custom)?;
        }
        let version = version.unwrap_or_default();
        let omitted_events = omitted_events.unwrap_or(0);
        Ok(Self { key, version, updated, state, events, omitted_events, expires })
    }
}

impl Session {
    /// Appends the session's JSON, as in a reply, with ADK's fields in its events spelled in `case`.
    pub fn write_json(&self, case: adk::Case, out: &mut Vec<u8>) {
        #[derive(Serialize)]
        struct WithoutEvents<'a> {
            key: &'a SessionKey,
            version: Version,
            updated: Timestamp,
            state: &'a State,
            omitted_events: u64,
            expires: Option<Timestamp>,
        }
        let Self { key, version, updated, state, omitted_events, expires, .. } = self;
        let without_events = WithoutEvents {
            key,
            version: *version,
            updated: *updated,
            state,
            omitted_events: *omitted_events,
            expires: *expires,
        };
        super::json::write_value(&without_events, out);
        // The events go in before the closing brace.
        out.pop();
        out.extend_from_slice(br#","events":["#);
        adk::write_events(&self.events, case, out);
        out.extend_from_slice(b"]}");
    }
}

fn event_text(event: &Event) -> String {
    let mut json = Vec::with_capacity(event.size_bytes() + 160);
    adk::write_event_with_position(event, adk::Case::Snake, &mut json);
    super::json::into_text(json)
}
