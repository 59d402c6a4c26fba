//! Reads the checkpoints of some stretch of time, with their writes.

use std::{collections::BTreeMap, sync::Arc};

use foldhash::HashSet;
use sessiondb::{Error, Event, Result, State, Timestamp, op};

use crate::{
    cache::Place,
    flags,
    pieces::{PieceId, Pieces, ValueRef, after_pieces},
    records::{Record, StoredCheckpoint, WriteBatch, invocation_id},
    thread::Thread,
};

/// One request asks for at most this many pieces, so that it stays small.
const PIECES_AT_ONCE: usize = 8192;

/// Which checkpoints to read. The default is all of them. A window may have more than it was asked for.
#[derive(Clone, Copy, Default)]
pub(crate) struct Stretch<'a> {
    pub namespace: Option<&'a str>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    /// Only the latest so many times. Each is that of a checkpoint, or of writes that came ahead of theirs.
    pub latest_times: Option<usize>,
}

/// All that is stored under one checkpoint's id.
#[derive(Default)]
pub(crate) struct Step {
    pub checkpoint: Option<Arc<StoredCheckpoint>>,
    pub batches: Vec<Arc<WriteBatch>>,
}

pub(crate) struct Window {
    pub place: Place,
    pub state: State,
    /// By checkpoint id and namespace.
    pub steps: BTreeMap<(String, String), Step>,
    /// Whether `latest_times` has left nothing out.
    pub is_complete: bool,
}

impl Window {
    /// `None` if the thread does not exist.
    pub async fn read(thread: &Thread, mut stretch: Stretch<'_>) -> Result<Option<Self>> {
        loop {
            let Stretch { namespace, since, until, latest_times } = stretch;
            let select = |get: &mut op::Get| {
                get.invocation_id = namespace.map(invocation_id);
                get.since = since.or(Some(after_pieces()));
                get.until = until;
                get.latest_times = latest_times;
            };
            let Some(session) = thread.read(select).await? else { return Ok(None) };
            let relies_on_times = since.or(until).is_some() || latest_times.is_some();
            if relies_on_times && session.state.get(flags::HAS_ODD_IDS).is_some() {
                stretch = Stretch { namespace, ..Stretch::default() };
                continue;
            }
            let place = Place { key: session.key, version: session.version };
            let large =
                session.events.iter().map(Record::pieces_of_event).collect::<Result<Vec<_>>>()?;
            let large: Vec<_> = large.iter().flatten().collect();
            let Some(pieces) = read_pieces(thread, &place, &large).await? else { continue };
            let times: HashSet<_> =
                session.events.iter().map(|event| event.timestamp().nanos()).collect();
            let is_complete = latest_times.is_none_or(|count| times.len() < count);
            let steps = steps_of(&session.events, &pieces)?;
            return Ok(Some(Self { place, state: session.state, steps, is_complete }));
        }
    }
}

fn steps_of(events: &[Event], pieces: &Pieces) -> Result<BTreeMap<(String, String), Step>> {
    let mut steps = BTreeMap::<_, Step>::new();
    for event in events {
        let Some(record) = Record::of_event(event, pieces)? else { continue };
        let (namespace, id) = record.checkpoint_name();
        let step = steps.entry((id.into(), namespace.into())).or_default();
        match record {
            // A checkpoint that was put again has several events, and the last one counts.
            Record::Checkpoint(checkpoint) => step.checkpoint = Some(checkpoint),
            Record::Writes(batch) => step.batches.push(batch),
        }
    }
    Ok(steps)
}

/// Reads the pieces of values that were found at `place`. `None` if some have been removed since.
pub(crate) async fn read_pieces(
    thread: &Thread,
    place: &Place,
    values: &[&ValueRef],
) -> Result<Option<Pieces>> {
    let mut pieces = Pieces::default();
    loop {
        let wanted = values.iter().filter_map(|value| pieces.levels(value).pop()).flatten();
        let missing: HashSet<PieceId> = wanted.filter(|id| !pieces.has(*id)).collect();
        if missing.is_empty() {
            return Ok(Some(pieces));
        }
        for ids in Vec::from_iter(missing).chunks(PIECES_AT_ONCE) {
            let mut get = op::Get::new(place.key.clone());
            get.ids = Some(ids.iter().map(|id| id.event_id()).collect());
            let Some(session) = thread.caller.call(get).await? else { return Ok(None) };
            if session.events.iter().filter(|event| pieces.add(event)).count() < ids.len() {
                let damage = Error::NotFound(format!("a piece of a value of {}", place.key));
                return if session.version == place.version { Err(damage) } else { Ok(None) };
            }
        }
    }
}
