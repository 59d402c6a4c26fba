//! Shows a disk's unreadable sectors as zeros, so that repair treats them as any other damage.

use std::{io, path::Path};

use crate::files::disk::{Disk, File, Lock, Mapping};

/// The unit in which the kernel reads a file.
const PAGE_BYTES: usize = 4096;

/// A disk that can only be read.
#[derive(Debug)]
pub(super) struct ReadableSectors<D>(pub D);

fn read_only<T>() -> io::Result<T> {
    Err(io::ErrorKind::ReadOnlyFilesystem.into())
}

impl<D: Disk> Disk for ReadableSectors<D> {
    fn path(&self) -> &Path {
        self.0.path()
    }

    fn observe(&self, name: &str) -> io::Result<Lock> {
        self.0.observe(name)
    }

    fn list(&self) -> io::Result<Vec<String>> {
        self.0.list()
    }

    fn open(&self, name: &str, _writable: bool) -> io::Result<Box<dyn File>> {
        Ok(Box::new(ReadableFile(self.0.open(name, false)?)))
    }

    fn create_dir(&self) -> io::Result<()> {
        read_only()
    }

    fn lock(&self, _name: &str) -> io::Result<Lock> {
        read_only()
    }

    fn create(&self, _name: &str) -> io::Result<Box<dyn File>> {
        read_only()
    }

    fn rename(&self, _from: &str, _to: &str) -> io::Result<()> {
        read_only()
    }

    fn remove(&self, _name: &str) -> io::Result<()> {
        read_only()
    }

    fn sync_dir(&self) -> io::Result<()> {
        read_only()
    }
}

struct ReadableFile(Box<dyn File>);

fn is_bad_sector(error: &io::Error) -> bool {
    error.raw_os_error() == Some(libc::EIO)
}

impl File for ReadableFile {
    fn size_bytes(&self) -> io::Result<u64> {
        self.0.size_bytes()
    }

    fn read_at(&self, mut offset: u64, mut buffer: &mut [u8]) -> io::Result<()> {
        match self.0.read_at(offset, buffer) {
            Err(error) if is_bad_sector(&error) => {}
            result => return result,
        }
        while !buffer.is_empty() {
            let size_bytes = buffer.len().min(PAGE_BYTES - offset as usize % PAGE_BYTES);
            let (page, rest) = buffer.split_at_mut(size_bytes);
            match self.0.read_at(offset, page) {
                Err(error) if is_bad_sector(&error) => page.fill(0),
                result => result?,
            }
            (offset, buffer) = (offset + size_bytes as u64, rest);
        }
        Ok(())
    }

    fn map(&self) -> io::Result<Box<dyn Mapping>> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn resize(&self, _size_bytes: u64) -> io::Result<()> {
        read_only()
    }

    fn write_at(&self, _offset: u64, _bytes: &[u8]) -> io::Result<()> {
        read_only()
    }

    fn sync(&self) -> io::Result<()> {
        read_only()
    }
}
