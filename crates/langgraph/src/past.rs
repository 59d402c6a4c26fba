//! Reads, rewinds or forks a thread at a point of its past.
//!
//! A graph stores its records from several background tasks. So a node's writes often come before the checkpoint
//! that the node started from, and a cut at a position would keep steps that came later. A thread is cut by the
//! times of its records instead. Any other session is cut as the store does it.

use foldhash::{HashMap, HashSet};
use sessiondb::{Event, Point, Result, Scope, Session, SessionKey, Timestamp, op};

use crate::{caller::Caller, flags, pieces::Pieces, records::Record};

/// The session as it was at a point, with all of its events until then.
pub async fn get_at(caller: &Caller, key: &SessionKey, point: &Point) -> Result<Option<Session>> {
    let cut = Cut::of(caller, key, point).await?;
    let mut get = op::Get::new(key.clone());
    get.at = Some(cut.end.clone());
    let mut session = caller.call(get).await?;
    if let Some(session) = &mut session {
        session.events.retain(|event| !cut.ahead.contains(event.id()));
    }
    Ok(session)
}

/// Removes all that happened after a point, in one atomic write.
pub async fn rewind(caller: &Caller, key: &SessionKey, point: &Point) -> Result<Session> {
    let cut = Cut::of(caller, key, point).await?;
    match &cut.thread {
        Some(thread) if !cut.ahead.is_empty() => caller.call(cut.rewrite_of(thread)).await,
        _ => caller.call(op::Rewind::new(key.clone(), cut.end)).await,
    }
}

/// Makes a fork. That of a thread gets an id that no other owner has, since LangGraph finds it by its id alone.
pub async fn fork(caller: &Caller, mut fork: op::Fork) -> Result<Session> {
    if !has_thread(caller, &fork.key).await? {
        return caller.call(fork).await;
    }
    let cut = match &fork.at {
        Some(point) => Some(Cut::of(caller, &fork.key, point).await?),
        None => None,
    };
    fork.at = cut.as_ref().map(|cut| cut.end.clone());
    fork.unique_id = true;
    let source_owner = fork.key.user().to_owned();
    let mut forked = caller.call(fork).await?;
    if let Some(cut) = cut.filter(|cut| !cut.ahead.is_empty())
        && let Some(thread) = caller.call(op::Get::new(forked.key.clone())).await?
    {
        forked = caller.call(cut.rewrite_of(&thread)).await?;
    }
    if forked.key.user() != source_owner {
        let mut patch = op::Patch::new(forked.key.clone());
        let owners = [flags::former_owners(&forked.state), vec![source_owner]].concat();
        patch.set.set(flags::FORMER_OWNERS, sessiondb::Json::new(&owners)?);
        forked = caller.call(patch).await?;
    }
    Ok(forked)
}

/// Whether the store has a thread under this key.
pub async fn has_thread(caller: &Caller, key: &SessionKey) -> Result<bool> {
    let mut get = op::Get::new(key.clone());
    get.limit = op::Limit::Last(0);
    Ok(caller.call(get).await?.as_ref().is_some_and(flags::is_thread))
}

/// What a session keeps: its events up to `end`, except those that were stored `ahead` of their turn.
struct Cut {
    end: Point,
    /// The ids of events.
    ahead: HashSet<String>,
    /// The whole session, if it is a thread.
    thread: Option<Session>,
}

impl Cut {
    async fn of(caller: &Caller, key: &SessionKey, point: &Point) -> Result<Self> {
        let mut cut = Self { end: point.clone(), ahead: HashSet::default(), thread: None };
        if has_thread(caller, key).await? {
            cut.thread = caller.call(op::Get::new(key.clone())).await?;
        }
        let records =
            TimedRecord::all_of(cut.thread.as_ref().map_or(&[], |thread| &thread.events))?;
        let Some(limit) = moment_of(point, &records) else { return Ok(cut) };
        let finished_steps: HashSet<_> = (records.iter().filter(|timed| timed.moment <= limit))
            .filter_map(|timed| timed.record.parent_name())
            .collect();
        // The writes that led to a checkpoint may have been handed over only after it was made.
        let is_kept = |timed: &TimedRecord<'_>| match &timed.record {
            _ if timed.moment <= limit => true,
            Record::Writes(_) => finished_steps.contains(&timed.record.checkpoint_name()),
            Record::Checkpoint(_) => false,
        };
        let Some(last) = records.iter().rposition(is_kept) else {
            return Ok(Self { end: Point::Start, ahead: HashSet::default(), thread: None });
        };
        cut.end = Point::AfterEvent(records[last].event.id().into());
        let ahead = records[..last].iter().filter(|timed| !is_kept(timed));
        cut.ahead = ahead.map(|timed| timed.event.id().into()).collect();
        Ok(cut)
    }

    /// The write that makes this cut in a thread, or in a fork of it.
    fn rewrite_of(&self, thread: &Session) -> op::Rewrite {
        let mut rewrite = op::Rewrite::new(thread.key.clone());
        rewrite.expected = Some(thread.version);
        // The events that set the state may be among those that go.
        rewrite.set = thread.state.scope(Scope::Session);
        for event in &thread.events {
            if self.ahead.contains(event.id()) {
                rewrite.without.push(event.position()..event.position() + 1);
            } else if matches!(&self.end, Point::AfterEvent(id) if id == event.id()) {
                rewrite.without.push(event.position() + 1..u64::MAX);
                break;
            }
        }
        rewrite
    }
}

/// Orders records by when they happened, and then by their positions.
type Moment = (Timestamp, u64);

struct TimedRecord<'a> {
    event: &'a Event,
    record: Record,
    moment: Moment,
}

impl<'a> TimedRecord<'a> {
    fn all_of(events: &'a [Event]) -> Result<Vec<Self>> {
        let (mut pieces, mut all) = (Pieces::default(), Vec::new());
        for event in events {
            if !pieces.add(event)
                && let Some(record) = Record::of_event(event, &pieces)?
            {
                let moment = (record.time(event), event.position());
                all.push(Self { event, record, moment });
            }
        }
        // Imported writes have no time. They count as late as they can be: just before the next checkpoint.
        let next_times: HashMap<_, _> = (all.iter().rev())
            .filter_map(|timed| Some((timed.record.parent_name()?, timed.moment.0)))
            .collect();
        let guess = |timed: &Self| match &timed.record {
            Record::Writes(batch) if batch.time.is_none() => {
                next_times.get(&timed.record.checkpoint_name()).copied()
            }
            _ => None,
        };
        let guesses: Vec<_> = all.iter().map(guess).collect();
        for (timed, guess) in all.iter_mut().zip(guesses) {
            timed.moment.0 = guess.unwrap_or(timed.moment.0);
        }
        Ok(all)
    }
}

/// The last moment that a point includes. `None` if the point is not a time or a record of a thread.
fn moment_of(point: &Point, records: &[TimedRecord<'_>]) -> Option<Moment> {
    let found = match point {
        Point::Time(time) => return records.first().map(|_| (*time, u64::MAX)),
        Point::AfterPosition(position) => {
            records.iter().find(|timed| timed.event.position() == *position)
        }
        Point::AfterEvent(id) => records.iter().find(|timed| timed.event.id() == id),
        _ => None,
    };
    found.map(|timed| timed.moment)
}
