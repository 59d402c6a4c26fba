//! A node's directory: its store, and the file that says which cluster the store belongs to.

use std::{
    io::{self, ErrorKind},
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::{Deserialize, Serialize};
use sessiondb::{
    Durability, Error, Options, Result, Store,
    disk::{Claim, Disk, Lock, OsDisk},
    transport::{BackupWriter, REPLICA_FILE},
};

use crate::{Settings, ids::ClusterId};

/// The node holds this lock for as long as it runs. The store's own lock is not enough, because it
/// is released while the store is being replaced.
const LOCK_NAME: &str = "node.sdb";
/// The membership is written under this name, and then renamed.
const DRAFT_NAME: &str = "replica-draft.sdb";

/// The content of the file [`REPLICA_FILE`].
#[derive(Serialize, Deserialize)]
struct Membership {
    cluster: ClusterId,
    /// Whether a restore has begun and not finished, so that the store's files are incomplete.
    is_restoring: bool,
}

#[derive(Clone)]
pub(crate) struct Directory {
    disk: OsDisk,
    options: Options,
    claim: Arc<dyn Claim>,
}

impl Directory {
    /// Creates the directory if need be, and locks it against other nodes.
    pub fn claim(path: &Path, settings: &Settings) -> Result<Self> {
        sessiondb::transport::check_directory(path)?;
        let disk = OsDisk::new(path)?;
        disk.create_dir().map_err(Error::io("create", path))?;
        // The store need not sync its writes, because the stream has them. After a power loss the
        // store has the writes up to some order, and the node reads the rest from the stream again.
        let options = Options::new()
            .replica()
            .durability(Durability::Buffered)
            .purge_after(settings.purge_after);
        let options = settings.memory_bytes.into_iter().fold(options, Options::memory_bytes);
        match disk.lock(LOCK_NAME).map_err(Error::io("lock", path))? {
            Lock::Taken(claim) => Ok(Self { disk, options, claim: claim.into() }),
            Lock::Busy(pid) => Err(Error::Locked { dir: path.into(), pid }),
        }
    }

    pub fn path(&self) -> &Path {
        self.disk.path()
    }

    pub fn membership_path(&self) -> PathBuf {
        self.path().join(REPLICA_FILE)
    }

    /// The cluster that the directory belongs to, if it has joined one.
    pub fn cluster(&self) -> Result<Option<ClusterId>> {
        Ok(self.read_membership()?.map(|membership| membership.cluster))
    }

    /// Records that the directory belongs to `cluster`, and that its store can be opened.
    pub fn set_cluster(&self, cluster: &ClusterId) -> Result<()> {
        self.write_membership(&Membership { cluster: cluster.clone(), is_restoring: false })
    }

    /// Opens the store that the directory had before it joined any cluster, if it had one.
    pub fn open_seed(&self) -> Result<Option<Store>> {
        match self.options.clone().create(false).open_on(self.disk.clone()) {
            Err(Error::NotFound(_)) => Ok(None),
            opened => opened.map(Some),
        }
    }

    /// Opens or creates the node's store. Returns `None` if a restore was cut short.
    pub fn open_store(&self) -> Result<Option<Store>> {
        match self.read_membership()? {
            Some(membership) if !membership.is_restoring => {
                sessiondb_search::with_search(self.options.clone())
                    .open_on(self.disk.clone())
                    .map(Some)
            }
            _ => Ok(None),
        }
    }

    /// Removes the store, to put a backup in its place. [`Self::set_cluster`] ends the restore.
    pub fn begin_restore(&self, cluster: &ClusterId) -> Result<BackupWriter> {
        self.write_membership(&Membership { cluster: cluster.clone(), is_restoring: true })?;
        BackupWriter::replacing(self.disk.clone())
    }

    fn read_membership(&self) -> Result<Option<Membership>> {
        self.check_claim()?;
        let read = || -> io::Result<Membership> {
            let file = self.disk.open(REPLICA_FILE, false)?;
            let mut json = vec![0; file.size_bytes()? as usize];
            file.read_at(0, &mut json)?;
            Ok(serde_json::from_slice(&json)?)
        };
        match read() {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            read => read.map(Some).map_err(Error::io("read", &self.membership_path())),
        }
    }

    fn write_membership(&self, membership: &Membership) -> Result<()> {
        self.check_claim()?;
        let write = || {
            // The membership may say that the store is complete, so the store's files must be
            // durable before it is.
            self.disk.sync_dir()?;
            let file = self.disk.create(DRAFT_NAME)?;
            file.write_at(0, &serde_json::to_vec(membership)?)?;
            file.sync()?;
            self.disk.rename(DRAFT_NAME, REPLICA_FILE)?;
            self.disk.sync_dir()
        };
        write().map_err(Error::io("write", &self.membership_path()))
    }

    /// Fails if the directory has been removed, emptied or replaced since the node started.
    fn check_claim(&self) -> Result<()> {
        self.claim.check().map_err(|lost| lost.to_error(self.path()))
    }
}
