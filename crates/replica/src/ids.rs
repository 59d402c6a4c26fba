//! A type for each kind of id and number, so that one cannot be taken for another.

use std::fmt;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// The random id that a cluster gets when it is founded. Two clusters with one name differ in it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct ClusterId(pub String);

impl ClusterId {
    pub fn random() -> Self {
        Self(Uuid::new_v4().simple().to_string())
    }
}

impl fmt::Display for ClusterId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// The random id of a message. By it a node knows its own messages, and JetStream drops duplicates.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct MessageId(u128);

impl MessageId {
    pub fn random() -> Self {
        Self(Uuid::new_v4().as_u128())
    }

    pub fn from_hex(hex: &str) -> Option<Self> {
        u128::from_str_radix(hex, 16).ok().map(Self)
    }

    pub fn to_hex(self) -> String {
        format!("{:032x}", self.0)
    }
}

/// A place in the cluster's stream. JetStream gives each part of a message the next one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Sequence(pub u64);

impl Sequence {
    /// Where a stream starts, unless it is given another start.
    pub const FIRST: Self = Self(1);

    pub const fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

impl fmt::Display for Sequence {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// A command's place among all the commands of the cluster. A store keeps that of its last write.
///
/// The high bits are the sequence at which the command's message starts. The low bits are the
/// command's number in that message, counted from 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Order(pub u64);

impl Order {
    const NUMBER_BITS: u32 = 16;
    /// The highest number that a command can have in its message.
    pub const MAX_NUMBER: usize = (1 << Self::NUMBER_BITS) - 1;

    /// The order of command `number` of the message that starts at `message`.
    pub fn of_command(message: Sequence, number: usize) -> Self {
        debug_assert!((1..=Self::MAX_NUMBER).contains(&number), "a command has number {number}");
        Self(Self::before(message).0 | number as u64)
    }

    /// An order between the commands of this message and those of all earlier ones.
    pub fn before(message: Sequence) -> Self {
        Self(message.0 << Self::NUMBER_BITS)
    }

    /// Where a store with this order goes on reading the stream. That is the message of its last
    /// write, because the store may lack the later commands of that message.
    pub fn resume_at(self) -> Sequence {
        Sequence(self.0 >> Self::NUMBER_BITS).max(Sequence::FIRST)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_store_resumes_at_the_message_of_its_last_write() {
        let order = Order::of_command(Sequence(7), 3);
        assert_eq!(order, Order(0x7_0003), "stores on disk hold this number");
        assert_eq!(order.resume_at(), Sequence(7));
        assert_eq!(Order::before(Sequence(8)).resume_at(), Sequence(8));
        assert_eq!(Order(0).resume_at(), Sequence::FIRST);
    }
}
