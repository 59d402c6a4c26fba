//! What the directory has, and how that is loaded and saved.

use std::{
    collections::{BTreeMap, HashSet},
    io,
    sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError},
};

use sessiondb::{Error, Result, transport::IndexFiles};
use tantivy::directory::FileHandle;

use super::checked_file;
use crate::{
    failure::Failure,
    saved::{LIST_NAME, SavedList},
};

#[derive(Clone)]
pub(crate) struct IndexDirectory(pub(super) Arc<Parts>);

pub(super) struct Parts {
    pub disk: IndexFiles,
    contents: Mutex<Contents>,
    /// Told when one of tantivy's locks is released.
    pub unlocked: Condvar,
    /// Held while it is saved.
    saving: Mutex<()>,
}

#[derive(Default)]
pub(super) struct Contents {
    pub files: BTreeMap<String, File>,
    pub notes: BTreeMap<String, String>,
    /// The files that are being written, and tantivy's locks that are held.
    pub in_use: HashSet<String>,
    pub has_changed: bool,
    /// Why it takes no more writes. That is for good, since tantivy gives up after a failed one.
    pub stopped_by: Option<Error>,
}

#[derive(Clone)]
pub(super) struct File {
    pub bytes: Arc<dyn FileHandle>,
    pub checksum: u32,
    pub place: Place,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Place {
    Memory,
    /// It is on the disk, and has not been synced.
    Written,
    Saved,
}

impl IndexDirectory {
    /// The directory as it was last saved.
    pub fn load(disk: IndexFiles) -> Result<Self, Failure> {
        let mut contents = Contents::default();
        if !disk.is_read_only {
            let SavedList { files, notes } = SavedList::read(&disk)?;
            disk.keep_only(|name| name == LIST_NAME || files.contains_key(name))?;
            for (name, checksum) in files {
                let bytes = checked_file::open(&disk, &name, checksum).map_err(|error| {
                    Failure::Index(format!("its file {name} is missing or damaged: {error}"))
                })?;
                contents.files.insert(name, File { bytes, checksum, place: Place::Saved });
            }
            contents.notes = notes;
        }
        let (contents, unlocked, saving) = (Mutex::new(contents), Condvar::new(), Mutex::new(()));
        Ok(Self(Arc::new(Parts { disk, contents, unlocked, saving })))
    }

    pub(super) fn contents(&self) -> MutexGuard<'_, Contents> {
        self.0.contents.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// How much memory saving would free.
    pub fn unsaved_bytes(&self) -> usize {
        let contents = self.contents();
        contents
            .files
            .values()
            .filter(|file| file.place == Place::Memory)
            .map(|file| file.bytes.len())
            .sum()
    }

    /// Makes tantivy's last commit durable, and removes the files that it has deleted. Searches go on meanwhile.
    pub fn save(&self) -> Result<()> {
        let _saving = self.0.saving.lock();
        let disk = &self.0.disk;
        let (files, notes) = {
            let mut contents = self.contents();
            contents.check_not_stopped()?;
            if disk.is_read_only || !std::mem::take(&mut contents.has_changed) {
                return Ok(());
            }
            (contents.files.clone(), contents.notes.clone())
        };
        let list = SavedList {
            files: files.iter().map(|(name, file)| (name.clone(), file.checksum)).collect(),
            notes,
        };
        let save = || {
            files.iter().try_for_each(|(name, file)| self.save_file(name, file))?;
            list.write(disk)?;
            disk.keep_only(|name| {
                let contents = self.contents();
                let is_newer = contents.files.contains_key(name) || contents.in_use.contains(name);
                name == LIST_NAME || files.contains_key(name) || is_newer
            })
        };
        save().inspect_err(|_| self.contents().has_changed = true)
    }

    fn save_file(&self, name: &str, file: &File) -> Result<()> {
        let disk = &self.0.disk;
        match file.place {
            Place::Saved => return Ok(()),
            Place::Memory => {
                let bytes = file.bytes.read_bytes(0..file.bytes.len()).map_err(unreadable)?;
                disk.create(name)?.append(&bytes)?
            }
            Place::Written => {}
        }
        disk.sync(name)?;
        let bytes = match file.place {
            Place::Memory => checked_file::open(disk, name, file.checksum).map_err(unreadable)?,
            _ => file.bytes.clone(),
        };
        if let Some(present) = self.contents().files.get_mut(name) {
            *present = File { bytes, place: Place::Saved, ..*file };
        }
        Ok(())
    }

    /// Keeps tantivy's threads from writing anything more. Returns the failure that has stopped it before, if any.
    pub fn stop(&self) -> Option<Error> {
        let _not_saving = self.0.saving.lock();
        self.contents().stopped_by.replace(Error::Closed)
    }
}

impl Contents {
    pub fn check_not_stopped(&self) -> Result<()> {
        self.stopped_by.clone().map_or(Ok(()), Err)
    }
}

/// The error for a file that has just been written, and does not read back.
pub(super) fn unreadable(cause: io::Error) -> Error {
    Error::Unavailable(format!("a new file of the search index cannot be read: {cause}"))
}
