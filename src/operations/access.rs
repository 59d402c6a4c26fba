//! What a request needs to be allowed to do.

/// Where a request reaches, and what it does there.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Access<'a> {
    /// The app, or `None` for the store as a whole.
    pub app: Option<&'a str>,
    /// What it does.
    pub effect: Effect,
}

/// What a request does to a store.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    /// Nothing.
    Read,
    /// It changes sessions, state or settings, through the log.
    Write,
    /// It changes files, but nothing that a read shows.
    Upkeep,
}
