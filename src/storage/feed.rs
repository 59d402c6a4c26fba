//! Reads a page of the change feed.
//!
//! The feed has no file of its own. Each entry of a history has the number of the write that stored it,
//! and each removal leaves a marker. So the changes between two writes follow from what the store holds.

use super::{
    history::{EntryRef, FileSet},
    projection::{Changed, Lookup, Moment, Present, Round},
    stored::{Marker, MarkerKind, StoredSession},
};
use crate::{
    Error, FeedAction, FeedChange, FeedCursor, FeedPage, Result, State, Timestamp,
    files::tree::Reach,
    model::{
        EntryKind, EntrySummary, Incarnation, Position, Sequence,
        feed::{AppTag, Level, Progress, Rank, Topic},
    },
};

/// About what a change takes beside its content.
const CHANGE_BYTES: usize = 256;

/// How large a page may be. It always has room for one change.
#[derive(Clone, Copy)]
pub(crate) struct PageSize {
    pub most_changes: usize,
    pub most_bytes: usize,
}

/// Reads the changes after a cursor, or from the beginning, of one app or of all. The cursor must have
/// passed [`check`].
pub(crate) fn read(
    moment: &Moment,
    app: Option<&str>,
    after: Option<&FeedCursor>,
    size: PageSize,
) -> Result<FeedPage> {
    let last_write = moment.store_meta.last_sequence;
    let progress = after.and_then(|cursor| cursor.progress.as_ref());
    let (start, end) = match (after, progress) {
        (Some(cursor), Some(progress)) => (progress.start, cursor.end),
        _ => (after.map(|cursor| cursor.end), last_write),
    };
    let round = Round { start, end, app, first_topic: progress.map(|progress| &progress.topic) };
    let run = moment.store_meta.runs.of(last_write).unwrap_or_default();
    let at_end = FeedCursor { app: AppTag::of(app), end, seen: last_write, run, progress: None };
    let mut page =
        PageBuilder { round, progress, at_end, size, changes: Vec::new(), size_bytes: 0 };
    let is_finished = page.fill(moment.lookup(Reach::Disk), &moment.files)?;

    let PageBuilder { mut changes, at_end, .. } = page;
    let has_more = !is_finished || end < last_write;
    let cursor = match changes.last_mut() {
        // What was left of the round has been removed since.
        None if has_more => return read(moment, app, Some(&at_end), size),
        None => at_end,
        Some(last) => {
            if is_finished {
                last.cursor = at_end;
            }
            last.cursor.clone()
        }
    };
    Ok(FeedPage { changes, cursor, has_more })
}

/// Fails unless `cursor` is a place in this store's feed of one app, or of all.
pub(crate) fn check(moment: &Moment, app: Option<&str>, cursor: &FeedCursor) -> Result<()> {
    cursor.check_is_for(app)?;
    let store_meta = &moment.store_meta;
    let is_of_other_run = store_meta.runs.of(cursor.seen).is_some_and(|run| run != cursor.run);
    if cursor.seen > store_meta.last_sequence || is_of_other_run {
        let why = "the cursor is from another store, or this store has been repaired or put back to an earlier time";
        return Err(Error::StaleCursor(why.into()));
    }
    Ok(())
}

/// Fails if reading on from `cursor` could miss a removal.
pub(crate) fn check_has_removals(
    moment: &Moment,
    app: Option<&str>,
    cursor: &FeedCursor,
) -> Result<()> {
    // A reader in its first round has nothing that was removed before that round.
    let start = cursor.progress.as_ref().and_then(|progress| progress.start);
    if moment.files.coverage.has_lost_removal_after(start.unwrap_or(cursor.end), app) {
        return Err(missed_removal());
    }
    Ok(())
}

pub(crate) fn missed_removal() -> Error {
    Error::StaleCursor(
        "a purge has taken the record of a removal that the reader may have missed".into(),
    )
}

/// A change that has been found, and whose content may not have been read.
struct Found<'a> {
    rank: Rank,
    time: Timestamp,
    content: Content<'a>,
}

enum Content<'a> {
    Ready(FeedAction),
    Entry { entry: EntryRef<'a>, is_inherited: bool },
}

struct PageBuilder<'a> {
    round: Round<'a>,
    progress: Option<&'a Progress>,
    /// The cursor at the end of the round.
    at_end: FeedCursor,
    size: PageSize,
    changes: Vec<FeedChange>,
    size_bytes: usize,
}

