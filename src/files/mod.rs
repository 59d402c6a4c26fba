//! A store's files: their names, their common layout, and I/O whose errors name them.

mod chunk;
mod dir;
mod name;
mod new_store;
mod room;

pub(crate) use chunk::{ChunkWriter, PREAMBLE_BYTES, preamble, push_chunk};
pub(crate) use dir::{Dir, DirLock, OpenFile};
pub(crate) use name::{FileKind, FileName};
pub(crate) use new_store::NewStore;
pub(crate) use room::{Purpose, Room};
