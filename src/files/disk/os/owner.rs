//! Keeps what root makes in a store from locking the store's owner out.

use std::{
    fs, io,
    os::unix::fs::{MetadataExt, fchown, lchown},
    path::PathBuf,
};

use rustix::fs::{AtFlags, Gid, OFlags, Uid};

use super::{OpenDirectory, OsDisk};
use crate::files::disk::{Disk, LOCK_NAME};

const ROOT: u32 = 0;

/// The user and the group that a store belongs to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Owner {
    /// The user's id.
    pub user: u32,
    /// The group's id.
    pub group: u32,
}

/// Who owns the files on an [`OsDisk`].
pub trait Ownership {
    /// Whose store this is. That is the directory's owner, unless the directory is root's, as a
    /// mounted volume often is. Then it is the user who first opened the store.
    fn owner(&self) -> io::Result<Owner>;

    /// Gives a file that root has just made in the directory to the store's owner.
    fn give_to_owner(&self, file: &fs::File) -> io::Result<()>;
}

impl Ownership for OsDisk {
    fn owner(&self) -> io::Result<Owner> {
        let dir = self.directory()?.file();
        let status = dir.metadata()?;
        if status.uid() == ROOT
            && let Ok(lock) = rustix::fs::statat(dir, LOCK_NAME, AtFlags::SYMLINK_NOFOLLOW)
        {
            return Ok(Owner { user: lock.st_uid, group: lock.st_gid });
        }
        Ok(Owner { user: status.uid(), group: status.gid() })
    }

    fn give_to_owner(&self, file: &fs::File) -> io::Result<()> {
        if file.metadata()?.uid() != ROOT {
            return Ok(());
        }
        let owner = self.owner()?;
        if owner.user == ROOT { Ok(()) } else { fchown(file, Some(owner.user), Some(owner.group)) }
    }
}

impl OsDisk {
    /// Creates a file that does not exist yet, and that belongs to the store's owner.
    pub(super) fn create_new(&self, name: &str) -> io::Result<fs::File> {
        let file = self.open_file(name, OFlags::RDWR | OFlags::CREATE | OFlags::EXCL)?;
        self.give_to_owner(&file).inspect_err(|_| drop(self.remove(name)))?;
        Ok(file)
    }

    /// `new_dirs` were made for this copy, and are given away with it.
    pub(super) fn copy_owner_from(&self, original: &Self, new_dirs: &[PathBuf]) -> io::Result<()> {
        let owner = original.owner()?;
        if !rustix::process::geteuid().is_root() || owner.user == ROOT {
            return Ok(());
        }
        let (user, group) = (Some(Uid::from_raw(owner.user)), Some(Gid::from_raw(owner.group)));
        let (dir, names) = (self.directory()?.file(), self.list()?);
        let is_stores = |name: &&String| name.ends_with(".sdb");
        for name in names.iter().filter(is_stores) {
            rustix::fs::chownat(dir, name, user, group, AtFlags::SYMLINK_NOFOLLOW)?;
        }
        // A directory that also holds other files is not the store's to give away.
        if names.iter().all(|name| is_stores(&name)) {
            rustix::fs::fchown(dir, user, group)?;
        }
        new_dirs.iter().try_for_each(|new| lchown(new, Some(owner.user), Some(owner.group)))
    }
}
