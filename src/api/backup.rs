//! Copies a store into a new directory.

use std::path::Path;

use super::Store;
use crate::{
    Error, Result,
    files::{
        Dir, FileKind, FileName, NewStore, OpenFile,
        disk::{Disk, os::OutputDir},
    },
    operations::upkeep::{BackupPart, ReadBackup},
};

/// How often a backup begins again before it gives up.
const RESTARTS: usize = 1000;

impl Store {
    /// Copies the store, as it is now, into a directory that has no store. Writes go on meanwhile.
    /// The copy opens as a store. It blocks, and returns the size of the copy. If it fails, it
    /// leaves nothing behind.
    pub fn backup(&self, dir: impl AsRef<Path>) -> Result<u64> {
        let output = OutputDir::new(dir.as_ref())?;
        let size_bytes = self.backup_on(output.disk(), |_, _| ())?;
        output.keep(self.backend.directory())?;
        Ok(size_bytes)
    }

    /// As [`Store::backup`], to any disk. `progress` gets the bytes copied, and the total.
    pub fn backup_on(&self, disk: impl Disk, mut progress: impl FnMut(u64, u64)) -> Result<u64> {
        let mut writer = BackupWriter::new(disk)?;
        let (mut read, mut restarts) = (ReadBackup::start(), 0..RESTARTS);
        loop {
            let part = match self.call(read.clone()).wait() {
                // Another process has taken the directory over, and knows nothing of this backup. Or a
                // purge that had no room for new files has erased parts of the old ones.
                Err(Error::NotFound(_)) if read.offset > 0 && restarts.next().is_some() => {
                    writer.clear()?;
                    read = ReadBackup::start();
                    continue;
                }
                Err(Error::NotFound(_)) if read.offset > 0 => {
                    return Err(Error::Unavailable(
                        "the backup had to start again too often, because the process that holds the store changed or a purge had little room".into(),
                    ));
                }
                part => part?,
            };
            read.offset += part.bytes.len() as u64;
            progress(read.offset, part.total_bytes);
            if writer.write(&part)? {
                return Ok(read.offset);
            }
        }
    }
}

/// Puts the parts of a backup together into a store. Dropped before the last, it removes the others.
pub struct BackupWriter {
    copy: NewStore,
    file: Option<UnfinishedFile>,
    written_bytes: u64,
}

/// The file that is being written. It has the name [`DRAFT`] until it is whole.
struct UnfinishedFile {
    final_name: FileName,
    file: OpenFile,
    size_bytes: u64,
}

const DRAFT: FileName = FileName { kind: FileKind::Draft, number: 0 };

impl BackupWriter {
    /// Begins a copy in a directory that has no store.
    pub fn new(disk: impl Disk) -> Result<Self> {
        Ok(Self { copy: NewStore::claim(Dir::new(disk))?, file: None, written_bytes: 0 })
    }

    /// Begins a copy in place of the store that a directory has, which is removed at once.
    #[cfg(feature = "transport")]
    pub fn replacing(disk: impl Disk) -> Result<Self> {
        Ok(Self { copy: NewStore::replacing(Dir::new(disk))?, file: None, written_bytes: 0 })
    }

    fn clear(&mut self) -> Result<()> {
        (self.file, self.written_bytes) = (None, 0);
        self.copy.clear()
    }

    /// Writes the next part. Returns whether that was the last, and the copy is whole and durable.
    pub fn write(&mut self, part: &BackupPart) -> Result<bool> {
        let name = FileName::parse(&part.file).filter(|_| !part.bytes.is_empty());
        let name =
            name.ok_or_else(|| Error::invalid(format!("{:?} is no part of a backup", part.file)))?;
        if self.file.as_ref().is_some_and(|file| file.final_name != name) {
            self.end_file()?;
        }
        let UnfinishedFile { file, size_bytes, .. } = match &mut self.file {
            Some(file) => file,
            none => none.insert(UnfinishedFile {
                final_name: name,
                file: self.copy.dir.create(DRAFT)?,
                size_bytes: 0,
            }),
        };
        file.write_at(*size_bytes, &part.bytes)?;
        *size_bytes += part.bytes.len() as u64;
        self.written_bytes += part.bytes.len() as u64;
        let is_whole = self.written_bytes >= part.total_bytes;
        // Syncing each part keeps a live store on the same disk from queueing behind the copy.
        file.sync()?;
        if is_whole {
            self.end_file()?;
            self.copy.keep();
        }
        Ok(is_whole)
    }

    fn end_file(&mut self) -> Result<()> {
        if let Some(file) = self.file.take() {
            self.copy.dir.rename(DRAFT, file.final_name)?;
        }
        self.copy.dir.sync()
    }
}
