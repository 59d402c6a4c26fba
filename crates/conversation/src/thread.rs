//! Reads a LangGraph thread. What happened at a step is how its checkpoint differs from its parent, and the
//! parent's writes say which node did it.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    hash::{BuildHasher, RandomState},
    sync::Arc,
};

use sessiondb::{Event, Json};
use sessiondb_langgraph::{
    Pieces, Record, Serialized, StoredChannel, StoredCheckpoint, Write, WriteBatch, pending_writes,
};

use crate::{
    chat::Chat,
    entry::{Action, Change, Entry, Part, Value},
    json::Node,
    serialized::{List, inside_snapshot, to_value},
};

/// The id of the task that stands for whoever resumes a run.
const NO_TASK: &str = "00000000-0000-0000-0000-000000000000";

/// A checkpoint's namespace and id.
type Name = (String, String);

#[derive(Default)]
pub(crate) struct ThreadReader {
    pieces: Pieces,
    checkpoints: HashMap<Name, Arc<StoredCheckpoint>>,
    batches: HashMap<Name, Vec<Arc<WriteBatch>>>,
    /// By position.
    records: BTreeMap<u64, Record>,
    chat: Chat,
    /// A hash of each message that has been given. A subgraph and its parent both have the same ones.
    seen_messages: HashSet<u64>,
    /// How many messages with each hash of content a delta channel was given with no id. A snapshot has them again.
    unnamed_messages: HashMap<u64, usize>,
    /// How often a list of messages has been replaced. An index names a message only until the next time.
    replacement_count: u64,
    hasher: RandomState,
    /// The position of each checkpoint of the root graph that has been read, by id.
    root_positions: HashMap<String, u64>,
    last_root_position: u64,
    /// The checkpoints whose writes have been used to read another.
    read_parents: HashSet<Name>,
    /// Whether more writes of one of those have come since.
    pub has_late_writes: bool,
}

/// Whether a channel is one of the state's, and not a part of LangGraph's machinery.
fn is_state(channel: &str) -> bool {
    !channel.starts_with("__")
        && !["branch:", "join:", "start:"].iter().any(|start| channel.starts_with(start))
}

/// The node that made a write. A task that `Send` started has no name in its path.
fn node_of(write: &Write) -> Option<&str> {
    let name = write.task_path.strip_prefix("~__pregel_pull, ")?;
    Some(if name == "__start__" { "user" } else { name })
}

impl ThreadReader {
    /// Keeps an event for [`ThreadReader::entries_of`] if it belongs to a thread, and returns whether it does.
    pub fn add(&mut self, event: &Event) -> bool {
        if self.pieces.add(event) {
            return true;
        }
        let Ok(Some(record)) = Record::of_event(event, &self.pieces) else { return false };
        let (namespace, id) = record.checkpoint_name();
        let name = (namespace.to_owned(), id.to_owned());
        match &record {
            Record::Checkpoint(checkpoint) => {
                drop(self.checkpoints.insert(name, checkpoint.clone()))
            }
            Record::Writes(batch) => {
                self.has_late_writes |= self.read_parents.contains(&name);
                self.batches.entry(name).or_default().push(batch.clone());
            }
        }
        self.records.insert(event.position(), record);
        true
    }

    pub fn entries_of(&mut self, event: &Event) -> Vec<Entry> {
        let Some(record) = self.records.get(&event.position()).cloned() else { return Vec::new() };
        // A namespace has the id of a task after each subgraph's name.
        let names = record
            .checkpoint_name()
            .0
            .split('|')
            .map(|part| part.split(':').next().unwrap_or(part));
        let subgraph = Some(Vec::from_iter(names).join("/")).filter(|path| !path.is_empty());
        let blank = Entry { subgraph, ..Entry::at(event.position(), record.time(event)) };
        match record {
            Record::Checkpoint(checkpoint) => {
                let branch = self.read_branch(&checkpoint, &blank);
                branch.into_iter().chain(self.read_checkpoint(&checkpoint, &blank)).collect()
            }
            Record::Writes(batch) => {
                batch.writes.iter().filter_map(|write| read_special_write(write, &blank)).collect()
            }
        }
    }

