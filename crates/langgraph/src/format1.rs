//! Converts the threads that 0.1.0 stored.
//!
//! There a thread was a user, with two sessions for each namespace. `c:NAMESPACE` had an event for each
//! checkpoint, each value and each piece of a value, and `w:NAMESPACE` one for each batch of writes.

use std::collections::{BTreeMap, HashMap};

use bytes::Bytes;
use serde::{Deserialize, de::DeserializeOwned};
use sessiondb::{Error, Event, Result, Session, SessionKey, op};

use crate::{
    caller::Caller,
    flags,
    ids::fit_id,
    records::{Serialized, StoredCheckpoint, Write, WriteBatch, unreadable},
    whole::WholeThread,
};

const CHECKPOINTS_PREFIX: &str = "c:";
const WRITES_PREFIX: &str = "w:";
/// A converted thread on its way to a server is in a session whose id starts with this.
const INCOMING_PREFIX: &str = "sessiondb-incoming:";
/// The keys of the state of a session of checkpoints. The names are there only if they were shortened.
const LATEST: &str = "latest";
const GREATEST_REMOVED: &str = "greatest_removed";
const THREAD_ID: &str = "thread_id";
const NAMESPACE: &str = "namespace";

#[derive(Deserialize)]
struct OldCheckpoint {
    id: String,
    parent_id: Option<String>,
    checkpoint: Serialized,
    metadata: Serialized,
    /// One may name an event that was never stored.
    value_ids: Vec<String>,
}

#[derive(Deserialize)]
struct OldValue {
    channel: String,
    format: String,
    head: Bytes,
    piece_ids: Vec<String>,
    tail: Bytes,
}

#[derive(Deserialize)]
struct OldBatch {
    checkpoint_id: String,
    writes: Vec<Write>,
    #[serde(default)]
    replaces_special: Option<bool>,
}

/// A thread that 0.1.0 stored, and that has not been converted.
pub struct OldThread {
    /// Its app.
    pub app: String,
    /// Its id.
    pub thread_id: String,
}

/// The old threads of all apps. It costs little if there are none.
pub async fn old_threads(caller: &Caller) -> Result<Vec<OldThread>> {
    let mut threads = Vec::new();
    for key in caller.call(op::Find::new(CHECKPOINTS_PREFIX)).await? {
        let mut get = op::Get::new(key);
        get.limit = op::Limit::Last(0);
        threads.extend(caller.call(get).await?.and_then(|session| {
            Some(OldThread { app: session.key.app().into(), thread_id: old_thread_id(&session)? })
        }));
    }
    Ok(threads)
}

/// The id of the thread whose checkpoints this session holds. `None` if it is not such a session.
pub(crate) fn old_thread_id(session: &Session) -> Option<String> {
    let has_checkpoints =
        session.key.id().starts_with(CHECKPOINTS_PREFIX) && session.state.get(LATEST).is_some();
    has_checkpoints.then(|| {
        flags::text(&session.state, THREAD_ID).unwrap_or_else(|| session.key.user().into())
    })
}

pub(crate) fn is_incoming(session: &Session) -> bool {
    session.key.id().starts_with(INCOMING_PREFIX)
}

/// A thread's old sessions, without their events. Those by which it is known to be one come last.
async fn old_sessions(caller: &Caller, app: &str, thread_id: &str) -> Result<Vec<Session>> {
    let mut list = op::List::new(app);
    list.user = Some(fit_id(thread_id).into());
    let mut sessions = caller.call(list).await?.sessions;
    // A user who has the thread's id may own newer threads.
    sessions.retain(|session| {
        let has_old_id = [CHECKPOINTS_PREFIX, WRITES_PREFIX]
            .iter()
            .any(|start| session.key.id().starts_with(start));
        is_incoming(session) || (has_old_id && !flags::is_thread(session))
    });
    sessions.sort_by_key(|session| {
        (old_thread_id(session).is_some(), session.key.id() == CHECKPOINTS_PREFIX)
    });
    let is_old_thread = sessions.last().and_then(old_thread_id).is_some();
    Ok(if is_old_thread { sessions } else { Vec::new() })
}

pub(crate) async fn delete_old_sessions(caller: &Caller, app: &str, thread_id: &str) -> Result<()> {
    for session in old_sessions(caller, app, thread_id).await? {
        caller.call(op::Delete::new(session.key)).await?;
    }
    Ok(())
}

/// Stores a thread in today's layout, and returns whether 0.1.0 had stored it. Its old sessions stay until
/// it is next read, so that a crash at any step loses nothing.
pub(crate) async fn convert(
    caller: &Caller,
    app: &str,
    thread_id: &str,
    user_key: &str,
) -> Result<bool> {
    let listed = old_sessions(caller, app, thread_id).await?;
    let mut sessions = Vec::new();
    for session in listed.into_iter().filter(|session| !is_incoming(session)) {
        sessions.extend(caller.call(op::Get::new(session.key)).await?);
    }
    // Another process may have converted the thread meanwhile, and deleted some of what was to be read.
    let with_same_id = caller.call(op::Find::new(&fit_id(thread_id))).await?;
    let is_converted =
        |key: &SessionKey| key.app() == app && sessions.iter().all(|old| old.key != *key);
    if with_same_id.iter().any(is_converted) {
        return Ok(true);
    }
    if sessions.is_empty() {
        return Ok(false);
    }
    let mut session = whole_thread(thread_id, user_key, &sessions)?.into_session(app);
    session.state.set(flags::HAS_OLD_SESSIONS, true);
    match store(caller, thread_id, session).await {
        Ok(()) | Err(Error::AlreadyExists(_) | Error::NotFound(_)) => Ok(true),
        Err(error) => Err(error),
    }
}

