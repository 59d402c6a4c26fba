//! A node's directory: its store, and the file that says which cluster that belongs to.

use std::{
    io::{self, ErrorKind},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use serde::{Deserialize, Serialize};
use sessiondb::{
    Durability, Error, Options, Result, Store,
    disk::{Claim, Disk, Lock, OsDisk},
    op::BackupWriter,
};

/// Held while the node runs, since the store's own lock is not while it is being replaced.
const LOCK_NAME: &str = "node.sdb";
/// The membership is written under this name, and then renamed.
const DRAFT_NAME: &str = "replica-draft.sdb";

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Membership {
    /// The cluster's random id.
    pub cluster: String,
    /// Whether the store's files are half replaced by a backup's.
    pub is_restoring: bool,
}

#[derive(Clone)]
pub(crate) struct Directory {
    pub disk: OsDisk,
    options: Options,
    claim: Arc<dyn Claim>,
}

impl Directory {
    pub fn claim(path: &std::path::Path, purge_after: Duration) -> Result<Self> {
        sessiondb::disk::check_directory(path)?;
        let disk = OsDisk::new(path)?;
        disk.create_dir().map_err(Error::io("create", path))?;
        // The stream is the durable log. A power loss leaves a prefix of it here, with its place.
        let options =
            Options::new().replica().durability(Durability::Buffered).purge_after(purge_after);
        match disk.lock(LOCK_NAME).map_err(Error::io("lock", path))? {
            Lock::Taken(claim) => Ok(Self { disk, options, claim: claim.into() }),
            Lock::Busy(pid) => Err(Error::Locked { dir: path.into(), pid }),
        }
    }

    pub fn membership_path(&self) -> PathBuf {
        self.disk.path().join(Options::REPLICA_FILE)
    }

    pub fn membership(&self) -> Result<Option<Membership>> {
        self.check_claim()?;
        let read = || -> io::Result<Membership> {
            let file = self.disk.open(Options::REPLICA_FILE, false)?;
            let mut json = vec![0; file.size_bytes()? as usize];
            file.read_at(0, &mut json)?;
            Ok(serde_json::from_slice(&json)?)
        };
        match read() {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            read => read.map(Some).map_err(Error::io("read", &self.membership_path())),
        }
    }

    /// Fails if the directory has been removed, emptied or replaced since the node started.
    fn check_claim(&self) -> Result<()> {
        self.claim.check().map_err(|lost| lost.to_error(self.disk.path()))
    }

    pub fn set_membership(&self, cluster: &str, is_restoring: bool) -> Result<()> {
        self.check_claim()?;
        let write = || {
            // What the file says of the other files must be true after a crash.
            self.disk.sync_dir()?;
            let file = self.disk.create(DRAFT_NAME)?;
            let membership = Membership { cluster: cluster.into(), is_restoring };
            file.write_at(0, &serde_json::to_vec(&membership)?)?;
            file.sync()?;
            self.disk.rename(DRAFT_NAME, Options::REPLICA_FILE)?;
            self.disk.sync_dir()
        };
        write().map_err(Error::io("write", &self.membership_path()))
    }

    /// The store, if the directory has one.
    pub fn existing(&self) -> Result<Option<Store>> {
        match self.options.clone().create(false).open_on(self.disk.clone()) {
            Err(Error::NotFound(_)) => Ok(None),
            opened => opened.map(Some),
        }
    }

    /// The store, unless it is half replaced.
    pub fn open(&self) -> Result<Option<Store>> {
        let is_whole = self.membership()?.is_some_and(|membership| !membership.is_restoring);
        is_whole.then(|| self.options.clone().open_on(self.disk.clone())).transpose()
    }

    /// Removes the store, to put a backup in its place.
    pub fn begin_restore(&self, cluster: &str) -> Result<BackupWriter> {
        self.set_membership(cluster, true)?;
        BackupWriter::replacing(self.disk.clone())
    }
}
