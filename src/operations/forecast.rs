//! Works out what records will do before they are applied.
//!
//! Records are applied only once they are durable. So that the next command can be decided without
//! waiting for that, the committer keeps a forecast of each session that the open group changes.

use crate::{
    model::{EntryHeader, Incarnation, Position},
    storage::{
        projection::{Record, Step},
        stored::{SessionHead, StoreMeta},
    },
};

/// A session's head after some records.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum HeadAfter {
    Missing,
    Known(SessionHead),
    /// Only applying the records tells. The next command on the session has to wait for that.
    Unknown,
}

impl From<Option<SessionHead>> for HeadAfter {
    fn from(head: Option<SessionHead>) -> Self {
        head.map_or(Self::Missing, Self::Known)
    }
}

pub(crate) struct Forecast {
    pub head_before: Option<SessionHead>,
    pub head_after: HeadAfter,
    /// The incarnation that the records take, if they begin a session.
    pub new_incarnation: Option<Incarnation>,
    /// Whether they change sessions other than their own, so that every next command has to wait.
    pub changes_other_sessions: bool,
}

impl Forecast {
    pub(super) fn of(
        head: Option<SessionHead>,
        records: &[Record<'_>],
        store_meta: &StoreMeta,
    ) -> Self {
        let mut forecast = Self {
            head_before: head,
            head_after: head.into(),
            new_incarnation: None,
            changes_other_sessions: false,
        };
        records.iter().for_each(|record| forecast.add(record, store_meta));
        forecast
    }

    fn add(&mut self, record: &Record<'_>, store_meta: &StoreMeta) {
        let touched = store_meta.unshifted(record.time);
        for step in &record.steps {
            match *step {
                Step::Start { incarnation, ttl } => {
                    self.new_incarnation = Some(incarnation);
                    let head = SessionHead::new(incarnation, Position::START, touched, ttl);
                    self.head_after = HeadAfter::Known(head);
                }
                Step::Push { ref entries } => {
                    if let HeadAfter::Known(head) = &mut self.head_after {
                        head.touch(touched);
                        entries
                            .iter()
                            .for_each(|entry| head.push(EntryHeader::of(entry.bytes).kind));
                    }
                }
                Step::SetTtl { ttl } => {
                    if let HeadAfter::Known(head) = &mut self.head_after {
                        head.touch(touched);
                        head.ttl = ttl;
                    }
                }
                Step::Delete | Step::Expire => self.head_after = HeadAfter::Missing,
                Step::Stage { incarnation, .. }
                | Step::Adopt { incarnation, .. }
                | Step::Fork { incarnation, .. } => {
                    self.new_incarnation = Some(incarnation);
                    self.head_after = HeadAfter::Unknown;
                }
                Step::StageEarly { .. }
                | Step::PushStaged { .. }
                | Step::Publish { .. }
                | Step::Cut { .. } => {
                    self.head_after = HeadAfter::Unknown;
                }
                Step::SetDefaultTtl { .. }
                | Step::SetRetention { .. }
                | Step::DeleteOfUser { .. }
                | Step::ShiftClock { .. }
                | Step::SetIndexedKeys { .. }
                | Step::SaveCursor { cursor: None, .. }
                | Step::EraseUser => {
                    self.changes_other_sessions = true;
                    self.head_after = HeadAfter::Unknown;
                }
                Step::Share { .. }
                | Step::SaveCursor { .. }
                | Step::Purged { .. }
                | Step::Receipt { .. }
                | Step::Ordered { .. }
                | Step::Declined { .. } => {}
            }
        }
    }
}
