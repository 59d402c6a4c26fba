//! A file that tantivy is writing.

use std::{
    io::{self, Write},
    sync::Arc,
};

use sessiondb::{Error, Result, transport::NewIndexFile};
use tantivy::directory::{AntiCallToken, OwnedBytes, TerminatingWrite};

use super::{
    checked_file,
    contents::{File, IndexDirectory, Place, unreadable},
};

/// A file that grows beyond this goes to the disk, so much at a time.
const LARGEST_IN_MEMORY_BYTES: usize = 1 << 20;

pub(super) struct NewFile {
    directory: IndexDirectory,
    name: String,
    unwritten: Vec<u8>,
    checksum: crc32fast::Hasher,
    on_disk: Option<NewIndexFile>,
}

impl NewFile {
    pub fn new(directory: IndexDirectory, name: String) -> Self {
        directory.contents().in_use.insert(name.clone());
        Self { directory, name, unwritten: Vec::new(), checksum: Default::default(), on_disk: None }
    }

    fn write_to_disk(&mut self) -> Result<()> {
        let file = {
            // With the lock held, no file appears after the directory has been stopped.
            let contents = self.directory.contents();
            contents.check_not_stopped()?;
            match &mut self.on_disk {
                Some(file) => file,
                none => none.insert(self.directory.0.disk.create(&self.name)?),
            }
        };
        file.append(&self.unwritten)?;
        self.unwritten.clear();
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        let checksum = self.checksum.clone().finalize();
        let file = if self.on_disk.is_some() {
            self.write_to_disk()?;
            let bytes = checked_file::open(&self.directory.0.disk, &self.name, checksum);
            File { bytes: bytes.map_err(unreadable)?, checksum, place: Place::Written }
        } else {
            let bytes = Arc::new(OwnedBytes::new(std::mem::take(&mut self.unwritten)));
            File { bytes, checksum, place: Place::Memory }
        };
        self.directory.contents().files.insert(self.name.clone(), file);
        Ok(())
    }

    /// Tantivy passes errors on as text, so the directory keeps the error itself.
    fn note_failure(&self, error: Error) -> io::Error {
        io::Error::other(self.directory.contents().stopped_by.get_or_insert(error).clone())
    }
}

impl Write for NewFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.checksum.update(bytes);
        self.unwritten.extend_from_slice(bytes);
        if self.unwritten.len() > LARGEST_IN_MEMORY_BYTES && !self.directory.0.disk.is_read_only {
            self.write_to_disk().map_err(|error| self.note_failure(error))?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl TerminatingWrite for NewFile {
    fn terminate_ref(&mut self, _: AntiCallToken) -> io::Result<()> {
        self.finish().map_err(|error| self.note_failure(error))
    }
}

impl Drop for NewFile {
    fn drop(&mut self) {
        self.directory.contents().in_use.remove(&self.name);
    }
}
