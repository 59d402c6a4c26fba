//! A directory into which a store is being copied. If the copy fails, none of it is left.

use super::{Dir, DirLock};
use crate::{Error, Result};

pub(crate) struct NewStore {
    pub dir: Dir,
    is_whole: bool,
    _lock: DirLock,
}

impl NewStore {
    /// Creates and locks a directory that has no store.
    pub fn claim(mut dir: Dir) -> Result<Self> {
        dir.create_dir()?;
        // Looking first leaves the lock of a store that is there as it was.
        check_has_no_store(&dir)?;
        let lock = dir.lock()?;
        check_has_no_store(&dir)?;
        Ok(Self { dir, is_whole: false, _lock: lock })
    }

    /// Locks a directory, and removes the store that it has.
    #[cfg(feature = "transport")]
    pub fn replacing(mut dir: Dir) -> Result<Self> {
        let lock = dir.lock()?;
        // The search index may have words that the new store has purged.
        super::IndexFiles::keep_only_in(&dir, |_| false)?;
        let new = Self { dir, is_whole: false, _lock: lock };
        new.clear().map(|()| new)
    }

    /// Removes what has been copied so far.
    pub fn clear(&self) -> Result<()> {
        self.dir.list()?.into_iter().try_for_each(|name| self.dir.remove(name))
    }

    /// Says that the copy is whole, and is to stay.
    pub fn keep(&mut self) {
        self.is_whole = true;
    }
}

fn check_has_no_store(dir: &Dir) -> Result<()> {
    match dir.has_store()? {
        true => Err(Error::invalid(format!("{:?} already holds a store", dir.path()))),
        false => Ok(()),
    }
}

impl Drop for NewStore {
    fn drop(&mut self) {
        if !self.is_whole
            && let Err(error) = self.clear()
        {
            tracing::warn!(%error, "a copy that failed could not be removed");
        }
    }
}
