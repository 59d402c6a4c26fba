//! Makes the store's clock follow a step of the wall clock, without changing when anything expires.

use super::{
    clock::{LastingStep, StoreClock},
    commit::Writer,
};
use crate::{
    Result, Timestamp,
    operations::{Command, Reply, Stamp, writes::OwnStep},
    storage::projection::Step,
};

/// Resets the clock. If `moves_deadlines`, each session keeps the time that it had left.
///
/// The two changes cannot be made in one step. They are made in the order in which a crash between
/// them leaves sessions to expire late, and never early.
pub(super) fn follow(
    step: &LastingStep,
    clock: &StoreClock,
    writer: &Writer,
    moves_deadlines: bool,
) -> Result<()> {
    let mut paused = writer.pause();
    let committer = paused.open_committer()?;
    committer.commit_queued(None);
    committer.not_before = Timestamp::MIN;
    let shift = OwnStep(Step::ShiftClock { seconds: step.size_seconds });
    let shift = Command::new(
        shift,
        Stamp::default(),
        clock.now().shifted(step.size_seconds),
        Reply::Flush,
    )?;
    let commands = moves_deadlines.then_some(shift).into_iter().collect();
    if step.size_seconds > 0.0 {
        committer.commit(commands)?;
        clock.set(step.new_clock);
        committer.not_before = clock.now();
    } else {
        clock.save_other(step.new_clock)?;
        clock.set(step.new_clock);
        committer.commit(commands)?;
    }
    let step_seconds = step.size_seconds;
    tracing::warn!(step_seconds, "the store's clock has followed a step of the wall clock");
    Ok(())
}
