//! Snapshots: the projections at the start of one segment, and the packs that they refer to.

use super::projection::{
    History, Image, Projections, Receipt, SessionMeta, SharedState, StoreMeta, StoredSession,
};
use crate::{
    Error, Json, Result, SessionKey, State,
    files::{
        ChunkWriter, Dir, FileKind, PREAMBLE_BYTES, SegmentNumber, SnapshotNumber,
        pack::{Extent, PackRef},
    },
    model::{
        KeyRef, Malformed, Sizes,
        codec::{self, BorrowDecode, Decode, Encode},
    },
};

/// The files that recovery from a snapshot needs.
#[derive(Debug, Clone, PartialEq, Encode, Decode)]
pub(crate) struct Manifest {
    pub number: SnapshotNumber,
    /// Replay starts with this segment.
    pub first_segment: SegmentNumber,
    pub packs: Vec<PackRef>,
}

impl Manifest {
    pub const EMPTY: Self = Self {
        number: SnapshotNumber::EMPTY_STORE,
        first_segment: SegmentNumber::FIRST,
        packs: Vec::new(),
    };

    /// Whether the log that this snapshot needs begins among `segments`.
    pub fn is_followed_by(&self, segments: &[SegmentNumber]) -> bool {
        segments.contains(&self.first_segment)
    }
}

/// A snapshot is a list of these. A state has a line for each key, so that no line is larger than one append.
#[derive(Encode, BorrowDecode)]
enum Line<'a> {
    /// A key of the state of the next `Session` or `Shared` line.
    Value {
        key: &'a str,
        json: &'a str,
    },
    Session {
        key: KeyRef<'a>,
        meta: SessionMeta,
        extents: Vec<Extent>,
    },
    Shared {
        app: &'a str,
        user: &'a str,
    },
    Receipt(Receipt),
    End,
}

/// Writes a snapshot under a draft's name, and syncs it. Returns its size before compression.
pub(crate) fn write_draft<'a>(
    dir: &Dir,
    manifest: &Manifest,
    image: &'a Image,
    extents_of: impl Fn(&'a StoredSession) -> &'a [Extent],
) -> Result<u64> {
    let mut file = ChunkWriter::new(dir.create(manifest.number.draft())?, FileKind::Snapshot)?;
    file.write_value(&(manifest, image.store_meta))?;
    let chunk_bytes = image.sizes.snapshot_chunk_bytes;
    let mut lines = LineWriter { file, chunk: Vec::new(), chunk_bytes, plain_bytes: 0 };
    for SharedState { app, user, state } in &image.shared_states {
        lines.push(state, &Line::Shared { app, user })?;
    }
    for stored in &image.sessions {
        let (key, extents) = (stored.key.parts(), extents_of(stored).to_vec());
        lines.push(&stored.state, &Line::Session { key, meta: stored.meta, extents })?;
    }
    image.receipts.iter().try_for_each(|receipt| lines.push_line(&Line::Receipt(*receipt)))?;
    lines.push_line(&Line::End)?;
    lines.end_chunk()?;
    lines.file.sync()?;
    // The packs' names must be durable before a snapshot that needs them is.
    dir.sync()?;
    Ok(lines.plain_bytes)
}

/// Makes a draft the newest snapshot.
pub(crate) fn publish(dir: &Dir, number: SnapshotNumber) -> Result<()> {
    dir.rename(number.draft(), number)?;
    dir.sync()
}

struct LineWriter {
    file: ChunkWriter,
    chunk: Vec<u8>,
    /// The size at which a chunk is ended.
    chunk_bytes: usize,
    plain_bytes: u64,
}

impl LineWriter {
    fn push(&mut self, state: &State, owner: &Line<'_>) -> Result<()> {
        // A chunk ends between owners where it can, so that damage to it harms no other's state.
        if self.chunk.len() >= self.chunk_bytes / 2 {
            self.end_chunk()?;
        }
        for (key, json) in state.iter() {
            self.push_line(&Line::Value { key, json: json.as_str() })?;
        }
        self.push_line(owner)
    }

    fn push_line(&mut self, line: &Line<'_>) -> Result<()> {
        if self.chunk.len() >= self.chunk_bytes {
            self.end_chunk()?;
        }
        codec::encode(line, &mut self.chunk);
        Ok(())
    }