impl<'a> PageBuilder<'a> {
    /// Returns whether it has reached the end of the round.
    fn fill(&mut self, lookup: Lookup<'a>, files: &FileSet) -> Result<bool> {
        for changed in lookup.changed(self.round) {
            if !self.add_topic(&changed?, files)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Returns whether all of the topic's changes fit.
    fn add_topic(&mut self, changed: &Changed, files: &FileSet) -> Result<bool> {
        let Changed { topic, present, markers } = changed;
        let last_read = self.progress.filter(|at| at.topic == *topic).map(|at| at.rank);
        let mut others: Vec<_> = markers.iter().filter_map(|it| of_marker(topic, it)).collect();
        let mut entries = None;
        match present {
            Some(Present::Owner(owner)) if !owner.state.is_empty() => {
                let written = owner.state_written;
                let rank = Rank { major: written.sequence.0, position: 0, index: 1 };
                let content = Content::Ready(state_action(topic, owner.state.clone()));
                others.push(Found { rank, time: written.time(), content });
            }
            Some(Present::Session(stored)) if stored.meta.first_write <= self.round.end => {
                others.extend(
                    self.round.has(stored.meta.first_write).then(|| beginning(stored, markers)),
                );
                entries = Some(entries_in_round(files, stored, self.round, last_read)?);
            }
            _ => {}
        }
        others.sort_unstable_by_key(|found| found.rank);
        let comes_first = |a: &Result<Found<'_>>, b: &Result<Found<'_>>| {
            a.as_ref().ok().map(|a| a.rank) < b.as_ref().ok().map(|b| b.rank)
        };
        let entries = entries.into_iter().flatten();
        for found in
            itertools::Itertools::merge_by(others.into_iter().map(Ok), entries, comes_first)
        {
            let found = found?;
            if last_read.is_some_and(|last_read| found.rank <= last_read) {
                continue;
            }
            if self.changes.len() >= self.size.most_changes
                || self.size_bytes >= self.size.most_bytes
            {
                return Ok(false);
            }
            self.add(topic, found, files)?;
        }
        Ok(true)
    }

    fn add(&mut self, topic: &Topic, found: Found<'_>, files: &FileSet) -> Result<()> {
        let Found { rank, time, content } = found;
        let action = match content {
            Content::Ready(action) => action,
            Content::Entry { entry, is_inherited } if entry.summary.kind.is_event() => {
                FeedAction::Append { event: files.load_event(&entry)?, is_inherited }
            }
            Content::Entry { entry, .. } => FeedAction::Patch(files.load_patch(&entry)?),
        };
        self.size_bytes += CHANGE_BYTES + 2 * topic.key.size_bytes() + action.size_bytes();
        let progress = Some(Progress { start: self.round.start, topic: topic.clone(), rank });
        self.changes.push(FeedChange {
            cursor: FeedCursor { progress, ..self.at_end },
            time,
            key: topic.key.clone(),
            incarnation: if topic.level == Level::Session { rank.major } else { 0 },
            action,
        });
        Ok(())
    }
}

fn rank_in(incarnation: Incarnation, position: Position) -> Rank {
    Rank { major: incarnation.0, position: position.0, index: 0 }
}

fn state_action(topic: &Topic, state: State) -> FeedAction {
    if topic.level == Level::App {
        FeedAction::AppState(state)
    } else {
        FeedAction::UserState(state)
    }
}

fn of_marker(topic: &Topic, marker: &Marker) -> Option<Found<'static>> {
    let at_end = |incarnation| rank_in(incarnation, Position(u64::MAX));
    let of_owner = Rank { major: marker.sequence.0, position: 0, index: 0 };
    let (rank, action) = match marker.kind {
        MarkerKind::Deleted(incarnation) => (at_end(incarnation), FeedAction::Delete),
        MarkerKind::Expired(incarnation) => (at_end(incarnation), FeedAction::Expire),
        MarkerKind::Rewound { incarnation, position, kept } => {
            (rank_in(incarnation, position), FeedAction::Rewind { position: kept.0 })
        }
        MarkerKind::Erased => (of_owner, FeedAction::EraseUser),
        MarkerKind::Emptied => (of_owner, state_action(topic, State::new())),
        MarkerKind::Forked { .. } => return None,
    };
    Some(Found { rank, time: marker.time, content: Content::Ready(action) })
}

fn beginning(stored: &StoredSession, markers: &[Marker]) -> Found<'static> {
    let source_id = markers.iter().find_map(|marker| match &marker.kind {
        MarkerKind::Forked { incarnation, source_id } if *incarnation == stored.incarnation() => {
            Some(source_id.clone())
        }
        _ => None,
    });
    let action = if stored.is_fork() { FeedAction::Fork { source_id } } else { FeedAction::Create };
    let rank = rank_in(stored.incarnation(), Position::START);
    Found { rank, time: stored.meta.created, content: Content::Ready(action) }
}

/// The entries that a session got in a round. Some may be as early as `last_read`, but few.
fn entries_in_round<'a>(
    files: &'a FileSet,
    stored: &'a StoredSession,
    round: Round<'a>,
    last_read: Option<Rank>,
) -> Result<impl Iterator<Item = Result<Found<'a>>>> {
    let StoredSession { meta, history, .. } = stored;
    let first_index = match last_read.filter(|rank| rank.major == meta.head.incarnation.0) {
        Some(Rank { position: 0, .. }) => 0,
        Some(rank) => files.count_through(history, Position(rank.position))?,
        None if round.has(meta.first_write) => 0,
        None => {
            files.count_while(history, |entry| !round.is_after_start(entry.written.sequence))?
        }
    };
    let found = move |index: u64, entry: EntryRef<'a>| {
        let EntrySummary { kind, position, written, .. } = entry.summary;
        let rank = match kind {
            EntryKind::Initial => {
                Rank { index: index + 1, ..rank_in(meta.head.incarnation, Position::START) }
            }
            _ => rank_in(meta.head.incarnation, position),
        };
        // Format 1 did not keep the time of a write.
        let is_dated = written.sequence > Sequence::default();
        let time = if is_dated { written.time() } else { meta.created };
        let is_inherited = stored.is_fork() && written.sequence < meta.first_write;
        Found { rank, time, content: Content::Entry { entry, is_inherited } }
    };
    let entries = files.entries(history, first_index..history.len());
    let in_round = entries.take_while(move |entry| {
        !entry.as_ref().is_ok_and(|it| it.summary.written.sequence > round.end)
    });
    Ok((first_index..).zip(in_round).map(move |(index, entry)| Ok(found(index, entry?))))
}
