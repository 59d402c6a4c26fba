//! What goes wrong in one life of a simulation, beside the crashes.

use std::{
    io::ErrorKind,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use parking_lot::Mutex;
use sessiondb::{
    Error,
    disk::{Fault, FaultyDisk, Step, StepKind},
};

use crate::Dice;

const HOUR_SECONDS: f64 = 3600.0;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Trouble {
    Nothing,
    /// Writes, syncs and changes of name fail now and then.
    FailingSteps,
    FailingReads,
    /// The disk is full, or nearly so.
    LittleSpace,
    /// The wall clock steps, and comes back.
    SteppingClock,
    /// Some syncs report success and do nothing.
    LyingSyncs,
}

impl Trouble {
    /// Any trouble that a store must survive.
    pub fn draw(dice: &mut Dice) -> Self {
        use Trouble::{FailingReads, FailingSteps, LittleSpace, Nothing, SteppingClock};
        dice.pick(&[Nothing, FailingSteps, FailingSteps, FailingReads, LittleSpace, SteppingClock])
    }

    pub fn makes_calls_fail(self) -> bool {
        matches!(self, Self::FailingSteps | Self::FailingReads | Self::LittleSpace)
    }

    /// Sets the disk up for a life.
    pub fn prepare(self, disk: &FaultyDisk, dice: &mut Dice) {
        // A store that opens with no saved clock has nothing but the wall clock to go by.
        disk.set_clock_error(0.0);
        let mut free_bytes = || dice.pick(&[0, 100_000, 400_000, 700_000, 1_500_000]);
        disk.set_free_bytes((self == Self::LittleSpace).then(&mut free_bytes));
    }

    /// How a step fails, if it does.
    pub fn fault(self, step: Step<'_>, dice: &mut Dice) -> Option<Fault> {
        let is_sync = matches!(step.kind, StepKind::Sync | StepKind::SyncDir);
        match self {
            Self::FailingSteps if dice.one_in(40) => Some(dice.pick(&[Fault::Io, Fault::NoSpace])),
            Self::LyingSyncs if is_sync && dice.one_in(4) => Some(Fault::Ignored),
            _ => None,
        }
    }

    /// Whether `error` is what a disk with little space gives.
    pub fn explains(self, error: &Error) -> bool {
        self == Self::LittleSpace
            && matches!(error, Error::Io { cause, .. } if cause.kind() == ErrorKind::StorageFull)
    }

    pub fn draw_clock_error(dice: &mut Dice) -> f64 {
        dice.pick(&[0.0, 0.0, 30.0, -30.0, HOUR_SECONDS, -HOUR_SECONDS, 9000.0 * HOUR_SECONDS])
    }
}

/// A spell in which some of a disk's reads fail.
pub(crate) struct FailingReads<'a> {
    disk: &'a FaultyDisk,
    failed_count: Arc<AtomicU64>,
}

impl<'a> FailingReads<'a> {
    pub fn start(disk: &'a FaultyDisk, seed: u64) -> Self {
        let mut dice = Dice::seeded(seed);
        let (odds, failed_count) = (dice.pick(&[3, 20, 200]), Arc::new(AtomicU64::new(0)));
        let (dice, counted) = (Mutex::new(dice), failed_count.clone());
        disk.fail_reads(move |_| {
            let fails = dice.lock().one_in(odds);
            counted.fetch_add(fails.into(), Relaxed);
            fails
        });
        Self { disk, failed_count }
    }

    /// Returns how many reads failed.
    pub fn stop(self) -> u64 {
        self.disk.fail_reads(|_| false);
        self.failed_count.load(Relaxed)
    }
}
