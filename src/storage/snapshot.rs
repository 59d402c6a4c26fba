//! Snapshots: small files that each hold the manifest of the store at the start of one segment.

use super::{format1, manifest::Manifest, projection::Projections};
use crate::{
    Error, Result,
    files::{
        ChunkWriter, Dir, FileKind, Format, OpenFile, PREAMBLE_BYTES, SECTOR_BYTES, SegmentNumber,
        SnapshotNumber,
    },
    model::{Malformed, Sizes, codec},
};

/// Writes a snapshot under a draft's name, and syncs it.
pub(crate) fn write_draft(dir: &Dir, manifest: &Manifest) -> Result<()> {
    let mut file = ChunkWriter::new(dir.create(manifest.number.draft())?, FileKind::Snapshot)?;
    file.write_compressed(&codec::to_vec(manifest))?;
    // Nothing else says where the catalog starts, so a repair needs a copy in another sector.
    file.repeat_last_chunk_at(copy_offset(file.offset()))?;
    file.sync()?;
    // The names of the other files must be durable before a snapshot that needs them is.
    dir.sync()
}

fn copy_offset(end_of_first: u64) -> u64 {
    end_of_first.next_multiple_of(SECTOR_BYTES)
}

/// Makes a draft the newest snapshot.
pub(crate) fn publish(dir: &Dir, number: SnapshotNumber) -> Result<()> {
    dir.rename(number.draft(), number)?;
    dir.sync()
}

pub(crate) struct Snapshot {
    pub manifest: Manifest,
    /// They are empty, unless the snapshot has format 1 and so no catalog.
    pub projections: Projections,
    pub format: Format,
}

impl Snapshot {
    fn of(manifest: Manifest, sizes: Sizes) -> Self {
        let projections = Projections::new(sizes, manifest.store_meta.clone());
        Self { manifest, projections, format: Format::Two }
    }
}

/// The newest snapshot that can be read. It falls back on an older one, or on the empty store,
/// only if the log that follows that is still there.
pub(crate) fn newest_good(dir: &Dir, sizes: Sizes, notes: &mut Vec<String>) -> Result<Snapshot> {
    let mut numbers = dir.numbers::<SnapshotNumber>()?;
    let damage = match read(dir, numbers.pop().unwrap_or(SnapshotNumber::EMPTY_STORE), sizes) {
        Err(damage) if damage.is_damage() => damage,
        newest => return newest,
    };
    let older = read(dir, numbers.pop().unwrap_or(SnapshotNumber::EMPTY_STORE), sizes).ok();
    let segments = dir.numbers::<SegmentNumber>()?;
    notes.push(format!("passed over a damaged snapshot: {damage}"));
    older.filter(|older| older.manifest.is_followed_by(&segments)).ok_or(damage)
}

/// Reads a snapshot. Any damage is an error.
pub(crate) fn read(dir: &Dir, number: SnapshotNumber, sizes: Sizes) -> Result<Snapshot> {
    if number == SnapshotNumber::EMPTY_STORE {
        return Ok(Snapshot::of(Manifest::empty(), sizes));
    }
    let file = dir.open(number)?;
    if file.check_preamble(FileKind::Snapshot)? == Format::One {
        return read_format_1(&file, number, sizes, Err);
    }
    let (manifest, end) = read_manifest(&file, number, PREAMBLE_BYTES)?;
    read_manifest(&file, number, copy_offset(end))?;
    Ok(Snapshot::of(manifest, sizes))
}

/// As [`read`], making do with what is intact. `on_loss` is told of each part that is not.
pub(crate) fn salvage(
    dir: &Dir,
    number: SnapshotNumber,
    mut on_loss: impl FnMut(Error),
) -> Result<Snapshot> {
    let (file, sizes) = (dir.open(number)?, Sizes::default());
    match file.check_preamble(FileKind::Snapshot) {
        Ok(Format::One) => {
            return read_format_1(&file, number, sizes, |error| {
                on_loss(error);
                Ok(())
            });
        }
        Ok(Format::Two) | Err(Error::Corrupt { .. }) => {}
        Err(error) => return Err(error),
    }
    let later_sectors = (SECTOR_BYTES..file.size_bytes()?).step_by(SECTOR_BYTES as usize);
    let mut copies = later_sectors.map(|offset| read_manifest(&file, number, offset));
    let first = read_manifest(&file, number, PREAMBLE_BYTES);
    let (manifest, _) = first.or_else(|error| copies.find_map(Result::ok).ok_or(error))?;
    Ok(Snapshot::of(manifest, sizes))
}

const ANOTHER_SNAPSHOT: Malformed = Malformed("it is another snapshot");

/// The manifest at `offset`, and the offset after it.
fn read_manifest(file: &OpenFile, number: SnapshotNumber, offset: u64) -> Result<(Manifest, u64)> {
    let (plain, end) = file.read_compressed(offset)?;
    let manifest = codec::decode_prefix::<Manifest>(&plain).and_then(|(manifest, _)| {
        Some(manifest).filter(|manifest| manifest.number == number).ok_or(ANOTHER_SNAPSHOT)
    });
    Ok((manifest.map_err(|why| why.at(&file.path, offset))?, end))
}

fn read_format_1(
    file: &OpenFile,
    number: SnapshotNumber,
    sizes: Sizes,
    on_damage: impl FnMut(Error) -> Result<()>,
) -> Result<Snapshot> {
    let (manifest, projections) = format1::read_snapshot(file, sizes, on_damage)?;
    if manifest.number != number {
        return Err(ANOTHER_SNAPSHOT.at(&file.path, PREAMBLE_BYTES));
    }
    Ok(Snapshot { manifest, projections, format: Format::One })
}
