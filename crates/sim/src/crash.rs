//! Checks what a crash, or a flipped bit, leaves on the disk.

use std::sync::Arc;

use sessiondb::{Error, Options, Store, disk::FaultyDisk};

use crate::{
    Dice, Failure, Tally, large_values,
    model::Model,
    timeline::{Damage, ModelState, Timeline},
};

/// A check reads everything, which takes several times as long with no cache.
const CACHE_BYTES: usize = 16 << 20;

/// A disk as a crash left it.
pub(crate) struct Crash {
    pub disk: FaultyDisk,
    pub timeline: Timeline,
    pub is_power_loss: bool,
    /// The step that the crash came before.
    pub step: String,
}

fn open(options: &Options, disk: &FaultyDisk) -> sessiondb::Result<Store> {
    // A store that exists must open on a full disk, but a new one needs space.
    if !disk.files().iter().any(|(name, _)| name.starts_with("segment")) {
        disk.set_free_bytes(None);
    }
    let (store, driver) = options.clone().memory_bytes(CACHE_BYTES).open_driven(disk.clone())?;
    driver.assert_invariants();
    Ok(store)
}

impl Crash {
    pub fn check(
        &self,
        options: &Options,
        dice: &mut Dice,
        tally: &mut Tally,
    ) -> Result<(), Failure> {
        let cause = if self.is_power_loss { "a power loss" } else { "a kill" };
        self.recover(options, dice, tally)
            .map_err(|failure| format!("after {cause} before {}: {failure}", self.step))
    }

    fn recover(
        &self,
        options: &Options,
        dice: &mut Dice,
        tally: &mut Tally,
    ) -> Result<(), Failure> {
        *if self.is_power_loss { &mut tally.power_losses } else { &mut tally.kills } += 1;
        let disk = self.disk.after_kill();
        let store = open(options, &disk).map_err(|error| error.to_string())?;
        let state = self.timeline.locate(&store, Damage::None)?;
        tally.torn_tails += u64::from(has_torn_tail(&store));
        if let Some(state) = state.filter(|_| !self.is_power_loss) {
            // What the reopened store has shown must survive, though the dead process never synced it.
            tally.power_losses += 1;
            let again = open(options, &disk.after_power_loss())
                .map_err(|error| format!("and a power loss: {error}"))?;
            Timeline::at(state)
                .locate(&again, Damage::None)
                .map_err(|failure| format!("and a power loss: {failure}"))?;
        }
        if dice.one_in(8) {
            let problems = store.verify().wait().map_err(|error| error.to_string())?.problems;
            if !problems.is_empty() {
                return Err(format!("verify found {problems:?}"));
            }
        }
        Ok(())
    }
}

fn has_torn_tail(store: &Store) -> bool {
    store
        .stats()
        .wait()
        .is_ok_and(|stats| stats.recovery_notes.iter().any(|note| note.contains("torn tail")))
}

/// What a purge removed must not come back.
pub(crate) fn check_removals(disk: &FaultyDisk) -> Result<(), Failure> {
    let names = |disk: &FaultyDisk| Vec::from_iter(disk.files().into_iter().map(|(name, _)| name));
    // A spare that is left after a purge holds only zeros.
    let (kept, mut found) = (names(disk), names(&disk.after_power_loss()).into_iter());
    let returned = found.find(|name| !kept.contains(name) && !name.starts_with("spare-0"));
    returned.map_or(Ok(()), |name| Err(format!("{name} came back after a purge and a power loss")))
}

/// After a purge, no file may have a piece of a large value that `model` no longer holds.
pub(crate) fn check_values_are_gone(disk: &FaultyDisk, model: &Model) -> Result<(), Failure> {
    let (held, found) = (model.topics(), large_values::topics_on(&disk.after_power_loss()));
    let left = found.into_iter().find(|(topic, _)| !held.contains(topic));
    left.map_or(Ok(()), |(topic, name)| Err(format!("a purge left topic {topic} in {name}")))
}

/// A backup that is finished is durable.
pub(crate) fn check_backup(
    copy: &FaultyDisk,
    state: Arc<ModelState>,
    options: &Options,
) -> Result<(), Failure> {
    let store = open(options, &copy.after_power_loss()).map_err(|error| error.to_string());
    let located = store.and_then(|store| Timeline::at(state).locate(&store, Damage::None));
    located.map(drop).map_err(|failure| format!("a backup, after a power loss: {failure}"))
}

/// Flips a bit on `disk`, which holds the last of `unconfirmed`. No later frame confirms the others.
pub(crate) fn check_flip(
    disk: &FaultyDisk,
    unconfirmed: &Timeline,
    options: &Options,
    dice: &mut Dice,
    tally: &mut Tally,
) -> Result<(), Failure> {
    tally.flipped_bits += 1;
    let files = disk.files();
    if files.is_empty() {
        return Err("the store has lost all its files".into());
    }
    let (name, bytes) = dice.pick(&files);
    let offset = dice.below(bytes.iter().rposition(|byte| *byte != 0).unwrap_or(0) + 1);
    disk.flip_bit(&name, offset, dice.below(8) as u8);
    let checked = match open(options, disk) {
        Err(Error::Corrupt { file, .. }) if file.ends_with(&name) => Ok(None),
        Err(error) => Err(error.to_string()),
        Ok(store) if has_torn_tail(&store) => {
            unconfirmed.after_power_loss().locate(&store, Damage::MayBeReported)
        }
        Ok(store) => unconfirmed.locate(&store, Damage::MayBeReported),
    };
    checked
        .map(drop)
        .map_err(|failure| format!("after a flipped bit in {name} at offset {offset}: {failure}"))
}
