//! Cuts values into pieces by their content, and joins them again.
//!
//! A value that has changed in one place keeps all its other pieces. A long list of pieces is itself cut
//! into pieces, so what stands for a value is small however large the value is.

use bytes::Bytes;
use fastcdc::v2020::FastCDC;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use sessiondb::{Event, State, Timestamp};

/// A value of up to this size has no pieces.
const INLINE_BYTES: usize = 512;
/// A value's first bytes are kept out of its pieces. A serialized list starts with its length, which would
/// otherwise change the first piece whenever the list grows.
const HEAD_BYTES: usize = 16;
const SMALLEST_PIECE_BYTES: usize = 2 << 10;
const USUAL_PIECE_BYTES: usize = 8 << 10;
const LARGEST_PIECE_BYTES: usize = 32 << 10;
const ID_BYTES: usize = 16;
/// The start of the year 1, which is before any checkpoint. The time is fixed, so that appending a piece
/// again counts as a retry and stores nothing.
const PIECE_TIME_NANOS: i128 = -62_135_596_800_000_000_000;

/// The start of the hash of a piece's bytes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct PieceId([u8; ID_BYTES]);

impl PieceId {
    pub fn event_id(self) -> String {
        format!("p{:032x}", u128::from_be_bytes(self.0))
    }

    /// `None` if the event is not a piece.
    pub fn of_event(event: &Event) -> Option<Self> {
        let digits = event.id().strip_prefix('p').filter(|_| event.timestamp() == piece_time())?;
        Some(Self(u128::from_str_radix(digits, 16).ok()?.to_be_bytes()))
    }

    fn all_in(ids: &[u8]) -> Vec<Self> {
        ids.as_chunks().0.iter().copied().map(Self).collect()
    }
}

fn piece_time() -> Timestamp {
    Timestamp::from_nanos(PIECE_TIME_NANOS)
}

/// A time that is after every piece's, and before every other event's.
pub(crate) fn after_pieces() -> Timestamp {
    Timestamp::from_nanos(PIECE_TIME_NANOS + 1_000_000_000)
}

pub(crate) struct Piece {
    pub id: PieceId,
    bytes: Bytes,
}

impl Piece {
    pub fn to_event(&self) -> Event {
        Event::binary_with_fields(&self.id.event_id(), "", piece_time(), &State::new(), &self.bytes)
    }
}

/// Stands for the bytes of a value. Two that are equal stand for the same bytes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ValueRef {
    /// The first bytes, or all of a small value.
    head: Bytes,
    /// How many levels of pieces hold only the ids of further pieces.
    id_levels: u8,
    /// The ids of the pieces of the top level, one after another.
    ids: Bytes,
}

impl ValueRef {
    pub(crate) fn has_pieces(&self) -> bool {
        !self.ids.is_empty()
    }
}

/// A value's bytes, and where they were cut.
pub(crate) struct CutValue {
    pub reference: ValueRef,
    pub bytes: Bytes,
    /// Each piece of the bytes after the head, with the offset at which it ends.
    ends: Vec<(PieceId, usize)>,
}

impl CutValue {
    /// Adds all the value's pieces to `pieces`. As far as it begins as `earlier` does, nothing is hashed again.
    pub fn new(bytes: Bytes, earlier: Option<&Self>, pieces: &mut Vec<Piece>) -> Self {
        let head_bytes = if bytes.len() <= INLINE_BYTES { bytes.len() } else { HEAD_BYTES };
        let (mut ends, mut start) = (Vec::new(), head_bytes);
        if let Some(earlier) = earlier.filter(|_| start < bytes.len()) {
            // Its last piece ended only because its bytes did.
            for &(id, end) in earlier.ends.iter().take(earlier.ends.len().saturating_sub(1)) {
                if bytes.get(start..end) != Some(&earlier.bytes[start..end]) {
                    break;
                }
                pieces.push(Piece { id, bytes: bytes.slice(start..end) });
                ends.push((id, end));
                start = end;
            }
        }
        ends.extend(cut(&bytes, start, pieces));
        let id_list =
            |ends: &[(PieceId, usize)]| ends.iter().flat_map(|(id, _)| id.0).collect::<Bytes>();
        let (mut ids, mut id_levels) = (id_list(&ends), 0);
        while ids.len() > INLINE_BYTES {
            ids = id_list(&cut(&ids, 0, pieces));
            id_levels += 1;
        }
        let head = Bytes::copy_from_slice(&bytes[..head_bytes]);
        Self { reference: ValueRef { head, id_levels, ids }, bytes, ends }
    }
}

