//! Lock files.
//!
//! The operating system's lock keeps a second holder out. The file's content is a second defence:
//! each holder writes its own, so one that finds other content knows that it has been replaced.
//! That catches a lock which does not reach another machine, and files that were copied over.

use std::{
    fs::{self, TryLockError},
    io::{self, ErrorKind},
    os::unix::{fs::FileExt, net::UnixDatagram},
    time::Duration,
};

use rustix::fs::OFlags;

use super::{Landmark, OpenDirectory, OsDisk};
use crate::files::disk::{Claim, ClaimLost, Lock, ParentOnly};

/// An observer holds the lock for a moment, to see whether it is free. A taker waits that out.
const OBSERVER_PAUSE: Duration = Duration::from_millis(2);
const OBSERVER_PAUSES: usize = 500;
/// Room for a line with a process id and a line with a signature.
const CONTENT_BYTES: usize = 64;

pub(super) fn take(disk: &OsDisk, name: &str) -> io::Result<Lock> {
    let file = ParentOnly::open(|| open_or_create(disk, name))?;
    let landmark = Landmark::new(disk.path.join(name), reopen(disk, name)?)?;
    let busy = || Ok(Lock::Busy(holder_in(&read(landmark.file())?)));
    if !lock_alone(&file)? {
        return busy();
    }
    let mut fallback_socket = None;
    if is_free(landmark.file())? {
        fallback_socket = match bind_fallback_socket(&landmark) {
            Err(error) if error.kind() == ErrorKind::AddrInUse => return busy(),
            bound => bound.ok(),
        };
    }
    let content = read(&file)?;
    let mut held = HeldLock {
        file,
        _fallback_socket: fallback_socket,
        lock_file: LockFile { landmark, content },
    };
    held.write(process_line());
    Ok(Lock::Taken(Box::new(held)))
}

pub(super) fn observe(disk: &OsDisk, name: &str) -> io::Result<Lock> {
    let landmark = match disk.landmark(name) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            return Ok(Lock::Taken(Box::new(NoFile { disk: disk.clone(), name: name.into() })));
        }
        landmark => landmark?,
    };
    // The content is read first. A holder that comes after the look at the lock then changes it.
    let content = read(landmark.file())?;
    Ok(match is_free(landmark.file())? {
        true => Lock::Taken(Box::new(LockFile { landmark, content })),
        false => Lock::Busy(holder_in(&content)),
    })
}

fn open_or_create(disk: &OsDisk, name: &str) -> io::Result<fs::File> {
    match disk.create_new(name) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => reopen(disk, name),
        created => created,
    }
}

fn reopen(disk: &OsDisk, name: &str) -> io::Result<fs::File> {
    disk.open_file(name, OFlags::RDWR | OFlags::NOFOLLOW)
}

/// Takes the exclusive lock, and returns whether it could.
fn lock_alone(file: &fs::File) -> io::Result<bool> {
    for _ in 0..OBSERVER_PAUSES {
        if is_granted(file.try_lock())? {
            return Ok(true);
        }
        if !is_free(file)? {
            break;
        }
        std::thread::sleep(OBSERVER_PAUSE);
    }
    Ok(false)
}

/// Whether nobody has the exclusive lock through another descriptor.
fn is_free(file: &fs::File) -> io::Result<bool> {
    let is_free = is_granted(file.try_lock_shared())?;
    file.unlock()?;
    Ok(is_free)
}

fn is_granted(attempt: Result<(), TryLockError>) -> io::Result<bool> {
    match attempt {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

/// Some container mounts grant a lock to everybody. There, a socket that is named after the file
/// takes its place: only one process can bind the name, and the kernel frees it when that one dies.
#[cfg(target_os = "linux")]
fn bind_fallback_socket(file: &Landmark) -> io::Result<ParentOnly<UnixDatagram>> {
    let name = format!("sessiondb/{}/{}", file.device, file.inode);
    let address = rustix::net::SocketAddrUnix::new_abstract_name(name.as_bytes())?;
    let socket = ParentOnly::open(UnixDatagram::unbound)?;
    rustix::net::bind(&*socket, &address)?;
    Ok(socket)
}

#[cfg(not(target_os = "linux"))]
fn bind_fallback_socket(_file: &Landmark) -> io::Result<ParentOnly<UnixDatagram>> {
    Err(ErrorKind::Unsupported.into())
}

fn process_line() -> String {
    format!("{:<10}\n", std::process::id())
}

fn read(file: &fs::File) -> io::Result<Vec<u8>> {
    let mut content = [0; CONTENT_BYTES];
    let size_bytes = file.read_at(&mut content, 0)?;
    Ok(content[..size_bytes].into())
}

fn holder_in(content: &[u8]) -> Option<u32> {
    str::from_utf8(content).ok()?.split_whitespace().next()?.parse().ok()
}

/// A lock file, with the content that it had when the claim began.
struct LockFile {
    landmark: Landmark,
    content: Vec<u8>,
}

impl Claim for LockFile {
    fn check(&self) -> Result<(), ClaimLost> {
        self.landmark.check()?;
        match read(self.landmark.file()) {
            Ok(content) if content != self.content => {
                Err(ClaimLost::WriterCame(holder_in(&content)))
            }
            _ => Ok(()),
        }
    }
}

/// An observer's claim on a directory that has no lock file. A holder would create one.
struct NoFile {
    disk: OsDisk,
    name: String,
}

impl Claim for NoFile {
    fn check(&self) -> Result<(), ClaimLost> {
        self.disk.directory().map_err(|_| ClaimLost::Displaced)?.check()?;
        self.disk.landmark(&self.name).map_or(Ok(()), |_| Err(ClaimLost::WriterCame(None)))
    }
}

struct HeldLock {
    /// The descriptor that has the lock.
    file: ParentOnly<fs::File>,
    _fallback_socket: Option<ParentOnly<UnixDatagram>>,
    lock_file: LockFile,
}

impl HeldLock {
    /// Writes over the start of the file. A failure is passed over, or a full disk would keep the
    /// store from opening.
    fn write(&mut self, text: String) {
        if self.file.write_all_at(text.as_bytes(), 0).is_ok() {
            let replaced = ..text.len().min(self.lock_file.content.len());
            self.lock_file.content.splice(replaced, text.into_bytes());
        }
    }
}

impl Claim for HeldLock {
    fn sign(&mut self) {
        self.write(format!("{}{}\n", process_line(), uuid::Uuid::new_v4().simple()));
    }

    fn check(&self) -> Result<(), ClaimLost> {
        self.lock_file.check().map_err(|lost| match lost {
            ClaimLost::WriterCame(_) => ClaimLost::Overwritten,
            other => other,
        })
    }
}

impl Drop for HeldLock {
    fn drop(&mut self) {
        // A spawned process shares the lock until it execs, so closing the file may not release it.
        let _ = self.file.unlock();
    }
}
