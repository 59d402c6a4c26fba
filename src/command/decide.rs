//! Decides a command: into records, or into a refusal.

use hashbrown::HashMap;

use super::{Action, Checked, Command, Delta};
use crate::{
    Error, Event, Result, Session, Timestamp, Ttl, Version,
    history::Moment,
    model::Change,
    op::Reply,
    projection::{Globals, Head, Record, Step},
};

/// A put is spread over records of about this size.
const PUT_RECORD_BYTES: usize = 4 << 20;
/// The most state that one rewind or fork can put back, since its record has to carry it.
const RESTORED_STATE_BYTES: usize = 512 << 20;

/// The store as a command finds it, with every earlier command applied.
pub(crate) struct Context {
    pub head: Option<Head>,
    /// The session that a fork branches from.
    pub source: Option<Head>,
    pub globals: Globals,
}

/// What was read from the history for a command.
pub(crate) enum Found {
    Nothing,
    /// The stored events that have the ids of an append's events.
    Events(HashMap<String, Event>),
    /// The point to rewind to or fork at.
    Moment(Moment),
    /// The last event, and the point before it.
    Last(Event, Moment),
    /// A user who has sessions or state, with the number of sessions.
    User(u64),
}

impl Found {
    fn count(&self) -> u64 {
        if let Self::User(count) = self { *count } else { 0 }
    }
}

pub(crate) struct Decision<'a> {
    pub records: Vec<Record<'a>>,
    pub after: After,
    /// Whether the command took the next incarnation.
    pub is_birth: bool,
    pub answer: Answer,
}

/// What later commands must assume until the records have been applied.
pub(crate) enum After {
    Unchanged,
    Known(Option<Head>),
    /// The next command on this session has to wait.
    SessionUnknown,
    /// Every next command has to wait.
    AllUnknown,
}

pub(crate) enum Answer {
    Ready(Reply),
    /// The session as it is once the records have been applied.
    Summary(fn(Session) -> Reply),
}

impl Command {
    pub fn decide<'a>(&'a self, context: &Context, found: &'a Found) -> Result<Decision<'a>> {
        let mut decision = self.decide_action(context, found)?;
        // A flush is how a replica records its place when the writes before it stored nothing.
        if matches!(self.action, Action::Flush) && self.stamp.order.is_some() {
            decision.records.push(self.record(Vec::new()));
        }
        if let Some(record) = decision.records.last_mut() {
            let basis = if decision.is_birth { context.source } else { context.head };
            record.basis = basis.map(|head| (head.version.incarnation, head.position));
            record.steps.extend(self.stamp.request_id.map(|request_id| receipt(request_id, found)));
            record.steps.extend(self.stamp.order.map(|order| Step::Ordered { order }));
        }
        Ok(decision)
    }

