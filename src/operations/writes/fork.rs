//! Branches a session into a new one.

use serde::{Deserialize, Serialize};

use crate::{
    Point, Result, Session, SessionKey, Timestamp,
    files::WhenFull,
    operations::{
        retry::FirstAttempt,
        state_change::cut_step,
        transaction::Transaction,
        whole_history,
        write::{Answer, Checked, Write},
    },
    storage::projection::Step,
};

/// Branches a session into a new one of the same app.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "transport", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Fork {
    /// The session to branch from.
    pub key: SessionKey,
    /// The id of the new session.
    pub new_id: String,
    /// Where the shared history ends. The default is the present.
    pub at: Option<Point>,
    /// The user of the new session. The default is the source's. Another user gets a copy of the events.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub new_user: Option<String>,
    /// Whether to refuse if any user of the app has a session with the new id.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unique_id: bool,
}

impl Fork {
    /// Branches the session as it is at present.
    pub fn new(key: SessionKey, new_id: &str) -> Self {
        Self { key, new_id: new_id.into(), at: None, new_user: None, unique_id: false }
    }
}

impl Write for Fork {
    type Reply = Session;
    type Details = Self;

    fn app(&self) -> Option<&str> {
        Some(self.key.app())
    }

    /// The session that a fork changes is the new one.
    fn check(self, _now: Timestamp) -> Result<Checked<Self>> {
        let user = self.new_user.as_deref().unwrap_or(self.key.user());
        let key = SessionKey::new(self.key.app(), user, &self.new_id);
        Ok(Checked { key, when_full: WhenFull::Refuse, size_bytes: 0, details: self })
    }

    fn decide(fork: &Self, transaction: &mut Transaction<'_>) -> Result<Answer<Session>> {
        let source = &fork.key;
        transaction.check_is_missing()?;
        if fork.unique_id {
            transaction.check_id_is_free()?;
        }
        // Two users share no stored bytes, so that either can be erased without the other.
        if transaction.key().user() != source.user() {
            let ttl = transaction.head_of(source)?.ttl;
            let copied = whole_history::copy(transaction, source, fork.at.clone(), |_| false)?;
            whole_history::record(transaction, &copied.entries, ttl, transaction.now(), None)?;
            return Ok(Answer::written_session());
        }
        transaction.set_source(source)?;
        let past =
            fork.at.as_ref().map(|point| transaction.past_state(source, point)).transpose()?;
        let mut steps = vec![Step::Fork {
            incarnation: transaction.next_incarnation(),
            source_id: source.id(),
        }];
        if let Some(past) = &past {
            steps.push(cut_step(past, transaction.now())?);
        }
        transaction.record(steps)?;
        Ok(Answer::written_session())
    }

    fn answer_retry(first: &FirstAttempt<'_>) -> Result<Session> {
        Ok(first.session())
    }
}
