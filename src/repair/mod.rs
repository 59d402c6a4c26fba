//! Salvages what is intact in a damaged store into a new one.

mod rebuild;
mod salvage;
mod sectors;

use std::{path::Path, sync::Arc};

use serde::Serialize;

use self::sectors::ReadableSectors;
use crate::{
    Error, Result,
    disk::{Disk, OsDisk, OutputDir},
    files::{Dir, NewStore, Room},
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
    let (from, output) = (OsDisk::new(from)?, OutputDir::new(to.as_ref())?);
    let repaired = repair_on(from.clone(), output.disk())?;
    output.give_to_owner_of(&from)?;
    output.keep();
    Ok(repaired)
}

/// As [`repair`], on any disks.
pub fn repair_on(from: impl Disk, to: impl Disk) -> Result<Repaired> {
    let mut from = Dir::new(ReadableSectors(from));
    if !from.has_store()? {
        return Err(Error::no_store(from.path()));
    }
    let (_claim, mut copy) = (from.observe()?, NewStore::claim(Dir::new(to))?);
    let (to, mut repaired) = (&copy.dir, Repaired::default());
    let (projections, shelf) = salvage::read(&from, &mut repaired.losses)?;
    rebuild::write(to, projections.image(), &shelf, &mut repaired)?;
    // What a writer has changed meanwhile would pass for damage.
    from.check_claim()?;
    // The log comes last: without it the directory is refused, so half a repair never opens.
    let spares = Spares::new(to.clone(), Arc::new(Room::new(to.clone())), 0, 0);
    Log::open(to.clone(), Arc::new(spares), None)?.close()?;
    copy.keep();
    Ok(repaired)
}
