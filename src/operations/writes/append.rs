//! Appends events to a session.

use hashbrown::HashMap;
use serde::{Deserialize, Serialize};

use crate::{
    Error, Event, Result, SessionKey, Timestamp, Ttl, Version,
    files::WhenFull,
    model::limits,
    operations::{
        HeadAfter, NewEntry, new_entry,
        retry::FirstAttempt,
        transaction::Transaction,
        write::{Answer, Checked, Write},
    },
    storage::projection::{RecordedEntry, Step},
};

/// Appends events and applies their state deltas, all or none. Returns the session's new version.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "transport", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Append {
    /// The session.
    pub key: SessionKey,
    /// The events, in order.
    pub events: Vec<Event>,
    /// The version that the session must have.
    pub expected: Option<Version>,
    /// A version whose events the session must still have. It may have been appended to since.
    // Left out when unset, so that a request's JSON, from which its id is made, is the same in every release.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub extends: Option<Version>,
    /// Whether to create the session if it is missing and no version is expected.
    #[serde(default)]
    pub create_if_missing: bool,
    /// Whether to refuse to create it if another user of the app has a session with its id.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unique_id: bool,
}

impl Append {
    /// Appends to a session that must exist, whatever its version.
    pub fn new(key: SessionKey, events: Vec<Event>) -> Self {
        Self {
            key,
            events,
            expected: None,
            extends: None,
            create_if_missing: false,
            unique_id: false,
        }
    }

    /// Refuses events that are past [`limits::APPEND_BYTES`] together.
    pub(crate) fn check_size(&self) -> Result<()> {
        limits::check_size("append", self.events.iter().map(Event::size_bytes).sum())
    }
}

pub(crate) struct Details {
    entries: Vec<NewEntry>,
    expected: Option<Version>,
    extends: Option<Version>,
    create_if_missing: bool,
    unique_id: bool,
}

impl Write for Append {
    type Reply = Version;
    type Details = Details;

    fn app(&self) -> Option<&str> {
        Some(self.key.app())
    }

    fn check(self, _now: Timestamp) -> Result<Checked<Details>> {
        self.check_size()?;
        let Self { key, events, expected, extends, create_if_missing, unique_id } = self;
        let entries = NewEntry::of_events(&key, &events)?;
        Ok(Checked {
            key,
            when_full: WhenFull::Refuse,
            size_bytes: new_entry::total_bytes(&entries),
            details: Details { entries, expected, extends, create_if_missing, unique_id },
        })
    }

    fn decide(append: &Details, transaction: &mut Transaction<'_>) -> Result<Answer<Version>> {
        transaction.check_extends(append.extends)?;
        let repeated = transaction.events_with_same_ids(&append.entries)?;
        // An append that is sent again expects the version that the session had the first time.
        let is_sent_again = !repeated.is_empty()
            && repeated.len() == append.entries.len()
            && transaction
                .head()
                .zip(append.expected)
                .is_some_and(|(head, expected)| head.version().incarnation == expected.incarnation);
        if !is_sent_again {
            transaction.check_version(append.expected)?;
        }
        if !append.create_if_missing {
            transaction.check_exists()?;
        }
        if append.unique_id && transaction.head().is_none() {
            transaction.check_id_is_free()?;
        }
        let fresh = without_repeats(transaction.key(), &append.entries, &repeated)?;

        // Room for a start, a push and a receipt.
        let mut steps = Vec::with_capacity(3);
        match transaction.head() {
            None => steps.push(Step::Start {
                incarnation: transaction.next_incarnation(),
                ttl: Ttl::Default,
            }),
            Some(head) if fresh.is_empty() => {
                // An event's position is the revision that appending it produced.
                let revision = repeated.last().map_or(head.revision, |event| event.position).0;
                return Ok(Answer::Ready(Version { revision, ..head.version() }));
            }
            Some(_) => {}
        }
        if !fresh.is_empty() {
            steps.push(Step::Push { entries: fresh });
        }
        let HeadAfter::Known(head) = transaction.record(steps)? else {
            unreachable!("the head after a start or a push is always known");
        };
        Ok(Answer::Ready(head.version()))
    }

    fn answer_retry(first: &FirstAttempt<'_>) -> Result<Version> {
        Ok(first.version())
    }
}

/// The entries that are not among `stored`. Fails if one has a stored event's id and other content.
fn without_repeats<'a>(
    key: &SessionKey,
    entries: &'a [NewEntry],
    stored: &[Event],
) -> Result<Vec<RecordedEntry<'a>>> {
    if stored.is_empty() {
        return Ok(new_entry::recorded(entries));
    }
    let by_id: HashMap<&str, &Event> = stored.iter().map(|event| (event.id(), event)).collect();
    let mut fresh = Vec::new();
    for entry in entries {
        match by_id.get(entry.id()) {
            None => fresh.push(entry.recorded()),
            Some(event) if entry.is_same_as(event) => {}
            Some(event) => {
                return Err(Error::EventIdReused { key: key.clone(), id: event.id().into() });
            }
        }
    }
    Ok(fresh)
}
