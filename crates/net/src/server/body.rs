//! Reads the bodies of requests, within the limits on their size and on the server's memory.

use std::time::Duration;

use axum::body::Body;
use http_body_util::BodyExt;
use hyper::{StatusCode, body::Body as _};
use sessiondb::{Error, Result};
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::timeout,
};

use super::{limits::Limits, response::HttpError};

/// The body of a refused request is still read and thrown away, up to this size and for this long.
const MOST_DISCARDED_BYTES: u64 = 1 << 30;
const DISCARD_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct BodyReader {
    limits: Limits,
    /// Has a permit for each byte of [`Limits::pending_bytes`] that no request is using.
    free_bytes: Semaphore,
}

pub(super) struct RequestBody<'a> {
    pub bytes: Vec<u8>,
    /// Counts the body against the server's memory. Keep it until the request has been served.
    pub reservation: SemaphorePermit<'a>,
}

impl BodyReader {
    pub fn new(limits: Limits) -> Self {
        Self { limits, free_bytes: Semaphore::new(limits.pending_bytes.max(limits.body_bytes)) }
    }

    pub async fn read(&self, mut body: Body) -> Result<RequestBody<'_>, HttpError> {
        let declared_bytes = body.size_hint().lower();
        if declared_bytes > self.limits.body_bytes as u64 {
            discard(body).await;
            return Err(self.too_large());
        }
        let mut bytes = Vec::new();
        let mut reservation = self.reserve(0)?;
        while !body.is_end_stream()
            && let Some(part) =
                timeout(self.limits.stall, body.frame()).await.map_err(|_| stalled())?
        {
            let data = part.map_err(broken)?.into_data().unwrap_or_default();
            if bytes.len() + data.len() > self.limits.body_bytes {
                return Err(self.too_large());
            }
            reservation.merge(self.reserve(data.len())?);
            bytes.extend_from_slice(&data);
        }
        Ok(RequestBody { bytes, reservation })
    }

    /// Applies the same limits to a message that has arrived on a link.
    pub fn admit(&self, size_bytes: usize) -> Result<SemaphorePermit<'_>, HttpError> {
        if size_bytes > self.limits.body_bytes {
            return Err(self.too_large());
        }
        Ok(self.reserve(size_bytes)?)
    }

    fn reserve(&self, size_bytes: usize) -> Result<SemaphorePermit<'_>> {
        self.free_bytes
            .try_acquire_many(size_bytes as u32)
            .map_err(|_| Error::Unavailable("the server is overloaded".into()))
    }

    fn too_large(&self) -> HttpError {
        let limit = self.limits.body_bytes;
        let message = format!("the request is larger than the limit of {limit} bytes");
        HttpError { status: StatusCode::PAYLOAD_TOO_LARGE, error: Error::InvalidInput(message) }
    }
}

/// Reads the body of a refused request. If the server closed the connection while the client is still
/// sending, the client would see a broken connection, and not the reason for the refusal.
pub(super) async fn discard(mut body: Body) {
    if body.size_hint().lower() <= MOST_DISCARDED_BYTES {
        let read_to_end = async { while let Some(Ok(_)) = body.frame().await {} };
        let _ = timeout(DISCARD_TIMEOUT, read_to_end).await;
    }
}

fn stalled() -> HttpError {
    let error = Error::Unavailable("the request's body stalled".into());
    HttpError { status: StatusCode::REQUEST_TIMEOUT, error }
}

/// The error is not `InvalidInput`, which would tell a client that no attempt at its write can have
/// been stored.
fn broken(cause: axum::Error) -> HttpError {
    let error = Error::Unavailable(format!("the request's body is broken: {cause}"));
    HttpError { status: StatusCode::BAD_REQUEST, error }
}
