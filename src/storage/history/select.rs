//! Selects events from a history, at a cost that follows what is selected.

use std::collections::BTreeSet;

use hashbrown::HashSet;

use super::{EntryRef, FileSet};
use crate::{
    Event, Result, Timestamp,
    model::{EntrySummary, IdHash, InvocationHash, Limit, Position},
    storage::stored::{History, StoredSession},
};

/// A read counts as quick up to this many entries and bytes.
const QUICK_ENTRIES: u64 = 512;
const QUICK_BYTES: u64 = 512 << 10;

/// Which events to select. The default selects all.
#[derive(Default)]
pub(crate) struct EventFilter<'a> {
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    pub after: Option<Position>,
    pub before: Option<Position>,
    pub ids: Option<Vec<&'a str>>,
    pub invocation_id: Option<&'a str>,
    /// Of the events that pass those tests, only those that have one of the latest so many timestamps.
    pub latest_times: Option<usize>,
    /// Applies to the events that pass the other tests.
    pub limit: Limit,
}

/// The events that pass a filter.
pub(crate) enum Selection {
    Loaded(Vec<Event>),
    /// They are larger than was allowed, and can be [loaded](FileSet::load_selected) a few at a time.
    TooLarge(Vec<SelectedEvent>),
}

#[derive(Clone, Copy)]
pub(crate) struct SelectedEvent {
    position: Position,
    pub size_bytes: u32,
}

impl Selection {
    pub fn event_count(&self) -> u64 {
        match self {
            Self::Loaded(events) => events.len() as u64,
            Self::TooLarge(selected) => selected.len() as u64,
        }
    }

    /// The events of a selection that had no limit on its size.
    pub fn into_loaded(self) -> Vec<Event> {
        match self {
            Self::Loaded(events) => events,
            Self::TooLarge(_) => unreachable!("nothing is larger than no limit"),
        }
    }
}

impl From<&EntrySummary> for SelectedEvent {
    fn from(summary: &EntrySummary) -> Self {
        Self { position: summary.position, size_bytes: summary.size_bytes }
    }
}

impl EventFilter<'_> {
    /// Whether selecting reads little, and only from the log, whose pages were written lately.
    pub fn is_quick(&self, stored: &StoredSession) -> bool {
        let history = &stored.history;
        // A selection of the newest entries looks at no more than this many.
        let mut count = if stored.meta.event_count == 0 { 0 } else { history.len() };
        if let Some(after) = self.after {
            count = count.min(stored.meta.head.position.0.saturating_sub(after.0));
        }
        if let Limit::Last(last) = self.limit
            && self.before.is_none()
            && self.ids.is_none()
        {
            count = count.min(last as u64);
        }
        if self.latest_times == Some(1) && count > 0 && self.are_latest_events_at_end(history) {
            return true;
        }
        // A search by time or invocation ends at once if the newest events are those that it wants.
        let is_whole_history = count == history.len();
        let is_wanted = self.time_and_invocation_test();
        let (mut found_count, mut size_bytes) = (0, 0);
        for logged in history.logged().rev().take(count.min(QUICK_ENTRIES) as usize) {
            if !is_whole_history && !is_wanted(&logged.summary) {
                break;
            }
            found_count += 1;
            size_bytes += u64::from(logged.summary.size_bytes);
        }
        found_count == count && size_bytes <= QUICK_BYTES
    }

    /// Whether the newest entry is a wanted one, and few others have its timestamp or a later one.
    fn are_latest_events_at_end(&self, history: &History) -> bool {
        let newest = history.logged().next_back().map(|logged| logged.summary);
        newest.filter(self.time_and_invocation_test()).is_some_and(|newest| {
            let recent =
                history.logged().rev().take(QUICK_ENTRIES as usize).map(|logged| logged.summary);
            let latest = recent.filter(|summary| summary.timestamp >= newest.timestamp);
            latest.map(|summary| u64::from(summary.size_bytes)).sum::<u64>() <= QUICK_BYTES
        })
    }

    /// Tells from an entry's summary whether its time and invocation may be the wanted ones.
    fn time_and_invocation_test(&self) -> impl Fn(&EntrySummary) -> bool {
        let invocation_hash = self.invocation_id.map(InvocationHash::of);
        move |summary| {
            self.since.is_none_or(|since| summary.timestamp >= since)
                && self.until.is_none_or(|until| summary.timestamp <= until)
                && invocation_hash.is_none_or(|hash| hash == summary.invocation_hash)
        }
    }
}

