//! A store's files: the disk, their names and common layout, the log, packs and trees.
//!
//! Nothing here knows what a session is. `docs/format.md` gives the bytes.

mod chunk;
mod dir;
pub mod disk;
#[cfg_attr(not(feature = "transport"), allow(dead_code, reason = "no index can be plugged in"))]
mod index_files;
pub(crate) mod log;
mod name;
mod new_store;
pub(crate) mod pack;
mod space;
mod steady_clock;
pub(crate) mod tree;

pub(crate) use chunk::{ChunkWriter, Format, PREAMBLE_BYTES, SECTOR_BYTES, preamble, push_chunk};
pub(crate) use dir::{Dir, DirLock, OpenFile};
pub use index_files::IndexFiles;
#[cfg(feature = "transport")]
pub use index_files::{IndexFile, NewIndexFile};
pub(crate) use name::{
    CatalogNumber, FileKind, FileName, PackNumber, SegmentNumber, SnapshotNumber,
};
pub(crate) use new_store::NewStore;
pub(crate) use space::{DiskSpace, WhenFull};
pub use steady_clock::SteadyClock;
