//! Calls in binary form, which sessiondb's own processes send one another, and the parts of their replies.

use bytes::Bytes;

use super::{
    Part, Reply, Request, Stamp,
    binary::{self, Binary, Reader},
    writes::{Append, Put},
};
use crate::{
    Error, Json, Result, Timestamp,
    model::{adk, codec},
};

/// Most requests fit in this, so that encoding them allocates once.
const USUAL_REQUEST_BYTES: usize = 2048;
/// The most that a call takes beside its request.
pub const STAMP_BYTES: usize = 64;

/// Appends a call: a stamp, and what [`Request::to_binary`] has given.
pub fn write_call(stamp: Stamp, request: &[u8], out: &mut Vec<u8>) {
    out.reserve(STAMP_BYTES + request.len());
    codec::encode(&(stamp.request_id, stamp.first_sent_ago, stamp.now, request.len()), out);
    out.extend_from_slice(request);
}

/// Takes the first call off `bytes`. Its request is left for [`Request::from_binary`].
pub fn take_call(bytes: &mut Bytes) -> Result<(Stamp, Bytes)> {
    let mut reader = Reader::new(bytes);
    let (request_id, first_sent_ago, now): (_, _, Option<Timestamp>) = reader.read()?;
    let now = now.map(Timestamp::check_finite).transpose()?;
    let request = reader.read_bytes()?;
    *bytes = reader.read_rest();
    Ok((Stamp { request_id, first_sent_ago, now, order: None }, request))
}

impl Request {
    /// The request's binary form. Partial events are left out, since no store keeps them.
    pub fn to_binary(&self) -> Vec<u8> {
        let mut out = Vec::with_capacity(USUAL_REQUEST_BYTES);
        codec::encode(&self.name(), &mut out);
        match self {
            Self::Append(append) => append.write(&mut out),
            Self::Put(put) => put.write(&mut out),
            other => other.write_json(&mut out),
        }
        out
    }

    /// The reverse of [`Request::to_binary`]. It trusts the JSON inside events and state, as reading
    /// a file does. So a request from the network has to pass [`Request::check_stored_json`] too.
    pub fn from_binary(bytes: &Bytes) -> Result<Self> {
        let mut reader = Reader::new(bytes);
        match reader.read()? {
            "append" => reader.read_last::<Append>().map(Self::Append),
            "put" => reader.read_last::<Put>().map(Self::Put),
            name => Self::from_json(name, reader.read_rest_as_text()?),
        }
    }

    /// Fails unless the request's events and state are safe to store: valid JSON, compact and not too deep.
    pub fn check_stored_json(&self) -> Result<()> {
        match self {
            Self::Append(append) => append.events.iter().try_for_each(adk::check_stored_event),
            Self::Put(Put { session, .. }) => {
                session
                    .state
                    .iter()
                    .try_for_each(|(_, value)| Json::check_stored(value.as_str()))?;
                session.events.iter().try_for_each(adk::check_stored_event)
            }
            _ => Ok(()),
        }
    }
}

impl Part {
    /// Appends the part's binary form.
    pub fn write_binary(&self, out: &mut Vec<u8>) {
        codec::encode(&matches!(self, Self::Events(_)), out);
        match self {
            Self::Events(events) => binary::write_events(events, out),
            Self::Sessions(sessions) => binary::write_sessions(sessions, out),
        }
    }

    /// The reverse of [`Part::write_binary`].
    pub fn from_binary(bytes: &Bytes) -> Result<Self> {
        let mut reader = Reader::new(bytes);
        let has_events = reader.read()?;
        let part = match has_events {
            true => Self::Events(reader.read_list()?),
            false => Self::Sessions(reader.read_list()?),
        };
        reader.check_ended().map(|()| part)
    }
}

impl Reply {
    /// Adds the next part to the [start](super::ReplyInParts::start) of a reply.
    pub fn add_part(&mut self, part: Part) -> Result<()> {
        match (self, part) {
            (Self::Get(Some(session)), Part::Events(events)) => session.events.extend(events),
            (Self::List(page), Part::Sessions(sessions)) => page.sessions.extend(sessions),
            _ => return Err(Error::invalid("a part does not belong to its reply")),
        }
        Ok(())
    }
}
