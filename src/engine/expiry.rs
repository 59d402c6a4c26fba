//! Deletes the sessions whose time to live has run out.

use std::sync::Arc;

use super::{clock::StoreClock, commit::Writer, live::LiveState};
use crate::{
    Result, SessionKey,
    files::tree::Reach,
    operations::{Command, Reply, Stamp, writes::Expire},
};

pub(super) struct Expiry {
    pub live: Arc<LiveState>,
    pub writer: Arc<Writer>,
    pub clock: Arc<StoreClock>,
    /// False in a store that was told to keep expired sessions.
    pub deletes_sessions: bool,
    pub sessions_at_once: usize,
}

/// A search looks at all sessions that are in memory, so it finds enough for this many batches.
const BATCHES_PER_SEARCH: usize = 64;

impl Expiry {
    /// Some of the sessions whose time to live has run out.
    pub fn some_expired(&self) -> Result<Vec<SessionKey>> {
        self.find_expired(self.sessions_at_once)
    }

    fn find_expired(&self, most: usize) -> Result<Vec<SessionKey>> {
        self.live.moment()?.lookup(Reach::Disk).expired(self.clock.now(), most)
    }

    /// Deletes some of the sessions that have expired. Returns whether there may be more.
    pub fn delete_some(&self) -> Result<bool> {
        let most = self.sessions_at_once * BATCHES_PER_SEARCH;
        let keys = if self.deletes_sessions { self.find_expired(most)? } else { Vec::new() };
        let batches = keys.chunks(self.sessions_at_once).map(|batch| self.delete(batch.to_vec()));
        // A damaged session fails its own batch, and must not keep the others from expiring.
        let counts: Vec<_> = batches.collect();
        Ok(counts.into_iter().sum::<Result<usize>>()? == most)
    }

    /// Returns how many of them it has not had to pass over.
    fn delete(&self, mut keys: Vec<SessionKey>) -> Result<usize> {
        let mut paused = self.writer.pause();
        let committer = paused.open_committer()?;
        // A write that is waiting may have been sent in time to keep its session alive.
        keys.retain(|key| !committer.has_waiting_write_of(key));
        let count = keys.len();
        let now = self.clock.now();
        let expire = |key| Command::new(Expire::new(key), Stamp::default(), now, Reply::Expire);
        let commands = keys.into_iter().map(expire).collect::<Result<_>>()?;
        committer.commit(commands)?;
        Ok(count)
    }
}
