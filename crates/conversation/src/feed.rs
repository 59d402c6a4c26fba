//! Reads the events that the change feed gives, which come from many sessions, a few at a time.

use std::collections::HashMap;

use sessiondb::{Event, FeedAction, FeedChange, Result, Store};

use crate::{entry::Entry, reader::Reader};

/// About how much memory the readers that are kept may take.
const KEPT_BYTES: usize = 64 << 20;
/// A tool's result may name only the id of its call, which is looked for among so many events before it.
const CALL_DISTANCE: usize = 256;
/// About what a reader keeps of an event that is no part of a thread.
const NOTE_BYTES: usize = 128;

/// Turns the feed's events into entries. Where that takes the events before them, it remembers those or
/// reads them from the store.
pub struct FeedReader {
    store: Store,
    /// By incarnation.
    kept: HashMap<u64, KeptReader>,
    kept_bytes: usize,
    use_count: u64,
    /// The incarnation that the last change began, if it began one.
    just_begun: Option<u64>,
}

#[derive(Default)]
struct KeptReader {
    reader: Reader,
    size_bytes: usize,
    last_use: u64,
}

/// What some changes add to one conversation.
#[derive(Default)]
pub struct NewEntries {
    /// The entries, in order.
    pub entries: Vec<Entry>,
    /// Whether they are all of the session's, in place of those given before. A LangGraph node's writes can
    /// be stored after the checkpoint that they lead to, and then change how that reads.
    pub replace_earlier: bool,
}

/// Splits a page into runs. Each is some appends to one session, or one change of another kind.
pub fn runs_of(changes: &[FeedChange]) -> impl Iterator<Item = &[FeedChange]> {
    changes.chunk_by(|a, b| {
        a.incarnation == b.incarnation && event_of(a).is_some() && event_of(b).is_some()
    })
}

/// The event that a change has appended, if it has.
pub fn event_of(change: &FeedChange) -> Option<&Event> {
    if let FeedAction::Append { event, .. } = &change.action { Some(event) } else { None }
}

impl FeedReader {
    /// A reader of the feed of `store`, from any cursor.
    pub fn new(store: Store) -> Self {
        Self { store, kept: HashMap::new(), kept_bytes: 0, use_count: 0, just_begun: None }
    }

    /// Reads the next of the [runs](runs_of). It has to be given all of them, in order.
    pub fn read(&mut self, run: &[FeedChange]) -> Result<NewEntries> {
        let Some(first) = run.first() else { return Ok(NewEntries::default()) };
        match first.action {
            FeedAction::Append { .. } => return self.read_appends(first, run),
            FeedAction::Create | FeedAction::Fork { .. } => {
                self.just_begun = Some(first.incarnation)
            }
            FeedAction::Rewind { .. } | FeedAction::Delete | FeedAction::Expire => {
                drop(self.take(first.incarnation))
            }
            _ => {}
        }
        Ok(NewEntries::default())
    }

    fn read_appends(&mut self, first: &FeedChange, run: &[FeedChange]) -> Result<NewEntries> {
        let mut events: Vec<Event> = run.iter().filter_map(event_of).cloned().collect();
        let is_at_start = self.just_begun.take() == Some(first.incarnation);
        let mut kept = match self.take(first.incarnation) {
            Some(kept) => kept,
            // ADK's events need no others.
            None if !events.iter().any(Event::is_binary) => {
                return Ok(NewEntries {
                    entries: Reader::default().read(&events),
                    replace_earlier: false,
                });
            }
            None if is_at_start => KeptReader::default(),
            None => {
                let mut kept = KeptReader::default();
                kept.read(&self.events_before(first, events[0].position())?);
                kept
            }
        };
        let mut new = NewEntries { entries: kept.read(&events), replace_earlier: false };
        if kept.reader.thread.has_late_writes {
            events.splice(..0, self.events_before(first, events[0].position())?);
            kept = KeptReader::default();
            new = NewEntries { entries: kept.read(&events), replace_earlier: true };
        }
        self.keep(first.incarnation, kept);
        Ok(new)
    }

    /// As many as reading the event at `position` may need. If they are gone, the feed will say so.
    fn events_before(&self, change: &FeedChange, position: u64) -> Result<Vec<Event>> {
        let earlier = || self.store.get(&change.key).before(position);
        let session = match earlier().last(CALL_DISTANCE).wait()? {
            Some(session)
                if session.events.len() == CALL_DISTANCE
                    && sessiondb_langgraph::is_thread(&session) =>
            {
                earlier().wait()?
            }
            session => session,
        };
        let same = session.filter(|session| session.version.incarnation == change.incarnation);
        Ok(same.map(|session| session.events).unwrap_or_default())
    }

    fn take(&mut self, incarnation: u64) -> Option<KeptReader> {
        self.kept.remove(&incarnation).inspect(|kept| self.kept_bytes -= kept.size_bytes)
    }

    fn keep(&mut self, incarnation: u64, kept: KeptReader) {
        if self.kept_bytes > KEPT_BYTES {
            let mut uses: Vec<_> = self.kept.values().map(|kept| kept.last_use).collect();
            let middle = *uses.select_nth_unstable(self.kept.len() / 2).1;
            self.kept.retain(|_, kept| kept.last_use > middle);
            self.kept_bytes = self.kept.values().map(|kept| kept.size_bytes).sum();
        }
        self.use_count += 1;
        self.kept_bytes += kept.size_bytes;
        self.kept.insert(incarnation, KeptReader { last_use: self.use_count, ..kept });
    }
}

impl KeptReader {
    fn read(&mut self, events: &[Event]) -> Vec<Entry> {
        let entries = self.reader.read(events);
        let added_bytes = match self.reader.thread.is_empty() {
            true => events.len() * NOTE_BYTES,
            false => events.iter().map(Event::size_bytes).sum(),
        };
        self.size_bytes = self.size_bytes.max(size_of::<Self>()) + added_bytes;
        entries
    }
}
