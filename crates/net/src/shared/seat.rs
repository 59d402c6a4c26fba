//! The right to hold a directory, with the socket on which its holder serves the others.

use std::{
    any::Any,
    fs, io,
    os::{
        fd::AsRawFd,
        unix::fs::{MetadataExt, PermissionsExt, lchown},
    },
    path::{Path, PathBuf},
};

use sessiondb::{
    Error, Result, Store,
    disk::{Disk, Lock, OsDisk},
    op::Backend,
};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{process::runtime, server::Server};

const LOCK_NAME: &str = "seat.sdb";
const SOCKET_NAME: &str = "socket.sdb";

/// A path to a directory's socket that fits in a socket address, which has room for about 100 bytes.
pub(crate) struct SocketPath {
    path: PathBuf,
    _dir: fs::File,
}

impl SocketPath {
    pub fn of(dir: &Path) -> io::Result<Self> {
        let open = fs::File::open(dir)?;
        let short = cfg!(target_os = "linux")
            .then(|| PathBuf::from(format!("/proc/self/fd/{}", open.as_raw_fd())));
        let is_long = dir.as_os_str().len() > 90;
        Ok(Self {
            path: short.filter(|_| is_long).unwrap_or(dir.into()).join(SOCKET_NAME),
            _dir: open,
        })
    }
}

impl AsRef<Path> for SocketPath {
    fn as_ref(&self) -> &Path {
        &self.path
    }
}

pub(super) struct Seat {
    socket: PathBuf,
    _serving: DropGuard,
    _lock: Box<dyn Any + Send + Sync>,
}

impl Seat {
    /// Takes the seat, unless somebody has it. Guests can connect at once, and wait for the engine.
    pub fn take(disk: &OsDisk, backend: impl Backend) -> Result<Option<Self>> {
        let dir = disk.path();
        let Lock::Taken(lock) = disk.lock(LOCK_NAME).map_err(Error::io("lock", dir))? else {
            return Ok(None);
        };
        let (socket, stop, runtime) = (dir.join(SOCKET_NAME), CancellationToken::new(), runtime());
        let bind = || {
            let _context = runtime.enter();
            // A holder that was killed has left its socket behind.
            let _ = fs::remove_file(&socket);
            let listener = tokio::net::UnixListener::bind(SocketPath::of(dir)?)?;
            fs::set_permissions(&socket, fs::Permissions::from_mode(0o600))?;
            let owner = dir.metadata()?.uid();
            if rustix::process::geteuid().is_root() {
                lchown(&socket, Some(owner), None)?;
            }
            io::Result::Ok((listener, owner))
        };
        match bind() {
            Ok((listener, owner)) => drop(runtime.spawn(Server::for_owner(
                Store::from_backend(backend),
                listener,
                owner,
                stop.clone(),
            ))),
            // A full disk, or a file system with no sockets, must not keep one process from working.
            Err(error) => {
                tracing::warn!(%error, ?dir, "other processes cannot share this directory")
            }
        }
        Ok(Some(Self { socket, _serving: stop.drop_guard(), _lock: lock }))
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.socket);
    }
}
