//! Compares a store's replies with the model's.

use std::{
    mem::discriminant,
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
};

use sessiondb::{
    Result, Store, Timestamp,
    transport::{Request, Stamp},
};

use crate::{Dice, Failure, model::Model, reply::ExactReply, workload};

pub(crate) fn ask(store: &Store, request: &Request) -> Result<ExactReply> {
    store.backend().call_blocking(request.clone(), Stamp::default()).map(ExactReply::from)
}

/// Errors must be of the same kind.
pub(crate) fn is_same(expected: &Result<ExactReply>, found: &Result<ExactReply>) -> bool {
    match (expected, found) {
        (Ok(expected), Ok(found)) => expected == found,
        (Err(expected), Err(found)) => discriminant(expected) == discriminant(found),
        _ => false,
    }
}

pub(crate) fn check(
    request: &Request,
    expected: &Result<ExactReply>,
    found: &Result<ExactReply>,
) -> Result<(), Failure> {
    match is_same(expected, found) {
        true => Ok(()),
        false => Err(format!("{request:?}\n  should give {expected:?}\n  but gave {found:?}")),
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
