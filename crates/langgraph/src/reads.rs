//! Reads checkpoints, at a cost that follows what is returned.

use std::{collections::BTreeMap, sync::Arc};

use bytes::Bytes;
use foldhash::{HashMap, HashSet};
use sessiondb::Result;

use crate::{
    cache::Place,
    flags,
    ids::time_of,
    pieces::{CutValue, Pieces},
    records::{Serialized, StoredChannel, StoredCheckpoint, Write, WriteBatch, pending_writes},
    thread::Thread,
    window::{Step, Stretch, Window, read_pieces},
};

/// A read that has not found enough asks for this many times as much.
const GROWTH: usize = 4;
/// How many checkpoints a walk through the ancestors reads at first.
const FIRST_ANCESTOR_COUNT: usize = 16;

/// Which checkpoints of a thread to list. The default is all of them.
#[derive(Debug, Clone, Default)]
pub struct Query {
    /// Only those of this namespace.
    pub namespace: Option<String>,
    /// Only those with this id.
    pub id: Option<String>,
    /// Only those with a smaller id than this.
    pub before: Option<String>,
    /// Only so many of those with the greatest ids.
    pub limit: Option<usize>,
}

/// A checkpoint and its writes, whose values have not been read.
#[derive(Clone)]
pub struct Found {
    /// The checkpoint.
    pub stored: Arc<StoredCheckpoint>,
    batches: Vec<Arc<WriteBatch>>,
    pub(crate) place: Place,
    former_owners: Vec<String>,
}

impl Found {
    /// `None` if the step has only writes so far.
    fn of(step: Step, window: &Window) -> Option<Self> {
        Some(Self {
            stored: step.checkpoint?,
            batches: step.batches,
            place: window.place.clone(),
            former_owners: flags::former_owners(&window.state),
        })
    }

    /// If its thread was forked to another user, the former owners and the present one. A saver puts the present
    /// one into metadata that names a former one, so that a filter for a user does not find the fork.
    pub fn handover(&self) -> Option<(&[String], &str)> {
        (!self.former_owners.is_empty()).then(|| (&self.former_owners[..], self.place.key.user()))
    }

    /// Its pending writes, in LangGraph's order.
    pub fn writes(&self) -> Vec<&Write> {
        pending_writes(&self.batches)
    }
}

/// A checkpoint whose values have been read. Those of one read share their pieces.
pub struct Checkpoint {
    /// All of it but the values.
    pub found: Found,
    values: Arc<Values>,
}

impl Checkpoint {
    /// Puts together the bytes of one of its channels.
    pub fn bytes_of(&self, channel: &StoredChannel) -> Bytes {
        self.values.bytes_of(channel)
    }
}

/// The values of some channels: those that were remembered, and the pieces of the others.
struct Values {
    known: HashMap<String, Arc<CutValue>>,
    pieces: Pieces,
}

impl Values {
    /// `None` if some have been removed since they were found.
    async fn read(
        thread: &Thread,
        place: &Place,
        channels: &[&StoredChannel],
    ) -> Result<Option<Self>> {
        let known = thread.cache().with(place, |known| known.values.clone()).unwrap_or_default();
        let mut values = Self { known, pieces: Pieces::default() };
        let unknown = channels
            .iter()
            .filter(|channel| channel.value.has_pieces() && values.known(channel).is_none());
        let unknown: Vec<_> = unknown.map(|channel| &channel.value).collect();
        let Some(pieces) = read_pieces(thread, place, &unknown).await? else { return Ok(None) };
        values.pieces = pieces;
        Ok(Some(values))
    }

    fn known(&self, channel: &StoredChannel) -> Option<&Arc<CutValue>> {
        self.known.get(&channel.name).filter(|known| known.reference == channel.value)
    }

    fn bytes_of(&self, channel: &StoredChannel) -> Bytes {
        let known = self.known(channel).map(|known| known.bytes.clone());
        known.or_else(|| self.pieces.bytes_of(&channel.value)).expect("its pieces have been read")
    }
}

