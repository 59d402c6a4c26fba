//! The one trait that all file I/O goes through, with a real disk and two in memory.

mod faulty;
mod fork;
mod memory;
mod os;

use std::{any::Any, fmt::Debug, io, path::Path};

pub use faulty::{Fault, FaultyDisk, Step, StepKind};
#[doc(hidden)]
pub use fork::{ParentOnly, fork_count};
pub use memory::MemoryDisk;
pub use os::OsDisk;

/// One directory of files. Names have no separators.
pub trait Disk: Debug + Send + Sync + 'static {
    /// The directory's path, for messages.
    fn path(&self) -> &Path;

    /// Makes the directory exist, durably.
    fn create_dir(&self) -> io::Result<()>;

    /// Takes the exclusive lock that the file `name` stands for.
    fn lock(&self, name: &str) -> io::Result<Lock>;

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
}

/// The result of [`Disk::lock`].
pub enum Lock {
    /// The lock is held until this guard is dropped.
    Taken(Box<dyn Any + Send + Sync>),
    /// Somebody else has it: the process with this id, if that is known.
    Busy(Option<u32>),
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

    /// Makes the content and the length durable.
    fn sync(&self) -> io::Result<()>;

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
