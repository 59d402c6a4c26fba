//! What the server and the client agree on, beside the operations' own JSON.

use hyper::StatusCode;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use sessiondb::Error;

/// Any text that every attempt at one write shares.
pub(crate) const REQUEST_ID_HEADER: &str = "idempotency-key";
/// On a retry, the milliseconds since the first attempt was sent.
pub(crate) const RETRY_AGE_HEADER: &str = "sessiondb-retry-age-ms";
/// The format of the stores that this release writes.
pub(crate) const STORE_FORMAT: u32 = 2;
/// Takes the place of an operation's name in the path of a request that carries several writes.
pub(crate) const BATCH: &str = "batch";
/// No client may close the server's store, so this operation has no path.
pub(crate) const CLOSE: &str = "close";
/// The most calls that the server takes in one batch.
pub(crate) const MOST_BATCH_CALLS: usize = 1024;

/// The top 32 bits of the request ids that this client and the Go client generate. They tell a
/// server that every attempt has the same bytes, so that it need not compare the attempts as JSON.
const SAME_BYTES_PREFIX: u128 = 0x5e55_10db << 96;
const PREFIX_MASK: u128 = (u32::MAX as u128) << 96;

/// Replaces the top bits of `number` with [`SAME_BYTES_PREFIX`].
pub(crate) fn with_same_bytes_prefix(number: u128) -> u128 {
    SAME_BYTES_PREFIX | (number & !PREFIX_MASK)
}

pub(crate) fn has_same_bytes_prefix(request_id: u128) -> bool {
    request_id & PREFIX_MASK == SAME_BYTES_PREFIX
}

/// One call of a batch.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct BatchCall<'a> {
    /// The operation's name.
    pub op: String,
    /// As the header `Idempotency-Key`.
    pub idempotency_key: Option<String>,
    /// As the header `Sessiondb-Retry-Age-Ms`.
    pub retry_age_ms: Option<u64>,
    /// The operation's request.
    #[serde(borrow)]
    #[schemars(with = "serde_json::Map<String, serde_json::Value>")]
    pub body: &'a RawValue,
}

/// What became of one call of a batch. A request that fails has the `Error` form as its whole body.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Outcome<'a> {
    Result(
        #[serde(borrow)]
        #[schemars(with = "serde_json::Value")]
        &'a RawValue,
    ),
    Error(ErrorBody),
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct ErrorBody {
    /// Says what to do about it, as `not_found` or `conflict` do.
    #[schemars(extend("enum" = Error::KINDS))]
    kind: String,
    message: String,
    /// The error's fields, under its kind.
    #[schemars(with = "serde_json::Value")]
    pub detail: Error,
}

/// An error as the JSON of an [`Outcome`].
pub(crate) fn error_json(error: &Error) -> String {
    let encode = |detail| {
        let body = ErrorBody { kind: error.kind().into(), message: error.to_string(), detail };
        serde_json::to_string(&Outcome::Error(body))
    };
    // Only an error with a path that is not UTF-8 fails to serialize.
    encode(error.clone())
        .or_else(|_| encode(Error::OutcomeUnknown(error.to_string())))
        .unwrap_or_default()
}

/// Ends a reply that has failed after it began. The body is then not valid JSON, so no client can take
/// it for a short reply. The error is on a line of its own, and replies have no other line break.
pub(crate) fn late_error(error: &Error) -> String {
    format!("\n{}", error_json(error))
}

/// The status that an error is usually sent with.
pub(crate) fn status(error: &Error) -> StatusCode {
    match error {
        Error::InvalidInput(_) => StatusCode::BAD_REQUEST,
        Error::Denied(_) => StatusCode::FORBIDDEN,
        Error::StaleCursor(_) => StatusCode::GONE,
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
