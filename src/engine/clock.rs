//! The store's time, which every process on the machine takes over from the one before.

use super::options::ClockOverride;
use crate::{
    Result, Timestamp,
    files::{self, Dir, SteadyClock},
    model::codec,
    primitives::{Mutex, RwLock},
};

/// It is never synced, since it is of no use after the machine has restarted.
const CLOCK_NAME: &str = "clock.sdb";

pub(super) struct StoreClock {
    dir: Dir,
    steady: RwLock<SteadyClock>,
    /// What the file holds.
    saved: Mutex<Option<SteadyClock>>,
    /// A test's clock, which takes the place of all that.
    test_clock: Option<ClockOverride>,
}

/// A step of the wall clock that has lasted long enough to be trusted.
pub(super) struct LastingStep {
    pub size_seconds: f64,
    /// A clock that agrees with the wall clock again.
    pub new_clock: SteadyClock,
}

impl StoreClock {
    /// Goes on from the saved clock. After a restart of the machine, only the wall clock is left.
    pub fn load(dir: Dir, test_clock: Option<ClockOverride>) -> Self {
        let time = dir.time();
        let file = dir.open_optional(CLOCK_NAME);
        let saved = file.and_then(|file| Some(file.read_value::<SteadyClock>(0).ok()?.0));
        let saved = saved.filter(|saved| saved.is_valid_at(time));
        let steady = RwLock::new(saved.unwrap_or(SteadyClock::new(time)));
        Self { dir, steady, saved: Mutex::new(saved), test_clock }
    }

    pub fn now(&self) -> Timestamp {
        match &self.test_clock {
            Some(clock) => clock(),
            None => self.steady.read().now(self.dir.time()),
        }
    }

    /// The later of the store's time and the wall clock's, for work that does no harm if it is early.
    pub fn latest_now(&self) -> Timestamp {
        match self.test_clock {
            Some(_) => self.now(),
            None => self.now().max(self.dir.time().wall),
        }
    }

    /// Compares the wall clock with this one, which should be done every second or so.
    pub fn find_lasting_step(&self) -> Option<LastingStep> {
        if self.test_clock.is_some() {
            return None;
        }
        let time = self.dir.time();
        let size_seconds = self.steady.write().review(time)?;
        Some(LastingStep { size_seconds, new_clock: SteadyClock::new(time) })
    }

    pub fn set(&self, clock: SteadyClock) {
        *self.steady.write() = clock;
    }

    /// Saves the clock for the next process.
    pub fn save(&self) -> Result<()> {
        let steady = *self.steady.read();
        self.save_other(steady)
    }

    /// Saves a clock for the next process, without using it yet.
    pub fn save_other(&self, clock: SteadyClock) -> Result<()> {
        let mut saved = self.saved.lock();
        if self.test_clock.is_none() && *saved != Some(clock) {
            let (mut body, mut chunk) = (Vec::new(), Vec::new());
            codec::encode(&clock, &mut body);
            files::push_chunk(&body, &mut chunk);
            self.dir.open_or_create(CLOCK_NAME)?.write_at(0, &chunk)?;
            *saved = Some(clock);
        }
        Ok(())
    }
}
