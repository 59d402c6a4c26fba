//! Tells by each event's own bytes which framework stored it, and reads it as that.

use sessiondb::{Event, StoredPatch};

use crate::{
    adk,
    chat::Chat,
    entry::{Action, Change, Entry, Part, Value},
    json::{Fields, Node},
    thread::ThreadReader,
};

/// Reads the events of one session, in their order.
///
/// A LangGraph thread has to be read from its first event. Any other session can be read from anywhere.
#[derive(Default)]
pub struct Reader {
    chat: Chat,
    pub(crate) thread: ThreadReader,
}

impl Reader {
    /// The entries of the next events.
    pub fn read(&mut self, events: &[Event]) -> Vec<Entry> {
        // A graph may store a node's writes after the checkpoint that they lead to.
        let are_of_thread: Vec<_> =
            events.iter().map(|event| event.is_binary() && self.thread.add(event)).collect();
        let mut entries = Vec::new();
        for (event, is_of_thread) in events.iter().zip(are_of_thread) {
            match is_of_thread {
                true => entries.extend(self.thread.entries_of(event)),
                false => entries.push(self.read_event(event)),
            }
        }
        entries
    }

    /// The state of a LangGraph thread after the events so far. Delta channels are left out.
    pub fn thread_state(&self) -> Vec<(String, Value)> {
        self.thread.state()
    }

    fn read_event(&mut self, event: &Event) -> Entry {
        let mut entry = Entry::of_event(event);
        entry.changes.extend(Change::all_of(&event.state_delta()));
        let payload = event.payload();
        let mut sections = adk::sections_of(payload);
        let json = sections.next().unwrap_or(payload);
        let fields = Fields::parse(json);
        if !event.is_binary() || (fields.get("author").exists() && fields.get("actions").exists()) {
            adk::read_event(&fields, sections.map(|bytes| bytes.len() as u64), &mut entry);
        } else if !self.chat.read_item(Node::parse(json), &fields, &mut entry) {
            entry.author.clear();
            entry.parts.push(Part::Unknown { size_bytes: payload.len() as u64 });
        }
        entry
    }
}

/// Puts a session's patches among its entries. Their authors are `(start)` for the initial state, and `(patch)`.
pub fn with_patches(mut entries: Vec<Entry>, patches: &[StoredPatch]) -> Vec<Entry> {
    entries.extend(patches.iter().map(|patch| {
        let removed = patch.removed.iter().filter(|key| patch.set.get(key).is_none());
        let removals =
            removed.map(|key| Change { key: key.clone(), action: Action::Remove, value: None });
        Entry {
            author: if patch.is_initial { "(start)" } else { "(patch)" }.into(),
            changes: removals.chain(Change::all_of(&patch.set)).collect(),
            ..Entry::at(patch.position, patch.timestamp)
        }
    }));
    entries.sort_by_key(|entry| entry.position);
    entries
}