/// Cuts the bytes from `start` on, and returns each piece's id and end.
fn cut(bytes: &Bytes, start: usize, pieces: &mut Vec<Piece>) -> Vec<(PieceId, usize)> {
    let chunks =
        FastCDC::new(&bytes[start..], SMALLEST_PIECE_BYTES, USUAL_PIECE_BYTES, LARGEST_PIECE_BYTES);
    let mut ends = Vec::new();
    for chunk in chunks {
        let range = start + chunk.offset..start + chunk.offset + chunk.length;
        let bytes = bytes.slice(range.clone());
        let id = PieceId(blake3::hash(&bytes).as_bytes().as_chunks().0[0]);
        ends.push((id, range.end));
        pieces.push(Piece { id, bytes });
    }
    ends
}

/// The pieces that have been read.
#[derive(Default)]
pub struct Pieces(HashMap<PieceId, Event>);

impl Pieces {
    /// Keeps an event if it is a piece, and returns whether it is.
    pub fn add(&mut self, event: &Event) -> bool {
        PieceId::of_event(event).map(|id| self.0.insert(id, event.clone())).is_some()
    }

    /// A value's bytes. `None` if one of its pieces has not been added.
    pub fn bytes_of(&self, value: &ValueRef) -> Option<Bytes> {
        self.join(value).map(|joined| joined.bytes)
    }

    pub(crate) fn ids(&self) -> impl Iterator<Item = PieceId> {
        self.0.keys().copied()
    }

    pub(crate) fn has(&self, id: PieceId) -> bool {
        self.0.contains_key(&id)
    }

    /// The ids of a value's pieces, a level at a time from the top, as far down as they are known.
    pub(crate) fn levels(&self, value: &ValueRef) -> Vec<Vec<PieceId>> {
        let mut levels = vec![PieceId::all_in(&value.ids)];
        for above in 0..usize::from(value.id_levels) {
            let Some(parts) = self.payloads(&levels[above]) else { break };
            levels.push(PieceId::all_in(&parts.concat()));
        }
        levels
    }

    pub(crate) fn join(&self, value: &ValueRef) -> Option<CutValue> {
        let reference = value.clone();
        if !value.has_pieces() {
            return Some(CutValue { reference, bytes: value.head.clone(), ends: Vec::new() });
        }
        let ids = self.levels(value).into_iter().nth(value.id_levels.into())?;
        let parts = self.payloads(&ids)?;
        let mut bytes =
            Vec::with_capacity(HEAD_BYTES + parts.iter().map(|part| part.len()).sum::<usize>());
        bytes.extend_from_slice(&value.head);
        let mut ends = Vec::with_capacity(ids.len());
        for (id, part) in ids.into_iter().zip(parts) {
            bytes.extend_from_slice(part);
            ends.push((id, bytes.len()));
        }
        Some(CutValue { reference, bytes: bytes.into(), ends })
    }

    fn payloads(&self, ids: &[PieceId]) -> Option<Vec<&[u8]>> {
        ids.iter().map(|id| self.0.get(id).map(Event::payload)).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn an_edited_value_comes_back_whole_and_has_few_new_pieces() {
        let rng = &mut fastrand::Rng::with_seed(1);
        for size_bytes in [0, 1, 512, 513, 5000, 100_000, 1_500_000] {
            let mut bytes: Vec<u8> = (0..size_bytes).map(|_| rng.u8(..)).collect();
            let (mut stored, mut known, mut earlier) = (Pieces::default(), HashSet::new(), None);
            for round in 0..6 {
                let mut pieces = Vec::new();
                let value = CutValue::new(bytes.clone().into(), earlier.as_ref(), &mut pieces);
                pieces.retain(|piece| known.insert(piece.id));
                assert!(round == 0 || pieces.len() <= 5, "{} of {size_bytes}", pieces.len());
                pieces.iter().for_each(|piece| assert!(stored.add(&piece.to_event())));
                assert!(stored.bytes_of(&value.reference).unwrap() == bytes);
                earlier = if rng.bool() { Some(value) } else { stored.join(&value.reference) };
                let start = if rng.bool() { bytes.len() } else { rng.usize(..=bytes.len()) };
                let end = bytes.len().min(start + rng.usize(..300));
                bytes.splice(start..end, vec![7; rng.usize(..300)]);
            }
        }
    }
}
