//! What an import did, and what it did not do.

use std::{collections::BTreeSet, fmt};

use anyhow::{Result, bail};
use serde::Serialize;

use crate::format::count;

#[derive(Default, Serialize)]
pub struct Report {
    /// Sessions that were stored, and their events.
    pub sessions: u64,
    pub events: u64,
    /// Those of the stored sessions that have no events.
    pub without_events: u64,
    pub shared_keys: u64,
    /// Sessions that the store had already, with the same content.
    pub unchanged: u64,
    /// The sessions and shared keys that were left as they are, because they have other content.
    #[serde(rename = "left")]
    pub conflicts: BTreeSet<String>,
    /// A message for each file or document that could not be read or stored.
    pub failed: Vec<String>,
}

impl Report {
    /// Fails unless the store now has all that the files hold.
    pub fn check_complete(&self) -> Result<()> {
        if let Some(first) = self.failed.first() {
            let items = count(self.failed.len() as u64, "item");
            bail!("{items} could not be imported, such as {first}");
        }
        if let Some(first) = self.conflicts.first() {
            let items = count(self.conflicts.len() as u64, "item");
            bail!(
                "{items} could not be imported, since the store has other content for {first}; --overwrite replaces it"
            );
        }
        Ok(())
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sessions = count(self.sessions, "session");
        let events = count(self.events, "event");
        let shared_keys = count(self.shared_keys, "shared key");
        write!(f, "Imported {sessions} with {events}, and {shared_keys}.")?;
        if self.without_events > 0 {
            write!(
                f,
                "\n{} came with no events. A list of sessions leaves events out: if that was the source, import the whole sessions too.",
                count(self.without_events, "session")
            )?;
        }
        if self.unchanged > 0 {
            write!(f, "\nThe store had {} already.", count(self.unchanged, "session"))?;
        }
        if !self.conflicts.is_empty() {
            write!(
                f,
                "\nLeft as they are, since the store has other content (--overwrite replaces them):"
            )?;
        }
        self.conflicts.iter().try_for_each(|conflict| write!(f, "\n  {conflict}"))?;
        self.failed.iter().try_for_each(|failure| write!(f, "\nFailed: {failure}"))
    }
}
