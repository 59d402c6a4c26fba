//! A shared directory, as one process first found it.

use std::{
    io,
    os::fd::AsRawFd,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use sessiondb::{Error, Result, disk::{Disk, OsDisk}, transport::{Landmark}};
use tokio::net::UnixStream;

/// The file that the process which serves the others has locked.
pub(crate) const SEAT_NAME: &str = "seat.sdb";
pub(crate) const SOCKET_NAME: &str = "socket.sdb";

/// Clones share what they know.
#[derive(Clone)]
pub(crate) struct Place {
    pub disk: OsDisk,
    /// A directory that has been emptied and used again is the same directory, with another seat.
    seat: Arc<OnceLock<Landmark>>,
}

impl Place {
    pub fn new(disk: OsDisk) -> Self {
        Self { disk, seat: Arc::default() }
    }

    /// The same place for a forked child, which may have closed the descriptors that it inherited.
    pub fn reopened(&self) -> Self {
        Self { disk: self.disk.reopened(), seat: self.seat.clone() }
    }

    pub fn path(&self) -> &Path {
        self.disk.path()
    }

    /// Fails if the store at the path is no longer the one that was opened.
    pub fn check(&self) -> Result<()> {
        if self.seat.get().is_none()
            && let Ok(seat) = self.disk.landmark(SEAT_NAME)
        {
            self.seat.get_or_init(|| seat);
        }
        let check =
            |landmark: &Landmark| landmark.check().map_err(|lost| lost.to_error(self.path()));
        self.seat.get().map(check).transpose()?;
        check(self.disk.directory().map_err(Error::io("open", self.path()))?)
    }

    /// A socket's address has room for only about 100 bytes. Linux can name the open directory in fewer.
    pub fn socket_path(&self) -> io::Result<PathBuf> {
        let descriptor = self.disk.directory()?.file().as_raw_fd();
        let short = PathBuf::from(format!("/proc/self/fd/{descriptor}"));
        Ok(if short.exists() { &short } else { self.path() }.join(SOCKET_NAME))
    }

    /// Connects to the process that holds this store.
    pub async fn connect(&self) -> io::Result<UnixStream> {
        let stream = UnixStream::connect(self.socket_path()?).await?;
        self.check().map_err(io::Error::other)?;
        Ok(stream)
    }
}
