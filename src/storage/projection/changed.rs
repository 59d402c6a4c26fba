//! Finds the apps, users and sessions that a round of the change feed has to look at.

use std::{cmp::Reverse, collections::BinaryHeap, ops::Range, sync::Arc};

use itertools::{Itertools, kmerge_by};

use super::{Lookup, Projections};
use crate::{
    FeedCursor, Result, SessionKey, State, Timestamp,
    files::tree::{Direction, Row},
    model::{
        Sequence,
        feed::{Level, Topic},
    },
    storage::{
        catalog::Catalog,
        keys::{self, Key, Subject},
        stored::{ConsumerName, History, Marker, Owner, OwnerRef, StoredSession},
    },
};

/// The writes whose changes are being read, and the topics that are left to read.
#[derive(Clone, Copy)]
pub(crate) struct Round<'a> {
    /// The write that they follow, unless they are all that there have been.
    pub start: Option<Sequence>,
    pub end: Sequence,
    pub app: Option<&'a str>,
    pub first_topic: Option<&'a Topic>,
}

/// A topic that may have changed in a round.
pub(crate) struct Changed {
    pub topic: Topic,
    /// What the store has of it now, unless that is nothing, or nothing new.
    pub present: Option<Present>,
    /// Those of the round, in no order.
    pub markers: Vec<Marker>,
}

pub(crate) enum Present {
    Owner(Owner),
    /// It may lack its state.
    Session(Arc<StoredSession>),
}

type Stream<'a> = Box<dyn Iterator<Item = Result<Changed>> + 'a>;

impl Round<'_> {
    pub fn is_after_start(&self, write: Sequence) -> bool {
        self.start.is_none_or(|start| write > start)
    }

    pub fn has(&self, write: Sequence) -> bool {
        self.is_after_start(write) && write <= self.end
    }

    fn is_left(&self, topic: &Topic) -> bool {
        self.app.is_none_or(|app| app == topic.key.app())
            && self.first_topic.is_none_or(|first| topic >= first)
    }

    /// The ranges of keys that are left, in order. `to_key` makes a row's key from its topic's.
    fn key_ranges(self, to_key: fn(Key) -> Key) -> impl Iterator<Item = Range<Vec<u8>>> {
        let first = self.first_topic.map(|topic| to_key(keys::topic(topic)).all().start);
        let ranges = [Level::App, Level::User, Level::Session].map(|level| {
            let all = to_key(keys::topics(level, self.app)).all();
            all.start.max(first.clone().unwrap_or_default())..all.end
        });
        ranges.into_iter().filter(|range| range.start < range.end)
    }
}

impl Changed {
    fn of_marker(topic: Topic, marker: Marker) -> Self {
        Self { topic, present: None, markers: vec![marker] }
    }

    fn of_present(topic: Topic, present: Present) -> Self {
        Self { topic, present: Some(present), markers: Vec::new() }
    }
}

impl<'a> Lookup<'a> {
    /// The topics of a round, in order. The cost follows what has changed since its start.
    pub fn changed(self, round: Round<'a>) -> impl Iterator<Item = Result<Changed>> {
        let catalog = round.start.map_or(self.catalog, |start| self.catalog.changed_after(start));
        let saved = |to_key| {
            let ranges = round.key_ranges(to_key);
            let rows = ranges.flat_map(move |keys| catalog.rows(keys, Direction::Forwards));
            let read = move |(subject, row)| self.changed_in_row(catalog, round, subject, &row);
            rows.filter_map(move |row| row.and_then(read).transpose())
        };
        let streams: [Stream<'a>; 4] = [
            Box::new(saved(|key| key)),
            Box::new(saved(keys::markers)),
            Box::new(self.changed_in_overlay(round).map(Ok)),
            Box::new(self.markers_in_overlay(round).map(Ok)),
        ];
        // An error comes before any topic, so nothing is given past what could not be read.
        let comes_first = |a: &Result<Changed>, b: &Result<Changed>| {
            a.as_ref().ok().map(|a| &a.topic) < b.as_ref().ok().map(|b| &b.topic)
        };
        #[expect(clippy::result_large_err, reason = "it is how `coalesce` keeps two items apart")]
        kmerge_by(streams, comes_first).coalesce(|a, b| match (a, b) {
            (Ok(mut a), Ok(b)) if a.topic == b.topic => {
                a.markers.extend(b.markers);
                Ok(Ok(Changed { present: a.present.or(b.present), ..a }))
            }
            // The part that could not be read may have more of this topic.
            (_, Err(error)) => Ok(Err(error)),
            others => Err(others),
        })
    }

