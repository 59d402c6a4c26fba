//! The operating system's file system.

mod file;
mod landmark;
mod lock;
mod output;
mod owner;

use std::{
    fs,
    io::{self, ErrorKind},
    os::unix::fs::{DirBuilderExt, PermissionsExt},
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

pub use landmark::Landmark;
pub use output::{OutputDir, check_directory};
pub use owner::Owner;
use rustix::fs::{AtFlags, Mode, OFlags};

use super::{Disk, File, Lock};

const DIR_MODE: u32 = 0o700;
const FILE_MODE: Mode = Mode::RUSR.union(Mode::WUSR);

/// A directory on a real disk. What it creates is private to the store's owner.
///
/// It opens the directory at its first use, and reaches every file through that descriptor. So if
/// the directory is moved or removed, whatever takes its place at the path is never touched.
#[derive(Debug, Clone)]
pub struct OsDisk {
    path: PathBuf,
    /// Clones share it.
    opened: Arc<OnceLock<Landmark>>,
}

impl OsDisk {
    /// The directory at `path`, which a later change of working directory does not move.
    pub fn new(path: impl AsRef<Path>) -> crate::Result<Self> {
        let absolute = std::path::absolute(&path).map_err(crate::Error::io("find", path.as_ref()));
        Ok(Self { path: absolute?, opened: Arc::default() })
    }

    /// The same path, to be opened afresh at its first use.
    #[must_use]
    pub fn reopened(&self) -> Self {
        Self { path: self.path.clone(), opened: Arc::default() }
    }

    /// The open directory.
    pub fn directory(&self) -> io::Result<&Landmark> {
        if let Some(opened) = self.opened.get() {
            return Ok(opened);
        }
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let file = rustix::fs::open(&self.path, flags, Mode::empty())?.into();
        let landmark = Landmark::new(self.path.clone(), file)?;
        Ok(self.opened.get_or_init(|| landmark))
    }

    /// Opens a file of the directory, in order to tell later whether it is still at its path.
    pub fn landmark(&self, name: &str) -> io::Result<Landmark> {
        Landmark::new(self.path.join(name), self.open_file(name, OFlags::RDONLY)?)
    }

    fn open_file(&self, name: &str, flags: OFlags) -> io::Result<fs::File> {
        let dir = self.directory()?.file();
        Ok(rustix::fs::openat(dir, name, flags | OFlags::CLOEXEC, FILE_MODE)?.into())
    }

    /// Creates a file that does not exist yet, and that belongs to the store's owner.
    fn create_new(&self, name: &str) -> io::Result<fs::File> {
        let file = self.open_file(name, OFlags::RDWR | OFlags::CREATE | OFlags::EXCL)?;
        self.give_to_owner(&file).inspect_err(|_| drop(self.remove(name)))?;
        Ok(file)
    }
}

impl Disk for OsDisk {
    fn path(&self) -> &Path {
        &self.path
    }

    fn create_dir(&self) -> io::Result<()> {
        if self.opened.get().is_none() {
            fs::DirBuilder::new().recursive(true).mode(DIR_MODE).create(&self.path)?;
        }
        // An empty directory was made for the store. One with other files keeps its mode.
        if self.list()?.is_empty() {
            let private = fs::Permissions::from_mode(DIR_MODE);
            if_permitted(self.directory()?.file().set_permissions(private))?;
        }
        // Any ancestor may be new, if not from this call then from one that was killed.
        let sync = |parent| if_permitted(fs::File::open(parent).and_then(|dir| dir.sync_all()));
        self.path.ancestors().skip(1).try_for_each(sync)
    }

    fn lock(&self, name: &str) -> io::Result<Lock> {
        lock::take(self, name)
    }

    fn observe(&self, name: &str) -> io::Result<Lock> {
        lock::observe(self, name)
    }

    fn list(&self) -> io::Result<Vec<String>> {
        let read = || -> io::Result<Vec<String>> {
            let entries = rustix::fs::Dir::read_from(self.directory()?.file())?;
            entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
        };
        match read() {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            names => Ok(names?.into_iter().filter(|name| name != "." && name != "..").collect()),
        }
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn File>> {
        let file = match self.create_new(name) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                self.remove(name).and_then(|()| self.create_new(name))
            }
            created => created,
        };
        Ok(Box::new(file?))
    }

    fn open(&self, name: &str, writable: bool) -> io::Result<Box<dyn File>> {
        Ok(Box::new(self.open_file(name, if writable { OFlags::RDWR } else { OFlags::RDONLY })?))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let dir = self.directory()?.file();
        Ok(rustix::fs::renameat(dir, from, dir, to)?)
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        Ok(rustix::fs::unlinkat(self.directory()?.file(), name, AtFlags::empty())?)
    }

    fn sync_dir(&self) -> io::Result<()> {
        self.directory()?.file().sync_all()
    }

    fn free_bytes(&self) -> Option<u64> {
        let status = rustix::fs::fstatvfs(self.directory().ok()?.file()).ok()?;
        // Root may also use the blocks that the file system keeps from other users.
        let is_root = rustix::process::geteuid().is_root();
        let blocks = if is_root { status.f_bfree } else { status.f_bavail };
        // A file system that has no size reports no blocks.
        (status.f_blocks > 0).then(|| blocks.saturating_mul(status.f_frsize))
    }
}

/// Passes over directories that are not ours to change: others' own, and read-only mounts.
fn if_permitted(result: io::Result<()>) -> io::Result<()> {
    use ErrorKind::{InvalidInput, PermissionDenied, ReadOnlyFilesystem};
    match result {
        Err(e) if matches!(e.kind(), PermissionDenied | ReadOnlyFilesystem | InvalidInput) => {
            Ok(())
        }
        result => result,
    }
}