/// A server may refuse a large put. So the thread goes there in parts, and then takes its place at once.
async fn store(caller: &Caller, thread_id: &str, session: Session) -> Result<()> {
    if !caller.is_remote() {
        let mut put = op::Put::new(session);
        put.only_if_missing = true;
        return caller.call(put).await.map(drop);
    }
    let Session { key, state, events, .. } = session;
    let incoming_id = format!("{INCOMING_PREFIX}{}", uuid::Uuid::new_v4());
    let incoming = SessionKey::new(key.app(), &fit_id(thread_id), &incoming_id);
    let mut create = op::Create::new(incoming.clone());
    create.state = state;
    caller.call(create).await?;
    caller.append_in_parts(op::Append::new(incoming.clone(), events)).await?;
    let mut fork = op::Fork::new(incoming.clone(), key.id());
    fork.new_user = Some(key.user().into());
    fork.unique_id = true;
    let forked = caller.call(fork).await;
    caller.call(op::Delete::new(incoming)).await?;
    forked.map(drop)
}

/// All that 0.1.0 stored under one checkpoint's id.
#[derive(Default)]
struct OldStep<'a> {
    /// With the events of its session, by id.
    checkpoint: Option<(OldCheckpoint, &'a HashMap<&'a str, &'a Event>)>,
    batches: Vec<OldBatch>,
}

fn whole_thread(thread_id: &str, user_key: &str, sessions: &[Session]) -> Result<WholeThread> {
    let mut thread = WholeThread::new(thread_id, user_key);
    let removed =
        sessions.iter().filter_map(|session| flags::text(&session.state, GREATEST_REMOVED));
    removed.max().into_iter().for_each(|id| thread.state.set(flags::GREATEST_REMOVED, id));

    let events_by_id: Vec<HashMap<&str, &Event>> = sessions
        .iter()
        .map(|session| session.events.iter().map(|event| (event.id(), event)).collect())
        .collect();
    let mut steps = BTreeMap::<(String, String), OldStep<'_>>::new();
    for (session, events) in sessions.iter().zip(&events_by_id) {
        let namespace = namespace_of(session, sessions);
        for event in &session.events {
            if session.key.id().starts_with(WRITES_PREFIX) {
                let batch: OldBatch = decode(event)?;
                steps
                    .entry((batch.checkpoint_id.clone(), namespace.clone()))
                    .or_default()
                    .batches
                    .push(batch);
            } else if !event.id().starts_with(['v', 'p']) {
                // A checkpoint that was put again has several events, and the last one counts.
                let checkpoint: OldCheckpoint = decode(event)?;
                let step = steps.entry((checkpoint.id.clone(), namespace.clone())).or_default();
                step.checkpoint = Some((checkpoint, events));
            }
        }
    }
    for ((_, namespace), OldStep { checkpoint, batches }) in steps {
        if let Some((OldCheckpoint { id, parent_id, checkpoint, metadata, value_ids }, events)) =
            checkpoint
        {
            let values = value_ids.iter().filter_map(|id| events.get(id.as_str()));
            let values = values.map(|event| join_value(event, events)).collect::<Result<_>>()?;
            let (namespace, channels) = (namespace.clone(), Vec::new());
            let stored = StoredCheckpoint {
                namespace,
                id,
                parent_id,
                checkpoint,
                metadata,
                channels,
                holds_values: false,
            };
            thread.add_checkpoint(stored, values);
        }
        for OldBatch { checkpoint_id, writes, replaces_special } in batches {
            let replaces_special = replaces_special.unwrap_or(true);
            thread.add_writes(WriteBatch {
                namespace: namespace.clone(),
                checkpoint_id,
                writes,
                replaces_special,
                time: None,
            });
        }
    }
    Ok(thread)
}

fn namespace_of(session: &Session, sessions: &[Session]) -> String {
    let id = session.key.id();
    let is_own = |name: &String| {
        [CHECKPOINTS_PREFIX, WRITES_PREFIX]
            .iter()
            .any(|prefix| fit_id(&format!("{prefix}{name}")) == id)
    };
    let mut full_names = sessions.iter().filter_map(|other| flags::text(&other.state, NAMESPACE));
    full_names.find(is_own).unwrap_or_else(|| id[CHECKPOINTS_PREFIX.len()..].into())
}

fn join_value(event: &Event, events: &HashMap<&str, &Event>) -> Result<(String, Serialized)> {
    let OldValue { channel, format, head, piece_ids, tail } = decode(event)?;
    let mut bytes = head.to_vec();
    for id in piece_ids {
        let piece =
            events.get(id.as_str()).ok_or_else(|| unreadable(event, "a piece is missing"))?;
        bytes.extend_from_slice(piece.payload());
    }
    bytes.extend_from_slice(&tail);
    Ok((channel, Serialized { format, bytes: bytes.into() }))
}

fn decode<T: DeserializeOwned>(event: &Event) -> Result<T> {
    rmp_serde::from_slice(event.payload()).map_err(|error| unreadable(event, error))
}