/// The checkpoint with this id, or else the one of the namespace that has the greatest id.
pub async fn get(thread: &Thread, namespace: &str, id: Option<&str>) -> Result<Option<Checkpoint>> {
    let query = Query {
        namespace: Some(namespace.into()),
        id: id.map(String::from),
        before: None,
        limit: Some(1),
    };
    loop {
        let Some(found) = list(thread, &query).await?.pop() else { return Ok(None) };
        let channels: Vec<_> = found.stored.channels.iter().collect();
        let Some(mut values) = Values::read(thread, &found.place, &channels).await? else {
            continue;
        };
        // A step is likely to follow, which need not send again what has been read here.
        let mut joined = Vec::new();
        for channel in channels {
            if channel.value.has_pieces() && values.known(channel).is_none() {
                joined.extend(
                    values
                        .pieces
                        .join(&channel.value)
                        .map(|value| (channel.name.clone(), Arc::new(value))),
                );
            }
        }
        thread.cache().with(&found.place, |known| {
            known.pieces.extend(values.pieces.ids());
            known.values.extend(joined.iter().cloned());
            known.add_checkpoint(found.stored.clone());
        });
        values.known.extend(joined);
        return Ok(Some(Checkpoint { found, values: values.into() }));
    }
}

/// The checkpoints that a query asks for, as they were at one moment, with the greatest id first.
pub async fn list(thread: &Thread, query: &Query) -> Result<Vec<Found>> {
    let Query { namespace, id, before, limit } = query;
    let time = id.as_deref().and_then(time_of);
    let until = time.or_else(|| before.as_deref().and_then(time_of));
    // The checkpoint `before` takes one of the times itself.
    let latest_times =
        limit.filter(|_| id.is_none()).map(|limit| limit.saturating_add(before.iter().count()));
    let mut stretch = Stretch { namespace: namespace.as_deref(), since: time, until, latest_times };
    let is_wanted = |stored: &Arc<StoredCheckpoint>| {
        id.as_ref().is_none_or(|id| stored.id == *id)
            && before.as_ref().is_none_or(|before| stored.id < *before)
    };
    loop {
        let Some(mut window) = Window::read(thread, stretch).await? else { return Ok(Vec::new()) };
        let newest_first = std::mem::take(&mut window.steps).into_values().rev();
        let newest_first = newest_first.filter_map(|step| Found::of(step, &window));
        let newest_first = newest_first.filter(|found| is_wanted(&found.stored));
        let found: Vec<_> = newest_first.take(limit.unwrap_or(usize::MAX)).collect();
        if window.is_complete || Some(found.len()) == *limit {
            return Ok(found);
        }
        stretch.latest_times = stretch.latest_times.map(|count| count.saturating_mul(GROWTH));
    }
}

/// Reads the values of some checkpoints of one [`list`]. `None` if some have been removed since.
pub async fn load(thread: &Thread, found: &[Found]) -> Result<Option<Vec<Checkpoint>>> {
    let Some(first) = found.first() else { return Ok(Some(Vec::new())) };
    let channels: Vec<_> = found.iter().flat_map(|found| &found.stored.channels).collect();
    let Some(values) = Values::read(thread, &first.place, &channels).await? else {
        return Ok(None);
    };
    let values = Arc::new(values);
    Ok(Some(
        found
            .iter()
            .map(|found| Checkpoint { found: found.clone(), values: values.clone() })
            .collect(),
    ))
}

/// What LangGraph rebuilds a delta channel from.
#[derive(Default)]
pub struct ChannelHistory {
    /// The channel's value at the nearest ancestor that has one.
    pub seed: Option<Serialized>,
    /// The writes since then, the oldest first.
    pub writes: Vec<Write>,
}

/// The result of [`delta_history`].
pub enum DeltaHistory {
    /// The history of each channel that was asked for, in the same order.
    Found(Vec<ChannelHistory>),
    /// The checkpoint has been removed. Going on without it would silently empty the channels.
    Removed,
    /// An ancestor [holds its values](StoredCheckpoint::holds_values), so the caller has to do the walk.
    NeedsSerializer,
}

