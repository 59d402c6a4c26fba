//! The ways in which one attempt at a call can end.

use std::fmt::Display;

use sessiondb::{Error, transport::Reply};

pub(crate) type Attempt = Result<Reply, Failure>;

#[derive(Clone)]
pub(crate) enum Failure {
    /// The server answered with the store's error, such as a conflict.
    Answered(Error),
    /// Something on the way to the store refused the call, and would refuse it again.
    Blocked(Error),
    /// No connection could be made, so nothing was sent.
    Unreachable(Error),
    /// The server was overloaded or closing, and stored nothing.
    Busy(Error),
    /// The request may have arrived, but no answer did. The text gives the reason.
    Lost(String),
}

impl Failure {
    /// The server answered with something that cannot be decoded.
    pub fn undecodable(reason: impl Display) -> Self {
        Self::Answered(Error::OutcomeUnknown(format!("the reply makes no sense: {reason}")))
    }
}

/// Sorts an error that a server or an engine has returned.
impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Unavailable(_) => Self::Busy(error),
            Error::Closed => Self::Busy(Error::Unavailable("the server is closing".into())),
            // Another attempt with the same request id can find out what happened.
            Error::OutcomeUnknown(reason) => Self::Lost(reason),
            _ => Self::Answered(error),
        }
    }
}

/// Whether the attempt shows that its server is working, even if the call itself failed.
pub(crate) fn is_answered(attempt: &Attempt) -> bool {
    matches!(attempt, Ok(_) | Err(Failure::Answered(_)))
}
