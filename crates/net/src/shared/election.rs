//! Chooses the role of this process.

use std::{io::ErrorKind, sync::Arc, time::Duration};

use sessiondb::{Error, Result};
use sessiondb_search::with_search;

use super::{
    current_role::{CurrentRole, RoleChange},
    guest_service::GuestService,
    holder_lock::HolderLock,
    role::{Intent, Role},
};
use crate::{
    client::{ConnectionPool, Endpoint},
    directory::Directory,
    settings::Settings,
};

const ENGINE_LOCK_PAUSE: Duration = Duration::from_millis(10);
const ENGINE_LOCK_RETRIES: usize = 20;

pub(super) struct Election {
    pub directory: Directory,
    pub settings: Settings,
}

impl Election {
    /// Gives `current` a role that allows `intent`, unless it has one, and returns that role. It
    /// blocks, since it may open the engine.
    pub fn run(&self, current: &Arc<CurrentRole>, intent: Intent) -> Result<Arc<Role>> {
        let mut change = current.begin_change()?;
        // Another thread may have held an election while this one waited.
        if let Some(role) = current.get(intent) {
            return Ok(role);
        }
        change.drop_old_role();
        self.directory.check_same_store()?;
        let role = if intent == Intent::Read && self.settings.is_reader {
            self.reading_role(false)?
        } else {
            match self.writing_role(current, &mut change) {
                Err(Error::Io { cause, .. }) if self.reads_instead(intent, cause.kind()) => {
                    self.reading_role(true)?
                }
                result => result?,
            }
        };
        // In a new store, the lock file that this check remembers did not exist at the first check.
        self.directory.check_same_store()?;
        Ok(change.finish(role))
    }

    /// Whether to make do with reading, after this failure to take the holder lock.
    fn reads_instead(&self, intent: Intent, failure: ErrorKind) -> bool {
        let may_lack_rights = self.settings.is_reader && failure == ErrorKind::PermissionDenied;
        intent != Intent::Write && (failure == ErrorKind::ReadOnlyFilesystem || may_lack_rights)
    }

    /// Becomes the holder if the lock is free, and otherwise a guest.
    fn writing_role(
        &self,
        current: &Arc<CurrentRole>,
        change: &mut RoleChange<'_>,
    ) -> Result<Role> {
        let options = &with_search(self.settings.options.clone());
        let guest_service = GuestService::new(current, options);
        let Some(lock) = HolderLock::try_take(&self.directory, guest_service)? else {
            return Ok(Role::Guest(self.pool_to_holder()));
        };
        let store = retry_while_locked(|| options.clone().open_on(self.directory.disk.clone()))?;
        change.keep_holder_lock(lock);
        Ok(Role::Holder(store))
    }

    /// Reads through the holder if there is one, and otherwise from the files. It takes no lock.
    fn reading_role(&self, cannot_write: bool) -> Result<Role> {
        retry_while_locked(|| {
            if HolderLock::is_taken(&self.directory)? {
                return Ok(Role::ReadingGuest(self.pool_to_holder()));
            }
            let options = with_search(self.settings.options.clone()).read_only();
            options
                .open_on(self.directory.disk.clone())
                .map(|store| Role::FileReader { store, cannot_write })
        })
    }

    fn pool_to_holder(&self) -> ConnectionPool {
        ConnectionPool::new(Endpoint::Holder(self.directory.clone()), &self.settings)
    }
}

/// The engine has a lock of its own, which a holder that has just died may lose a moment later than
/// the holder lock.
fn retry_while_locked<T>(open: impl Fn() -> Result<T>) -> Result<T> {
    for _ in 0..ENGINE_LOCK_RETRIES {
        match open() {
            Err(Error::Locked { .. }) => std::thread::sleep(ENGINE_LOCK_PAUSE),
            result => return result,
        }
    }
    open()
}
