//! The write-ahead log: numbered segments of checksummed frames. It knows nothing of sessions.

mod active;
mod frame;
mod group;
mod replay;
mod salvage;
mod scan;
mod segment;
mod spares;
mod writer;

pub(crate) use group::Group;
pub(crate) use replay::{LogEnd, replay, replay_sealed, sealed_bytes};
pub(crate) use salvage::salvage;
pub(crate) use segment::{Place, Segment};
pub(crate) use spares::Spares;
pub(crate) use writer::Log;

/// The number of a new store's first segment.
pub(crate) const FIRST_SEGMENT: u64 = 1;
