//! Reads a snapshot of format 1, which holds every session, into the projections.
//!
//! That is the first step of the migration. The rest is a compaction, which saves the projections as
//! any other does, and rewrites the old packs. The records of the log are the same in both formats.

use std::time::Duration;

use super::{
    manifest::Manifest,
    projection::Projections,
    stored::{
        DefaultTtl, History, Receipt, ReceiptClock, SessionHead, SessionMeta, StoreMeta,
        StoredSession,
    },
};
use crate::{
    Error, Json, Result, State, Timestamp, Ttl, Version,
    files::{
        Format, OpenFile, PREAMBLE_BYTES, PackNumber, SegmentNumber, SnapshotNumber,
        pack::{Extent, PackRef},
    },
    model::{
        Incarnation, KeyRef, Malformed, Position, ReplicaOrder, RequestId, Sequence, Sizes,
        codec::{self, BorrowDecode, Decode},
    },
};

/// The first chunk.
#[derive(Decode)]
struct Head {
    number: SnapshotNumber,
    first_segment: SegmentNumber,
    /// Each with the offset of its table.
    packs: Vec<(PackNumber, u64)>,
    last_incarnation: Incarnation,
    default_ttl: Option<DefaultTtl>,
    removal_count: u64,
    unpurged_since: Option<Timestamp>,
    /// The time of the last receipt that had been dropped.
    receipts_forgotten: Option<Timestamp>,
    order: ReplicaOrder,
}

#[derive(Decode)]
struct OldSessionHead {
    incarnation: Incarnation,
    revision: Position,
    position: Position,
    touched: Timestamp,
    ttl: Ttl,
}

/// The other chunks are lists of these.
#[derive(BorrowDecode)]
enum Line<'a> {
    /// A key of the state of the next `Session` or `Shared` line.
    Value {
        key: &'a str,
        json: &'a str,
    },
    /// The sessions of a family follow one another.
    Session {
        key: KeyRef<'a>,
        head: OldSessionHead,
        family: Incarnation,
        created: Timestamp,
        updated: Timestamp,
        event_count: u64,
        extents: Vec<Extent>,
    },
    Shared {
        app: &'a str,
        user: &'a str,
    },
    Receipt {
        request_id: RequestId,
        time: Timestamp,
        version: Version,
        reply_number: u64,
        declined: Option<Duration>,
    },
    End,
}

/// Goes on after each damaged chunk of lines for which `on_damage` allows it.
pub(super) fn read_snapshot(
    file: &OpenFile,
    sizes: Sizes,
    mut on_damage: impl FnMut(Error) -> Result<()>,
) -> Result<(Manifest, Projections)> {
    let (head, mut offset) = file.read_value::<Head>(PREAMBLE_BYTES)?;
    let manifest = head.into_manifest();
    let projections = Projections::new(sizes, manifest.store_meta.clone());
    let mut reader = LineReader { manifest, projections, state: State::new(), last_session: None };
    loop {
        match file.read_compressed(offset) {
            Ok((chunk, next)) => {
                if reader.read_lines(&chunk).map_err(|why| why.at(&file.path, offset))? {
                    break;
                }
                offset = next;
            }
            Err(damage) => {
                on_damage(damage)?;
                let Some(next) = file.next_chunk(offset)? else { break };
                (reader.state, offset) = (State::new(), next);
            }
        }
    }
    reader.add_last_session(None);
    Ok((reader.manifest, reader.projections))
}

impl Head {
    fn into_manifest(self) -> Manifest {
        let store_meta = StoreMeta {
            last_incarnation: self.last_incarnation,
            last_sequence: Sequence(self.order.0),
            default_ttl: self.default_ttl,
            removal_count: self.removal_count,
            unpurged_since: self.unpurged_since,
            receipt_clock: self
                .receipts_forgotten
                .map(ReceiptClock::after_loss)
                .unwrap_or_default(),
            order: self.order,
            ..StoreMeta::default()
        };
        let pack = |(number, table_offset)| PackRef { number, table_offset, format: Format::One };
        let packs = self.packs.into_iter().map(pack).collect();
        Manifest {
            number: self.number,
            first_segment: self.first_segment,
            store_meta,
            packs,
            ..Manifest::empty()
        }
    }
}

struct LineReader {
    manifest: Manifest,
    projections: Projections,
    /// The values since the last line that took some.
    state: State,
    /// It is added once the next session tells whether it has forks.
    last_session: Option<StoredSession>,
}

impl LineReader {
    /// Returns whether the chunk was the last.
    fn read_lines(&mut self, mut chunk: &[u8]) -> Result<bool, Malformed> {
        while !chunk.is_empty() {
            let line;
            (line, chunk) = codec::decode_prefix(chunk)?;
            match line {
                Line::Value { key, json } => self.state.set(key, Json::trusted(json)),
                Line::Session { key, head, family, created, updated, event_count, extents } => {
                    if !extents.iter().all(|extent| self.is_possible(extent)) {
                        return Err(Malformed("a session refers to entries that cannot exist"));
                    }
                    let (state, history) =
                        (std::mem::take(&mut self.state), History::packed(extents));
                    let OldSessionHead { incarnation, revision, position, touched, ttl } = head;
                    // Nobody knows where its last rewind was, so it counts as the last thing that happened.
                    let head = SessionHead {
                        revision,
                        last_cut: revision,
                        ..SessionHead::new(incarnation, position, touched, ttl)
                    };
                    let is_fork = family != head.incarnation;
                    let meta = SessionMeta {
                        head,
                        family,
                        created,
                        updated,
                        event_count,
                        shared_entry_count: if is_fork { history.len() } else { 0 },
                        last_write: Sequence::default(),
                        first_write: Sequence::default(),
                    };
                    self.add_last_session(Some(StoredSession {
                        key: key.into(),
                        meta,
                        state,
                        history,
                    }));
                }
                Line::Shared { app, user } => {
                    self.projections.insert_shared(app, user, &std::mem::take(&mut self.state));
                }
                Line::Receipt { request_id, time, version, reply_number, declined } => {
                    let clock_millis = self.projections.store_meta.receipt_clock.advance(time);
                    let receipt =
                        Receipt { request_id, time, clock_millis, version, reply_number, declined };
                    self.projections.insert_receipt(receipt);
                }
                Line::End => return Ok(true),
            }
        }
        Ok(false)
    }

    fn add_last_session(&mut self, next: Option<StoredSession>) {
        let next_family = next.as_ref().map(|next| next.meta.family);
        if let Some(mut stored) = std::mem::replace(&mut self.last_session, next) {
            if next_family == Some(stored.meta.family) {
                stored.meta.shared_entry_count = stored.history.len();
            }
            self.projections.insert(stored);
        }
    }

    fn is_possible(&self, extent: &Extent) -> bool {
        extent.is_possible()
            && self.manifest.packs.binary_search_by_key(&extent.pack, |pack| pack.number).is_ok()
    }
}
