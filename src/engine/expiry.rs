//! Deletes the sessions whose time to live has run out.

use std::sync::Arc;

use super::{clock::StoreClock, commit::Writer, live::LiveState};
use crate::{
    Result, SessionKey,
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

impl Expiry {
    /// Some of the sessions whose time to live has run out.
    pub fn some_expired(&self) -> Result<Vec<SessionKey>> {
        let now = self.clock.now();
        Ok(self
            .live
            .read()?
            .projections
            .expired(now)
            .take(self.sessions_at_once)
            .cloned()
            .collect())
    }

    /// Deletes some of the sessions that have expired. Returns whether there may be more.
    pub fn delete_some(&self) -> Result<bool> {
        let mut keys = if self.deletes_sessions { self.some_expired()? } else { Vec::new() };
        if keys.is_empty() {
            return Ok(false);
        }
        let mut paused = self.writer.pause();
        let committer = paused.open_committer()?;
        // A write that is waiting may have been sent in time to keep its session alive.
        keys.retain(|key| !committer.has_waiting_write_of(key));
        let may_be_more = keys.len() == self.sessions_at_once;
        let now = self.clock.now();
        let expire = |key| Command::new(Expire::new(key), Stamp::default(), now, Reply::Expire);
        let commands = keys.into_iter().map(expire).collect::<Result<_>>()?;
        committer.commit(commands)?;
        Ok(may_be_more)
    }

    pub fn delete_all(&self) -> Result<()> {
        while self.delete_some()? {}
        Ok(())
    }
}