    /// Whether it has been given no event of a thread.
    pub fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    /// The values of the root graph's latest checkpoint.
    pub fn state(&self) -> Vec<(String, Value)> {
        let of_root =
            self.checkpoints.values().filter(|checkpoint| checkpoint.namespace.is_empty());
        let latest = of_root.max_by_key(|checkpoint| &checkpoint.id);
        let channels = latest
            .iter()
            .flat_map(|latest| &latest.channels)
            .filter(|channel| is_state(&channel.name));
        channels.map(|channel| (channel.name.clone(), self.whole_value(channel))).collect()
    }

    /// A channel's values before and after the checkpoint at this position. `None` if there is no such checkpoint.
    pub fn values_around(&self, position: u64, channel: &str) -> Option<[Option<Value>; 2]> {
        let Record::Checkpoint(checkpoint) = self.records.get(&position)? else { return None };
        let value_in = |checkpoint: &StoredCheckpoint| {
            Some(self.whole_value(channel_of(checkpoint, channel)?))
        };
        Some([
            self.parent_of(checkpoint).and_then(|parent| value_in(&parent)),
            value_in(checkpoint),
        ])
    }

    fn parent_of(&self, checkpoint: &StoredCheckpoint) -> Option<Arc<StoredCheckpoint>> {
        self.checkpoints
            .get(&(checkpoint.namespace.clone(), checkpoint.parent_id.clone()?))
            .cloned()
    }

    fn serialized(&self, channel: &StoredChannel) -> Serialized {
        match self.pieces.bytes_of(&channel.value) {
            Some(bytes) => Serialized { format: channel.format.clone(), bytes },
            None => Serialized { format: "damaged".into(), bytes: Default::default() },
        }
    }

    fn whole_value(&self, channel: &StoredChannel) -> Value {
        let value = self.serialized(channel);
        let value = inside_snapshot(&value).unwrap_or(value);
        List::of(&value)
            .filter(|list| has_messages(*list))
            .map_or_else(|| to_value(&value), |list| Value::Messages(list.count))
    }

    /// An entry if the root graph goes on from an earlier checkpoint than its last.
    fn read_branch(&mut self, checkpoint: &StoredCheckpoint, blank: &Entry) -> Option<Entry> {
        if !checkpoint.namespace.is_empty() || self.root_positions.contains_key(&checkpoint.id) {
            return None;
        }
        self.root_positions.insert(checkpoint.id.clone(), blank.position);
        let last = std::mem::replace(&mut self.last_root_position, blank.position);
        let position = *self.root_positions.get(checkpoint.parent_id.as_ref()?)?;
        let parts = vec![Part::Branch { position }];
        (position != last).then(|| Entry { author: GRAPH.into(), parts, ..blank.clone() })
    }

