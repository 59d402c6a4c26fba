//! Checks that the rows of the catalog agree with one another.

use xxhash_rust::xxh3::xxh3_64;

use super::{Catalog, SessionRow};
use crate::{
    Result,
    files::tree::Direction,
    model::Malformed,
    storage::{
        keys::{self, Subject},
        stored::{Counts, OwnerRef, Totals},
    },
};

/// Adds up claims and the facts behind them, in any order and in constant memory. Each is weighted
/// by the hash of its key, so the sum is zero only if they match key by key.
#[derive(Default)]
struct Balance(u64);

impl Balance {
    fn add(&mut self, key: &[u8], amount: u64) {
        self.0 = self.0.wrapping_add((xxh3_64(key) | 1).wrapping_mul(amount));
    }

    fn subtract(&mut self, key: &[u8], amount: u64) {
        self.add(key, amount.wrapping_neg());
    }
}

/// One number for all of an owner's counts, which adds up as they do.
fn weight(Counts { sessions, events, users, users_with_state }: Counts) -> u64 {
    [sessions, events, users, users_with_state]
        .into_iter()
        .fold(0, |sum, count| sum.wrapping_mul(1_000_003).wrapping_add(count))
}

impl Catalog<'_> {
    /// Reads every row. Fails unless the keys rise, each session is listed exactly where it should
    /// be, and the counts are those of the sessions.
    pub fn check(&self, totals: Totals) -> Result<()> {
        let (mut mentions, mut counts) = (Balance::default(), Balance::default());
        let (mut found, mut previous) = (Totals::default(), None);
        for row in self.rows(keys::everything(), Direction::Forwards) {
            let (subject, row) = row?;
            if previous.replace(row.key.clone()).is_some_and(|previous| previous >= row.key) {
                let why = Malformed("the keys of the catalog do not rise");
                return Err(self.tree.pages.corrupt(row.page, why));
            }
            let mut count = |owner, added| counts.add(keys::owner(owner).as_bytes(), weight(added));
            match subject {
                Subject::Session(key) => {
                    let (key, SessionRow { meta, tags, .. }) =
                        (key.parts(), self.session_row(&row)?);
                    for mention in keys::mentions(key, &meta, &tags) {
                        mentions.add(mention.as_bytes(), 1);
                    }
                    let added =
                        Counts { sessions: 1, events: meta.event_count, ..Counts::default() };
                    count(OwnerRef::user_of(key), added);
                    count(OwnerRef::app_of(key), added);
                    found.sessions += 1;
                    found.events = found.events.saturating_add(meta.event_count);
                }
                Subject::Owner(owner) => {
                    let OwnerRef { app, user } = owner.parts();
                    let stored = self.owner_in(&row)?;
                    let users_with_state = (!stored.state.is_empty()).into();
                    match user {
                        Some(_) => count(
                            OwnerRef { app, user: None },
                            Counts { users: 1, users_with_state, ..Counts::default() },
                        ),
                        None => found.apps += 1,
                    }
                    if let Some(mention) = keys::mention_of_user(owner.parts(), stored.idle_since())
                    {
                        mentions.add(mention.as_bytes(), 1);
                    }
                    counts.subtract(&row.key, weight(stored.counts));
                }
                Subject::Mention(..) => mentions.subtract(&row.key, 1),
                Subject::Marker(_) => drop(self.marker_in(&row)?),
                Subject::Piece(_) => drop(self.files.slot_of_piece(&row)?),
            }
        }
        let why = match (mentions.0, counts.0) {
            (0, 0) if found == totals => return Ok(()),
            (0, _) => Malformed("the counts in the catalog are not those of its sessions"),
            _ => Malformed("the lists in the catalog are not those of its sessions"),
        };
        Err(self.files.corrupt_value(why))
    }
}
