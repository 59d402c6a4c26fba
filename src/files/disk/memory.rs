//! A disk that lives in memory.

use std::{
    collections::BTreeMap,
    io,
    path::Path,
    sync::{Arc, Weak},
};

use parking_lot::{Mutex, RwLock};

use super::{Claim, Disk, File, Lock, Mapping, slice};

/// A directory in memory. Clones share its files, so a store can be closed and opened again.
#[derive(Debug, Clone, Default)]
pub struct MemoryDisk(Arc<Mutex<Directory>>);

#[derive(Debug, Default)]
struct Directory {
    files: BTreeMap<String, MemoryFile>,
    lock: Weak<()>,
}

#[derive(Debug, Clone, Default)]
struct MemoryFile(Arc<RwLock<Vec<u8>>>);

impl Directory {
    fn take(&mut self, name: &str) -> io::Result<MemoryFile> {
        self.files.remove(name).ok_or_else(|| io::ErrorKind::NotFound.into())
    }
}

impl Claim for Arc<()> {}

pub(super) fn take_lock(holder: &mut Weak<()>) -> Lock {
    if holder.strong_count() > 0 {
        return Lock::Busy(Some(std::process::id()));
    }
    let guard = Arc::new(());
    *holder = Arc::downgrade(&guard);
    Lock::Taken(Box::new(guard))
}

pub(super) fn write_into(content: &mut Vec<u8>, offset: usize, bytes: &[u8]) {
    if content.len() < offset {
        content.resize(offset, 0);
    }
    let (inside, beyond) = bytes.split_at(bytes.len().min(content.len() - offset));
    content[offset..offset + inside.len()].copy_from_slice(inside);
    content.extend_from_slice(beyond);
}

impl Disk for MemoryDisk {
    fn path(&self) -> &Path {
        Path::new(":memory:")
    }

    fn create_dir(&self) -> io::Result<()> {
        Ok(())
    }

    fn lock(&self, _name: &str) -> io::Result<Lock> {
        Ok(take_lock(&mut self.0.lock().lock))
    }

    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.0.lock().files.keys().cloned().collect())
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn File>> {
        let file = MemoryFile::default();
        self.0.lock().files.insert(name.into(), file.clone());
        Ok(Box::new(file))
    }

    fn open(&self, name: &str, _writable: bool) -> io::Result<Box<dyn File>> {
        let file = self.0.lock().files.get(name).cloned();
        Ok(Box::new(file.ok_or(io::ErrorKind::NotFound)?))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let mut directory = self.0.lock();
        let file = directory.take(from)?;
        directory.files.insert(to.into(), file);
        Ok(())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.0.lock().take(name).map(drop)
    }

    fn sync_dir(&self) -> io::Result<()> {
        Ok(())
    }
}

impl File for MemoryFile {
    fn size_bytes(&self) -> io::Result<u64> {
        Ok(self.0.read().len() as u64)
    }

    fn resize(&self, size_bytes: u64) -> io::Result<()> {
        self.0.write().resize(size_bytes as usize, 0);
        Ok(())
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        buffer.copy_from_slice(slice(&self.0.read(), offset as usize, buffer.len())?);
        Ok(())
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        write_into(&mut self.0.write(), offset as usize, bytes);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }

    fn map(&self) -> io::Result<Box<dyn Mapping>> {
        Ok(Box::new(self.clone()))
    }
}

impl Mapping for MemoryFile {
    fn copy(&self, offset: usize, size_bytes: usize, out: &mut Vec<u8>) -> io::Result<()> {
        out.extend_from_slice(slice(&self.0.read(), offset, size_bytes)?);
        Ok(())
    }
}
