//! A type for each kind of number, so that one cannot be passed for another.
//!
//! Each is stored exactly as the integer inside it. The public API uses the plain integers.

use std::fmt;

use super::codec::{Decode, Encode};

/// Names one life of a session. A store counts them up from 1, and never gives one out twice.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
pub(crate) struct Incarnation(pub u64);

impl Incarnation {
    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

/// Numbers the changes to one session, from 1. A position is never given out twice.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub(crate) struct Position(pub u64);

impl Position {
    /// Before the first change.
    pub const START: Self = Self(0);

    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A write's place in the one order of all writes, which is the same on every replica. It rises, with
/// gaps, from 1.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub(crate) struct Sequence(pub u64);

/// The random number that every attempt at one write shares.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Encode, Decode)]
pub(crate) struct RequestId(pub u128);

/// A write's number in the order that all replicas follow.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Encode, Decode)]
pub(crate) struct ReplicaOrder(pub u64);

/// The hash of an event's or a session's id.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
pub(crate) struct IdHash(u64);

impl IdHash {
    pub fn of(id: &str) -> Self {
        Self(xxhash_rust::xxh3::xxh3_64(id.as_bytes()))
    }

    pub fn low_bits(self) -> u32 {
        self.0 as u32
    }
}

/// A short hash of an invocation's id.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Encode, Decode)]
pub(crate) struct InvocationHash(u16);

impl InvocationHash {
    pub fn of(invocation_id: &str) -> Self {
        Self(IdHash::of(invocation_id).0 as u16)
    }
}

/// Stands for a set of state keys: each key sets one of 32 bits, chosen by its hash.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Encode, Decode)]
pub(crate) struct KeyBits(u32);

impl KeyBits {
    pub fn of<'a>(keys: impl Iterator<Item = &'a str>) -> Self {
        Self(keys.fold(0, |bits, key| bits | 1 << (IdHash::of(key).0 % 32)))
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// False if the two sets are sure to have no key in common.
    pub fn may_overlap(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}
