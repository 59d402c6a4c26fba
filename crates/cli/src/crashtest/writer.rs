//! The process that gets killed. In each round, each of its threads appends to a session of its own.

use std::{
    io::{self, Write},
    path::PathBuf,
};

use anyhow::Result;
use clap::Args;
use sessiondb::{Event, Options, SessionKey, Store, Timestamp};

const APP: &str = "crashtest";
pub const THREADS: usize = 4;
/// Each append has this many events, which must all survive or all be lost.
pub const EVENTS_PER_APPEND: usize = 2;
/// Sessions of this many rounds are kept, and checked again after each later kill.
pub const KEPT_ROUNDS: usize = 8;
/// It is so low that many kills come during a compaction.
const COMPACT_AFTER_BYTES: u64 = 256 << 10;

pub fn session_key(round: u64, thread: usize) -> SessionKey {
    SessionKey::new(APP, &thread.to_string(), &round.to_string())
}

/// The event that every session has at `index`. Its text has between 100 and 2,100 bytes.
pub fn event_at(index: usize) -> Event {
    let mut rng = fastrand::Rng::with_seed(index as u64);
    let text = sessiondb_workload::prose(&mut rng, 100 + index * 37 % 2000);
    Event::user(&text)
        .with_id(&index.to_string())
        .with_timestamp(Timestamp::from_nanos(index as i128))
        .with_state("count", index + 1)
}

/// Append until killed. After each append, print the thread's number and its count of events
#[derive(Args)]
pub struct Writer {
    dir: PathBuf,
    round: u64,
}

impl Writer {
    pub fn run(&self) -> Result<()> {
        let store = &Options::new().compact_after_bytes(COMPACT_AFTER_BYTES).open(&self.dir)?;
        std::thread::scope(|scope| {
            let threads: Vec<_> =
                (0..THREADS).map(|thread| scope.spawn(move || self.write(store, thread))).collect();
            threads.into_iter().try_for_each(|thread| thread.join().expect("no writer panics"))
        })
    }

    fn write(&self, store: &Store, thread: usize) -> Result<()> {
        self.delete_old_sessions(store, thread)?;
        let key = session_key(self.round, thread);
        let mut event_count = 0;
        loop {
            let events = (event_count..event_count + EVENTS_PER_APPEND).map(event_at);
            store.append_all(&key, events).create_if_missing().wait()?;
            event_count += EVENTS_PER_APPEND;
            // This fails, and ends the writer, if the process that reads it has gone.
            io::stdout().write_all(format!("{thread} {event_count}\n").as_bytes())?;
        }
    }

    fn delete_old_sessions(&self, store: &Store, thread: usize) -> Result<()> {
        for session in store.list(APP).user(&thread.to_string()).wait()?.sessions {
            if let Ok(round) = session.key.id().parse::<u64>()
                && round + (KEPT_ROUNDS as u64) < self.round
            {
                store.delete(&session.key).wait()?;
            }
        }
        Ok(())
    }
}
