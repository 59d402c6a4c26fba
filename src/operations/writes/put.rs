//! Stores a whole session as given: an import, or a restore.

use serde::{Deserialize, Serialize};

use crate::{
    Error, Result, Scope, Session, State, Timestamp, Version,
    files::WhenFull,
    model::EntryKind,
    operations::{
        NewEntry, new_entry,
        retry::FirstAttempt,
        transaction::Transaction,
        whole_history,
        write::{Answer, Checked, Write},
    },
};

/// Stores a whole session as given, in place of any with its key.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "transport", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Put {
    /// The session. Its shared keys are ignored, and so are its version and expiry.
    #[cfg_attr(feature = "transport", schemars(with = "crate::model::serialize::SessionFields"))]
    pub session: Session,
    /// The version that the stored session must have.
    pub expected: Option<Version>,
    /// Whether to refuse if a session with this key exists.
    #[serde(default)]
    pub only_if_missing: bool,
}

impl Put {
    /// Stores the session, whatever the store has under its key.
    pub fn new(session: Session) -> Self {
        Self { session, expected: None, only_if_missing: false }
    }

    pub(crate) fn size_bytes(&self) -> usize {
        let Session { state, events, .. } = &self.session;
        state.size_bytes() + events.iter().map(crate::Event::size_bytes).sum::<usize>()
    }
}

pub(crate) struct Details {
    pub(super) entries: Vec<NewEntry>,
    pub(super) updated: Timestamp,
    expected: Option<Version>,
    only_if_missing: bool,
}

impl Write for Put {
    type Reply = Session;
    type Details = Details;

    fn app(&self) -> Option<&str> {
        Some(self.session.key.app())
    }

    fn check(self, now: Timestamp) -> Result<Checked<Details>> {
        let Self { session, expected, only_if_missing } = self;
        let Session { key, state, events, updated, omitted_events, .. } = session;
        if omitted_events > 0 {
            return Err(Error::invalid(format!(
                "{key} was read without {omitted_events} of its events, and storing it would drop them"
            )));
        }
        let entries = history_that_builds(&state, NewEntry::of_events(&key, &events)?, now)?;
        Ok(Checked {
            key,
            when_full: WhenFull::Refuse,
            size_bytes: new_entry::total_bytes(&entries),
            details: Details { entries, updated, expected, only_if_missing },
        })
    }

    fn decide(put: &Details, transaction: &mut Transaction<'_>) -> Result<Answer<Session>> {
        check_allowed(put, transaction)?;
        let ttl = transaction.head().map(|old| old.ttl).unwrap_or_default();
        whole_history::record(transaction, &put.entries, ttl, put.updated, None)?;
        Ok(Answer::written_session())
    }

    fn answer_retry(first: &FirstAttempt<'_>) -> Result<Session> {
        Ok(first.session())
    }
}

/// Fails unless the session in the store is as the put expects.
pub(super) fn check_allowed(put: &Details, transaction: &Transaction<'_>) -> Result<()> {
    transaction.check_version(put.expected)?;
    if put.only_if_missing { transaction.check_is_missing() } else { Ok(()) }
}

/// A history that has these events and ends in `state`. The keys that no event sets become the
/// initial state, and a closing patch covers any other difference from what the events build.
fn history_that_builds(
    state: &State,
    events: Vec<NewEntry>,
    now: Timestamp,
) -> Result<Vec<NewEntry>> {
    let mut set_by_events = State::new();
    events.iter().for_each(|event| event.entry.envelope().apply_own(&mut set_by_events));
    let target = state.scope(Scope::Session);
    let untouched = target.iter().filter(|(key, _)| set_by_events.get(key).is_none());
    let initial: State = untouched.map(|(key, value)| (key, value.clone())).collect();
    let built = initial.clone().merged(&set_by_events);

    let mut entries = NewEntry::of_state(EntryKind::Initial, now, initial.changes())?;
    entries.extend(events);
    entries.extend(NewEntry::of_state(EntryKind::Patch, now, built.changes_to(&target))?);
    Ok(entries)
}
