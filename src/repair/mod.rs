//! Salvages what is intact in a damaged store into a new one.

mod rebuild;
mod salvage;

use std::{path::Path, sync::Arc};

use serde::Serialize;

use crate::{
    Error, Result,
    disk::{Disk, OsDisk},
    files::Dir,
    log::{Log, Spares},
};

/// What [`repair`] saved, and what it could not.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Repaired {
    /// The sessions in the new store.
    pub sessions: u64,
    /// The events in the new store.
    pub events: u64,
    /// Each loss: first the stretches of files, then the sessions that are known to lack something.
    pub losses: Vec<String>,
}

/// Copies all that is intact from the store in `from` to a new store in `to`. It changes nothing in
/// `from`. Every session gets a new incarnation, so that old handles conflict.
pub fn repair(from: impl AsRef<Path>, to: impl AsRef<Path>) -> Result<Repaired> {
    repair_on(OsDisk::new(from)?, OsDisk::new(to)?)
}

/// As [`repair`], on any disks.
pub fn repair_on(from: impl Disk, to: impl Disk) -> Result<Repaired> {
    let (from, to) = (Dir::new(from), Dir::new(to));
    if !from.has_store()? {
        return Err(Error::no_store(from.path()));
    }
    let _locks = (from.lock()?, to.claim_new()?);
    let mut repaired = Repaired::default();
    let (projections, shelf) = salvage::read(&from, &mut repaired.losses)?;
    rebuild::write(&to, projections.image(), &shelf, &mut repaired)?;
    // The log comes last: without it the directory is refused, so half a repair never opens.
    Log::open(to.clone(), Arc::new(Spares::new(to.clone(), 0, 0)), None)?.close()?;
    Ok(repaired)
}
