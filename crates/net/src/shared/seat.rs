//! The right to hold a directory, with the socket on which its holder serves the others.

use std::{
    fs, io,
    os::unix::fs::{PermissionsExt, lchown},
    sync::{Arc, Weak},
    time::Duration,
};

use sessiondb::{Error, Result, Store, disk::{Claim, Disk, Lock}, transport::{ParentOnly, Backend}};
use tokio::net::UnixListener;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{
    place::{Place, SEAT_NAME, SOCKET_NAME},
    process::runtime,
    server::Server,
};

pub(super) struct Seat {
    place: Place,
    _serving: DropGuard,
    claim: Arc<dyn Claim>,
}

impl Seat {
    /// Takes the seat, unless somebody has it. Guests can connect at once, and wait for the engine.
    pub fn take(place: &Place, backend: impl Backend) -> Result<Option<Self>> {
        let lock = place.disk.lock(SEAT_NAME).map_err(Error::io("lock", place.path()))?;
        let Lock::Taken(claim) = lock else { return Ok(None) };
        if has_listener(place) {
            return Ok(None);
        }
        let (claim, stop) = (Arc::from(claim), CancellationToken::new());
        let listener = listen(place).inspect_err(|error| {
            tracing::warn!(%error, dir = ?place.path(), "other processes cannot share this directory yet");
        });
        let (own_place, own_claim) = (place.clone(), Arc::downgrade(&claim));
        let (store, own_stop) = (Store::from_backend(backend), stop.clone());
        runtime().spawn(async move {
            let listener = match listener {
                Ok(listener) => Some(listener),
                Err(_) => listen_later(&own_place, &own_claim).await,
            };
            if let Some((listener, owner)) = listener {
                Server::for_owner(store, listener, owner, own_stop).await;
            }
        });
        Ok(Some(Self { place: place.clone(), _serving: stop.drop_guard(), claim }))
    }

    /// Whether some process has the seat. Looking keeps nobody from taking it.
    pub fn is_taken(place: &Place) -> Result<bool> {
        let lock = place.disk.observe(SEAT_NAME).map_err(Error::io("read", place.path()))?;
        Ok(matches!(lock, Lock::Busy(_)) || has_listener(place))
    }
}

/// Whether a holder is alive. That shows on its socket even where its lock excludes nobody.
fn has_listener(place: &Place) -> bool {
    let runtime = runtime();
    let _context = runtime.enter();
    match pollster::block_on(tokio::task::unconstrained(place.connect())) {
        Ok(_) => true,
        // Its queue of connections is full.
        Err(error) => error.kind() == io::ErrorKind::WouldBlock,
    }
}

/// Returns the socket, and the id of the user who may connect to it.
fn listen(place: &Place) -> io::Result<(ParentOnly<UnixListener>, u32)> {
    let (runtime, path) = (runtime(), place.socket_path()?);
    let _context = runtime.enter();
    let listener = ParentOnly::open(|| {
        // A holder that was killed has left its socket behind.
        let _ = place.disk.remove(SOCKET_NAME);
        UnixListener::bind(&path)
    })?;
    fs::set_permissions(&path, fs::Permissions::from_mode(0o600))?;
    let owner = place.disk.owner()?.user;
    if rustix::process::geteuid().is_root() {
        lchown(&path, Some(owner), None)?;
    }
    Ok((listener, owner))
}

/// A full disk, or a file system with no sockets, must not keep one process from working. So it goes on
/// trying for as long as it has the seat.
async fn listen_later(
    place: &Place,
    seat: &Weak<dyn Claim>,
) -> Option<(ParentOnly<UnixListener>, u32)> {
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let _seat = seat.upgrade().filter(|seat| seat.check().is_ok())?;
        if let Ok(listener) = listen(place) {
            return Some(listener);
        }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        // Otherwise the socket may be that of another store.
        if self.claim.check().is_ok() {
            let _ = self.place.disk.remove(SOCKET_NAME);
        }
    }
}
