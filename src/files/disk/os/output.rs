//! The directory that a backup or a repair writes to.

use std::{
    fs,
    path::{Path, PathBuf},
};

use super::OsDisk;
use crate::{
    Error, Result,
    files::disk::{Disk, LOCK_NAME},
};

/// A path for a copy of a store. Unless the copy is kept, the path is left as it was found.
#[derive(Debug)]
pub struct OutputDir {
    disk: OsDisk,
    /// The directories that did not exist, the innermost first.
    new_dirs: Vec<PathBuf>,
    /// What the directory held before.
    old_names: Vec<String>,
    is_kept: bool,
}

impl OutputDir {
    /// Notes what is at `path`. It creates nothing.
    pub fn new(path: &Path) -> Result<Self> {
        check_directory(path)?;
        let disk = OsDisk::new(path)?;
        let missing = disk.path.ancestors().take_while(|dir| dir.symlink_metadata().is_err());
        let new_dirs = missing.map(Into::into).collect();
        let old_names = disk.list().map_err(Error::io("list", path))?;
        Ok(Self { disk, new_dirs, old_names, is_kept: false })
    }

    /// The disk to write the copy to.
    pub fn disk(&self) -> OsDisk {
        self.disk.clone()
    }

    /// Removes a copy that another thread is still writing, for a process that is about to exit.
    #[cfg(feature = "transport")]
    pub fn abandon(&self) {
        use crate::files::disk::Lock;
        let lock = self.disk.observe(LOCK_NAME);
        let is_ours = matches!(lock, Ok(Lock::Busy(Some(pid))) if pid == std::process::id());
        // The writer creates no file once its lock has gone.
        if is_ours && self.disk.remove(LOCK_NAME).is_ok() {
            let names = self.disk.list().unwrap_or_default();
            let is_copied =
                |name: &&String| name.ends_with(".sdb") && !self.old_names.contains(name);
            names.iter().filter(is_copied).for_each(|name| drop(self.disk.remove(name)));
        }
        self.remove_new_dirs();
    }

    /// One that is not empty stays.
    fn remove_new_dirs(&self) {
        let _ = self.new_dirs.iter().try_for_each(fs::remove_dir);
    }

    /// Says that the copy is whole, and is to stay.
    ///
    /// If this process is root, the copy is given to the owner of the directory `original`. It can
    /// then be put in the original's place without locking that user out.
    pub fn keep(mut self, original: Option<&Path>) -> Result<()> {
        if let Some(original) = original {
            let given = self.disk.copy_owner_from(&OsDisk::new(original)?, &self.new_dirs);
            given.map_err(Error::io("set the owner of", &self.disk.path))?;
        }
        self.is_kept = true;
        Ok(())
    }
}

impl Drop for OutputDir {
    /// Whoever wrote the copy has removed its files. That leaves the lock and the directories.
    fn drop(&mut self) {
        if self.is_kept {
            return;
        }
        let names = self.disk.list().unwrap_or_default();
        if names.iter().filter(|name| !self.old_names.contains(name)).eq([LOCK_NAME]) {
            let _ = self.disk.remove(LOCK_NAME);
        }
        self.remove_new_dirs();
    }
}

/// Refuses what was hardly meant as a directory, so that no store is made in the wrong place.
pub fn check_directory(path: &Path) -> Result<()> {
    let first = path.iter().next().unwrap_or_default().to_string_lossy();
    // Both `HOST:PORT` and the `SCHEME:` of a URL end in a colon and some digits, or none.
    let is_address = first
        .rsplit_once(':')
        .is_some_and(|(_, port)| port.bytes().all(|byte| byte.is_ascii_digit()));
    let mistake = if is_address && !path.is_dir() {
        "is neither a directory nor an address that can be used here; for a new directory, put ./ before it"
    } else if path.is_file() {
        "is a file, and a store is a directory; `sessiondb import` reads ADK's files into one"
    } else {
        return Ok(());
    };
    Err(Error::invalid(format!("{path:?} {mistake}")))
}
