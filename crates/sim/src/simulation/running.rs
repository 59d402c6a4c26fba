//! How far a compaction or a large put has got.

use sessiondb::{testing::Stage, transport::Request};

use crate::{Tally, reply::ExactReply};

pub(super) struct RunningCompaction {
    /// `Checkpoint`, `Sweep` or `Erasure`, once one has begun.
    pub stage: Option<Stage>,
    /// Writes come at one in this many of their chances, if at all.
    pub write_odds: Option<usize>,
    /// Whether such writes are being made, so that the disk's steps are theirs.
    pub is_interrupted: bool,
    /// How many packs this stage has begun.
    pub pack_count: usize,
}

impl RunningCompaction {
    pub fn is_erasing(&self) -> bool {
        self.stage == Some(Stage::Erasure)
    }

    /// The count of the writes that come at this moment.
    pub fn write_count<'a>(
        &self,
        is_installing: bool,
        tally: &'a mut Tally,
    ) -> Option<&'a mut u64> {
        match (self.stage?, is_installing) {
            (Stage::Checkpoint, false) => Some(&mut tally.writes_in_checkpoints),
            (Stage::Checkpoint, true) => Some(&mut tally.writes_in_checkpoint_installs),
            (Stage::Sweep, false) => Some(&mut tally.writes_in_sweeps),
            (Stage::Sweep, true) => Some(&mut tally.writes_in_sweep_installs),
            _ => None,
        }
    }
}

pub(super) struct RunningPut {
    pub request: Request,
    /// How many of its records have been begun.
    pub record_count: usize,
    /// Its reply, if no other write comes before its end.
    pub expected: sessiondb::Result<ExactReply>,
}

impl RunningPut {
    pub fn has_parts(&self) -> bool {
        self.record_count > 1
    }
}
