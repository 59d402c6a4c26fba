//! Compares a store's replies with the model's.

use std::{
    mem::discriminant,
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
};

use sessiondb::{
    Event, Result, Session, Store, Timestamp,
    op::{Reply, Request, Stamp},
};

use crate::{Dice, Failure, model::Model, workload};

/// A reply, with what its own equality leaves out: the positions of events, and the order of keys.
#[derive(Debug, Clone)]
pub(crate) struct Seen {
    pub reply: Reply,
    pub positions: Vec<u64>,
}

fn sessions(reply: &Reply) -> &[Session] {
    use Reply::*;
    match reply {
        Create(one) | Put(one) | Patch(one) | Rewind(one) | Fork(one) | SetTtl(one)
        | Get(Some(one)) => std::slice::from_ref(one),
        List(page) => &page.sessions,
        _ => &[],
    }
}

impl From<Reply> for Seen {
    fn from(reply: Reply) -> Self {
        let positions = match &reply {
            Reply::Pop(event) => event.iter().map(Event::position).collect(),
            reply => sessions(reply).iter().flat_map(|s| &s.events).map(Event::position).collect(),
        };
        Self { reply, positions }
    }
}

impl PartialEq for Seen {
    fn eq(&self, other: &Self) -> bool {
        let mut pairs = sessions(&self.reply).iter().zip(sessions(&other.reply));
        (&self.positions, &self.reply) == (&other.positions, &other.reply)
            && pairs.all(|(a, b)| a.state.iter().eq(b.state.iter()))
    }
}

pub(crate) fn ask(store: &Store, request: &Request) -> Result<Seen> {
    store.backend().call_blocking(request.clone(), Stamp::default()).map(Seen::from)
}

/// Errors must be of the same kind.
pub(crate) fn check(
    request: &Request,
    expected: &Result<Seen>,
    found: &Result<Seen>,
) -> Result<(), Failure> {
    match (expected, found) {
        (Ok(expected), Ok(found)) if expected == found => Ok(()),
        (Err(expected), Err(found)) if discriminant(expected) == discriminant(found) => Ok(()),
        _ => Err(format!("{request:?}\n  should give {expected:?}\n  but gave {found:?}")),
    }
}

/// A clock that moves only when told to. Clones share it.
#[derive(Debug, Clone, Default)]
pub struct Clock(Arc<AtomicI64>);

impl Clock {
    /// The present.
    pub fn now(&self) -> Timestamp {
        Timestamp::from_nanos(i128::from(1_800_000_000 + self.0.load(Relaxed)) * 1_000_000_000)
    }

    /// Moves on by whole seconds.
    pub fn advance(&self, seconds: i64) {
        self.0.fetch_add(seconds, Relaxed);
    }
}

/// Random requests to a store of any kind, each checked against the model.
///
/// The store must start empty, run on [`Comparison::clock`], and expire nothing by itself.
#[derive(Debug)]
pub struct Comparison {
    /// The source of its choices.
    pub dice: Dice,
    /// The store's clock.
    pub clock: Clock,
    model: Model,
}

impl Comparison {
    /// A comparison that has not begun.
    pub fn new(dice: Dice) -> Self {
        Self { dice, clock: Clock::default(), model: Model::default() }
    }

    /// Makes one write and one read.
    pub fn step(&mut self, store: &Store) -> Result<(), Failure> {
        self.clock.advance(1);
        let write = workload::write(&mut self.dice, &self.model);
        if let Some(expected) = self.model.write(&write, None, self.clock.now()) {
            check(&write, &expected, &ask(store, &write))?;
        }
        let read = workload::read(&mut self.dice, &self.model);
        check(&read, &self.model.read(&read), &ask(store, &read))
    }

    /// Checks everything that the store holds.
    pub fn survey(&self, store: &Store) -> Result<(), Failure> {
        workload::survey()
            .iter()
            .try_for_each(|read| check(read, &self.model.read(read), &ask(store, read)))
    }
}