impl FileSet {
    /// The events that pass `filter`, among the session's first `entry_count` entries. They are
    /// loaded unless they are larger than `most_bytes` together.
    pub fn select(
        &self,
        stored: &StoredSession,
        filter: &EventFilter<'_>,
        entry_count: u64,
        most_bytes: usize,
    ) -> Result<Selection> {
        let history = &stored.history;
        let start = match filter.after {
            _ if stored.meta.event_count == 0 => return Ok(Selection::Loaded(Vec::new())),
            Some(after) if after >= stored.meta.head.revision => {
                return Ok(Selection::Loaded(Vec::new()));
            }
            Some(after) => self.count_through(history, after)?,
            None => 0,
        };
        let end = match filter.before {
            Some(Position(before)) => {
                self.count_through(history, Position(before.saturating_sub(1)))?.min(entry_count)
            }
            None => entry_count,
        };
        let ids: Option<HashSet<&str>> =
            filter.ids.as_ref().map(|ids| ids.iter().copied().collect());
        let id_hashes: Option<HashSet<IdHash>> =
            filter.ids.as_ref().map(|ids| ids.iter().copied().map(IdHash::of).collect());
        let has_wanted_time_and_invocation = filter.time_and_invocation_test();
        let may_be_wanted = |summary: &EntrySummary| {
            summary.kind.is_event()
                && has_wanted_time_and_invocation(summary)
                && id_hashes.as_ref().is_none_or(|hashes| hashes.contains(&summary.id_hash))
        };
        let may_be_wanted = &may_be_wanted;
        let candidates_since = |since: Timestamp| {
            let is_candidate =
                move |summary: EntrySummary| may_be_wanted(&summary) && summary.timestamp >= since;
            self.entries_since(history, start..end, since).filter(move |entry| {
                entry.as_ref().map_or(true, |entry| is_candidate(entry.summary))
            })
        };
        // Hashes can collide, so an event that has been read is tested by its real ids.
        let has_wanted_ids = |event: &Event| {
            filter.invocation_id.is_none_or(|id| id == event.invocation_id())
                && ids.as_ref().is_none_or(|ids| ids.contains(event.id()))
        };
        let asks_for_ids = filter.ids.is_some() || filter.invocation_id.is_some();
        let mut since = filter.since.unwrap_or(Timestamp::MIN);
        if let Some(count) = filter.latest_times {
            let is_wanted = |entry: &EntryRef<'_>| {
                Ok(!asks_for_ids || has_wanted_ids(&self.load_event(entry)?))
            };
            match start_of_latest_times(count, since, candidates_since, is_wanted)? {
                Some(time) => since = time,
                None => return Ok(Selection::Loaded(Vec::new())),
            }
        }
        let candidates = candidates_since(since);

