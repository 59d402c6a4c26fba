//! The files of the search index. They are derived data, so no snapshot names them and no backup has them.

use std::sync::Arc;

use super::{Dir, DiskSpace, OpenFile};
use crate::Result;

const PREFIX: &str = "search-";
const SUFFIX: &str = ".sdb";

/// The files in a store's directory whose names start with `search-`. Names here lack that start.
#[derive(Clone)]
pub struct IndexFiles {
    dir: Dir,
    space: Arc<DiskSpace>,
    /// Whether the store was opened read-only, so that none of them may be read or written.
    pub is_read_only: bool,
}

/// A file of the index that is open for reading.
pub struct IndexFile(OpenFile);

/// A file of the index that is being written.
pub struct NewIndexFile {
    file: OpenFile,
    space: Arc<DiskSpace>,
    size_bytes: u64,
}

impl IndexFiles {
    pub(crate) fn new(dir: Dir, space: Arc<DiskSpace>, is_read_only: bool) -> Self {
        Self { dir, space, is_read_only }
    }

    /// Their names, in any order.
    pub fn list(&self) -> Result<Vec<String>> {
        list(&self.dir)
    }

    /// Creates a file, in place of any with its name.
    pub fn create(&self, name: &str) -> Result<NewIndexFile> {
        let file = self.dir.create_named(&on_disk(name))?;
        Ok(NewIndexFile { file, space: self.space.clone(), size_bytes: 0 })
    }

    /// Opens a file for reading, unless it is missing.
    pub fn open(&self, name: &str) -> Option<IndexFile> {
        self.dir.open_optional(&on_disk(name)).map(IndexFile)
    }

    /// Makes a file's content durable.
    pub fn sync(&self, name: &str) -> Result<()> {
        self.dir.open_or_create(&on_disk(name))?.sync()
    }

    /// Makes all creations and changes of names so far durable.
    pub fn sync_names(&self) -> Result<()> {
        self.dir.sync()
    }

    /// Renames a file in one step.
    pub fn rename(&self, from: &str, to: &str) -> Result<()> {
        self.dir.rename_named(&on_disk(from), &on_disk(to))
    }

    /// Removes the files that are not wanted, and makes all changes of names so far durable.
    pub fn keep_only(&self, is_wanted: impl Fn(&str) -> bool) -> Result<()> {
        Self::keep_only_in(&self.dir, is_wanted)
    }

    pub(super) fn keep_only_in(dir: &Dir, is_wanted: impl Fn(&str) -> bool) -> Result<()> {
        let mut unwanted = list(dir)?.into_iter().filter(|name| !is_wanted(name));
        unwanted.try_for_each(|name| dir.remove_named(&on_disk(&name)))?;
        dir.sync()
    }

    /// The room that they take together.
    pub(crate) fn size_bytes(&self) -> Result<u64> {
        let size_bytes = |name: String| self.open(&name)?.size_bytes().ok();
        Ok(self.list()?.into_iter().filter_map(size_bytes).sum())
    }
}

impl IndexFile {
    /// Its length.
    pub fn size_bytes(&self) -> Result<u64> {
        self.0.size_bytes()
    }

    /// Reads exactly so many bytes.
    pub fn read(&self, offset: u64, size_bytes: usize) -> Result<Vec<u8>> {
        self.0.read(offset, size_bytes)
    }
}

impl NewIndexFile {
    /// Adds bytes at its end. It fails on a disk that is nearly full, since the store needs that room.
    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.space.check_admits(bytes.len() as u64)?;
        self.file.write_at(self.size_bytes, bytes)?;
        self.size_bytes += bytes.len() as u64;
        Ok(())
    }
}

fn list(dir: &Dir) -> Result<Vec<String>> {
    let own_name = |name: String| Some(name.strip_prefix(PREFIX)?.strip_suffix(SUFFIX)?.to_owned());
    Ok(dir.all_names()?.into_iter().filter_map(own_name).collect())
}

fn on_disk(name: &str) -> String {
    [PREFIX, name, SUFFIX].concat()
}