    fn decide_action<'a>(&'a self, context: &Context, found: &'a Found) -> Result<Decision<'a>> {
        use {After::*, Answer::*};
        let incarnation = context.globals.last_incarnation + 1;
        let head = context.head.map(|head| Head { touched: self.now, ..head });
        self.check_version(head, found)?;
        let existing = || head.ok_or_else(|| Error::no_session(&self.key));
        Ok(match (&self.action, found) {
            (
                Action::Create { .. }
                | Action::Fork { .. }
                | Action::Put { only_if_missing: true, .. },
                _,
            ) if head.is_some() => {
                return Err(Error::AlreadyExists(self.key.clone()));
            }
            (Action::Create { shared, ttl }, _) => {
                let mut head = Head::new(incarnation, 0, self.now, *ttl);
                let start = Step::Start { incarnation, ttl: *ttl };
                let steps = [Some(start), push(&self.entries, &mut head), share(shared)];
                self.decision(steps, Known(Some(head)), Summary(Reply::Create)).birth()
            }
            (Action::Append { create_if_missing }, _) => {
                let head = if *create_if_missing { head } else { Some(existing()?) };
                self.append(head, incarnation, found)?
            }
            (Action::Put { updated, .. }, _) => self.put_records(head, incarnation, *updated),
            (Action::Delete, _) => self.delete(head.is_some(), Reply::Delete),
            (Action::Expire, _) => {
                let deadline = context.head.and_then(|head| head.deadline(&context.globals));
                self.delete(deadline.is_some_and(|deadline| deadline <= self.now), Reply::Expire)
            }
            (Action::Patch { shared }, _) => {
                let mut head = existing()?;
                let touch = Step::Push { items: Vec::new() };
                let steps = [push(&self.entries, &mut head).or(Some(touch)), share(shared)];
                self.decision(steps, Known(Some(head)), Summary(Reply::Patch))
            }
            (Action::PatchShared { shared }, Found::Nothing) if shared.only_removes_user_keys() => {
                self.decision([], Unchanged, Ready(Reply::PatchShared(())))
            }
            (Action::PatchShared { shared }, _) => {
                self.decision([share(shared)], Unchanged, Ready(Reply::PatchShared(())))
            }
            (Action::Rewind { .. }, Found::Moment(moment)) => self.decision(
                [Some(cut(moment, moment.updated)?)],
                SessionUnknown,
                Summary(Reply::Rewind),
            ),
            (Action::Pop, Found::Last(event, moment)) => {
                let answer = Ready(Reply::Pop(Some(event.clone())));
                self.decision([Some(cut(moment, moment.updated)?)], SessionUnknown, answer)
            }
            (Action::Rewind { .. } | Action::Pop, _) => {
                existing()?;
                self.decision([], Unchanged, Ready(Reply::Pop(None)))
            }
            (Action::Fork { source, .. }, _) if context.source.is_none() => {
                return Err(Error::no_session(source));
            }
            (Action::Fork { source, .. }, _) => {
                let fork = Step::Fork { incarnation, source_id: source.id() };
                let cut =
                    if let Found::Moment(at) = found { Some(cut(at, self.now)?) } else { None };
                self.decision([Some(fork), cut], SessionUnknown, Summary(Reply::Fork)).birth()
            }
            (Action::SetTtl { ttl }, _) => {
                let head = Head { ttl: *ttl, ..existing()? };
                self.decision(
                    [Some(Step::SetTtl { ttl: *ttl })],
                    Known(Some(head)),
                    Summary(Reply::SetTtl),
                )
            }
            (Action::SetDefaultTtl { ttl }, _) => {
                // Setting the same default again, as a program does at each start, restarts no clock.
                let is_new = *ttl != context.globals.default_ttl.map(|(ttl, _)| ttl);
                let step = is_new.then_some(Step::SetDefaultTtl { ttl: *ttl });
                self.decision([step], AllUnknown, Ready(Reply::SetDefaultTtl(())))
            }
            (Action::EraseUser, Found::User(count)) => {
                self.decision([Some(Step::EraseUser)], AllUnknown, Ready(Reply::EraseUser(*count)))
            }
            // A record would put the id of a user who has been erased back into the files.
            (Action::EraseUser, _) => self.decision([], Unchanged, Ready(Reply::EraseUser(0))),
            (Action::Touch, _) => {
                let touch = Step::Push { items: Vec::new() };
                self.decision([Some(touch)], Known(Some(existing()?)), Ready(Reply::Flush(())))
            }
            (Action::TouchDefaultTtl, _) => {
                let ttl = context.globals.default_ttl.map(|(ttl, _)| ttl);
                let step = Step::SetDefaultTtl { ttl };
                self.decision([Some(step)], AllUnknown, Ready(Reply::Flush(())))
            }
            (&Action::Purged { removals, began }, _) => self.decision(
                [Some(Step::Purged { removals, began })],
                Unchanged,
                Ready(Reply::Purge(())),
            ),
            (Action::Flush, _) => self.decision([], Unchanged, Ready(Reply::Flush(()))),
        })
    }

    fn check_version(&self, head: Option<Head>, found: &Found) -> Result<()> {
        let Some(expected) = self.expected else { return Ok(()) };
        let actual = head.ok_or_else(|| Error::no_session(&self.key))?.version;
        // A retry carries the version that the original had, and is let through to be recognised.
        let is_retry = matches!(found, Found::Events(events) if events.len() == self.entries.len());
        if actual == expected || (is_retry && actual.incarnation == expected.incarnation) {
            return Ok(());
        }
        Err(Error::Conflict { key: self.key.clone(), expected, found: actual })
    }