        if !asks_for_ids {
            if filter.limit == Limit::All && since == Timestamp::MIN {
                for extent in history.extents_in(start..end) {
                    self.packs[&extent.pack].read_ahead(extent.slots());
                }
            }
            return self.take_entries(candidates, filter.limit, most_bytes);
        }
        let mut size_bytes = 0_usize;
        let mut test = |entry: Result<EntryRef<'_>>| {
            let entry = entry?;
            let event = self.load_event(&entry)?;
            if !has_wanted_ids(&event) {
                return Ok(None);
            }
            // Once the selection is too large, each further event is dropped as soon as it is tested.
            size_bytes += event.size_bytes();
            Ok(Some((
                SelectedEvent::from(&entry.summary),
                (size_bytes <= most_bytes).then_some(event),
            )))
        };
        let found = candidates.filter_map(|entry| test(entry).transpose());
        // Ids are unique and most often recent, so a search for them runs backwards and stops early.
        let most = ids.as_ref().map_or(usize::MAX, HashSet::len);
        let limit = match filter.limit {
            Limit::All => Limit::Last(most),
            Limit::First(count) => Limit::First(count.min(most)),
            Limit::Last(count) => Limit::Last(count.min(most)),
        };
        let (selected, events): (Vec<_>, Vec<_>) = take(found, limit)?.into_iter().unzip();
        let events: Option<Vec<Event>> = events.into_iter().collect();
        Ok(events.map_or(Selection::TooLarge(selected), Selection::Loaded))
    }

    /// Selects the entries that `limit` asks for. Once they are too large, it keeps only their positions.
    fn take_entries<'a>(
        &'a self,
        candidates: impl DoubleEndedIterator<Item = Result<EntryRef<'a>>>,
        limit: Limit,
        most_bytes: usize,
    ) -> Result<Selection> {
        let (mut entries, mut size_bytes) = (Vec::with_capacity(16), 0_usize);
        let mut note = |entry: EntryRef<'a>| {
            let selected = SelectedEvent::from(&entry.summary);
            size_bytes += selected.size_bytes as usize;
            entries.extend((size_bytes <= most_bytes).then_some(entry));
            selected
        };
        let selected = take(candidates.map(|entry| entry.map(&mut note)), limit)?;
        if size_bytes > most_bytes {
            return Ok(Selection::TooLarge(selected));
        }
        if matches!(limit, Limit::Last(_)) {
            entries.reverse();
        }
        self.load_events(&entries).map(Selection::Loaded)
    }

    /// Loads some consecutive events of a selection from this same session.
    pub fn load_selected(
        &self,
        stored: &StoredSession,
        selected: &[SelectedEvent],
    ) -> Result<Vec<Event>> {
        let history = &stored.history;
        let Some(first) = selected.first() else { return Ok(Vec::new()) };
        let start = self.count_through(history, first.position)?.saturating_sub(1);
        let mut later = self.entries(history, start..history.len());
        let mut entries = Vec::with_capacity(selected.len());
        while let Some(wanted) = selected.get(entries.len())
            && let Some(entry) = later.next().transpose()?
        {
            if entry.summary.position == wanted.position {
                entries.push(entry);
            }
        }
        debug_assert_eq!(entries.len(), selected.len(), "a stored session never changes");
        self.load_events(&entries)
    }

    /// How many entries have `position` or an earlier one.
    pub fn count_through(&self, history: &History, position: Position) -> Result<u64> {
        self.count_while(history, |summary| summary.position <= position)
    }

    /// How many entries pass a test that only the first ones pass. It is a binary search.
    pub fn count_while(
        &self,
        history: &History,
        test: impl Fn(&EntrySummary) -> bool,
    ) -> Result<u64> {
        let (mut low, mut high) = (0, history.len());
        // A reader who keeps up wants only entries that are in the log, and then no pack is read.
        if history.logged().next().is_some_and(|first| test(&first.summary)) {
            low = history.packed_count();
        }
        while low < high {
            let middle = low.midpoint(high);
            let entry = self.entries(history, middle..middle + 1).next().transpose()?;
            if entry.is_some_and(|entry| test(&entry.summary)) {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        Ok(low)
    }

    /// The events that have these ids.
    pub fn events_with_ids<'a>(
        &self,
        stored: &StoredSession,
        ids: impl IntoIterator<Item = &'a str>,
    ) -> Result<Vec<Event>> {
        let filter = EventFilter { ids: Some(ids.into_iter().collect()), ..Default::default() };
        Ok(self.select(stored, &filter, stored.history.len(), usize::MAX)?.into_loaded())
    }
}

/// The earliest of the `count` latest timestamps that the wanted entries have. `None` if there is none.
fn start_of_latest_times<'a, Entries: DoubleEndedIterator<Item = Result<EntryRef<'a>>>>(
    count: usize,
    since: Timestamp,
    candidates_since: impl Fn(Timestamp) -> Entries,
    is_wanted: impl Fn(&EntryRef<'a>) -> Result<bool>,
) -> Result<Option<Timestamp>> {
    let mut times = BTreeSet::new();
    let add = |times: &mut BTreeSet<Timestamp>, entry: Result<EntryRef<'a>>| {
        let entry = entry?;
        let time = entry.summary.timestamp;
        let is_late_enough =
            times.len() < count || times.first().is_some_and(|first| time > *first);
        if is_late_enough && !times.contains(&time) && is_wanted(&entry)? {
            times.insert(time);
            if times.len() > count {
                times.pop_first();
            }
        }
        Result::<()>::Ok(())
    };
    // The newest entries usually have the latest times. So they give a bound with which the search for
    // any later ones can skip most of the history.
    let mut newest_first = candidates_since(since).rev();
    while times.len() < count
        && let Some(entry) = newest_first.next()
    {
        add(&mut times, entry)?;
    }
    if let Some(&bound) = times.first().filter(|_| times.len() == count) {
        candidates_since(bound).rev().try_for_each(|entry| add(&mut times, entry))?;
    }
    Ok(times.pop_first())
}

/// The items that `limit` asks for, in order. It looks at no others.
fn take<T>(mut items: impl DoubleEndedIterator<Item = Result<T>>, limit: Limit) -> Result<Vec<T>> {
    let mut taken = Vec::with_capacity(16);
    let keep = |item: Result<T>| item.map(|item| taken.push(item));
    match limit {
        Limit::All => items.try_for_each(keep)?,
        Limit::First(count) => items.take(count).try_for_each(keep)?,
        Limit::Last(count) => {
            items.rev().take(count).try_for_each(keep)?;
            taken.reverse();
        }
    }
    Ok(taken)
}
