//! What the server and the client agree on, beside the operations' own JSON.

use std::sync::Arc;

use hyper::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use sessiondb::Error;
use tokio_rustls::rustls::crypto::{CryptoProvider, ring};

/// Any text that every attempt at one write shares.
pub(crate) const REQUEST_ID_HEADER: &str = "idempotency-key";
/// On a retry, the milliseconds since the first attempt was sent.
pub(crate) const RETRY_AGE_HEADER: &str = "sessiondb-retry-age-ms";
pub(crate) const BATCH: &str = "batch";
pub(crate) const BATCH_CALLS: usize = 1024;

/// One call of a batch.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct BatchCall<'a> {
    pub op: String,
    pub idempotency_key: Option<String>,
    pub retry_age_ms: Option<u64>,
    #[serde(borrow)]
    pub body: &'a RawValue,
}

/// The body of a failure, or one answer of a batch.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Answer<'a> {
    Result(#[serde(borrow)] &'a RawValue),
    Error(Problem),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Problem {
    kind: String,
    message: String,
    /// The error's fields, under its kind.
    pub detail: Error,
}

pub(crate) fn write_error(error: &Error, out: &mut Vec<u8>) {
    let problem =
        |detail| Problem { kind: error.kind().into(), message: error.to_string(), detail };
    // Only a path that is not UTF-8 fails to serialize.
    let json = serde_json::to_vec(&problem(error.clone()))
        .or_else(|_| serde_json::to_vec(&problem(Error::OutcomeUnknown(error.to_string()))));
    out.extend([&br#"{"error":"#[..], &json.unwrap_or_default(), b"}"].concat());
}

pub(crate) fn status(error: &Error) -> StatusCode {
    match error {
        Error::InvalidInput(_) => StatusCode::BAD_REQUEST,
        Error::Denied(_) => StatusCode::FORBIDDEN,
        Error::NotFound(_) => StatusCode::NOT_FOUND,
        Error::AlreadyExists(_) | Error::Conflict { .. } | Error::EventIdReused { .. } => {
            StatusCode::CONFLICT
        }
        Error::Unavailable(_) | Error::Closed | Error::Locked { .. } => {
            StatusCode::SERVICE_UNAVAILABLE
        }
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    }
}

/// ring has no post-quantum key exchange, but the provider that does takes minutes to build, and
/// `pip install` builds from source.
#[allow(deprecated)]
pub(crate) fn crypto() -> Arc<CryptoProvider> {
    ring::default_provider().into()
}
