//! The disk, by typed file names, with errors that say which file failed.

use std::{
    io,
    path::{Path, PathBuf},
    sync::{Arc, Weak},
};

use super::{FileKind, FileName, name::FileNumber};
use crate::{
    Error, Result,
    files::disk::{Claim, ClaimLost, Disk, File, LOCK_NAME, Lock, MachineTime, Mapping},
    model::Malformed,
};

/// Dropping it releases the directory.
pub(crate) type DirLock = Arc<dyn Claim>;

/// Space that has been set aside, for a write that finds the disk full.
pub(crate) trait Reserve: Send + Sync {
    /// Runs `write`, which takes `size_bytes`, and frees space for it if it needs some.
    fn write_with(&self, size_bytes: u64, write: &dyn Fn() -> Result<()>) -> Result<()>;
}

/// A store's directory. Once it has been locked, it changes no name unless the claim still holds.
#[derive(Clone)]
pub(crate) struct Dir {
    disk: Arc<dyn Disk>,
    claim: Option<Weak<dyn Claim>>,
    /// Whether the claim keeps no writer out.
    is_only_observed: bool,
    /// Where the files that it creates get space from when the disk has none.
    reserve: Option<Arc<dyn Reserve>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Read,
    Write,
}

impl Dir {
    pub fn new(disk: impl Disk) -> Self {
        Self { disk: Arc::new(disk), claim: None, is_only_observed: false, reserve: None }
    }

    /// The same directory for a compaction, whose files may use the reserve.
    pub fn with_reserve(&self, reserve: Arc<dyn Reserve>) -> Self {
        Self { reserve: Some(reserve), ..self.clone() }
    }

    pub fn path(&self) -> &Path {
        self.disk.path()
    }

    pub fn path_of(&self, name: impl Into<FileName>) -> PathBuf {
        self.path().join(name.into().to_string())
    }

    pub fn create_dir(&self) -> Result<()> {
        self.disk.create_dir().map_err(Error::io("create", self.path()))
    }

    /// Takes the directory for writing.
    pub fn lock(&mut self) -> Result<DirLock> {
        let mut claim = self.granted(self.disk.lock(LOCK_NAME))?;
        claim.sign();
        self.keep(claim)
    }

    /// Begins to read a directory that nobody is writing to, without keeping a writer out. What is
    /// read counts only if it passes [`Dir::confirm_read`].
    pub fn observe(&mut self) -> Result<DirLock> {
        self.is_only_observed = true;
        self.keep(self.granted(self.disk.observe(LOCK_NAME))?)
    }

    fn granted(&self, lock: io::Result<Lock>) -> Result<Box<dyn Claim>> {
        match lock.map_err(Error::io("lock", self.path()))? {
            Lock::Taken(claim) => Ok(claim),
            Lock::Busy(pid) => Err(Error::Locked { dir: self.path().into(), pid }),
        }
    }

    fn keep(&mut self, claim: Box<dyn Claim>) -> Result<DirLock> {
        let lock = DirLock::from(claim);
        self.claim = Some(Arc::downgrade(&lock));
        self.check_claim().map(|()| lock)
    }

    /// Fails if the directory has been released, or is no longer the one that was claimed.
    pub fn check_claim(&self) -> Result<()> {
        if self.claim.as_ref().is_some_and(|claim| claim.strong_count() == 0) {
            return Err(Error::Closed);
        }
        self.lost_claim().map_or(Ok(()), |lost| Err(lost.to_error(self.path())))
    }

    pub fn is_only_observed(&self) -> bool {
        self.is_only_observed
    }

    /// Passes on the result of a read, unless the directory is only observed and a writer has come.
    pub fn confirm_read<T>(&self, result: Result<T>) -> Result<T> {
        if self.is_only_observed { self.check_claim().and(result) } else { result }
    }

    /// Why the directory is no longer this opener's, if it is not.
    pub fn lost_claim(&self) -> Option<ClaimLost> {
        self.claim.as_ref()?.upgrade()?.check().err()
    }

    pub fn free_bytes(&self) -> Option<u64> {
        self.disk.free_bytes()
    }

    pub fn time(&self) -> MachineTime {
        self.disk.time()
    }

    pub fn has_store(&self) -> Result<bool> {
        Ok(self.list()?.iter().any(|name| name.kind != FileKind::Spare))
    }

    /// Whether there is a file of this name, which need not be one of the store's.
    pub fn has(&self, name: &str) -> Result<bool> {
        Ok(self.all_names()?.iter().any(|own| own == name))
    }

    pub(super) fn all_names(&self) -> Result<Vec<String>> {
        self.disk.list().map_err(Error::io("list", self.path()))
    }

    /// The store's files, by kind and then number.
    pub fn list(&self) -> Result<Vec<FileName>> {
        let names = self.all_names()?;
        let mut names: Vec<_> = names.iter().filter_map(|name| FileName::parse(name)).collect();
        names.sort();
        Ok(names)
    }

    /// The numbers of the files of one kind, in order.
    pub fn numbers<N: FileNumber>(&self) -> Result<Vec<N>> {
        let names = self.list()?.into_iter().filter(|name| name.kind == N::KIND);
        Ok(names.map(|name| N::from(name.number)).collect())
    }

