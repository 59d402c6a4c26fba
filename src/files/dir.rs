//! The disk, by typed file names, with errors that say which file failed.

use std::{
    any::Any,
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{FileKind, FileName};
use crate::{
    Error, Result,
    disk::{Disk, File, Lock, Mapping},
    error::Malformed,
};

const LOCK_NAME: &str = "lock.sdb";

pub(crate) type DirLock = Box<dyn Any + Send + Sync>;

#[derive(Clone)]
pub(crate) struct Dir(Arc<dyn Disk>);

impl Dir {
    pub fn new(disk: impl Disk) -> Self {
        Self(Arc::new(disk))
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn path_of(&self, name: FileName) -> PathBuf {
        self.path().join(name.to_string())
    }

    pub fn create_dir(&self) -> Result<()> {
        self.0.create_dir().map_err(Error::io("create", self.path()))
    }

    pub fn lock(&self) -> Result<DirLock> {
        match self.0.lock(LOCK_NAME).map_err(Error::io("lock", self.path()))? {
            Lock::Taken(guard) => Ok(guard),
            Lock::Busy(pid) => Err(Error::Locked { dir: self.path().into(), pid }),
        }
    }

    pub fn has_store(&self) -> Result<bool> {
        Ok(self.list()?.iter().any(|name| name.kind != FileKind::Spare))
    }

    /// Whether there is a file of this name, which need not be one of the store's.
    pub fn has(&self, name: &str) -> Result<bool> {
        Ok(self.0.list().map_err(Error::io("list", self.path()))?.iter().any(|own| own == name))
    }

    /// Creates and locks the directory for a store that is about to be copied into it.
    pub fn claim_new(&self) -> Result<DirLock> {
        self.create_dir()?;
        let lock = self.lock()?;
        if self.has_store()? {
            return Err(Error::invalid(format!("{:?} already holds a store", self.path())));
        }
        Ok(lock)
    }

    /// The store's files, by kind and then number.
    pub fn list(&self) -> Result<Vec<FileName>> {
        let names = self.0.list().map_err(Error::io("list", self.path()))?;
        let mut names: Vec<_> = names.iter().filter_map(|name| FileName::parse(name)).collect();
        names.sort();
        Ok(names)
    }

    /// The numbers of the files of one kind, in order.
    pub fn numbers(&self, kind: FileKind) -> Result<Vec<u64>> {
        Ok(self.list()?.iter().filter(|name| name.kind == kind).map(|name| name.number).collect())
    }

    pub fn create(&self, name: FileName) -> Result<OpenFile> {
        let path = self.path_of(name);
        let file = self.0.create(&name.to_string()).map_err(Error::io("create", &path))?;
        Ok(OpenFile { file, path })
    }

    /// Opens a file that the store needs, so that its absence is corruption.
    pub fn open(&self, name: FileName, writable: bool) -> Result<OpenFile> {
        let path = self.path_of(name);
        match self.0.open(&name.to_string(), writable) {
            Ok(file) => Ok(OpenFile { file, path }),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Err(self.missing(name)),
            Err(error) => Err(Error::io("open", &path)(error)),
        }
    }

    pub fn missing(&self, name: FileName) -> Error {
        Malformed("the file is missing").at(&self.path_of(name), 0)
    }

    pub fn rename(&self, from: FileName, to: FileName) -> Result<()> {
        let renamed = self.0.rename(&from.to_string(), &to.to_string());
        renamed.map_err(Error::io("rename", &self.path_of(from)))
    }

    pub fn remove(&self, name: FileName) -> Result<()> {
        self.0.remove(&name.to_string()).map_err(Error::io("remove", &self.path_of(name)))
    }

    pub fn sync(&self) -> Result<()> {
        self.0.sync_dir().map_err(Error::io("sync", self.path()))
    }
}

pub(crate) struct OpenFile {
    file: Box<dyn File>,
    pub path: PathBuf,
}

impl OpenFile {
    pub fn size_bytes(&self) -> Result<u64> {
        self.file.size_bytes().map_err(Error::io("measure", &self.path))
    }

    pub fn resize(&self, size_bytes: u64) -> Result<()> {
        self.file.resize(size_bytes).map_err(Error::io("resize", &self.path))
    }

    pub fn allocate(&self, size_bytes: u64) -> Result<()> {
        self.file.allocate(size_bytes).map_err(Error::io("allocate", &self.path))
    }

    pub fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        self.file.read_at(offset, buffer).map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => Malformed("the file ends early").at(&self.path, offset),
            _ => Error::io("read", &self.path)(error),
        })
    }

    pub fn read(&self, offset: u64, size_bytes: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; size_bytes];
        self.read_at(offset, &mut bytes)?;
        Ok(bytes)
    }

    pub fn read_ahead(&self, offset: u64, size_bytes: u64) {
        self.file.read_ahead(offset, size_bytes);
    }

    pub fn write_at(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.file.write_at(offset, bytes).map_err(Error::io("write", &self.path))
    }

    pub fn sync(&self) -> Result<()> {
        self.file.sync().map_err(Error::io("sync", &self.path))
    }

    pub fn map(&self) -> Result<Box<dyn Mapping>> {
        self.file.map().map_err(Error::io("map", &self.path))
    }
}
