//! Makes the session of a whole thread at once, from checkpoints that something else has stored.

use std::sync::Arc;

use bytes::Bytes;
use foldhash::{HashMap, HashSet};
use serde::de::IgnoredAny;
use sessiondb::{Event, Session, SessionKey, State, Timestamp};

use crate::{
    flags,
    ids::fit_id,
    pieces::{CutValue, Piece, PieceId},
    records::{Record, Serialized, StoredChannel, StoredCheckpoint, WriteBatch},
};

/// A thread that is being put together. The same input always gives the same session.
///
/// Add the checkpoints from the oldest to the newest, each followed by its writes.
pub struct WholeThread {
    thread_id: String,
    user_key: String,
    owner: Option<String>,
    pub(crate) state: State,
    events: Vec<Event>,
    stored_pieces: HashSet<PieceId>,
    /// By channel.
    last_values: HashMap<String, CutValue>,
    /// The time of the last record. One whose id has no time in it gets this.
    time: Timestamp,
}

impl WholeThread {
    /// Its owner is the first that a checkpoint's metadata names under `user_key`.
    pub fn new(thread_id: &str, user_key: &str) -> Self {
        Self {
            thread_id: thread_id.into(),
            user_key: user_key.into(),
            owner: None,
            state: flags::of_new_thread(thread_id),
            events: Vec::new(),
            stored_pieces: HashSet::default(),
            last_values: HashMap::default(),
            time: Timestamp::default(),
        }
    }

    /// Adds a checkpoint that has its `channel_values` inside it, as LangGraph's SQLite saver stores one.
    pub fn add_checkpoint_with_values(&mut self, mut checkpoint: StoredCheckpoint) {
        let split = split_off_values(&checkpoint.checkpoint);
        checkpoint.holds_values = split.is_none();
        let mut values = Vec::new();
        if let Some(split) = split {
            (checkpoint.checkpoint.bytes, values) = split;
        }
        self.add_checkpoint(checkpoint, values);
    }

    /// Adds a checkpoint, and gives it channels with these names and values.
    pub(crate) fn add_checkpoint(
        &mut self,
        mut checkpoint: StoredCheckpoint,
        values: Vec<(String, Serialized)>,
    ) {
        let mut pieces = Vec::new();
        for (name, Serialized { format, bytes }) in values {
            let cut = CutValue::new(bytes, self.last_values.get(&name), &mut pieces);
            let value = cut.reference.clone();
            self.last_values.insert(name.clone(), cut);
            checkpoint.channels.push(StoredChannel { name, version: None, format, value });
        }
        if self.owner.is_none() {
            self.owner = owner_in(&checkpoint.metadata, &self.user_key);
        }
        flags::note_checkpoint(&mut self.state, &checkpoint.id);
        self.add(&Record::Checkpoint(Arc::new(checkpoint)), pieces);
    }

    /// Adds some writes.
    pub fn add_writes(&mut self, batch: WriteBatch) {
        self.add(&Record::Writes(Arc::new(batch)), Vec::new());
    }

    fn add(&mut self, record: &Record, mut pieces: Vec<Piece>) {
        let event = record.to_event(
            &format!("r{}", self.events.len()),
            self.time,
            &State::new(),
            &mut pieces,
        );
        pieces.retain(|piece| self.stored_pieces.insert(piece.id));
        self.events.extend(pieces.iter().map(Piece::to_event));
        self.time = event.timestamp();
        self.events.push(event);
    }

    /// The thread's session. If its checkpoints have no times, it counts as updated now.
    pub fn into_session(self, app: &str) -> Session {
        let owner = self.owner.unwrap_or_default();
        let key = SessionKey::new(app, &fit_id(&owner), &fit_id(&self.thread_id));
        let mut session = Session::new(key, self.state, self.events);
        if session.updated == Timestamp::default() {
            session.updated = Timestamp::now();
        }
        session
    }
}

fn owner_in(metadata: &Serialized, user_key: &str) -> Option<String> {
    let metadata: serde_json::Value = serde_json::from_str(metadata.as_text()?).ok()?;
    match &metadata[user_key] {
        serde_json::Value::String(owner) if !owner.is_empty() => Some(owner.clone()),
        serde_json::Value::Number(owner) => Some(owner.to_string()),
        _ => None,
    }
}

/// A checkpoint's bytes without its `channel_values`, and those. `None` unless it is plain MessagePack.
fn split_off_values(checkpoint: &Serialized) -> Option<(Bytes, Vec<(String, Serialized)>)> {
    let whole = (checkpoint.format == "msgpack").then_some(&checkpoint.bytes)?;
    let mut fields = members(whole)?;
    let index = fields.iter().position(|(name, _)| *name == "channel_values")?;
    let values = members(fields.remove(index).1)?.into_iter().map(|(channel, bytes)| {
        (
            channel.into(),
            Serialized { format: checkpoint.format.clone(), bytes: whole.slice_ref(bytes) },
        )
    });
    let mut rest = Vec::new();
    rmp::encode::write_map_len(&mut rest, fields.len() as u32).ok()?;
    for (name, bytes) in fields {
        rmp::encode::write_str(&mut rest, name).ok()?;
        rest.extend_from_slice(bytes);
    }
    Some((rest.into(), values.collect()))
}

/// The names of a MessagePack map's members, each with the bytes of its value.
fn members(mut map: &[u8]) -> Option<Vec<(&str, &[u8])>> {
    let count = rmp::decode::read_map_len(&mut map).ok()?;
    let mut member = || {
        let name = rmp_serde::from_slice(skip_msgpack_value(&mut map)?).ok()?;
        Some((name, skip_msgpack_value(&mut map)?))
    };
    (0..count).map(|_| member()).collect()
}

/// Takes the first MessagePack value off `bytes`, and returns its bytes.
pub fn skip_msgpack_value<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let start = *bytes;
    rmp_serde::from_read::<_, IgnoredAny>(&mut *bytes).ok()?;
    Some(&start[..start.len() - bytes.len()])
}
