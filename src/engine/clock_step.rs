//! Makes the store's clock follow a step of the wall clock, without changing when anything expires.

use super::{
    clock::{LastingStep, StoreClock},
    commit::Writer,
};
use crate::{
    Result, SessionKey, Timestamp,
    operations::{Command, Reply, Stamp, writes::OwnStep},
    storage::projection::{Projections, Step},
};

/// Resets the clock, and commits the commands from `moved_deadlines`, so that each session keeps
/// the time that it had left.
///
/// The two changes cannot be made in one step. They are made in the order in which a crash between
/// them leaves sessions to expire late, and never early.
pub(super) fn follow(
    step: &LastingStep,
    clock: &StoreClock,
    writer: &Writer,
    moved_deadlines: impl FnOnce() -> Result<Vec<Command>>,
) -> Result<()> {
    let mut paused = writer.pause();
    let committer = paused.open_committer()?;
    committer.commit_queued(None);
    committer.not_before = Timestamp::MIN;
    let commands = moved_deadlines()?;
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

/// The commands that move every deadline by `step_seconds`. Each repeats the time from which a
/// deadline is counted, shifted by that much.
pub(super) fn move_deadlines(projections: &Projections, step_seconds: f64) -> Result<Vec<Command>> {
    let command = |key, step, time: Timestamp| {
        Command::new(
            OwnStep { key, step },
            Stamp::default(),
            time.shifted(step_seconds),
            Reply::Flush,
        )
    };
    let of_sessions = projections.expiring().map(|stored| {
        command(stored.key.clone(), Step::Push { entries: Vec::new() }, stored.meta.head.touched)
    });
    let of_default = projections.store_meta.default_ttl.map(|default| {
        command(
            SessionKey::empty(),
            Step::SetDefaultTtl { ttl: Some(default.idle) },
            default.set_at,
        )
    });
    of_sessions.chain(of_default).collect()
}
