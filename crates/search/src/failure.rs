//! Tells a fault of the index, which building it again mends, from one of the store or the disk.

use sessiondb::Error;
use tantivy::TantivyError;

#[derive(Debug)]
pub(crate) enum Failure {
    /// The index cannot be used, for this reason.
    Index(String),
    Store(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::StaleCursor(_) => Self::Index("it does not fit the store as that is now".into()),
            error => Self::Store(error),
        }
    }
}

impl From<TantivyError> for Failure {
    fn from(error: TantivyError) -> Self {
        Self::Index(error.to_string())
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Index(why) => {
                Self::Unavailable(format!("the search index cannot be built: {why}"))
            }
            Failure::Store(error) => error,
        }
    }
}