    fn read_checkpoint(&mut self, checkpoint: &StoredCheckpoint, blank: &Entry) -> Vec<Entry> {
        let mut step = StepEntries { blank, entries: Vec::new(), changes: Vec::new() };
        if checkpoint.holds_values {
            let size_bytes = checkpoint.checkpoint.bytes.len() as u64;
            let part = if checkpoint.checkpoint.is_encrypted() {
                Part::Encrypted
            } else {
                Part::Unknown { size_bytes }
            };
            return vec![Entry { parts: vec![part], ..blank.clone() }];
        }
        let parent = self.parent_of(checkpoint);
        let parent_name =
            (checkpoint.namespace.clone(), checkpoint.parent_id.clone().unwrap_or_default());
        let batches = self.batches.get(&parent_name).cloned().unwrap_or_default();
        self.read_parents.insert(parent_name);
        let mut writes = pending_writes(&batches);
        writes.retain(|write| is_state(&write.channel));
        let other_author = author_of_step(checkpoint);

        for channel in checkpoint.channels.iter().filter(|channel| is_state(&channel.name)) {
            let old = parent.as_ref().and_then(|parent| channel_of(parent, &channel.name));
            let is_unchanged = old.is_some_and(|old| is_same_value(old, channel));
            let value = (!is_unchanged).then(|| self.serialized(channel));
            let snapshot = value.as_ref().and_then(inside_snapshot);
            // The writes say what a snapshot adds, unless it is an edit or what came before it has been pruned.
            if snapshot.is_some() && parent.is_some() && other_author != EDITOR {
                continue;
            }
            let own_writes = writes.extract_if(.., |write| write.channel == channel.name);
            let mut nodes: Vec<_> = own_writes.filter_map(node_of).collect();
            nodes.dedup();
            if let Some(value) = snapshot.or(value) {
                // An edit by `update_state` follows the same parent as the node's own writes did.
                let author = if nodes.is_empty() || other_author == EDITOR {
                    other_author.into()
                } else {
                    nodes.join(", ")
                };
                let old = old.map(|old| self.serialized(old));
                self.read_value(&channel.name, &value, old.as_ref(), &author, &mut step);
            }
        }
        for write in writes {
            self.read_delta_write(write, node_of(write).unwrap_or(other_author), &mut step);
        }
        step.finish()
    }

    fn read_value(
        &mut self,
        key: &str,
        value: &Serialized,
        old: Option<&Serialized>,
        author: &str,
        step: &mut StepEntries<'_>,
    ) {
        let list = List::of(value);
        let added = list.zip(old.and_then(List::of)).and_then(|(list, old)| list.after(old));
        let action = if added.is_some() { Action::Add } else { Action::Set };
        let shown = match (list, added.or(list)) {
            (Some(list), Some(new)) if has_messages(list) => {
                let replaced = old.and_then(List::of).filter(|_| added.is_none());
                let mut kept_count = 0;
                if let Some(replaced) = replaced.filter(|_| step.blank.subgraph.is_none()) {
                    self.replacement_count += 1;
                    let pairs = list.jsons().zip(replaced.jsons());
                    kept_count = pairs.take_while(|(new, old)| new == old).count() as u64;
                }
                for (index, message) in (list.count - new.count..).zip(new.jsons()) {
                    let message = Node::parse(message.as_str().as_bytes());
                    let entry = self.read_message(message, Some(index), author, step.blank);
                    step.entries.extend(entry.filter(|_| index >= kept_count));
                }
                Value::Messages(new.count)
            }
            (_, Some(new)) if added.is_some() => Json::new(&Vec::from_iter(new.jsons()))
                .map_or_else(|_| to_value(value), Value::Json),
            _ => to_value(value),
        };
        step.changes.push((author.into(), Change { key: key.into(), action, value: Some(shown) }));
    }

    fn read_delta_write(&mut self, write: &Write, author: &str, step: &mut StepEntries<'_>) {
        let mut value = to_value(&write.value);
        if let Value::Json(json) = &value {
            let node = Node::parse(json.as_str().as_bytes());
            let messages = if is_message(node) { vec![node] } else { node.items() };
            if messages.first().copied().is_some_and(is_message) {
                for message in &messages {
                    step.entries.extend(self.read_message(*message, None, author, step.blank));
                }
                value = Value::Messages(messages.len() as u64);
            }
        }
        step.changes.push((
            author.into(),
            Change { key: write.channel.clone(), action: Action::Write, value: Some(value) },
        ));
    }

    fn is_new_message(&mut self, identity: Option<String>, content: u64, is_in_list: bool) -> bool {
        let Some(identity) = identity else {
            *self.unnamed_messages.entry(content).or_default() += 1;
            return true;
        };
        if !self.seen_messages.insert(self.hasher.hash_one((identity, content))) {
            return false;
        }
        let unnamed =
            self.unnamed_messages.get_mut(&content).filter(|count| is_in_list && **count > 0);
        unnamed.map(|count| *count -= 1).is_none()
    }

