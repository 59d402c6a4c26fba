//! Turns adk-rust's values into the store's, and back.
//!
//! adk-rust's events have another shape than Google ADK's, which the store can read. So each is stored
//! as a binary event. The store is given its ids, its time and its state delta, and the payload has
//! everything but the state delta.

use std::{borrow::Cow, collections::HashMap};

use adk_core::{AdkError, Event, Result};
use chrono::{DateTime, Utc};
use serde_json::Value;
use sessiondb::{Json, Timestamp, limits};

use crate::{error::to_adk_error, payload};

const NANOS_PER_SECOND: i128 = 1_000_000_000;

pub fn to_store_time(time: DateTime<Utc>) -> Timestamp {
    Timestamp::from_nanos(
        i128::from(time.timestamp()) * NANOS_PER_SECOND + i128::from(time.timestamp_subsec_nanos()),
    )
}

pub fn to_adk_time(time: Timestamp) -> DateTime<Utc> {
    let seconds = time.nanos().div_euclid(NANOS_PER_SECOND) as i64;
    let nanos = time.nanos().rem_euclid(NANOS_PER_SECOND) as u32;
    DateTime::from_timestamp(seconds, nanos).unwrap_or_default()
}

pub fn to_store_state(state: &HashMap<String, Value>) -> Result<sessiondb::State> {
    state.iter().map(|(key, value)| Ok((key, Json::new(value).map_err(to_adk_error)?))).collect()
}

pub fn to_adk_state(state: &sessiondb::State) -> Result<HashMap<String, Value>> {
    state.iter().map(|(key, value)| Ok((key.into(), value.to().map_err(to_adk_error)?))).collect()
}

/// The id under which the store knows an event or an invocation. adk-rust takes any text, so an id that
/// the store would refuse gets an alias. The payload has the id itself.
pub fn stored_id(id: &str) -> Cow<'_, str> {
    if (1..=limits::ID_BYTES).contains(&id.len()) {
        return id.into();
    }
    format!("sessiondb-xxh3:{:032x}", xxhash_rust::xxh3::xxh3_128(id.as_bytes())).into()
}

pub fn to_store_event(mut event: Event) -> Result<sessiondb::Event> {
    let delta = to_store_state(&std::mem::take(&mut event.actions.state_delta))?;
    let invocation_id = match event.invocation_id.as_str() {
        "" => "".into(),
        id => stored_id(id),
    };
    let envelope = sessiondb::Event::binary(&[])
        .with_id(&stored_id(&event.id))
        .with_invocation_id(&invocation_id)
        .with_timestamp(to_store_time(event.timestamp))
        .with_state_delta(&delta);
    Ok(envelope.with_binary_payload(&payload::encode(event).map_err(to_adk_error)?))
}

pub fn to_adk_event(stored: &sessiondb::Event) -> Result<Event> {
    let mut event = payload::decode(stored.payload()).map_err(|reason| {
        AdkError::session(format!("event {:?} was not written by adk-rust: {reason}", stored.id()))
    })?;
    event.actions.state_delta = to_adk_state(&stored.state_delta())?;
    Ok(event)
}
