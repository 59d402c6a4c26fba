//! A store's directory, through which every file is reached.

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use rustix::fs::{Mode, OFlags};

use super::Landmark;

const FILE_MODE: Mode = Mode::RUSR.union(Mode::WUSR);

/// A directory on a real disk. What it creates is private to the store's owner.
///
/// It opens the directory at its first use, and reaches every file through that descriptor. So if
/// the directory is moved or removed, whatever takes its place at the path is never touched.
#[derive(Debug, Clone)]
pub struct OsDisk {
    pub(super) path: PathBuf,
    /// Clones share it.
    opened: Arc<OnceLock<Landmark>>,
}

impl OsDisk {
    /// The directory at `path`, which a later change of working directory does not move.
    pub fn new(path: impl AsRef<Path>) -> crate::Result<Self> {
        let absolute = std::path::absolute(&path).map_err(crate::Error::io("find", path.as_ref()));
        Ok(Self { path: absolute?, opened: Arc::default() })
    }

    pub(super) fn is_open(&self) -> bool {
        self.opened.get().is_some()
    }

    pub(super) fn open_file(&self, name: &str, flags: OFlags) -> io::Result<fs::File> {
        let dir = self.directory()?.file();
        Ok(rustix::fs::openat(dir, name, flags | OFlags::CLOEXEC, FILE_MODE)?.into())
    }
}

/// The descriptors behind an [`OsDisk`], for code that keeps files of its own beside a store's.
pub trait OpenDirectory {
    /// The same path, to be opened afresh at its first use.
    #[cfg(feature = "transport")]
    #[must_use]
    fn reopened(&self) -> Self;

    /// The open directory.
    fn directory(&self) -> io::Result<&Landmark>;

    /// Opens a file of the directory, in order to tell later whether it is still at its path.
    fn landmark(&self, name: &str) -> io::Result<Landmark>;
}

impl OpenDirectory for OsDisk {
    #[cfg(feature = "transport")]
    fn reopened(&self) -> Self {
        Self { path: self.path.clone(), opened: Arc::default() }
    }

    fn directory(&self) -> io::Result<&Landmark> {
        if let Some(opened) = self.opened.get() {
            return Ok(opened);
        }
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let file = rustix::fs::open(&self.path, flags, Mode::empty())?.into();
        let landmark = Landmark::new(self.path.clone(), file)?;
        Ok(self.opened.get_or_init(|| landmark))
    }

    fn landmark(&self, name: &str) -> io::Result<Landmark> {
        Landmark::new(self.path.join(name), self.open_file(name, OFlags::RDONLY)?)
    }
}
