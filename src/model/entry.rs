//! Entries: the items of a session's history, in the encoding that the log and the packs share.

use bytes::Bytes;

use super::{Scope, State, Timestamp};
use crate::{
    codec::{self, BorrowDecode, Decode, Encode},
    error::Malformed,
};

/// What an entry is, and for an event, the format of its payload.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Encode, Decode)]
pub(crate) enum Kind {
    /// The state that the session began with.
    Initial,
    /// A change of state that no event made.
    Patch,
    /// An event whose payload is ADK's JSON, less the fields that the envelope holds.
    AdkEvent,
    /// An event whose payload is any bytes.
    BinaryEvent,
}

impl Kind {
    pub fn is_event(self) -> bool {
        matches!(self, Self::AdkEvent | Self::BinaryEvent)
    }

    /// The position of an entry of this kind that follows `previous`.
    pub fn position_after(self, previous: u64) -> u64 {
        previous + u64::from(self != Self::Initial)
    }
}

/// Sets a key to JSON text, or removes it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Encode, BorrowDecode)]
pub(crate) struct Change<'a> {
    pub key: &'a str,
    pub value: Option<&'a str>,
}

impl Change<'_> {
    pub fn scope(&self) -> Scope {
        Scope::of(self.key)
    }

    /// What it takes in memory, which is more than on the disk.
    pub fn size_bytes(&self) -> usize {
        size_of::<Self>() + self.key.len() + self.value.map_or(0, str::len)
    }
}

/// The part of an entry that the engine reads. The payload follows it.
#[derive(Debug, Encode, BorrowDecode)]
pub(crate) struct Envelope<'a> {
    pub kind: Kind,
    pub timestamp: Timestamp,
    pub id: &'a str,
    pub invocation_id: &'a str,
    pub delta: Vec<Change<'a>>,
}

impl<'a> Envelope<'a> {
    /// Splits an entry's bytes into envelope and payload.
    pub fn split(bytes: &'a [u8]) -> Result<(Self, &'a [u8]), Malformed> {
        codec::decode_prefix(bytes)
    }

    /// The changes to the session's own scope.
    pub fn own(&self) -> impl DoubleEndedIterator<Item = Change<'a>> {
        self.delta.iter().copied().filter(|change| change.scope() == Scope::Session)
    }

    /// Applies the keys of the delta that belong to the session.
    pub fn apply_own(&self, state: &mut State) {
        state.apply(self.own());
    }

    pub fn row(&self, position: u64, size_bytes: usize) -> Row {
        let Self { kind, timestamp, id, invocation_id, .. } = *self;
        let key_bits = key_bits(self.own().map(|change| change.key));
        let size_bytes = size_bytes as u32;
        Row {
            kind,
            key_bits,
            position,
            timestamp,
            id_hash: id_hash(id),
            invocation_hash: invocation_hash(invocation_id),
            size_bytes,
        }
    }
}

/// What is known of an entry without reading it.
#[derive(Debug, Clone, Copy, PartialEq, Encode, Decode)]
pub(crate) struct Row {
    pub kind: Kind,
    /// The [`key_bits`] of what the entry changes in the session's own state.
    pub key_bits: u32,
    pub position: u64,
    pub timestamp: Timestamp,
    pub id_hash: u64,
    pub invocation_hash: u16,
    pub size_bytes: u32,
}

pub(crate) fn id_hash(id: &str) -> u64 {
    xxhash_rust::xxh3::xxh3_64(id.as_bytes())
}

/// A bit for each key. Entries whose bits do not meet have no key in common.
pub(crate) fn key_bits<'a>(keys: impl Iterator<Item = &'a str>) -> u32 {
    keys.fold(0, |bits, key| bits | 1 << (id_hash(key) % 32))
}

pub(crate) fn invocation_hash(invocation_id: &str) -> u16 {
    id_hash(invocation_id) as u16
}

/// An encoded entry, whose envelope is known to decode.
#[derive(Clone, PartialEq)]
pub(crate) struct Entry {
    bytes: Bytes,
    payload_start: usize,
}

impl Entry {
    /// Encodes an entry. `temp:` keys are left out.
    pub fn new(mut envelope: Envelope<'_>, payload: &[u8]) -> Self {
        envelope.delta.retain(|change| change.scope() != Scope::Temp);
        let delta_bytes: usize = envelope.delta.iter().map(Change::size_bytes).sum();
        let id_bytes = envelope.id.len() + envelope.invocation_id.len();
        let mut bytes = Vec::with_capacity(32 + id_bytes + delta_bytes + payload.len());
        codec::encode(&envelope, &mut bytes);
        let payload_start = bytes.len();
        bytes.extend_from_slice(payload);
        Self { bytes: bytes.into(), payload_start }
    }

    /// An entry that changes state and is no event.
    pub fn of_state(kind: Kind, timestamp: Timestamp, delta: Vec<Change<'_>>) -> Self {
        Self::new(Envelope { kind, timestamp, id: "", invocation_id: "", delta }, &[])
    }

    pub fn decode(bytes: Bytes) -> Result<Self, Malformed> {
        let payload_start = bytes.len() - Envelope::split(&bytes)?.1.len();
        Ok(Self { bytes, payload_start })
    }

    /// Wraps bytes that a checksum shows to be those of an entry that was decoded.
    pub fn decoded_before(bytes: Bytes, payload_start: usize) -> Self {
        Self { bytes, payload_start }
    }

    pub fn envelope(&self) -> Envelope<'_> {
        Envelope::split(&self.bytes).expect("checked when the entry was made").0
    }

    /// The envelope's fields before the delta, which decode without allocating.
    pub fn head(&self) -> (Kind, Timestamp, &str, &str) {
        codec::decode_prefix(&self.bytes).expect("checked when the entry was made").0
    }

    pub fn kind(&self) -> Kind {
        codec::decode_prefix(&self.bytes).expect("checked when the entry was made").0
    }

    pub fn payload(&self) -> &[u8] {
        &self.bytes[self.payload_start..]
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }
}
