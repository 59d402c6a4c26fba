//! Snapshots: the projections at the start of one segment, and the packs that they refer to.

use crate::{
    Error, Json, Result, SessionKey, State,
    codec::{self, BorrowDecode, Decode, Encode},
    error::Malformed,
    files::{ChunkWriter, Dir, FileKind, PREAMBLE_BYTES},
    model::KeyRef,
    pack::PackRef,
    projection::{Extent, Facts, Globals, History, Image, Projections, Receipt, Stored},
};

/// Lines are compressed in chunks of about this size at most.
const CHUNK_BYTES: usize = 512 << 10;

/// The files that recovery from a snapshot needs.
#[derive(Debug, Clone, PartialEq, Encode, Decode)]
pub(crate) struct Manifest {
    /// The snapshot's number. Number 0 is the empty store, which has no file.
    pub number: u64,
    /// Replay starts with this segment.
    pub first_segment: u64,
    pub packs: Vec<PackRef>,
}

impl Manifest {
    pub const EMPTY: Self =
        Self { number: 0, first_segment: crate::log::FIRST_SEGMENT, packs: Vec::new() };

    /// Whether the log that this snapshot needs begins among `segments`.
    pub fn is_followed_by(&self, segments: &[u64]) -> bool {
        segments.contains(&self.first_segment)
    }
}

/// A state has a line for each key, so that no line is larger than one append.
#[derive(Encode, BorrowDecode)]
enum Line<'a> {
    /// A key of the state of the next `Session` or `Shared` line.
    Value {
        key: &'a str,
        json: &'a str,
    },
    Session {
        key: KeyRef<'a>,
        facts: Facts,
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
pub(crate) fn draft<'a>(
    dir: &Dir,
    manifest: &Manifest,
    image: &'a Image,
    extents_of: impl Fn(&'a Stored) -> &'a [Extent],
) -> Result<u64> {
    let draft = FileKind::Draft.numbered(manifest.number);
    let mut file = ChunkWriter::new(dir.create(draft)?, FileKind::Snapshot)?;
    file.write_value(&(manifest, image.globals))?;
    let mut lines = Lines { file, chunk: Vec::new(), plain_bytes: 0 };
    for (app, user, state) in &image.shared {
        lines.push(state, &Line::Shared { app, user })?;
    }
    for stored in &image.sessions {
        let (key, extents) = (stored.key.parts(), extents_of(stored).to_vec());
        lines.push(&stored.state, &Line::Session { key, facts: stored.facts, extents })?;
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
pub(crate) fn publish(dir: &Dir, number: u64) -> Result<()> {
    dir.rename(FileKind::Draft.numbered(number), FileKind::Snapshot.numbered(number))?;
    dir.sync()
}

struct Lines {
    file: ChunkWriter,
    chunk: Vec<u8>,
    plain_bytes: u64,
}

impl Lines {
    fn push(&mut self, state: &State, owner: &Line<'_>) -> Result<()> {
        // A chunk ends between owners where it can, so that damage to it harms no other's state.
        if self.chunk.len() >= CHUNK_BYTES / 2 {
            self.end_chunk()?;
        }
        for (key, json) in state.iter() {
            self.push_line(&Line::Value { key, json: json.as_str() })?;
        }
        self.push_line(owner)
    }

    fn push_line(&mut self, line: &Line<'_>) -> Result<()> {
        if self.chunk.len() >= CHUNK_BYTES {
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
    pub plain_bytes: u64,
}

/// The newest snapshot that can be read. It falls back on an older one, or on the empty store,
/// only if the log that follows that is still there.
pub(crate) fn newest_good(dir: &Dir, notes: &mut Vec<String>) -> Result<Snapshot> {
    let mut numbers = dir.numbers(FileKind::Snapshot)?;
    let damage = match read(dir, numbers.pop().unwrap_or(0)) {
        Err(damage @ Error::Corrupt { .. }) => damage,
        Err(damage) if damage.is_bad_sector() => damage,
        newest => return newest,
    };
    let older = read(dir, numbers.pop().unwrap_or(0)).ok();
    let segments = dir.numbers(FileKind::Segment)?;
    notes.push(format!("passed over a damaged snapshot: {damage}"));
    older.filter(|older| older.manifest.is_followed_by(&segments)).ok_or(damage)
}

/// Reads a snapshot, or gives the empty store for number 0.
pub(crate) fn read(dir: &Dir, number: u64) -> Result<Snapshot> {
    read_around(dir, number, Err)
}

/// As [`read`], going on after each damaged chunk of lines for which `on_damage` allows it.
pub(crate) fn read_around(
    dir: &Dir,
    number: u64,
    mut on_damage: impl FnMut(Error) -> Result<()>,
) -> Result<Snapshot> {
    let mut snapshot =
        Snapshot { manifest: Manifest::EMPTY, projections: Projections::default(), plain_bytes: 0 };
    if number == 0 {
        return Ok(snapshot);
    }
    let file = dir.open(FileKind::Snapshot.numbered(number), false)?;
    file.check_preamble(FileKind::Snapshot)?;
    let (head, mut offset): ((Manifest, Globals), _) = file.read_value(PREAMBLE_BYTES)?;
    (snapshot.manifest, snapshot.projections.globals) = head;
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
                Line::Session { key, facts, extents } => {
                    if !extents.iter().all(|extent| self.is_possible(extent)) {
                        return Err(Malformed("a session refers to entries that cannot exist"));
                    }
                    let (key, history) = (SessionKey::from(key), History::packed(extents));
                    self.projections.insert(Stored {
                        key,
                        facts,
                        state: std::mem::take(state),
                        history,
                    });
                }
                Line::Shared { app, user } => {
                    self.projections.insert_shared(app, user, &std::mem::take(state));
                }
                Line::Receipt(receipt) => drop(self.projections.receipts.insert(receipt)),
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
