//! The ways in which one attempt at a call can end.

use std::fmt::Display;

use hyper::StatusCode;
use sessiondb::{Error, transport::Reply};

use super::Endpoint;
use crate::wire::Outcome;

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
    pub(super) fn lost(server: &Endpoint, reason: impl Display) -> Self {
        Self::Lost(format!("no answer from {server}: {reason}"))
    }

    /// What a response with a failing status means for the attempt.
    pub(super) fn of_response(status: StatusCode, body: &[u8], server: &Endpoint) -> Self {
        if let Ok(Outcome::Error(error)) = serde_json::from_slice(body) {
            return match status {
                StatusCode::PAYLOAD_TOO_LARGE => Self::Blocked(error.detail),
                // A missing session is the outcome of a call, so this is about the path.
                StatusCode::NOT_FOUND => Self::Blocked(Error::Unavailable(format!(
                    "{server} does not take this release's calls. If it runs sessiondb 0.1.0, \
                    upgrade it. Otherwise check the path in its URL"
                ))),
                _ => Self::from(error.detail),
            };
        }
        // The body is not sessiondb's, so a proxy has answered.
        let message = format!("{server} answered {status}");
        match status {
            // It may have passed the request on before it failed.
            _ if status.is_server_error() => Self::lost(server, status),
            StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS => {
                Self::Busy(Error::Unavailable(message))
            }
            _ => Self::Blocked(Error::InvalidInput(message)),
        }
    }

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
