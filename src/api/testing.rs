//! For tests of the engine that must repeat exactly. It needs the feature `testing`, and may change
//! in any release.

use super::Store;
use crate::{
    Options, Result,
    files::{Dir, disk::Disk},
};
pub use crate::{
    engine::{Driver, Stage},
    model::Sizes,
};

impl Options {
    /// Opens a store that starts no thread. Blocking calls work as ever. Async writes wait in the
    /// queue, and all upkeep waits, until the [`Driver`] is told to do them. No write waits for
    /// a compaction, so the log has no bound.
    pub fn open_driven(self, disk: impl Disk) -> Result<(Store, Driver)> {
        let (embedded, driver) = Driver::open(Dir::new(disk), self)?;
        Ok((Store::new(embedded), driver))
    }
}
