//! Agents at work on a store.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use serde::Serialize;
use sessiondb::{Call, Event, Result, SessionKey, Store, Version, op};

use crate::{Summary, Timings, conversation};

/// A session ends after this many events, or fewer if they would take more memory than this.
const SESSION_EVENTS: usize = 200;
const SCRIPTS_BYTES: usize = 256 << 20;

/// Each writer holds one conversation after another, appending an event at a time with the version
/// that it expects, and reading the session back now and then.
#[derive(Debug, Clone)]
pub struct Load {
    /// The app that the sessions belong to.
    pub app: String,
    /// How many write at once.
    pub writers: usize,
    /// Whether each is a thread that blocks, and not a tokio task.
    pub is_blocking: bool,
    /// The average size of an event.
    pub event_bytes: usize,
    /// The share of operations that read a whole session, in percent.
    pub read_percent: u8,
    /// How long it goes on.
    pub duration: Duration,
    /// Ends it early.
    pub stop: Arc<AtomicBool>,
}

/// How a [`Load`] went.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Measured {
    /// The appends.
    pub appends: Summary,
    /// The reads.
    pub reads: Summary,
}

struct Writer {
    load: Load,
    store: Store,
    script: Vec<Event>,
    rng: fastrand::Rng,
    key: SessionKey,
    /// `None` until the session exists.
    version: Option<Version>,
    next_event: usize,
    appends: Timings,
    reads: Timings,
}

enum Next {
    Append(Call<op::Append>),
    Read(Call<op::Get>),
}

impl Writer {
    fn next(&mut self, start: Instant, now: Instant) -> Option<Next> {
        if now - start >= self.load.duration || self.load.stop.load(Relaxed) {
            return None;
        }
        if self.version.is_some() && self.rng.u8(..100) < self.load.read_percent {
            return Some(Next::Read(self.store.get(&self.key)));
        }
        if self.next_event == self.script.len() {
            (self.key, self.version, self.next_event) =
                (SessionKey::generate(self.key.app(), self.key.user()), None, 0);
        }
        let append = self.store.append(&self.key, self.script[self.next_event].clone());
        self.next_event += 1;
        Some(Next::Append(match self.version {
            Some(version) => append.if_version(version),
            None => append.create_if_missing(),
        }))
    }

    fn run_blocking(mut self, start: Instant) -> Result<Self> {
        let mut now = Instant::now();
        while let Some(next) = self.next(start, now) {
            now = match next {
                Next::Append(append) => self.appended(append.wait()?, now),
                Next::Read(get) => get.wait().map(|_| self.reads.record(now))?,
            };
        }
        Ok(self)
    }

    async fn run(mut self, start: Instant) -> Result<Self> {
        let mut now = Instant::now();
        while let Some(next) = self.next(start, now) {
            now = match next {
                Next::Append(append) => self.appended(append.await?, now),
                Next::Read(get) => get.await.map(|_| self.reads.record(now))?,
            };
        }
        Ok(self)
    }

    fn appended(&mut self, version: Version, start: Instant) -> Instant {
        self.version = Some(version);
        self.appends.record(start)
    }
}

impl Load {
    /// Writers that only append events of about 1 KB.
    pub fn appends(writers: usize, is_blocking: bool, duration: Duration) -> Self {
        let (app, stop) = ("bench".into(), Arc::default());
        Self { app, writers, is_blocking, event_bytes: 1000, read_percent: 0, duration, stop }
    }

    /// The events that one writer appends to each of its sessions.
    pub fn script(&self, writer: usize) -> Vec<Event> {
        let event_count = SCRIPTS_BYTES / self.writers / self.event_bytes.max(1);
        conversation(writer as u64, event_count.clamp(4, SESSION_EVENTS), self.event_bytes)
    }

    /// Runs it. Making the events is not timed.
    pub fn run(&self, store: &Store) -> Result<Measured> {
        let writer = |index: usize| Writer {
            load: self.clone(),
            store: store.clone(),
            script: self.script(index),
            rng: fastrand::Rng::with_seed(index as u64),
            key: SessionKey::generate(&self.app, &format!("user-{index}")),
            version: None,
            next_event: 0,
            appends: Timings::default(),
            reads: Timings::default(),
        };
        let writers: Vec<_> = (0..self.writers).map(writer).collect();
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .max_blocking_threads(self.writers + 8)
            .build();
        let (runtime, start) = (runtime.expect("a runtime starts"), Instant::now());
        let spawn = |writer: Writer| match self.is_blocking {
            true => runtime.spawn_blocking(move || writer.run_blocking(start)),
            false => runtime.spawn(writer.run(start)),
        };
        let tasks: Vec<_> = writers.into_iter().map(spawn).collect();
        let ended: Vec<_> = tasks
            .into_iter()
            .map(|task| runtime.block_on(task).expect("no writer panics"))
            .collect();
        let (elapsed, mut appends, mut reads) =
            (start.elapsed(), Timings::default(), Timings::default());
        for writer in ended {
            let writer = writer?;
            appends.merge(&writer.appends);
            reads.merge(&writer.reads);
        }
        Ok(Measured { appends: appends.summary(elapsed), reads: reads.summary(elapsed) })
    }
}
