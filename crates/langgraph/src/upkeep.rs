//! Lists, copies and deletes threads, and removes checkpoints from them. Each change is one atomic write.

use std::{collections::BTreeSet, ops::Range};

use foldhash::HashSet;
use sessiondb::{Error, Event, Result, Scope, Version, op};

use crate::{
    caller::Caller,
    flags, format1,
    pieces::{PieceId, Pieces},
    reads::Found,
    records::Record,
    thread::{App, Thread},
};

/// The ids of all of an app's threads, in order.
pub async fn thread_ids(caller: &Caller, app: &App) -> Result<Vec<String>> {
    let sessions = caller.call(op::List::new(&app.name)).await?.sessions;
    let ids =
        sessions.iter().filter(|session| !format1::is_incoming(session)).filter_map(|session| {
            if flags::is_thread(session) {
                Some(flags::thread_id(session))
            } else {
                format1::old_thread_id(session)
            }
        });
    Ok(BTreeSet::from_iter(ids).into_iter().collect())
}

/// Deletes a thread, if it exists.
pub async fn delete(thread: &Thread) -> Result<()> {
    // This comes first so that an old thread is not converted, which a full disk would refuse.
    format1::delete_old_sessions(&thread.caller, &thread.app.name, &thread.id).await?;
    // If nothing was deleted, the thread may just have been given an owner.
    while let Some(session) = thread.read_place().await?
        && !thread.caller.call(op::Delete::new(session.key)).await?
    {}
    thread.cache().forget(&thread.session_id);
    Ok(())
}

/// Copies a thread, if it exists, into one that does not. The copy has the same owner, and shares its events.
pub async fn copy(source: &Thread, target_id: &str) -> Result<()> {
    let target = Thread::new(source.caller.clone(), source.app.clone(), target_id);
    if let Some(existing) = target.read_place().await? {
        return Err(Error::AlreadyExists(existing.key));
    }
    while let Some(session) = source.read_place().await? {
        let mut fork = op::Fork::new(session.key, &target.session_id);
        fork.unique_id = true;
        match source.caller.call(fork).await {
            Ok(_) if target.id == target.session_id => break,
            Ok(forked) => {
                let mut patch = op::Patch::new(forked.key);
                patch.set = flags::of_new_thread(&target.id);
                return source.caller.call(patch).await.map(drop);
            }
            Err(Error::NotFound(_)) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// Removes some of the checkpoints that one [`list`](crate::list) found, with their writes and the pieces that
/// only they had.
///
/// Returns false, and removes nothing, if the thread has changed since so that they must be chosen again.
pub async fn remove(thread: &Thread, found: &[Found]) -> Result<bool> {
    let Some(last) = found.iter().max_by_key(|found| &found.stored.id) else { return Ok(true) };
    let (greatest, seen) = (&last.stored.id, last.place.version);
    let mut removal = Removal {
        names: found.iter().map(|found| (&*found.stored.namespace, &*found.stored.id)).collect(),
        seen,
        pieces: Pieces::default(),
        kept_pieces: HashSet::default(),
        candidates: Vec::new(),
    };
    let (mut read_up_to, mut event_count) = (0, 0);
    // Each further turn reads only what is new, so that it catches up with a graph that keeps writing.
    while let Some(session) = thread.read(|get| get.after = Some(read_up_to)).await? {
        read_up_to = session.version.revision;
        event_count += session.events.len() as u64;
        let has_only_grown =
            session.version.incarnation == seen.incarnation && session.event_count() == event_count;
        if !has_only_grown || !removal.add(&session.events)? {
            return Ok(false);
        }
        let mut rewrite = op::Rewrite::new(session.key);
        rewrite.expected = Some(session.version);
        rewrite.without = removal.positions();
        // The events that set the state may be among those that go.
        rewrite.set = session.state.scope(Scope::Session);
        let earlier = flags::text(&session.state, flags::GREATEST_REMOVED).unwrap_or_default();
        rewrite.set.set(flags::GREATEST_REMOVED, greatest.max(&earlier).as_str());
        match thread.caller.call(rewrite).await {
            Ok(_) => break,
            Err(Error::Conflict { .. } | Error::NotFound(_)) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(true)
}

/// Works out which events a removal leaves out.
struct Removal<'a> {
    names: HashSet<(&'a str, &'a str)>,
    seen: Version,
    pieces: Pieces,
    kept_pieces: HashSet<PieceId>,
    /// The position of each record that goes, and of each piece, which goes unless it is kept.
    candidates: Vec<(u64, Option<PieceId>)>,
}

impl Removal<'_> {
    /// Adds the next events. Returns false if a new checkpoint is, or follows, one that was to be removed.
    fn add(&mut self, events: &[Event]) -> Result<bool> {
        for event in events {
            if self.pieces.add(event) {
                self.candidates.push((event.position(), PieceId::of_event(event)));
            }
            let Some(record) = Record::of_event(event, &self.pieces)? else { continue };
            let (namespace, id) = record.checkpoint_name();
            let is_removed = |id: &str| self.names.contains(&(namespace, id));
            let mut values = Vec::from_iter(Record::pieces_of_event(event)?);
            if let Record::Checkpoint(checkpoint) = &record {
                let is_new = event.position() > self.seen.revision;
                if is_new
                    && (is_removed(id) || checkpoint.parent_id.as_deref().is_some_and(is_removed))
                {
                    return Ok(false);
                }
                values.extend(checkpoint.channels.iter().map(|channel| channel.value.clone()));
            }
            if is_removed(id) {
                self.candidates.push((event.position(), None));
            } else {
                self.kept_pieces
                    .extend(values.iter().flat_map(|value| self.pieces.levels(value)).flatten());
            }
        }
        Ok(true)
    }

    fn positions(&self) -> Vec<Range<u64>> {
        let mut ranges = Vec::<Range<u64>>::new();
        for &(position, piece) in &self.candidates {
            match ranges.last_mut() {
                _ if piece.is_some_and(|id| self.kept_pieces.contains(&id)) => {}
                Some(last) if last.end == position => last.end += 1,
                _ => ranges.push(position..position + 1),
            }
        }
        ranges
    }
}
