//! What readers see: only what is durable, or in a buffered store, written.

use std::sync::Arc;

use super::leases::Leases;
use crate::{
    Error, Result,
    files::tree::Reach,
    primitives::{RwLock, RwLockReadGuard},
    storage::{
        history::FileSet,
        projection::{Lookup, Moment, Projections},
    },
};

pub(super) struct Live {
    pub projections: Projections,
    /// Every file that the projections refer to.
    pub files: Arc<FileSet>,
    /// Why writes are refused at present.
    pub write_failure: Option<Error>,
    /// False once the store is closed, and while it is being changed. The locks do not poison,
    /// so this is what keeps readers from a change that a panic left half done.
    is_readable: bool,
}

impl Live {
    /// Reading from the disk would hold the lock too long, so take a [`Live::moment`] for that.
    pub fn lookup(&self, reach: Reach) -> Lookup<'_> {
        self.projections.lookup(&self.files, reach)
    }

    pub fn moment(&self) -> Moment {
        self.projections.moment(self.files.clone())
    }
}

pub(super) struct LiveState {
    live: RwLock<Live>,
    /// Older views of it, which long replies are still reading.
    pub leases: Leases,
    /// The files that backups are still reading.
    pub backup_leases: Leases,
}

impl LiveState {
    pub fn new(projections: Projections, files: Arc<FileSet>) -> Self {
        let live = Live { projections, files, write_failure: None, is_readable: true };
        Self {
            live: RwLock::new(live),
            leases: Leases::default(),
            backup_leases: Leases::default(),
        }
    }

    pub fn read(&self) -> Result<RwLockReadGuard<'_, Live>> {
        let live = self.live.read();
        if !live.is_readable {
            return Err(live.write_failure.clone().unwrap_or(Error::Closed));
        }
        Ok(live)
    }

    /// The store as it is now, to be read without a lock.
    pub fn moment(&self) -> Result<Moment> {
        Ok(self.read()?.moment())
    }

    /// Changes the live state. If `change` fails or panics, the store serves nothing more.
    pub fn change<T>(&self, change: impl FnOnce(&mut Live) -> Result<T>) -> Result<T> {
        let mut live = self.live.write();
        if !live.is_readable {
            return Err(Error::Closed);
        }
        live.is_readable = false;
        let result = change(&mut live)?;
        live.is_readable = true;
        Ok(result)
    }

    /// Fails, with the cause, if the log has stopped.
    pub fn check_takes_writes(&self) -> Result<()> {
        match &self.read()?.write_failure {
            Some(failure) => Err(failure.clone()),
            None => Ok(()),
        }
    }

    pub fn set_write_failure(&self, failure: Option<Error>) {
        self.live.write().write_failure = failure;
    }

    /// Makes every later read fail, with the write failure if there is one.
    pub fn stop_reads(&self) {
        self.live.write().is_readable = false;
    }

    /// Frees the memory and the files. Every later read fails with [`Error::Closed`].
    pub fn close(&self) {
        self.leases.end_all();
        *self.live.write() = Live {
            projections: Projections::default(),
            files: FileSet::new(0).into(),
            write_failure: None,
            is_readable: false,
        };
    }
}
