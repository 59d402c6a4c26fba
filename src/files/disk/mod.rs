//! The one trait that all file I/O goes through, with a real disk and two in memory.

mod faulty;
pub(crate) mod fork;
mod machine_time;
mod memory;
pub(crate) mod os;

use std::{fmt::Debug, io, path::Path};

pub use faulty::{Fault, FaultyDisk, Step, StepKind};
pub(crate) use fork::{ParentOnly, fork_count};
pub use machine_time::MachineTime;
pub use memory::MemoryDisk;
pub use os::OsDisk;

/// The file whose lock the engine holds.
pub(crate) const LOCK_NAME: &str = "lock.sdb";

/// One directory of files. Names have no separators.
pub trait Disk: Debug + Send + Sync + 'static {
    /// The directory's path, for messages.
    fn path(&self) -> &Path;

    /// Makes the directory exist, durably.
    fn create_dir(&self) -> io::Result<()>;

    /// Takes the exclusive lock that the file `name` stands for.
    fn lock(&self, name: &str) -> io::Result<Lock>;

    /// Looks whether the lock is free, for a caller that only reads. On a disk that several processes
    /// can use, the claim keeps nobody out, and is lost once somebody takes the lock and signs it.
    fn observe(&self, name: &str) -> io::Result<Lock> {
        self.lock(name)
    }

    /// The names of the files, in any order. A missing directory has none.
    fn list(&self) -> io::Result<Vec<String>>;

    /// Creates an empty file, replacing any of that name.
    fn create(&self, name: &str) -> io::Result<Box<dyn File>>;

    /// Opens a file that exists.
    fn open(&self, name: &str, writable: bool) -> io::Result<Box<dyn File>>;

    /// Renames a file in one step.
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;

    /// Removes a file. Those who have it open can go on reading it.
    fn remove(&self, name: &str) -> io::Result<()>;

    /// Makes every creation, rename and removal so far durable.
    fn sync_dir(&self) -> io::Result<()>;

    /// How much more the disk can hold, if it has a size.
    fn free_bytes(&self) -> Option<u64> {
        None
    }

    /// What the clocks of the disk's machine show.
    fn time(&self) -> MachineTime {
        MachineTime::now()
    }
}

/// The result of [`Disk::lock`] and [`Disk::observe`].
pub enum Lock {
    /// The caller has the directory until it drops this.
    Taken(Box<dyn Claim>),
    /// Somebody else has it: the process with this id, if that is known.
    Busy(Option<u32>),
}

/// One opener's claim on a directory.
pub trait Claim: Send + Sync {
    /// Marks the lock as this opener's, which makes every earlier claim fail its check.
    fn sign(&mut self) {}

    /// Fails if the directory is no longer the opener's.
    fn check(&self) -> Result<(), ClaimLost> {
        Ok(())
    }
}

/// Why a directory is no longer its opener's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ClaimLost {
    /// It was removed, moved or replaced.
    Displaced,
    /// Somebody else has signed the lock that this opener holds, so the files are no longer what
    /// this opener has read.
    Overwritten,
    /// This opener only observes, and a writer has come: the process with this id, if that is known.
    WriterCame(Option<u32>),
}

impl ClaimLost {
    /// The error for a caller of the store in `dir`.
    pub fn to_error(self, dir: &Path) -> crate::Error {
        let cause = match self {
            Self::Displaced => "the store was removed, moved or replaced while it was open",
            Self::Overwritten => {
                "files were copied over the open store, or a process that its lock does not reach has opened it"
            }
            Self::WriterCame(pid) => return crate::Error::Locked { dir: dir.into(), pid },
        };
        crate::Error::io("use", dir)(io::Error::other(format!("{cause}; open it again")))
    }
}

/// An open file.
pub trait File: Send + Sync {
    /// The file's length.
    fn size_bytes(&self) -> io::Result<u64>;

    /// Cuts the file, or extends it with zeros.
    fn resize(&self, size_bytes: u64) -> io::Result<()>;

    /// Extends the file with zeros, setting their blocks aside if the disk can.
    fn allocate(&self, size_bytes: u64) -> io::Result<()> {
        self.resize(size_bytes)
    }

    /// Fills `buffer` from `offset`.
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()>;

    /// Hints that these bytes are about to be read.
    fn read_ahead(&self, _offset: u64, _size_bytes: u64) {}

    /// Writes all of `bytes` at `offset`.
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()>;

    /// Replaces some bytes with zeros, and frees their blocks if the disk can.
    fn erase(&self, offset: u64, size_bytes: usize) -> io::Result<()> {
        self.write_at(offset, &vec![0; size_bytes])
    }
    /// Whether [`File::erase`] frees blocks. The file must be writable.
    fn frees_erased_blocks(&self) -> bool {
        false
    }
    /// The file's length, less the blocks that [`File::erase`] has freed.
    fn used_bytes(&self) -> io::Result<u64> {
        self.size_bytes()
    }
    /// Makes the content and the length durable.
    fn sync(&self) -> io::Result<()>;

    /// Whether the file is known to have no name any more, so that nobody else can find it.
    fn is_removed(&self) -> bool {
        false
    }

    /// Maps the file at its present length, which must not shrink while the mapping lives.
    fn map(&self) -> io::Result<Box<dyn Mapping>>;
}

/// A read-only view of a file, which shows later writes too.
pub trait Mapping: Send + Sync {
    /// Appends the bytes at `offset` to `out`.
    fn copy(&self, offset: usize, size_bytes: usize, out: &mut Vec<u8>) -> io::Result<()>;
}

fn slice(bytes: &[u8], offset: usize, size_bytes: usize) -> io::Result<&[u8]> {
    let found = bytes.get(offset..).and_then(|rest| rest.get(..size_bytes));
    found.ok_or_else(|| io::ErrorKind::UnexpectedEof.into())
}
