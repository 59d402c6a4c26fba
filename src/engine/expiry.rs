//! Deletes the sessions whose time to live has run out.

use super::Engine;
use crate::{
    Result, SessionKey,
    command::{Action, Command},
};

/// How many sessions are expired in one hold of a lock.
const SESSIONS_AT_ONCE: usize = 256;

impl Engine {
    /// Some of the sessions whose time to live has run out.
    pub(super) fn expired(&self) -> Result<Vec<SessionKey>> {
        let now = self.now();
        Ok(self.read()?.projections.expired(now).take(SESSIONS_AT_ONCE).cloned().collect())
    }

    /// Deletes some of the sessions that have expired. Returns whether there may be more.
    pub(super) fn expire_some(&self) -> Result<bool> {
        let keys = if self.options.expires_sessions { self.expired()? } else { Vec::new() };
        let (may_be_more, now) = (keys.len() == SESSIONS_AT_ONCE, self.now());
        if !keys.is_empty() {
            self.commit_now(
                keys.into_iter().map(|key| Command::new(key, now, Action::Expire)).collect(),
            )?;
        }
        Ok(may_be_more)
    }

    pub(super) fn expire_all(&self) -> Result<()> {
        while self.expire_some()? {}
        Ok(())
    }
}
