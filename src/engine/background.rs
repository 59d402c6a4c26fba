//! The engine's three threads, each of which only decides when to call work that lives elsewhere,
//! and the threads that do slow work for async callers.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::sync::oneshot;

use super::parts::{Engine, warn_on_failure};
use crate::{Error, Result};

/// How often buffered writes are synced, and an idle log gets a sync marker.
const TICK: Duration = Duration::from_millis(250);
/// How often expiry, a due compaction and a stopped log are looked at.
const ROUND: Duration = Duration::from_secs(1);
/// The pause after a failed compaction doubles, up to this.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// How often every watcher is woken, which bounds a long poll and drops those who have left.
const WATCH: Duration = Duration::from_secs(10);

pub(super) fn start_threads(engine: &Arc<Engine>) -> Result<()> {
    engine.compactions.update_log_bound();
    start_thread(engine, "sessiondb-commit", commit_loop)?;
    start_thread(engine, "sessiondb-chores", chores_loop)?;
    start_thread(engine, "sessiondb-compact", compact_loop)
}

fn start_thread(engine: &Arc<Engine>, name: &str, run: fn(&Engine)) -> Result<()> {
    let guard = StopOnPanic(engine.clone());
    let thread = std::thread::Builder::new().name(name.into()).spawn(move || guard.run(run));
    engine.keep_thread(thread.map_err(Error::io("start a thread for", engine.dir.path()))?)
}

/// Does slow work for an async caller, on tokio's pool if the caller runs on tokio.
pub(super) async fn on_another_thread<T: Send + 'static>(
    engine: &Arc<Engine>,
    work: impl FnOnce(&Arc<Engine>) -> Result<T> + Send + 'static,
) -> Result<T> {
    let (sender, receiver) = oneshot::channel();
    let own_engine = engine.clone();
    let run = move || drop(sender.send(work(&own_engine)));
    if let Ok(runtime) = tokio::runtime::Handle::try_current() {
        runtime.spawn_blocking(run);
    } else {
        let thread = std::thread::Builder::new().spawn(run);
        thread.map_err(Error::io("start a thread for", engine.dir.path()))?;
    }
    receiver.await.unwrap_or(Err(Error::Closed))
}

fn commit_loop(Engine { writer, .. }: &Engine) {
    let mut ticked = Instant::now();
    while writer.wait_for_commands(TICK.saturating_sub(ticked.elapsed())) {
        writer.commit_queued();
        if ticked.elapsed() >= TICK {
            ticked = Instant::now();
            writer.tick();
        }
    }
}

fn chores_loop(engine: &Engine) {
    let mut pause = ROUND;
    let mut woken = Instant::now();
    while engine.spares.signal.wait(pause) {
        // If the directory is no longer this store's, the log has reported that already.
        if engine.dir.lost_claim().is_none() {
            warn_on_failure("preparing a segment", engine.spares.prepare());
            engine.space.refill();
            warn_on_failure("saving the store's clock", engine.review_clock());
        }
        let expired = engine.expiry.delete_some();
        let has_more_expired = expired.as_ref().is_ok_and(|has_more| *has_more);
        pause = if has_more_expired { Duration::ZERO } else { ROUND };
        if woken.elapsed() >= WATCH {
            woken = Instant::now();
            // Any other failure is the log's, which has been reported.
            if let Some(damage) = expired.err().filter(Error::is_damage) {
                warn_on_failure("expiry", Err(damage));
            }
            engine.watchers.wake_all();
            engine.backups.drop_idle();
        }
    }
}

fn compact_loop(engine: &Engine) {
    let mut pause = ROUND;
    let mut not_before = Instant::now();
    loop {
        engine.compactions.update_log_bound();
        if engine.resume().is_ok()
            // Writes wait only if the last compaction has worked, and then the pause has no purpose.
            && (Instant::now() >= not_before || engine.writer.bound.has_waiting_writes())
            && let Ok(Some(kind)) = engine.compactions.due()
        {
            let result = engine.compactions.run(kind);
            if result.is_err() {
                not_before = Instant::now() + pause;
                pause = LONGEST_PAUSE.min(pause * 2);
            } else {
                pause = ROUND;
            }
            warn_on_failure("compaction", result);
        }
        if !engine.compactions.signal.wait(ROUND) {
            return;
        }
    }
}

/// A panic in a thread must give callers an error, and not leave them waiting.
struct StopOnPanic(Arc<Engine>);

impl StopOnPanic {
    fn run(self, run: fn(&Engine)) {
        run(&self.0);
    }
}

impl Drop for StopOnPanic {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.live.stop_reads();
            self.0.writer.abandon();
        }
    }
}
