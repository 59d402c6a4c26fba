//! What the cache of large values holds.

use crate::{Json, State, primitives::Weigh};

/// A large value as state holds it. Sessions that are read from the catalog share these.
#[derive(Clone)]
pub(crate) enum DecodedValue {
    Json(Json),
    /// With its size, which takes long to add up.
    State(State, usize),
}

impl Weigh for DecodedValue {
    fn weight_bytes(&self) -> usize {
        match self {
            Self::Json(json) => json.as_str().len(),
            Self::State(_, size_bytes) => *size_bytes,
        }
    }
}