    pub fn create(&self, name: impl Into<FileName>) -> Result<OpenFile> {
        self.create_named(&name.into().to_string())
    }

    pub(super) fn create_named(&self, name: &str) -> Result<OpenFile> {
        self.check_claim()?;
        let path = self.path().join(name);
        let file = self.disk.create(name).map_err(Error::io("create", &path))?;
        Ok(OpenFile { file, path, reserve: self.reserve.clone() })
    }

    /// Opens a file that the store needs, so that its absence is corruption.
    pub fn open(&self, name: impl Into<FileName>) -> Result<OpenFile> {
        let name = name.into();
        self.open_named(&name.to_string(), Mode::Read)?.ok_or_else(|| self.missing(name))
    }

    /// As [`Dir::open`], to write to it too.
    pub fn open_for_writing(&self, name: impl Into<FileName>) -> Result<OpenFile> {
        let name = name.into();
        self.open_named(&name.to_string(), Mode::Write)?.ok_or_else(|| self.missing(name))
    }

    /// Opens a file that has no number, if it exists and can be read.
    pub fn open_optional(&self, name: &str) -> Option<OpenFile> {
        self.open_named(name, Mode::Read).ok().flatten()
    }

    /// Opens a file that has no number for writing, and creates it if need be.
    pub fn open_or_create(&self, name: &str) -> Result<OpenFile> {
        self.open_named(name, Mode::Write)?.map_or_else(|| self.create_named(name), Ok)
    }

    fn open_named(&self, name: &str, mode: Mode) -> Result<Option<OpenFile>> {
        if mode == Mode::Write {
            self.check_claim()?;
        }
        let path = self.path().join(name);
        match self.disk.open(name, mode == Mode::Write) {
            Ok(file) => Ok(Some(OpenFile { file, path, reserve: None })),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(Error::io("open", &path)(error)),
        }
    }

    /// The room that a file takes. One that has gone since it was listed takes none.
    pub fn size_bytes(&self, name: FileName) -> u64 {
        let measure = |open: OpenFile| match name.kind {
            FileKind::Pack | FileKind::Catalog => open.file.used_bytes().ok(),
            _ => open.file.size_bytes().ok(),
        };
        self.open(name).ok().and_then(measure).unwrap_or(0)
    }

    /// Whether erasing a part of this file gives space back.
    pub fn frees_erased_blocks(&self, name: FileName) -> bool {
        self.open_for_writing(name).is_ok_and(|open| open.file.frees_erased_blocks())
    }

    pub fn missing(&self, name: impl Into<FileName>) -> Error {
        Malformed("the file is missing").at(&self.path_of(name), 0)
    }

    pub fn rename(&self, from: FileName, to: impl Into<FileName>) -> Result<()> {
        self.rename_named(&from.to_string(), &to.into().to_string())
    }

    pub(super) fn rename_named(&self, from: &str, to: &str) -> Result<()> {
        self.check_claim()?;
        self.disk.rename(from, to).map_err(Error::io("rename", &self.path().join(from)))
    }

    pub fn remove(&self, name: impl Into<FileName>) -> Result<()> {
        self.remove_named(&name.into().to_string())
    }

    pub(super) fn remove_named(&self, name: &str) -> Result<()> {
        self.check_claim()?;
        self.disk.remove(name).map_err(Error::io("remove", &self.path().join(name)))
    }

    pub fn sync(&self) -> Result<()> {
        self.disk.sync_dir().map_err(Error::io("sync", self.path()))
    }
}

pub(crate) struct OpenFile {
    file: Box<dyn File>,
    pub path: PathBuf,
    reserve: Option<Arc<dyn Reserve>>,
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
        let write = || self.file.write_at(offset, bytes).map_err(Error::io("write", &self.path));
        match &self.reserve {
            Some(reserve) => reserve.write_with(bytes.len() as u64, &write),
            None => write(),
        }
    }

    pub fn erase(&self, offset: u64, size_bytes: usize) -> Result<()> {
        self.file.erase(offset, size_bytes).map_err(Error::io("erase a part of", &self.path))
    }

    pub fn sync(&self) -> Result<()> {
        self.file.sync().map_err(Error::io("sync", &self.path))
    }

    pub fn is_removed(&self) -> bool {
        self.file.is_removed()
    }

    /// As [`OpenFile::map`], but each copy is a read. That is slower, and it gives an error where a
    /// mapping would kill the process: on a bad sector, or when another process cuts the file.
    pub fn into_unmapped(self) -> Box<dyn Mapping> {
        Box::new(Unmapped(self.file))
    }

    pub fn map(&self) -> Result<Box<dyn Mapping>> {
        self.file.map().map_err(Error::io("map", &self.path))
    }
}

struct Unmapped(Box<dyn File>);

impl Mapping for Unmapped {
    fn copy(&self, offset: usize, size_bytes: usize, out: &mut Vec<u8>) -> io::Result<()> {
        let start = out.len();
        out.resize(start + size_bytes, 0);
        self.0.read_at(offset as u64, &mut out[start..])
    }
}
