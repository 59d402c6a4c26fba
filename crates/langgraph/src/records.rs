//! Checkpoints and writes, and the events that hold them.
//!
//! Each struct here is stored as a MessagePack array of its fields, so their order is fixed.

use std::{collections::BTreeMap, sync::Arc};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use sessiondb::{Error, Event, Result, State, Timestamp};

use crate::{
    ids::{fit_id, time_of},
    pieces::{CutValue, Piece, Pieces, ValueRef},
};

/// A record's payload starts with one of these. No JSON or MessagePack starts with their first byte.
const WHOLE_MARK: &[u8] = b"\xc1LGw";
const IN_PIECES_MARK: &[u8] = b"\xc1LGp";
/// A larger record is cut into pieces.
const LARGEST_WHOLE_BYTES: usize = 32 << 10;

/// What LangGraph's serializer makes of a value.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Serialized {
    /// Such as `msgpack`, or with a cipher, `msgpack+aes`.
    pub format: String,
    /// The bytes.
    pub bytes: Bytes,
}

impl Serialized {
    /// Whether LangGraph's `EncryptedSerializer` has encrypted it.
    pub fn is_encrypted(&self) -> bool {
        self.format.contains('+')
    }

    /// Text, as the default serializer writes it.
    pub fn of_text(text: &str) -> Self {
        Self { format: "msgpack".into(), bytes: encode(&[], &text).into() }
    }

    /// The reverse of [`Serialized::of_text`].
    pub fn as_text(&self) -> Option<&str> {
        rmp_serde::from_slice(&self.bytes).ok().filter(|_| self.format == "msgpack")
    }
}

/// A checkpoint, with references in place of its channels' values.
#[derive(Debug, Serialize, Deserialize)]
pub struct StoredCheckpoint {
    /// LangGraph's `checkpoint_ns`. It is empty for the root graph.
    pub namespace: String,
    /// Its id.
    pub id: String,
    /// The id of the checkpoint that it follows.
    pub parent_id: Option<String>,
    /// LangGraph's `Checkpoint`, without `channel_values` unless `holds_values`.
    pub checkpoint: Serialized,
    /// Its metadata: JSON text that has gone through the serializer, or else a serialized map.
    pub metadata: Serialized,
    /// The channels that have a value.
    pub channels: Vec<StoredChannel>,
    /// Whether its values are in `checkpoint`, because that was imported in a form that cannot be taken apart.
    pub holds_values: bool,
}

/// A channel's value in one checkpoint.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct StoredChannel {
    /// The channel's name.
    pub name: String,
    /// Its version, if that is known.
    pub version: Option<String>,
    /// The serializer's format.
    pub format: String,
    /// Stands for the serializer's bytes.
    pub value: ValueRef,
}

/// One pending write of a task.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Write {
    /// Where the task is in its graph.
    pub task_path: String,
    /// The task's id.
    pub task_id: String,
    /// Its index among the task's writes. For a special channel, such as interrupts, it is negative.
    pub number: i64,
    /// The channel.
    pub channel: String,
    /// The value.
    pub value: Serialized,
}

/// What one call of `put_writes` stored.
#[derive(Debug, Serialize, Deserialize)]
pub struct WriteBatch {
    /// The namespace of the checkpoint.
    pub namespace: String,
    /// The checkpoint that the task started from.
    pub checkpoint_id: String,
    /// The writes.
    pub writes: Vec<Write>,
    /// Whether a write to a special channel replaces the task's earlier one.
    pub replaces_special: bool,
    /// When the saver was given them. Writes that were imported have no time.
    pub time: Option<Timestamp>,
}

impl WriteBatch {
    /// As in LangGraph's own savers, it replaces earlier writes only if all of its own are special.
    pub fn new(namespace: String, checkpoint_id: String, writes: Vec<Write>) -> Self {
        let replaces_special = writes.iter().all(|write| write.number < 0);
        Self { namespace, checkpoint_id, writes, replaces_special, time: None }
    }
}

