//! The engine's three threads. Each only decides when to call a step that lives elsewhere.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::Engine;
use crate::{Error, Result};

/// How often buffered writes are synced, and an idle log is vouched for.
const TICK: Duration = Duration::from_millis(250);
/// How often expiry, a due compaction and a stopped log are looked at.
const ROUND: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// How often every watcher is woken, which bounds a long poll and drops those who have left.
const WATCH: Duration = Duration::from_secs(10);

impl Engine {
    pub(super) fn start_threads(self: &Arc<Self>) -> Result<()> {
        let loops: [(_, fn(&Self)); 3] = [
            ("sessiondb-commit", Self::commit_loop),
            ("sessiondb-chores", Self::chores_loop),
            ("sessiondb-compact", Self::compact_loop),
        ];
        for (name, run) in loops {
            let engine = StopOnPanic(self.clone());
            let thread =
                std::thread::Builder::new().name(name.into()).spawn(move || engine.run(run));
            let thread = thread.map_err(Error::io("start a thread for", self.dir.path()))?;
            self.holdings.lock().as_mut().ok_or(Error::Closed)?.threads.push(thread);
        }
        Ok(())
    }

    fn commit_loop(&self) {
        let mut ticked = Instant::now();
        while self.queue.wait(TICK.saturating_sub(ticked.elapsed())) {
            if self.queue.len() > 0 {
                self.commit_queued();
            }
            if ticked.elapsed() >= TICK {
                ticked = Instant::now();
                self.tick();
            }
        }
    }

    fn chores_loop(&self) {
        let (mut pause, mut woken) = (ROUND, Instant::now());
        while self.spares.signal.wait(pause) {
            // Once the directory is no longer this store's, the log has said so.
            if self.dir.lost_claim().is_none() {
                warn("preparing a segment", self.spares.prepare());
                self.room.refill();
                warn("saving the store's clock", self.review_clock());
            }
            // A failure here is the log's, which has been reported.
            pause = if self.expire_some().unwrap_or(false) { Duration::ZERO } else { ROUND };
            if woken.elapsed() >= WATCH {
                woken = Instant::now();
                self.watchers.wake_all();
                self.backups.drop_idle();
            }
        }
    }

    fn compact_loop(&self) {
        let (mut pause, mut not_before) = (ROUND, Instant::now());
        loop {
            if self.resume().is_ok()
                && Instant::now() >= not_before
                && let Ok(Some(depth)) = self.due_compaction()
            {
                if warn("compaction", self.compact(depth)) {
                    not_before = Instant::now() + pause;
                    pause = LONGEST_PAUSE.min(pause * 2);
                } else {
                    pause = ROUND;
                }
            }
            if !self.compaction_signal.wait(ROUND) {
                return;
            }
        }
    }
}

/// Logs a failure, and returns whether there was one.
pub(super) fn warn(work: &str, result: Result<()>) -> bool {
    match &result {
        Ok(()) | Err(Error::Closed) => {}
        Err(error) => tracing::warn!(%error, "{work} failed, and will be tried again"),
    }
    result.is_err()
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
            self.0.live.write().is_whole = false;
            self.0.queue.close();
            self.0.queue.drain(drop);
            self.0.committer.lock().take();
        }
    }
}
