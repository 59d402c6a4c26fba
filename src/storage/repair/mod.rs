//! Salvages what is intact in a damaged store into a new one.

mod catalog;
mod rebuild;
mod report;
mod salvage;
mod sectors;

use std::{path::Path, sync::Arc};

pub use report::Repaired;
use sectors::ReadableSectors;

use crate::{
    Error, Result,
    files::{
        Dir, DiskSpace, NewStore,
        disk::{Disk, OsDisk, os::OutputDir},
        log::{Log, Spares},
    },
};

/// Copies all that is intact from the store in `from` to a new store in `to`. It changes nothing in
/// `from`. Every session gets a new incarnation, so that old handles conflict.
pub fn repair(from: impl AsRef<Path>, to: impl AsRef<Path>) -> Result<Repaired> {
    let output = OutputDir::new(to.as_ref())?;
    let repaired = repair_on(OsDisk::new(&from)?, output.disk())?;
    output.keep(Some(from.as_ref()))?;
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
    let (projections, files) = salvage::read(&from, &mut repaired.losses)?;
    rebuild::write(to, projections, files.into(), &mut repaired)?;
    // What a writer has changed meanwhile would pass for damage.
    from.check_claim()?;
    // The log comes last: without it the directory is refused, so half a repair never opens.
    let spares = Spares::new(to.clone(), Arc::new(DiskSpace::new(to.clone())), 0, 0);
    Log::open(to.clone(), Arc::new(spares), None)?.close()?;
    copy.keep();
    Ok(repaired)
}
