//! Serves a consistent copy of the store's files, a part at a time, while writes go on.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use hashbrown::HashMap;

use super::Engine;
use crate::{
    Error, Result,
    files::{FileKind, FileName, OpenFile},
    history::Shelf,
    log::{self, Segment},
    op::{BackupPart, ReadBackup},
    sync::Mutex,
};

const PART_BYTES: u64 = 4 << 20;
/// A backup that nobody reads for this long lets go of its files.
const IDLE_LIMIT: Duration = Duration::from_secs(60);
const MOST_AT_ONCE: usize = 8;

/// The files of one backup. They stay readable when compaction removes them, since they are open.
struct Source {
    files: Vec<(FileName, OpenFile, u64)>,
    /// Keeps this store from recycling the segments.
    _shelf: Arc<Shelf>,
}

#[derive(Default)]
pub(super) struct Backups(Mutex<HashMap<u64, (Arc<Source>, Instant)>>);

impl Backups {
    pub fn clear(&self) {
        self.0.lock().clear();
    }

    pub fn drop_idle(&self) {
        self.0.lock().retain(|_, (_, used)| used.elapsed() < IDLE_LIMIT);
    }
}

impl Engine {
    pub(super) fn read_backup(&self, ReadBackup { id, offset }: ReadBackup) -> Result<BackupPart> {
        self.backups.drop_idle();
        let known = self.backups.0.lock().get(&id).map(|(source, _)| source.clone());
        let source = match known {
            Some(source) => source,
            None if offset > 0 => return Err(must_restart()),
            None if self.backups.0.lock().len() >= MOST_AT_ONCE => {
                return Err(Error::Unavailable("too many backups are running".into()));
            }
            None => Arc::new(self.confirm(self.backup_source())?),
        };
        let part = source.part(offset).map_err(|error| match self.dir.lost_claim() {
            // A writer has come since the backup began, and has recycled or cut a segment.
            Some(_) => must_restart(),
            None => error,
        })?;
        // Once the store is closed, its next opener may write over these files.
        drop(self.read()?);
        if offset + part.bytes.len() as u64 == part.total_bytes {
            self.backups.0.lock().remove(&id);
        } else {
            self.backups.0.lock().insert(id, (source, Instant::now()));
        }
        Ok(part)
    }

    /// The last segment comes first and the other segments last, so that a copy which stops
    /// half-way is refused as corrupt, and never opens as an older store.
    fn backup_source(&self) -> Result<Source> {
        let compactor = self.compactor.lock();
        let manifest = compactor.newest();
        let end = match self.committer.lock().as_mut() {
            // A full disk may have no room for the next segment. This one is then copied as it is.
            Some(committer) => match committer.seal(self) {
                Err(error) if !error.is_lack_of_space() => return Err(error),
                _ => committer.log_end(),
            },
            None => self.recovered_end,
        };
        let mut wanted = vec![(FileKind::Segment.numbered(end.segment), Some(end.offset.into()))];
        wanted.extend(
            (manifest.number > 0).then(|| (FileKind::Snapshot.numbered(manifest.number), None)),
        );
        wanted
            .extend(manifest.packs.iter().map(|pack| (FileKind::Pack.numbered(pack.number), None)));
        for number in manifest.first_segment..end.segment {
            wanted.push((
                FileKind::Segment.numbered(number),
                Some(log::sealed_bytes(&self.dir, number)?),
            ));
        }
        let open = |(name, size_bytes): (FileName, Option<u64>)| {
            let file = self.dir.open(name, false)?;
            let size_bytes = size_bytes.map_or_else(|| file.size_bytes(), Ok)?;
            Ok((name, file, size_bytes))
        };
        let files = wanted.into_iter().map(open).collect::<Result<_>>()?;
        Ok(Source { files, _shelf: self.read()?.shelf.clone() })
    }
}

/// The error that makes the reader of a backup begin again.
fn must_restart() -> Error {
    Error::NotFound("the backup that was begun".into())
}

impl Source {
    /// The part at `offset` of all the files, one after another.
    fn part(&self, mut offset: u64) -> Result<BackupPart> {
        let total_bytes = self.files.iter().map(|(.., size_bytes)| size_bytes).sum();
        for (name, file, size_bytes) in &self.files {
            if offset < *size_bytes {
                let bytes = file.read(offset, PART_BYTES.min(size_bytes - offset) as usize)?.into();
                if name.kind == FileKind::Segment {
                    Segment::check_number(file, name.number)?;
                }
                return Ok(BackupPart { file: name.to_string(), bytes, total_bytes });
            }
            offset -= size_bytes;
        }
        Err(Error::invalid("the offset is past the end of the backup"))
    }
}
