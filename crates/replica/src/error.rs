//! Turns a failure of NATS into the store's error.

use std::fmt::Display;

use sessiondb::Error;

/// For `map_err`: makes an [`Error::Unavailable`] that reads "cannot `action`: the cause".
pub(crate) fn cannot<E: Display>(action: &'static str) -> impl FnOnce(E) -> Error {
    move |cause| Error::Unavailable(format!("cannot {action}: {cause}"))
}