    fn append(&self, head: Option<Head>, incarnation: u64, found: &Found) -> Result<Decision<'_>> {
        let start = head.is_none().then_some(Step::Start { incarnation, ttl: Ttl::Default });
        let mut head = head.unwrap_or(Head::new(incarnation, 0, self.now, Ttl::Default));
        let (mut fresh, mut repeated_revision) = (Vec::with_capacity(self.entries.len()), None);
        for new in &self.entries {
            match if let Found::Events(events) = found { events.get(new.id()) } else { None } {
                None => fresh.push(new),
                Some(old) if new.is_same_as(old) => {
                    repeated_revision = repeated_revision.max(Some(old.position()));
                }
                Some(old) => {
                    return Err(Error::EventIdReused {
                        key: self.key.clone(),
                        id: old.id().into(),
                    });
                }
            }
        }
        let answer = |version| Answer::Ready(Reply::Append(version));
        if fresh.is_empty() && start.is_none() {
            let revision = repeated_revision.unwrap_or(head.version.revision);
            return Ok(self.decision(
                [],
                After::Unchanged,
                answer(Version { revision, ..head.version }),
            ));
        }
        let is_birth = start.is_some();
        let steps = [start, push(fresh, &mut head)];
        Ok(Decision {
            is_birth,
            ..self.decision(steps, After::Known(Some(head)), answer(head.version))
        })
    }

    /// Nobody sees the session until the last record, so a crash before it changes nothing.
    fn put_records(&self, old: Option<Head>, incarnation: u64, updated: Timestamp) -> Decision<'_> {
        let (position, ttl) = old.map_or((0, Ttl::Default), |old| (old.position, old.ttl));
        let (mut records, mut steps) =
            (Vec::new(), vec![Step::Stage { incarnation, ttl, position }]);
        for part in parts(&self.entries, PUT_RECORD_BYTES, |new| new.entry.bytes().len()) {
            if matches!(steps.last(), Some(Step::PushStaged { .. })) {
                records.push(self.record(std::mem::take(&mut steps)));
            }
            steps.push(Step::PushStaged { items: part.iter().map(Checked::item).collect() });
        }
        steps.push(Step::Publish { updated });
        records.push(self.record(steps));
        let answer = Answer::Summary(Reply::Put);
        Decision { records, after: After::SessionUnknown, is_birth: true, answer }
    }

    fn delete(&self, goes: bool, reply: fn(bool) -> Reply) -> Decision<'_> {
        let after = if goes { After::Known(None) } else { After::Unchanged };
        self.decision([goes.then_some(Step::Delete)], after, Answer::Ready(reply(goes)))
    }

    fn decision<'a, const N: usize>(
        &'a self,
        steps: [Option<Step<'a>>; N],
        after: After,
        answer: Answer,
    ) -> Decision<'a> {
        let steps: Vec<_> = steps.into_iter().flatten().collect();
        let records = if steps.is_empty() { Vec::new() } else { vec![self.record(steps)] };
        Decision { records, after, is_birth: false, answer }
    }

    pub(super) fn record<'a>(&'a self, steps: Vec<Step<'a>>) -> Record<'a> {
        Record { time: self.now, key: self.key.parts(), basis: None, steps }
    }
}

impl Decision<'_> {
    fn birth(self) -> Self {
        Self { is_birth: true, ..self }
    }
}

/// The step that adds `entries`, with `head` moved past them.
fn push<'a>(entries: impl IntoIterator<Item = &'a Checked>, head: &mut Head) -> Option<Step<'a>> {
    let entries = entries.into_iter().inspect(|new| head.push(new.kind));
    let items: Vec<_> = entries.map(Checked::item).collect();
    (!items.is_empty()).then_some(Step::Push { items })
}

fn receipt(request_id: u128, found: &Found) -> Step<'_> {
    let popped = if let Found::Last(event, _) = found {
        Some((event.entry.bytes(), event.position()))
    } else {
        None
    };
    Step::Receipt { request_id, count: found.count(), popped }
}

fn share(delta: &Delta) -> Option<Step<'_>> {
    let changes: Vec<_> = delta.changes().filter(|change| change.scope().is_shared()).collect();
    (!changes.is_empty()).then_some(Step::Share { changes })
}

fn cut(moment: &Moment, updated: Timestamp) -> Result<Step<'_>> {
    let changes = moment.present_state.changes_to(&moment.state);
    if changes.iter().map(Change::size_bytes).sum::<usize>() > RESTORED_STATE_BYTES {
        return Err(Error::invalid("one rewind or fork can put back at most 512 MiB of state"));
    }
    let Moment { entry_count, last_position, event_count, .. } = *moment;
    Ok(Step::Cut { entry_count, last_position, event_count, updated, changes })
}

/// Splits `items` into runs of at most `limit_bytes`, or of one larger item.
pub(super) fn parts<T>(
    items: &[T],
    limit_bytes: usize,
    size_bytes: impl Fn(&T) -> usize,
) -> impl Iterator<Item = &[T]> {
    let mut run_bytes = items.first().map_or(0, &size_bytes);
    items.chunk_by(move |_, next| {
        let fits = run_bytes + size_bytes(next) <= limit_bytes;
        run_bytes = if fits { run_bytes } else { 0 } + size_bytes(next);
        fits
    })
}
