//! The paths of a shared directory, and the check that it still has the store that was opened.

use std::{
    io,
    os::fd::AsRawFd,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use sessiondb::{
    Error, Result,
    disk::{Disk, OsDisk},
    transport::{Landmark, OpenDirectory},
};
use tokio::net::UnixStream;

/// The file that the holder keeps locked.
pub(crate) const HOLDER_LOCK_NAME: &str = "seat.sdb";
/// The socket on which the holder serves its guests.
pub(crate) const SOCKET_NAME: &str = "socket.sdb";

#[derive(Clone)]
pub(crate) struct Directory {
    pub disk: OsDisk,
    /// The holder's lock file, as this process first saw it. If the directory is emptied and used
    /// again, the directory is the same but this file is not, which shows that it has another store.
    lock_file: Arc<OnceLock<Landmark>>,
}

impl Directory {
    pub fn new(disk: OsDisk) -> Self {
        Self { disk, lock_file: Arc::default() }
    }

    /// The same directory for a forked child, which may have closed the descriptors that it inherited.
    pub fn reopened(&self) -> Self {
        Self { disk: self.disk.reopened(), lock_file: self.lock_file.clone() }
    }

    pub fn path(&self) -> &Path {
        self.disk.path()
    }

    /// Fails if the store at the path is not the one that was opened.
    pub fn check_same_store(&self) -> Result<()> {
        if self.lock_file.get().is_none()
            && let Ok(lock_file) = self.disk.landmark(HOLDER_LOCK_NAME)
        {
            self.lock_file.get_or_init(|| lock_file);
        }
        if let Some(lock_file) = self.lock_file.get() {
            lock_file.check().map_err(|lost| lost.to_error(self.path()))?;
        }
        let directory = self.disk.directory().map_err(Error::io("open", self.path()))?;
        directory.check().map_err(|lost| lost.to_error(self.path()))
    }

    /// A socket's address has room for only about 100 bytes. So on Linux the path goes through the
    /// directory's descriptor, which keeps it short however long the directory's own path is.
    pub fn socket_path(&self) -> io::Result<PathBuf> {
        let descriptor = self.disk.directory()?.file().as_raw_fd();
        let short_path = PathBuf::from(format!("/proc/self/fd/{descriptor}"));
        let dir = if short_path.exists() { &short_path } else { self.path() };
        Ok(dir.join(SOCKET_NAME))
    }

    pub async fn connect_to_holder(&self) -> io::Result<UnixStream> {
        let stream = UnixStream::connect(self.socket_path()?).await?;
        self.check_same_store().map_err(io::Error::other)?;
        Ok(stream)
    }
}
