//! Deletes the sessions whose time to live has run out.

use std::sync::Arc;

use super::{clock::StoreClock, commit::Writer, live::LiveState};
use crate::{
    Result, SessionKey,
    operations::{Command, Reply, Stamp, writes::Expire},
};

/// How many sessions are expired in one hold of a lock.
const SESSIONS_AT_ONCE: usize = 256;

pub(super) struct Expiry {
    pub live: Arc<LiveState>,
    pub writer: Arc<Writer>,
    pub clock: Arc<StoreClock>,
    /// False in a store that was told to keep expired sessions.
    pub deletes_sessions: bool,
}

impl Expiry {
    /// Some of the sessions whose time to live has run out.
    pub fn some_expired(&self) -> Result<Vec<SessionKey>> {
        let now = self.clock.now();
        Ok(self.live.read()?.projections.expired(now).take(SESSIONS_AT_ONCE).cloned().collect())
    }

    /// Deletes some of the sessions that have expired. Returns whether there may be more.
    pub fn delete_some(&self) -> Result<bool> {
        let keys = if self.deletes_sessions { self.some_expired()? } else { Vec::new() };
        if keys.is_empty() {
            return Ok(false);
        }
        let may_be_more = keys.len() == SESSIONS_AT_ONCE;
        let now = self.clock.now();
        let expire = |key| Command::new(Expire::new(key), Stamp::default(), now, Reply::Expire);
        let commands = keys.into_iter().map(expire).collect::<Result<_>>()?;
        self.writer.pause().open_committer()?.commit(commands)?;
        Ok(may_be_more)
    }

    pub fn delete_all(&self) -> Result<()> {
        while self.delete_some()? {}
        Ok(())
    }
}