/// The writes of one checkpoint that count, in LangGraph's order.
///
/// If a task has stored a write more than once, the first counts, unless a later batch replaces it.
pub fn pending_writes(batches: &[Arc<WriteBatch>]) -> Vec<&Write> {
    let mut kept = BTreeMap::new();
    for batch in batches {
        for write in &batch.writes {
            let slot = kept.entry((&write.task_id, write.number)).or_insert(write);
            if write.number < 0 && batch.replaces_special {
                *slot = write;
            }
        }
    }
    let mut writes: Vec<_> = kept.into_values().collect();
    writes.sort_by_key(|write| &write.task_path);
    writes
}

/// What an event of a thread holds, unless it is a piece.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Record {
    /// A checkpoint.
    Checkpoint(Arc<StoredCheckpoint>),
    /// A task's writes.
    Writes(Arc<WriteBatch>),
}

impl Record {
    /// The namespace and the id of the checkpoint that it is, or belongs to.
    pub fn checkpoint_name(&self) -> (&str, &str) {
        match self {
            Self::Checkpoint(checkpoint) => (&checkpoint.namespace, &checkpoint.id),
            Self::Writes(batch) => (&batch.namespace, &batch.checkpoint_id),
        }
    }

    /// The namespace and the id of a checkpoint's parent.
    pub(crate) fn parent_name(&self) -> Option<(&str, &str)> {
        let Self::Checkpoint(checkpoint) = self else { return None };
        Some((&checkpoint.namespace, checkpoint.parent_id.as_deref()?))
    }

    /// When it happened. Its event has the time of its checkpoint, which for writes may be long before.
    pub fn time(&self, event: &Event) -> Timestamp {
        match self {
            Self::Writes(batch) => batch.time.unwrap_or(event.timestamp()).max(event.timestamp()),
            Self::Checkpoint(_) => event.timestamp(),
        }
    }

    /// Reads an event. `None` if it is not a record. A large record needs its pieces.
    pub fn of_event(event: &Event, pieces: &Pieces) -> Result<Option<Self>> {
        let joined = Self::pieces_of_event(event)?.map(|value| pieces.bytes_of(&value));
        let bytes = match &joined {
            Some(bytes) => {
                bytes.as_deref().ok_or_else(|| unreadable(event, "a piece is missing"))?
            }
            None => match event.payload().strip_prefix(WHOLE_MARK) {
                Some(bytes) => bytes,
                None => return Ok(None),
            },
        };
        rmp_serde::from_slice(bytes).map_err(|error| unreadable(event, error))
    }

    /// What stands for the record in this event, if it has been cut into pieces.
    pub(crate) fn pieces_of_event(event: &Event) -> Result<Option<ValueRef>> {
        let value = event.payload().strip_prefix(IN_PIECES_MARK).map(rmp_serde::from_slice);
        value.transpose().map_err(|error| unreadable(event, error))
    }

    /// The record's event. If it is large, its pieces are added to `pieces`.
    ///
    /// The event's time is the one in the checkpoint's id, and its invocation is the namespace. So the store
    /// can find a checkpoint with its writes, and the latest ones, without reading any others.
    pub(crate) fn to_event(
        &self,
        event_id: &str,
        other_time: Timestamp,
        delta: &State,
        pieces: &mut Vec<Piece>,
    ) -> Event {
        let mut payload = encode(WHOLE_MARK, self);
        if payload.len() > LARGEST_WHOLE_BYTES {
            let value = CutValue::new(Bytes::from(payload).slice(WHOLE_MARK.len()..), None, pieces);
            payload = encode(IN_PIECES_MARK, &value.reference);
        }
        let (namespace, checkpoint_id) = self.checkpoint_name();
        let timestamp = time_of(checkpoint_id).unwrap_or(other_time);
        Event::binary_with_fields(event_id, &invocation_id(namespace), timestamp, delta, &payload)
    }
}

/// The invocation id of the events of a namespace.
pub(crate) fn invocation_id(namespace: &str) -> String {
    fit_id(&format!("graph:{namespace}")).into()
}

fn encode(mark: &[u8], value: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(2048);
    bytes.extend_from_slice(mark);
    rmp_serde::encode::write(&mut bytes, value).expect("writing to a Vec cannot fail");
    bytes
}

pub(crate) fn unreadable(event: &Event, reason: impl std::fmt::Display) -> Error {
    Error::InvalidInput(format!(
        "event {:?} of a LangGraph thread cannot be read: {reason}",
        event.id()
    ))
}
