//! The connections to one server, and one HTTP request over them.

use std::{fmt::Display, io, sync::Mutex, time::Duration};

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::{StatusCode, body::Incoming};
use sessiondb::{Error, transport::Stamp};
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::timeout,
};

use super::{
    Failure,
    endpoint::{Connection, Endpoint},
};
use crate::wire::Outcome;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// How long a call waits for a free connection, for its response to begin, and for each part of it.
const CALL_TIMEOUT: Duration = Duration::from_secs(15);
/// A request gets one more second for each this many bytes of its body.
const SLOWEST_BYTES_PER_SECOND: usize = 256 << 10;
/// The most connections that [`ConnectionPool::reserve`] gives out at once.
const MOST_RESERVED: usize = 64;

/// How long to wait for a response to begin.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum TimeLimit {
    /// [`CALL_TIMEOUT`], and the time that sending the body may take.
    Usual,
    Unlimited,
}

pub(crate) struct ConnectionPool {
    endpoint: Endpoint,
    idle: Mutex<Vec<Connection>>,
    reservations: Semaphore,
}

impl ConnectionPool {
    pub fn new(endpoint: Endpoint) -> Self {
        Self { endpoint, idle: Mutex::default(), reservations: Semaphore::new(MOST_RESERVED) }
    }

    /// Waits until fewer than [`MOST_RESERVED`] calls use a connection, and counts one more.
    pub(super) async fn reserve(&self) -> Result<SemaphorePermit<'_>, Failure> {
        match timeout(CALL_TIMEOUT, self.reservations.acquire()).await {
            Ok(permit) => Ok(permit.expect("the semaphore is never closed")),
            Err(_) => {
                let message = format!("too many calls wait for {}", self.endpoint);
                Err(Failure::Busy(Error::Unavailable(message)))
            }
        }
    }

    /// Posts `body` to an operation. Returns the body of a successful response.
    pub(super) async fn post(
        &self,
        operation: &str,
        body: Bytes,
        stamp: Stamp,
        time_limit: TimeLimit,
    ) -> Result<Bytes, Failure> {
        let mut connection = self.take_connection().await.map_err(|error| {
            let message = format!("cannot reach {}: {error}", self.endpoint);
            Failure::Unreachable(Error::Unavailable(message))
        })?;
        let sending_time = Duration::from_secs((body.len() / SLOWEST_BYTES_PER_SECOND) as u64);
        let longest_wait = match time_limit {
            TimeLimit::Usual => CALL_TIMEOUT + sending_time,
            TimeLimit::Unlimited => Duration::MAX,
        };
        let request = self.endpoint.request(operation, body, stamp);
        let response = timeout(longest_wait, connection.send_request(request))
            .await
            .map_err(|elapsed| self.lost(elapsed))?
            .map_err(|error| self.lost(error))?;
        let status = response.status();
        let body = self.read_body(response.into_body()).await?;
        self.idle.lock().expect("no thread panics with the lock").push(connection);
        if status.is_success() { Ok(body) } else { Err(self.failure(status, &body)) }
    }

    /// An idle connection that is still open, or else a new one.
    async fn take_connection(&self) -> io::Result<Connection> {
        while let Some(mut connection) = self.pop_idle() {
            if connection.ready().await.is_ok() {
                return Ok(connection);
            }
        }
        timeout(CONNECT_TIMEOUT, self.endpoint.connect()).await?
    }

    fn pop_idle(&self) -> Option<Connection> {
        self.idle.lock().expect("no thread panics with the lock").pop()
    }

    async fn read_body(&self, mut incoming: Incoming) -> Result<Bytes, Failure> {
        let mut body = Vec::new();
        while let Some(part) =
            timeout(CALL_TIMEOUT, incoming.frame()).await.map_err(|elapsed| self.lost(elapsed))?
        {
            let part = part.map_err(|error| self.lost(error))?;
            body.extend_from_slice(&part.into_data().unwrap_or_default());
        }
        Ok(body.into())
    }

    /// What a response with a failing status means for the attempt.
    fn failure(&self, status: StatusCode, body: &[u8]) -> Failure {
        if let Ok(Outcome::Error(error)) = serde_json::from_slice(body) {
            return match status {
                StatusCode::PAYLOAD_TOO_LARGE => Failure::Blocked(error.detail),
                _ => Failure::from(error.detail),
            };
        }
        // The body is not sessiondb's, so a proxy has answered.
        let message = format!("{} answered {status}", self.endpoint);
        match status {
            // It may have passed the request on before it failed.
            _ if status.is_server_error() => self.lost(status),
            StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS => {
                Failure::Busy(Error::Unavailable(message))
            }
            _ => Failure::Blocked(Error::InvalidInput(message)),
        }
    }

    fn lost(&self, reason: impl Display) -> Failure {
        Failure::Lost(format!("no answer from {}: {reason}", self.endpoint))
    }
}
