//! The write-ahead log: numbered segments of checksummed frames. It knows nothing of sessions.

mod active;
mod batch;
mod frame;
mod replay;
mod salvage;
mod scan;
mod segment;
mod spares;
mod writer;

pub(crate) use batch::FrameBatch;
pub(crate) use replay::{LogEnd, replay, replay_sealed, sealed_bytes};
pub(crate) use salvage::salvage;
pub(crate) use scan::RecordError;
pub(crate) use segment::{LogAddress, Segment};
pub(crate) use spares::Spares;
pub(crate) use writer::Log;
