//! Tantivy's interface to the directory.

use std::{
    fmt, io,
    path::Path,
    sync::{Arc, PoisonError},
};

use tantivy::{
    Directory,
    directory::{
        DirectoryLock, FileHandle, Lock, WatchCallback, WatchHandle, WritePtr,
        error::{DeleteError, LockError, OpenReadError, OpenWriteError},
    },
};

use super::{contents::IndexDirectory, new_file::NewFile};

/// Tantivy's names are ASCII, and have no folders.
fn name_of(path: &Path) -> String {
    path.to_string_lossy().into()
}

impl Directory for IndexDirectory {
    fn get_file_handle(&self, path: &Path) -> Result<Arc<dyn FileHandle>, OpenReadError> {
        let bytes = self.contents().files.get(&name_of(path)).map(|file| file.bytes.clone());
        bytes.ok_or_else(|| OpenReadError::FileDoesNotExist(path.into()))
    }

    fn delete(&self, path: &Path) -> Result<(), DeleteError> {
        let mut contents = self.contents();
        contents.has_changed = true;
        contents
            .files
            .remove(&name_of(path))
            .map(drop)
            .ok_or_else(|| DeleteError::FileDoesNotExist(path.into()))
    }

    fn exists(&self, path: &Path) -> Result<bool, OpenReadError> {
        let (contents, name) = (self.contents(), name_of(path));
        Ok(contents.files.contains_key(&name) || contents.notes.contains_key(&name))
    }

    fn open_write(&self, path: &Path) -> Result<WritePtr, OpenWriteError> {
        Ok(WritePtr::new(Box::new(NewFile::new(self.clone(), name_of(path)))))
    }

    fn atomic_read(&self, path: &Path) -> Result<Vec<u8>, OpenReadError> {
        let note = self.contents().notes.get(&name_of(path)).cloned();
        note.map(String::into_bytes).ok_or_else(|| OpenReadError::FileDoesNotExist(path.into()))
    }

    fn atomic_write(&self, path: &Path, json: &[u8]) -> io::Result<()> {
        let mut contents = self.contents();
        contents.has_changed = true;
        contents.notes.insert(name_of(path), String::from_utf8_lossy(json).into());
        Ok(())
    }

    fn sync_directory(&self) -> io::Result<()> {
        Ok(())
    }

    /// Tantivy's own way is to try again every tenth of a second, which a search would have to wait for.
    fn acquire_lock(&self, lock: &Lock) -> Result<DirectoryLock, LockError> {
        let name = name_of(&lock.filepath);
        let free =
            self.0.unlocked.wait_while(self.contents(), |contents| contents.in_use.contains(&name));
        free.unwrap_or_else(PoisonError::into_inner).in_use.insert(name.clone());
        Ok(Box::new(HeldLock { directory: self.clone(), name }).into())
    }

    fn watch(&self, _: WatchCallback) -> tantivy::Result<WatchHandle> {
        Ok(WatchHandle::empty())
    }
}

impl fmt::Debug for IndexDirectory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the search index")
    }
}

struct HeldLock {
    directory: IndexDirectory,
    name: String,
}

impl Drop for HeldLock {
    fn drop(&mut self) {
        self.directory.contents().in_use.remove(&self.name);
        self.directory.0.unlocked.notify_all();
    }
}
