//! The store's time, which every process on the machine takes over from the one before.

use super::Engine;
use crate::{
    Error, Result, SteadyClock, Timestamp, codec,
    command::{Action, Command},
    files::{self, Dir},
    sync::{Mutex, RwLock},
};

/// It is never synced, since it is of no use after the machine has restarted.
const CLOCK_NAME: &str = "clock.sdb";

pub(super) struct StoreClock {
    dir: Dir,
    steady: RwLock<SteadyClock>,
    /// What the file holds.
    saved: Mutex<Option<SteadyClock>>,
}

impl StoreClock {
    /// Goes on from the saved clock. After a restart of the machine, only the wall clock is left.
    pub fn load(dir: Dir) -> Self {
        let time = dir.time();
        let file = dir.open_named(CLOCK_NAME, false).ok().flatten();
        let saved = file.and_then(|file| Some(file.read_value::<SteadyClock>(0).ok()?.0));
        let saved = saved.filter(|saved| saved.is_valid_at(time));
        let steady = RwLock::new(saved.unwrap_or(SteadyClock::new(time)));
        Self { dir, steady, saved: Mutex::new(saved) }
    }

    fn save(&self, clock: SteadyClock) -> Result<()> {
        let mut saved = self.saved.lock();
        if *saved != Some(clock) {
            let (mut body, mut chunk) = (Vec::new(), Vec::new());
            codec::encode(&clock, &mut body);
            files::push_chunk(&body, &mut chunk);
            self.dir.open_or_create(CLOCK_NAME)?.write_at(0, &chunk)?;
            *saved = Some(clock);
        }
        Ok(())
    }
}

impl Engine {
    pub(super) fn now(&self) -> Timestamp {
        match &self.options.clock {
            Some(clock) => clock(),
            None => self.clock.steady.read().now(self.dir.time()),
        }
    }

    /// The later of the store's time and the wall clock's, for work that does no harm if it is early.
    pub(super) fn latest_now(&self) -> Timestamp {
        if self.options.clock.is_some() { self.now() } else { self.now().max(self.dir.time().wall) }
    }

    /// Notes a step of the wall clock, and resets the store's clock once a step has lasted.
    pub(super) fn review_clock(&self) -> Result<()> {
        if self.options.clock.is_some() {
            return Ok(());
        }
        let time = self.dir.time();
        let lasting_step = self.clock.steady.write().review(time);
        if let Some(step_seconds) = lasting_step {
            self.reset_clock(SteadyClock::new(time), step_seconds)?;
        }
        let steady = *self.clock.steady.read();
        self.clock.save(steady)
    }

    /// Every deadline moves with the clock, so that each session keeps the time that it had left.
    ///
    /// The two changes cannot be made in one step. They are made in the order in which a crash
    /// between them leaves sessions to expire late, and never early.
    fn reset_clock(&self, new: SteadyClock, step_seconds: f64) -> Result<()> {
        let mut committer = self.committer.lock();
        let committer = committer.as_mut().ok_or(Error::Closed)?;
        committer.gather(self, None);
        committer.not_before = Timestamp::MIN;
        let touches = self.touches(step_seconds)?;
        if step_seconds > 0.0 {
            self.commit_with(committer, touches)?;
            *self.clock.steady.write() = new;
            committer.not_before = self.now();
        } else {
            self.clock.save(new)?;
            *self.clock.steady.write() = new;
            self.commit_with(committer, touches)?;
        }
        tracing::warn!(step_seconds, "the store's clock has followed a step of the wall clock");
        Ok(())
    }

    /// The commands that move every deadline. A replica has none: its times come with its commands.
    fn touches(&self, step_seconds: f64) -> Result<Vec<Command>> {
        if self.options.is_replica {
            return Ok(Vec::new());
        }
        let projections = &self.read()?.projections;
        let of_sessions = projections.expiring().map(|stored| {
            let touched = stored.facts.head.touched.shifted(step_seconds);
            Command::new(stored.key.clone(), touched, Action::Touch)
        });
        let of_default = (projections.globals.default_ttl)
            .map(|(_, set)| Command::global(set.shifted(step_seconds), Action::TouchDefaultTtl));
        Ok(of_sessions.chain(of_default).collect())
    }
}
