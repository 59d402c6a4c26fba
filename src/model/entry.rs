//! Entries: the events and state changes that make up a session's history,
//! in the encoding that the log and the packs share.

use bytes::Bytes;

use super::{
    Change, IdHash, InvocationHash, KeyBits, Malformed, Position, Scope, Sequence, State,
    Timestamp,
    codec::{self, BorrowDecode, Decode, Encode},
};

/// What an entry is, and for an event, the format of its payload.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Encode, Decode)]
pub(crate) enum EntryKind {
    /// The state that the session began with.
    Initial,
    /// A change of state that no event made.
    Patch,
    /// An event whose payload is ADK's JSON, less the fields that the envelope holds.
    AdkEvent,
    /// An event whose payload is any bytes.
    BinaryEvent,
}

impl EntryKind {
    pub fn is_event(self) -> bool {
        matches!(self, Self::AdkEvent | Self::BinaryEvent)
    }

    /// The position of an entry of this kind that follows `previous`.
    pub fn position_after(self, previous: Position) -> Position {
        if self == Self::Initial { previous } else { previous.next() }
    }
}

/// The first fields of an [`Envelope`], which decode without allocating.
#[derive(PartialEq, BorrowDecode)]
pub(crate) struct EntryHeader<'a> {
    pub kind: EntryKind,
    pub timestamp: Timestamp,
    pub id: &'a str,
    pub invocation_id: &'a str,
}

impl<'a> EntryHeader<'a> {
    /// Reads the header from bytes that are known to be an entry's.
    pub fn of(entry_bytes: &'a [u8]) -> Self {
        codec::decode_prefix(entry_bytes).expect("checked when the entry was made").0
    }
}

/// The part of an entry that the engine reads. The payload follows it.
#[derive(Debug, Encode)]
pub(crate) struct Envelope<'a> {
    pub kind: EntryKind,
    pub timestamp: Timestamp,
    pub id: &'a str,
    pub invocation_id: &'a str,
    pub delta: Vec<Change<'a>>,
}

impl<'a> Envelope<'a> {
    /// Splits an entry's bytes into envelope and payload.
    pub fn split(bytes: &'a [u8]) -> Result<(Self, &'a [u8]), Malformed> {
        let ((header, change_count), mut rest) = codec::decode_prefix::<(_, usize)>(bytes)?;
        let EntryHeader { kind, timestamp, id, invocation_id } = header;
        // The count may come from the network, so the list grows only as changes are found.
        let mut delta = Vec::new();
        for _ in 0..change_count {
            let change;
            (change, rest) = codec::decode_prefix(rest)?;
            delta.push(change);
        }
        Ok((Self { kind, timestamp, id, invocation_id, delta }, rest))
    }

    /// The changes to the session's own scope.
    pub fn own_changes(&self) -> impl DoubleEndedIterator<Item = Change<'a>> {
        self.delta.iter().copied().filter(|change| change.scope() == Scope::Session)
    }

    /// Applies the keys of the delta that belong to the session.
    pub fn apply_own(&self, state: &mut State) {
        state.apply(self.own_changes());
    }

    pub fn summary(
        &self,
        position: Position,
        size_bytes: usize,
        written: WriteMark,
    ) -> EntrySummary {
        EntrySummary {
            kind: self.kind,
            own_keys: KeyBits::of(self.own_changes().map(|change| change.key)),
            position,
            timestamp: self.timestamp,
            id_hash: IdHash::of(self.id),
            invocation_hash: InvocationHash::of(self.invocation_id),
            size_bytes: size_bytes as u32,
            written,
        }
    }
}

/// What is kept about an entry, so that a search need not read the entry itself.
#[derive(Debug, Clone, Copy, PartialEq, Encode, Decode)]
pub(crate) struct EntrySummary {
    pub kind: EntryKind,
    /// The keys that the entry changes in the session's own state.
    pub own_keys: KeyBits,
    pub position: Position,
    pub timestamp: Timestamp,
    pub id_hash: IdHash,
    pub invocation_hash: InvocationHash,
    pub size_bytes: u32,
    pub written: WriteMark,
}

/// Which write stored an entry, and when that was by the store's clock.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Encode, Decode)]
pub(crate) struct WriteMark {
    pub sequence: Sequence,
    pub time_millis: i64,
}

impl WriteMark {
    /// For an entry that no write of this format has stored.
    pub const UNKNOWN: Self = Self { sequence: Sequence(0), time_millis: 0 };

    pub fn new(sequence: Sequence, time: Timestamp) -> Self {
        Self { sequence, time_millis: time.millis() }
    }

    pub fn time(self) -> Timestamp {
        Timestamp::from_seconds(self.time_millis as f64 / 1e3).expect("it is finite")
    }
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
    pub fn of_state(kind: EntryKind, timestamp: Timestamp, delta: Vec<Change<'_>>) -> Self {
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

    pub fn header(&self) -> EntryHeader<'_> {
        EntryHeader::of(&self.bytes)
    }

    pub fn kind(&self) -> EntryKind {
        codec::decode_prefix(&self.bytes).expect("checked when the entry was made").0
    }

    pub fn payload(&self) -> &[u8] {
        &self.bytes[self.payload_start..]
    }

    #[cfg(feature = "transport")]
    pub fn into_bytes(self) -> Bytes {
        self.bytes
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }
}