    fn end_chunk(&mut self) -> Result<()> {
        self.plain_bytes += self.chunk.len() as u64;
        self.file.write_compressed(&self.chunk)?;
        self.chunk.clear();
        Ok(())
    }
}

pub(crate) struct Snapshot {
    pub manifest: Manifest,
    pub projections: Projections,
    /// The size of its lines before compression.
    pub plain_bytes: u64,
}

/// The newest snapshot that can be read. It falls back on an older one, or on the empty store,
/// only if the log that follows that is still there.
pub(crate) fn newest_good(dir: &Dir, sizes: Sizes, notes: &mut Vec<String>) -> Result<Snapshot> {
    let mut numbers = dir.numbers::<SnapshotNumber>()?;
    let damage = match read(dir, numbers.pop().unwrap_or(SnapshotNumber::EMPTY_STORE), sizes) {
        Err(damage @ Error::Corrupt { .. }) => damage,
        Err(damage) if damage.is_bad_sector() => damage,
        newest => return newest,
    };
    let older = read(dir, numbers.pop().unwrap_or(SnapshotNumber::EMPTY_STORE), sizes).ok();
    let segments = dir.numbers::<SegmentNumber>()?;
    notes.push(format!("passed over a damaged snapshot: {damage}"));
    older.filter(|older| older.manifest.is_followed_by(&segments)).ok_or(damage)
}

/// Reads a snapshot. Any damage is an error.
pub(crate) fn read(dir: &Dir, number: SnapshotNumber, sizes: Sizes) -> Result<Snapshot> {
    read_despite_damage(dir, number, sizes, Err)
}

/// As [`read`], going on after each damaged chunk of lines for which `on_damage` allows it.
pub(crate) fn read_despite_damage(
    dir: &Dir,
    number: SnapshotNumber,
    sizes: Sizes,
    mut on_damage: impl FnMut(Error) -> Result<()>,
) -> Result<Snapshot> {
    let mut snapshot = Snapshot {
        manifest: Manifest::EMPTY,
        projections: Projections::new(sizes),
        plain_bytes: 0,
    };
    if number == SnapshotNumber::EMPTY_STORE {
        return Ok(snapshot);
    }
    let file = dir.open(number)?;
    file.check_preamble(FileKind::Snapshot)?;
    let (head, mut offset): ((Manifest, StoreMeta), _) = file.read_value(PREAMBLE_BYTES)?;
    (snapshot.manifest, snapshot.projections.store_meta) = head;
    if snapshot.manifest.number != number {
        return Err(Malformed("it is another snapshot").at(&file.path, PREAMBLE_BYTES));
    }
    let mut state = State::new();
    loop {
        let (chunk, next) = match file.read_compressed(offset) {
            Ok(read) => read,
            Err(damage) => {
                on_damage(damage)?;
                let Some(next) = file.next_chunk(offset)? else { return Ok(snapshot) };
                (state, offset) = (State::new(), next);
                continue;
            }
        };
        snapshot.plain_bytes += chunk.len() as u64;
        if snapshot.read_lines(&chunk, &mut state).map_err(|why| why.at(&file.path, offset))? {
            return Ok(snapshot);
        }
        offset = next;
    }
}

impl Snapshot {
    /// Returns whether the chunk was the last.
    fn read_lines(&mut self, mut chunk: &[u8], state: &mut State) -> Result<bool, Malformed> {
        while !chunk.is_empty() {
            let line;
            (line, chunk) = codec::decode_prefix(chunk)?;
            match line {
                Line::Value { key, json } => state.set(key, Json::trusted(json)),
                Line::Session { key, meta, extents } => {
                    if !extents.iter().all(|extent| self.is_possible(extent)) {
                        return Err(Malformed("a session refers to entries that cannot exist"));
                    }
                    let (key, history) = (SessionKey::from(key), History::packed(extents));
                    self.projections.insert(StoredSession {
                        key,
                        meta,
                        state: std::mem::take(state),
                        history,
                    });
                }
                Line::Shared { app, user } => {
                    self.projections.insert_shared(app, user, &std::mem::take(state));
                }
                Line::Receipt(receipt) => self.projections.remember(receipt),
                Line::End => return Ok(true),
            }
        }
        Ok(false)
    }

    fn is_possible(&self, extent: &Extent) -> bool {
        extent.first_slot.checked_add(extent.slot_count).is_some()
            && self.manifest.packs.binary_search_by_key(&extent.pack, |pack| pack.number).is_ok()
    }
}
