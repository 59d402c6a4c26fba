//! Stores checkpoints and writes. Each sends only the pieces that the thread lacks.

use std::sync::Arc;

use foldhash::HashSet;
use sessiondb::{Error, Result, State, Timestamp, op};

use crate::{
    cache::Place,
    flags,
    pieces::{CutValue, Piece},
    reads,
    records::{Record, Serialized, StoredChannel, StoredCheckpoint, WriteBatch},
    thread::Thread,
};

/// A checkpoint to store. The fields are as in [`StoredCheckpoint`].
#[derive(Clone)]
#[allow(missing_docs)]
pub struct NewCheckpoint {
    pub namespace: String,
    pub id: String,
    pub parent_id: Option<String>,
    pub checkpoint: Serialized,
    pub metadata: Serialized,
    pub channels: Vec<NewChannel>,
    /// Whether a delta channel has to be rebuilt from its ancestors.
    pub needs_parent: bool,
}

/// A channel that has a value.
#[derive(Clone)]
pub struct NewChannel {
    /// Its name.
    pub name: String,
    /// Its version, as text.
    pub version: Option<String>,
    /// `None` for the value that the parent has at this version, so that it need not be serialized.
    pub value: Option<Serialized>,
}

/// How a [`put`] ended.
pub enum PutOutcome {
    /// The checkpoint is durable.
    Stored,
    /// The parent lacks the values that were left out for these channels. Put it again with them.
    NeedsValues(Vec<String>),
    /// The parent is needed, and has been removed.
    ParentRemoved,
}

/// Stores a checkpoint, whole or not at all. `owner` becomes the thread's, if it has none.
pub async fn put(thread: &Thread, owner: &str, new: &NewCheckpoint) -> Result<PutOutcome> {
    loop {
        let mut write = ThreadWrite::begin(thread, owner).await?;
        let lacks_values = new.channels.iter().any(|channel| channel.value.is_none());
        let mut parent = None;
        if let Some(parent_id) =
            new.parent_id.as_deref().filter(|_| lacks_values || new.needs_parent)
        {
            parent = write.stored_checkpoint(&new.namespace, parent_id).await?;
            if parent.is_none() && new.needs_parent && was_removed(thread, parent_id).await? {
                return Ok(PutOutcome::ParentRemoved);
            }
        }
        let inherited =
            parent.iter().filter(|parent| parent.id < new.id).flat_map(|parent| &parent.channels);
        let (mut channels, mut missing) = (Vec::with_capacity(new.channels.len()), Vec::new());
        for NewChannel { name, version, value } in &new.channels {
            let is_same = |old: &&StoredChannel| {
                old.name == *name && old.version.is_some() && old.version == *version
            };
            match (value, inherited.clone().find(is_same)) {
                (Some(value), _) => channels.push(write.add_value(name, version.clone(), value)),
                (None, Some(old)) => channels.push(old.clone()),
                (None, None) => missing.push(name.clone()),
            }
        }
        if !missing.is_empty() {
            return Ok(PutOutcome::NeedsValues(missing));
        }
        let stored = StoredCheckpoint {
            namespace: new.namespace.clone(),
            id: new.id.clone(),
            parent_id: new.parent_id.clone(),
            checkpoint: new.checkpoint.clone(),
            metadata: new.metadata.clone(),
            channels,
            holds_values: false,
        };
        flags::note_checkpoint(&mut write.delta, &new.id);
        if write.finish(Record::Checkpoint(stored.into())).await? {
            return Ok(PutOutcome::Stored);
        }
    }
}

/// Stores a task's writes, all or none. `owner` becomes the thread's, if it has none.
pub async fn put_writes(thread: &Thread, owner: &str, batch: Arc<WriteBatch>) -> Result<()> {
    while !ThreadWrite::begin(thread, owner).await?.finish(Record::Writes(batch.clone())).await? {}
    Ok(())
}

async fn was_removed(thread: &Thread, checkpoint_id: &str) -> Result<bool> {
    let session = thread.read_place().await?;
    Ok(session.is_some_and(|session| flags::may_have_removed(&session.state, checkpoint_id)))
}

/// One attempt to add a record to a thread.
struct ThreadWrite<'a> {
    thread: &'a Thread,
    owner: &'a str,
    /// `None` if the thread does not exist.
    place: Option<Place>,
    delta: State,
    pieces: Vec<Piece>,
    /// By channel.
    values: Vec<(String, Arc<CutValue>)>,
}