    fn changed_in_row(
        self,
        catalog: Catalog<'_>,
        round: Round<'_>,
        subject: Subject,
        row: &Row,
    ) -> Result<Option<Changed>> {
        let present = match &subject {
            Subject::Marker(topic) => {
                let marker = Some(catalog.marker_in(row)?).filter(|it| round.has(it.sequence));
                return Ok(marker.map(|marker| Changed::of_marker(topic.clone(), marker)));
            }
            Subject::Owner(name) if !self.overlay.owners.contains_key(name) => {
                let is_new = round.has(catalog.owner_row(row)?.state_written.sequence);
                is_new.then(|| catalog.owner_in(row).map(Present::Owner)).transpose()?
            }
            Subject::Session(key) if !self.overlay.hides(key.parts()) => {
                let fields = catalog.session_row(row)?;
                round.is_after_start(fields.meta.last_write).then(|| {
                    let (key, history) = (key.clone(), History::packed(fields.extents));
                    let stored =
                        StoredSession { key, meta: fields.meta, state: State::new(), history };
                    Present::Session(stored.into())
                })
            }
            _ => None,
        };
        Ok(present.and_then(|present| Some(Changed::of_present(subject.into_topic()?, present))))
    }

    fn changed_in_overlay(self, round: Round<'a>) -> impl Iterator<Item = Changed> {
        let overlay = self.overlay;
        let (owners, sessions): (Vec<_>, Vec<_>) =
            match round.start.and_then(|start| overlay.journal.keys_after(start)) {
                Some(keys) => {
                    let keys = keys.sorted_unstable().dedup().collect_vec();
                    let owners = keys.iter().map(|key| key.parts());
                    let names =
                        owners.flat_map(|key| [OwnerRef::app_of(key), OwnerRef::user_of(key)]);
                    (
                        names.filter_map(|name| overlay.owners.get_key_value(&name)).collect(),
                        keys.iter().filter_map(|key| overlay.session(key.parts())).collect(),
                    )
                }
                None => (
                    overlay.owners.iter().collect(),
                    overlay.sessions.values().filter_map(|slot| slot.stored.as_ref()).collect(),
                ),
            };
        let owners = owners.into_iter().filter(|(_, slot)| {
            !slot.owner.state.is_empty() && round.has(slot.owner.state_written.sequence)
        });
        let owners = owners.map(|(name, _)| Topic::owner(name.parts().app, name.parts().user));
        let sessions = sessions.into_iter().filter(|it| round.is_after_start(it.meta.last_write));
        let topics = owners.chain(sessions.map(|stored| Topic::session(stored.key.clone())));
        // A page needs only the first few, so they are not all sorted.
        let mut topics: BinaryHeap<_> =
            topics.filter(|topic| round.is_left(topic)).map(Reverse).collect();
        std::iter::from_fn(move || topics.pop()).dedup().filter_map(move |Reverse(topic)| {
            let present = match topic.level {
                Level::Session => Present::Session(overlay.session(topic.key.parts())?.clone()),
                _ => Present::Owner(overlay.owners.get(&owner_of(&topic))?.owner.clone()),
            };
            Some(Changed::of_present(topic, present))
        })
    }

    fn markers_in_overlay(self, round: Round<'a>) -> impl Iterator<Item = Changed> {
        let markers = self.overlay.journal.markers();
        let later = markers.take_while(|(_, marker)| round.is_after_start(marker.sequence));
        let left =
            later.filter(|(topic, marker)| round.has(marker.sequence) && round.is_left(topic));
        let sorted = left.sorted_unstable_by_key(|(topic, _)| topic);
        sorted.map(|(topic, marker)| Changed::of_marker(topic.clone(), marker.clone()))
    }

    fn has_topic(&self, topic: &Topic) -> Result<bool> {
        Ok(match topic.level {
            Level::Session => self.version(&topic.key)?.is_some(),
            Level::App | Level::User => self.owner(owner_of(topic))?.exists(),
        })
    }

    /// The named consumers whose cursors have the id of something that is gone, and when they were saved.
    pub fn consumers_at_removed(&self) -> Vec<(ConsumerName, Timestamp)> {
        let consumers = self.store_meta.consumers.iter().filter(|(_, consumer)| {
            consumer.topic().is_some_and(|topic| !self.has_topic(topic).unwrap_or(false))
        });
        consumers.map(|(name, consumer)| (name.clone(), consumer.saved)).collect()
    }
}

impl Projections {
    /// False only if the feed of one app, or of all, is sure to have nothing after `cursor`.
    pub fn may_have_changes_after(&self, cursor: &FeedCursor, app: Option<&str>) -> bool {
        let is_wanted = |key: &SessionKey| app.is_none_or(|app| app == key.app());
        let later_keys = self.overlay.journal.keys_after(cursor.end);
        cursor.progress.is_some() || later_keys.is_none_or(|mut keys| keys.any(is_wanted))
    }

    /// Makes a named consumer start again, for a purge.
    pub fn drop_cursor(&mut self, name: &ConsumerName) {
        if let Some(consumer) = Arc::make_mut(&mut self.store_meta.consumers).get_mut(name) {
            consumer.cursor = None;
        }
    }
}

fn owner_of(topic: &Topic) -> OwnerRef<'_> {
    OwnerRef { app: topic.key.app(), user: topic.user() }
}
