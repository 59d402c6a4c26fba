//! Creates a session.

use serde::{Deserialize, Serialize};

use crate::{
    Result, Session, SessionKey, State, Timestamp, Ttl,
    files::WhenFull,
    model::EntryKind,
    operations::{
        NewEntry, new_entry,
        retry::FirstAttempt,
        state_change::StateChange,
        transaction::Transaction,
        write::{Answer, Checked, Write},
    },
    storage::projection::Step,
};

/// Creates a session.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "transport", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Create {
    /// The session to create. In JSON its id may be left out, and is then a new UUID.
    #[serde(deserialize_with = "crate::model::serialize::new_key")]
    #[cfg_attr(feature = "transport", schemars(with = "crate::model::schema::NewKey"))]
    pub key: SessionKey,
    /// Its initial state, in any scope.
    #[serde(default)]
    pub state: State,
    /// When it expires.
    #[serde(default)]
    pub ttl: Ttl,
}

impl Create {
    /// Creates an empty session with the store's default time to live.
    pub fn new(key: SessionKey) -> Self {
        Self { key, state: State::new(), ttl: Ttl::Default }
    }
}

pub(crate) struct Details {
    /// The initial state in the session's own scope.
    entries: Vec<NewEntry>,
    state: StateChange,
    ttl: Ttl,
}

impl Write for Create {
    type Reply = Session;
    type Details = Details;

    fn app(&self) -> Option<&str> {
        Some(self.key.app())
    }

    fn check(self, now: Timestamp) -> Result<Checked<Details>> {
        let state = StateChange::new(self.state, Vec::new())?;
        let entries = NewEntry::of_state(EntryKind::Initial, now, state.changes())?;
        self.ttl.check()?;
        Ok(Checked {
            key: self.key,
            when_full: WhenFull::Refuse,
            size_bytes: state.size_bytes() + new_entry::total_bytes(&entries),
            details: Details { entries, state, ttl: self.ttl },
        })
    }

    fn decide(create: &Details, transaction: &mut Transaction<'_>) -> Result<Answer<Session>> {
        transaction.check_is_missing()?;
        let mut steps =
            vec![Step::Start { incarnation: transaction.next_incarnation(), ttl: create.ttl }];
        if !create.entries.is_empty() {
            steps.push(Step::Push { entries: new_entry::recorded(&create.entries) });
        }
        steps.extend(create.state.share_step());
        transaction.record(steps)?;
        Ok(Answer::written_session())
    }

    fn answer_retry(first: &FirstAttempt<'_>) -> Result<Session> {
        Ok(first.session())
    }
}