    /// A message's entry, unless it has been given before. One with no id is known by its `index` in its list.
    fn read_message(
        &mut self,
        message: Node<'_>,
        index: Option<u64>,
        node: &str,
        blank: &Entry,
    ) -> Option<Entry> {
        let mut entry = blank.clone();
        if !self.chat.read_message(message, &mut entry) {
            return None;
        }
        let place = index.map(|index| format!("{} {index}", self.replacement_count));
        let identity = message.fields().text("id").or(place);
        let content = self.hasher.hash_one(serde_json::to_string(&entry.parts).ok());
        if ["assistant", "tool"].contains(&entry.author.as_str())
            && ![GRAPH, EDITOR, "user"].contains(&node)
        {
            entry.author = node.into();
        }
        self.is_new_message(identity, content, index.is_some()).then_some(entry)
    }
}

/// The authors of a change that no node is known to have made.
const GRAPH: &str = "graph";
const EDITOR: &str = "update_state";

fn author_of_step(checkpoint: &StoredCheckpoint) -> &'static str {
    let metadata = Node::parse(checkpoint.metadata.as_text().unwrap_or_default().as_bytes());
    match metadata.fields().text("source").as_deref() {
        Some("input") => "user",
        Some("update") => EDITOR,
        _ => GRAPH,
    }
}

/// The entries of one checkpoint. Its changes go to the last entry of their author, or else to a new one.
struct StepEntries<'a> {
    blank: &'a Entry,
    entries: Vec<Entry>,
    changes: Vec<(String, Change)>,
}

impl StepEntries<'_> {
    fn finish(mut self) -> Vec<Entry> {
        for (mut author, change) in self.changes {
            // A subgraph's input comes from its parent graph.
            if author == "user" && self.blank.subgraph.is_some() {
                author = "input".into();
            }
            match self.entries.iter_mut().rfind(|entry| entry.author == author) {
                Some(entry) => entry.changes.push(change),
                None => {
                    self.entries.push(Entry { author, changes: vec![change], ..self.blank.clone() })
                }
            }
        }
        self.entries
    }
}

fn channel_of<'a>(checkpoint: &'a StoredCheckpoint, name: &str) -> Option<&'a StoredChannel> {
    checkpoint.channels.iter().find(|channel| channel.name == name)
}

fn is_same_value(old: &StoredChannel, new: &StoredChannel) -> bool {
    // Encrypting a value again gives other bytes.
    let has_same_version = old.version.is_some() && old.version == new.version;
    old.format == new.format
        && (old.value == new.value || (has_same_version && new.format.contains('+')))
}

fn is_message(node: Node<'_>) -> bool {
    Chat::default().read_message(node, &mut Entry::at(0, Default::default()))
}

fn has_messages(list: List<'_>) -> bool {
    list.jsons().next().is_some_and(|first| is_message(Node::parse(first.as_str().as_bytes())))
}

/// An error, an interrupt or the answer to one. No checkpoint shows these.
fn read_special_write(write: &Write, blank: &Entry) -> Option<Entry> {
    let is_answer = write.channel == "__resume__" && write.task_id == NO_TASK;
    if !is_answer && write.channel != "__error__" && write.channel != "__interrupt__" {
        return None;
    }
    let parts = match to_value(&write.value) {
        Value::Json(value) if is_answer => vec![Part::Resume { value }],
        Value::Json(json) => match Node::parse(json.as_str().as_bytes()) {
            error if write.channel == "__error__" => {
                vec![Part::Error { message: error.text().unwrap_or_else(|| json.to_string()) }]
            }
            interrupts => interrupts
                .items()
                .iter()
                .map(|one| Part::Interrupt { value: one.fields().get("value").json() })
                .collect(),
        },
        Value::Encrypted => vec![Part::Encrypted],
        _ => vec![Part::Unknown { size_bytes: write.value.bytes.len() as u64 }],
    };
    let author = if is_answer { "user" } else { node_of(write).unwrap_or(GRAPH) };
    Some(Entry { author: author.into(), parts, ..blank.clone() })
}
