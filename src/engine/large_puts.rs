//! Stores a large put a record at a time, so that other writes go on between them.

use super::{Options, parts::Engine, stages::Stage};
use crate::{
    Error, Result,
    files::tree::Reach,
    operations::{
        Command, Reply, Stamp,
        writes::{LargePut, Put},
    },
};

/// A put of up to this many records takes one turn.
const MOST_RECORDS_IN_ONE_TURN: usize = 4;

/// Tells whether a write's caller has gone.
pub(super) type IsCancelled<'a> = &'a dyn Fn() -> bool;

/// Whether a put should be stored in parts. `reach` says whether its caller's thread may wait.
pub(super) fn needs_turns(engine: &Engine, put: &Put, stamp: Stamp, reach: Reach) -> bool {
    let Options { sizes, is_driven, .. } = &engine.options;
    // A driven store has no other thread to wait on.
    let can_wait = reach == Reach::Disk || !is_driven;
    // A replica applies all writes in one order, so none may come between.
    can_wait
        && stamp.order.is_none()
        && put.size_bytes() > sizes.put_record_bytes.saturating_mul(MOST_RECORDS_IN_ONE_TURN)
}

/// Once `is_cancelled`, the put is dropped. Its caller may have removed the session since, so it must not
/// take effect later.
pub(super) fn store(
    engine: &Engine,
    put: Put,
    stamp: Stamp,
    is_cancelled: IsCancelled<'_>,
) -> Result<Reply> {
    let now = || stamp.now.unwrap_or_else(|| engine.clock.now());
    let size_bytes = put.size_bytes() as u64;
    let put = LargePut::new(put, now())?;
    // Each may take the log past its bound, so they go one at a time.
    let _alone = engine.large_puts.lock();
    engine.writer.submit_blocking(put.stage(0..0, now(), Reply::Flush)?)?;
    let _no_image = engine.compactions.hold_off_image();
    // The rest goes past the queue. A command that waited there for a compaction would wait for ever.
    let commit = |command: Command| {
        engine.compactions.installer.stages.before(Stage::PutPart);
        let mut paused = engine.writer.pause();
        if is_cancelled() {
            return Err(Error::Unavailable("the put was cancelled".into()));
        }
        Ok(paused.open_committer()?.commit(vec![command])?.remove(0))
    };
    let stage = |part| commit(put.stage(part, now(), Reply::Flush)?);
    // If there is no room or a part is refused, the last command decides the whole put, and so
    // gives the reason.
    let is_staged = engine.space.admits_segment(size_bytes)
        && put.parts(&engine.options.sizes).all(|part| stage(part).is_ok());
    commit(put.finish(is_staged, stamp, now(), Reply::Put)?)
}
