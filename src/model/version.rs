//! Versions, by which a writer notices that somebody else has changed a session.

use std::fmt;

use super::codec::{Decode, Encode};

/// Says how far a session has got. A write can name the version that it expects.
///
/// As text it is `incarnation.revision`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Encode, Decode)]
pub struct Version {
    /// Changes when the session is deleted and created again, or replaced by a put.
    pub incarnation: u64,
    /// Rises with each change to the events. It is never reused, and does not count them.
    pub revision: u64,
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.incarnation, self.revision)
    }
}