/// Walks back from a checkpoint, or from the latest one, until each of `channels` has a value.
pub async fn delta_history(
    thread: &Thread,
    namespace: &str,
    id: Option<&str>,
    channels: &[String],
) -> Result<DeltaHistory> {
    loop {
        let mut ancestors =
            Ancestors { thread, namespace, window: None, count: FIRST_ANCESTOR_COUNT };
        if let Some(history) = ancestors.walk(id, channels).await? {
            return Ok(history);
        }
    }
}

/// The checkpoints of a namespace, which are read a stretch at a time as a walk comes to them.
struct Ancestors<'a> {
    thread: &'a Thread,
    namespace: &'a str,
    window: Option<Window>,
    /// How many checkpoints the next read asks for.
    count: usize,
}

impl Ancestors<'_> {
    /// `None` if checkpoints have been removed meanwhile, so that the walk must start again.
    async fn walk(
        &mut self,
        id: Option<&str>,
        channels: &[String],
    ) -> Result<Option<DeltaHistory>> {
        let latest =
            Query { namespace: Some(self.namespace.into()), limit: Some(1), ..Query::default() };
        let target_id = match id {
            Some(id) => Some(id.to_owned()),
            None => list(self.thread, &latest).await?.pop().map(|found| found.stored.id.clone()),
        };
        let mut histories: Vec<_> = channels.iter().map(|_| ChannelHistory::default()).collect();
        let Some(target_id) = target_id else { return Ok(Some(DeltaHistory::Found(histories))) };
        let Some(target) = self.find(&target_id).await? else {
            let is_removed = self
                .window
                .as_ref()
                .is_some_and(|window| flags::may_have_removed(&window.state, &target_id));
            return Ok(Some(if is_removed {
                DeltaHistory::Removed
            } else {
                DeltaHistory::Found(histories)
            }));
        };
        let mut seeds = BTreeMap::<usize, StoredChannel>::new();
        let (mut next_id, mut seen) =
            (target.stored.parent_id.clone(), HashSet::from_iter([target_id]));
        while seeds.len() < channels.len()
            && let Some(id) = next_id.take().filter(|id| seen.insert(id.clone()))
        {
            let found = self.find(&id).await?;
            let incarnation = self.window.as_ref().map(|window| window.place.version.incarnation);
            if incarnation != Some(target.place.version.incarnation) {
                return Ok(None);
            }
            let Some(found) = found else { break };
            if found.stored.holds_values {
                return Ok(Some(DeltaHistory::NeedsSerializer));
            }
            let writes = found.writes();
            for (index, name) in channels.iter().enumerate() {
                if !seeds.contains_key(&index) {
                    let own = writes.iter().rev().filter(|write| write.channel == *name);
                    histories[index].writes.extend(own.map(|write| (*write).clone()));
                    let seed = found.stored.channels.iter().find(|channel| channel.name == *name);
                    seeds.extend(seed.map(|seed| (index, seed.clone())));
                }
            }
            next_id = found.stored.parent_id.clone();
        }
        let seed_channels: Vec<_> = seeds.values().collect();
        let Some(values) = Values::read(self.thread, &target.place, &seed_channels).await? else {
            return Ok(None);
        };
        for (&index, seed) in &seeds {
            histories[index].seed =
                Some(Serialized { format: seed.format.clone(), bytes: values.bytes_of(seed) });
        }
        histories.iter_mut().for_each(|history| history.writes.reverse());
        Ok(Some(DeltaHistory::Found(histories)))
    }

    async fn find(&mut self, id: &str) -> Result<Option<Found>> {
        let name = (id.to_owned(), self.namespace.to_owned());
        if self.window.as_ref().is_none_or(|window| !window.steps.contains_key(&name)) {
            let (until, latest_times) = (time_of(id), Some(self.count));
            let stretch =
                Stretch { namespace: Some(self.namespace), since: None, until, latest_times };
            self.window = Window::read(self.thread, stretch).await?;
            self.count = self.count.saturating_mul(2);
        }
        Ok(self.window.as_mut().and_then(|window| {
            let step = window.steps.remove(&name)?;
            Found::of(step, window)
        }))
    }
}
