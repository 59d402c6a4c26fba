//! The binary form of each value that a request or a reply can hold.

use super::form::{Binary, Reader, malformed};
use crate::{
    Event, Json, Page, Result, Session, SessionKey, State, StoredPatch, Timestamp, Version,
    model::{KeyRef, Malformed, Position, codec, json},
    operations::{
        upkeep::{BackupPart, Stats, Verified},
        writes::{Append, Put},
    },
};

/// These have their JSON as their binary form, which must then end the message.
macro_rules! as_json {
    ($($name:ty),*) => {$(
        impl Binary for $name {
            fn write(&self, out: &mut Vec<u8>) {
                json::write_value(self, out);
            }

            fn read(reader: &mut Reader<'_>) -> Result<Self> {
                json::read_fields(reader.read_rest_as_text()?)
            }
        }
    )*};
}

as_json!((), bool, u64, Vec<String>, Vec<SessionKey>, Vec<StoredPatch>, Stats, Verified);

impl<T: Binary> Binary for Option<T> {
    fn write(&self, out: &mut Vec<u8>) {
        codec::encode(&self.is_some(), out);
        self.iter().for_each(|value| value.write(out));
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self> {
        reader.read::<bool>()?.then(|| T::read(reader)).transpose()
    }
}

impl Binary for Version {
    fn write(&self, out: &mut Vec<u8>) {
        codec::encode(self, out);
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self> {
        reader.read()
    }
}

impl Binary for Event {
    fn write(&self, out: &mut Vec<u8>) {
        codec::encode(&(self.position, self.entry().bytes()), out);
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self> {
        let position: Position = reader.read()?;
        let event = Self::from_stored_bytes(reader.read_bytes()?);
        let mut event = event.ok_or_else(|| malformed(Malformed("an event cannot be decoded")))?;
        event.position = position;
        Ok(event)
    }
}

pub(crate) fn write_events(events: &[Event], out: &mut Vec<u8>) {
    let stored = events.iter().filter(|event| !event.is_partial());
    codec::encode(&stored.clone().count(), out);
    stored.for_each(|event| event.write(out));
}

impl Binary for State {
    fn write(&self, out: &mut Vec<u8>) {
        codec::encode(&self.len(), out);
        self.iter().for_each(|(key, value)| codec::encode(&(key, value.as_str()), out));
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self> {
        let count: usize = reader.read()?;
        let pair = |_| reader.read().map(|(key, value): (&str, _)| (key, Json::trusted(value)));
        (0..count).map(pair).collect()
    }
}

impl Binary for Session {
    fn write(&self, out: &mut Vec<u8>) {
        let Self { key, version, updated, state, events, omitted_events, expires } = self;
        codec::encode(&(key.parts(), version, updated, omitted_events, expires), out);
        state.write(out);
        write_events(events, out);
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self> {
        let (key, version, updated, omitted_events, expires): (KeyRef<'_>, _, Timestamp, _, _) =
            reader.read()?;
        Ok(Self {
            key: key.into(),
            version,
            updated: updated.check_finite()?,
            omitted_events,
            expires,
            state: State::read(reader)?,
            events: reader.read_list()?,
        })
    }
}

pub(crate) fn write_sessions(sessions: &[Session], out: &mut Vec<u8>) {
    codec::encode(&sessions.len(), out);
    sessions.iter().for_each(|session| session.write(out));
}

impl Binary for Page {
    fn write(&self, out: &mut Vec<u8>) {
        write_sessions(&self.sessions, out);
        codec::encode(&self.next.as_ref().map(ToString::to_string), out);
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self> {
        let sessions = reader.read_list()?;
        let next = reader.read::<Option<&str>>()?.map(str::parse).transpose()?;
        Ok(Self { sessions, next })
    }
}

impl Binary for BackupPart {
    fn write(&self, out: &mut Vec<u8>) {
        codec::encode(&(&self.file, self.total_bytes, &self.bytes[..]), out);
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self> {
        let (file, total_bytes): (&str, _) = reader.read()?;
        Ok(Self { file: file.into(), total_bytes, bytes: reader.read_bytes()? })
    }
}

impl Binary for Append {
    fn write(&self, out: &mut Vec<u8>) {
        let Self { key, events, expected, extends, create_if_missing, unique_id } = self;
        codec::encode(&(key.parts(), expected, extends, create_if_missing, unique_id), out);
        write_events(events, out);
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self> {
        let (key, expected, extends, create_if_missing, unique_id): (KeyRef<'_>, _, _, _, _) =
            reader.read()?;
        let events = reader.read_list()?;
        Ok(Self { key: key.into(), events, expected, extends, create_if_missing, unique_id })
    }
}

impl Binary for Put {
    fn write(&self, out: &mut Vec<u8>) {
        codec::encode(&(self.expected, self.only_if_missing), out);
        self.session.write(out);
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self> {
        let (expected, only_if_missing) = reader.read()?;
        Ok(Self { expected, only_if_missing, session: Session::read(reader)? })
    }
}
