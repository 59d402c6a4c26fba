//! Turns the store's errors into adk-rust's.
//!
//! Callers tell the errors of adk-rust's own services apart by their words, so these have the same.

use adk_core::{AdkError, ErrorCategory, ErrorComponent};
use sessiondb::Error;

pub fn not_found(message: String) -> AdkError {
    AdkError::not_found(ErrorComponent::Session, "session.not_found", message)
}

pub fn to_adk_error(error: Error) -> AdkError {
    let category = match error {
        Error::NotFound(_) => return not_found(format!("session not found: {error}")),
        Error::InvalidInput(_) | Error::AlreadyExists(_) | Error::EventIdReused { .. } => {
            ErrorCategory::InvalidInput
        }
        Error::Unavailable(_) | Error::Locked { .. } => ErrorCategory::Unavailable,
        _ => ErrorCategory::Internal,
    };
    AdkError::new(ErrorComponent::Session, category, error.kind(), error.to_string())
}

pub fn ambiguous_id(id: &str, session_count: usize) -> AdkError {
    let message = format!(
        "ambiguous session_id {id:?}: {session_count} sessions have it; name the app and the user too"
    );
    AdkError::new(
        ErrorComponent::Session,
        ErrorCategory::InvalidInput,
        "session.ambiguous_id",
        message,
    )
}
