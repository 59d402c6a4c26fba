//! The choice that `--overwrite` makes.

/// What an import does with a session or a shared key that already has other content.
#[derive(Clone, Copy, PartialEq)]
pub enum OnConflict {
    /// Leaves it as it is, and reports it.
    Keep,
    Overwrite,
}
