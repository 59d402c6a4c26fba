//! Serves a consistent copy of the store's files, a part at a time, while writes go on.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use hashbrown::HashMap;

use super::{commit::Writer, compactions::Compactions, leases::Lease, live::LiveState};
use crate::{
    Error, Result,
    files::{
        Dir, FileKind, FileName, OpenFile, SegmentNumber,
        log::{self, LogAddress, Segment},
    },
    operations::upkeep::{BackupPart, ReadBackup},
    primitives::Mutex,
    storage::history::FileSet,
};

const PART_BYTES: u64 = 4 << 20;
/// A backup that nobody reads for this long lets go of its files.
const IDLE_LIMIT: Duration = Duration::from_secs(60);
const MOST_AT_ONCE: usize = 8;

pub(super) struct Backups {
    /// By the id that their reader chose.
    running: Mutex<HashMap<u64, RunningBackup>>,
    dir: Dir,
    live: Arc<LiveState>,
    writer: Arc<Writer>,
    compactions: Arc<Compactions>,
    /// Where the log ended when the store was opened. In a read-only store it still does.
    recovered_end: LogAddress,
}

struct RunningBackup {
    /// A purge ends it if it has to erase parts of the files.
    source: Lease<Source>,
    last_read: Instant,
}

/// The files of one backup. They stay readable when compaction removes them, since they are open.
struct Source {
    files: Vec<SourceFile>,
    /// Keeps this store from recycling the segments, and from erasing parts of the other files.
    _in_use: Arc<FileSet>,
}

struct SourceFile {
    name: FileName,
    file: OpenFile,
    /// How much of it belongs to the backup.
    size_bytes: u64,
}

impl Backups {
    pub fn new(
        dir: Dir,
        live: Arc<LiveState>,
        writer: Arc<Writer>,
        compactions: Arc<Compactions>,
        recovered_end: LogAddress,
    ) -> Self {
        Self { running: Mutex::default(), dir, live, writer, compactions, recovered_end }
    }

    pub fn clear(&self) {
        self.running.lock().clear();
    }

    pub fn drop_idle(&self) {
        self.running.lock().retain(|_, backup| backup.last_read.elapsed() < IDLE_LIMIT);
    }

    pub fn read(&self, &ReadBackup { id, offset }: &ReadBackup) -> Result<BackupPart> {
        self.drop_idle();
        let known = self.running.lock().get(&id).map(|backup| backup.source.clone());
        let lease = match known {
            Some(lease) => lease,
            None if offset > 0 => return Err(must_restart()),
            None if self.running.lock().len() >= MOST_AT_ONCE => {
                return Err(Error::Unavailable("too many backups are running".into()));
            }
            None => self.dir.confirm_read(self.open_source())?,
        };
        let Ok(source) = lease.get() else {
            self.running.lock().remove(&id);
            return Err(must_restart());
        };
        let part = source.part(offset).map_err(|error| match self.dir.lost_claim() {
            // A writer has come since the backup began, and has recycled or cut a segment.
            Some(_) => must_restart(),
            None => error,
        })?;
        // Such a writer's purge erases parts of files, but only after it has removed their snapshot.
        if self.dir.lost_claim().is_some() && !source.has_its_snapshot(&self.dir)? {
            return Err(must_restart());
        }
        // Once the store is closed, its next opener may write over these files.
        drop(self.live.read()?);
        if offset + part.bytes.len() as u64 == part.total_bytes {
            self.running.lock().remove(&id);
        } else {
            self.running
                .lock()
                .insert(id, RunningBackup { source: lease, last_read: Instant::now() });
        }
        Ok(part)
    }

    /// The last segment comes first and the other segments last, so that a copy which stops
    /// half-way is refused as corrupt, and never opens as an older store.
    fn open_source(&self) -> Result<Lease<Source>> {
        let compaction = self.compactions.pause();
        let manifest = compaction.compactor.snapshots.newest();
        let end = match self.writer.pause().committer() {
            // A full disk may have no room for the next segment. This one is then copied as it is.
            Some(committer) => match committer.seal() {
                Err(error) if !error.is_lack_of_space() => return Err(error),
                Ok(_) | Err(_) => committer.log_end(),
            },
            None => self.recovered_end,
        };
        let open = |name: FileName, size_bytes: Option<u64>| {
            let file = self.dir.open(name)?;
            let size_bytes = size_bytes.map_or_else(|| file.size_bytes(), Ok)?;
            Ok(SourceFile { name, file, size_bytes })
        };
        let mut files = vec![open(end.segment.into(), Some(end.offset.into()))?];
        for name in manifest.files() {
            files.push(open(name, None)?);
        }
        for number in manifest.first_segment.up_to(end.segment) {
            files.push(open(number.into(), Some(log::sealed_bytes(&self.dir, number)?))?);
        }
        let _in_use = self.live.read()?.files.clone();
        Ok(self.live.backup_leases.add(Source { files, _in_use }))
    }
}

/// The error that makes the reader of a backup begin again.
fn must_restart() -> Error {
    Error::NotFound("the backup that was begun".into())
}

impl Source {
    fn has_its_snapshot(&self, dir: &Dir) -> Result<bool> {
        let snapshot = self.files.iter().find(|file| file.name.kind == FileKind::Snapshot);
        snapshot.map_or(Ok(true), |snapshot| dir.has(&snapshot.name.to_string()))
    }

    /// The part at `offset` of all the files, one after another.
    fn part(&self, mut offset: u64) -> Result<BackupPart> {
        let total_bytes = self.files.iter().map(|file| file.size_bytes).sum();
        for SourceFile { name, file, size_bytes } in &self.files {
            if offset < *size_bytes {
                let bytes = file.read(offset, PART_BYTES.min(size_bytes - offset) as usize)?.into();
                if name.kind == FileKind::Segment {
                    Segment::check_number(file, SegmentNumber(name.number))?;
                }
                return Ok(BackupPart { file: name.to_string(), bytes, total_bytes });
            }
            offset -= size_bytes;
        }
        Err(Error::invalid("the offset is past the end of the backup"))
    }
}