impl<'a> ThreadWrite<'a> {
    /// Finds the thread, and gives it its owner if it has none.
    async fn begin(thread: &'a Thread, owner: &'a str) -> Result<Self> {
        loop {
            let (mut place, mut delta) = (thread.cache().place(&thread.session_id), State::new());
            if place.is_none() {
                let session = thread.read_place().await?;
                if !session.as_ref().is_some_and(flags::is_thread) {
                    delta = flags::of_new_thread(&thread.id);
                }
                place = session.map(|session| Place { key: session.key, version: session.version });
            }
            let Some(unowned) =
                place.take_if(|place| place.key.user().is_empty() && !owner.is_empty())
            else {
                return Ok(Self {
                    thread,
                    owner,
                    place,
                    delta,
                    pieces: Vec::new(),
                    values: Vec::new(),
                });
            };
            let mut rewrite = op::Rewrite::new(unowned.key);
            rewrite.new_user = Some(thread.key_with(owner).user().into());
            match thread.caller.call(rewrite).await {
                Ok(_) | Err(Error::NotFound(_) | Error::AlreadyExists(_)) => {
                    thread.cache().forget(&thread.session_id)
                }
                Err(error) => return Err(error),
            }
        }
    }

    async fn stored_checkpoint(
        &self,
        namespace: &str,
        id: &str,
    ) -> Result<Option<Arc<StoredCheckpoint>>> {
        let Some(place) = &self.place else { return Ok(None) };
        if let Some(known) =
            self.thread.cache().rely_on(place, |known| known.checkpoint(namespace, id)).flatten()
        {
            return Ok(Some(known));
        }
        Ok(reads::get(self.thread, namespace, Some(id))
            .await?
            .map(|checkpoint| checkpoint.found.stored))
    }

    fn add_value(
        &mut self,
        name: &str,
        version: Option<String>,
        value: &Serialized,
    ) -> StoredChannel {
        let earlier = self.place.as_ref().and_then(|place| {
            self.thread.cache().with(place, |known| known.values.get(name).cloned())?
        });
        let cut = CutValue::new(value.bytes.clone(), earlier.as_deref(), &mut self.pieces);
        let channel = StoredChannel {
            name: name.into(),
            version,
            format: value.format.clone(),
            value: cut.reference.clone(),
        };
        if cut.reference.has_pieces() {
            self.values.push((name.into(), cut.into()));
        }
        channel
    }

    /// Returns false if the thread was made, pruned, rewound, moved or deleted meanwhile. The record has then
    /// not been stored.
    async fn finish(self, record: Record) -> Result<bool> {
        let Self { thread, owner, place, delta, mut pieces, values } = self;
        let event_id = uuid::Uuid::new_v4().to_string();
        let event = record.to_event(&event_id, Timestamp::now(), &delta, &mut pieces);
        let mut new_ids = HashSet::default();
        if let Some(place) = place.as_ref().filter(|_| !pieces.is_empty()) {
            thread
                .cache()
                .rely_on(place, |known| pieces.retain(|piece| !known.pieces.contains(&piece.id)));
        }
        pieces.retain(|piece| new_ids.insert(piece.id));

        let key = place.as_ref().map_or_else(|| thread.key_with(owner), |place| place.key.clone());
        let mut append = op::Append::new(
            key.clone(),
            pieces.iter().map(Piece::to_event).chain([event]).collect(),
        );
        append.extends = place.as_ref().map(|place| place.version);
        append.create_if_missing = true;
        append.unique_id = true;
        let version = match thread.caller.append_in_parts(append).await {
            Ok(version) => version,
            Err(Error::Conflict { .. } | Error::NotFound(_) | Error::AlreadyExists(_)) => {
                thread.cache().forget(&thread.session_id);
                return Ok(false);
            }
            Err(error) => return Err(error),
        };
        let written = Place { key, version };
        thread.cache().add(&written);
        thread.cache().with(&written, |known| {
            known.pieces.extend(new_ids);
            known.values.extend(values);
            if let Record::Checkpoint(checkpoint) = record {
                known.add_checkpoint(checkpoint);
            }
        });
        Ok(true)
    }
}
