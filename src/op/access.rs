//! What a request needs to be allowed to do.

use super::Request;
use crate::SessionKey;

/// Where a request reaches, and what it does there.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Access<'a> {
    /// The app, or `None` for the store as a whole.
    pub app: Option<&'a str>,
    /// The session, if it is about one.
    pub key: Option<&'a SessionKey>,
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

impl Request {
    /// Where the request reaches, and what it does there.
    pub fn access(&self) -> Access<'_> {
        use Effect::{Read, Upkeep, Write};
        let (key, app, effect) = match self {
            Self::Create(op) => (Some(&op.key), None, Write),
            Self::Append(op) => (Some(&op.key), None, Write),
            Self::Put(op) => (Some(&op.session.key), None, Write),
            Self::Delete(op) => (Some(&op.key), None, Write),
            Self::Patch(op) => (Some(&op.key), None, Write),
            Self::Rewind(op) => (Some(&op.key), None, Write),
            Self::Pop(op) => (Some(&op.key), None, Write),
            Self::Fork(op) => (Some(&op.key), None, Write),
            Self::SetTtl(op) => (Some(&op.key), None, Write),
            Self::Expire(op) => (Some(&op.key), None, Write),
            Self::PatchShared(op) => (None, Some(&op.app), Write),
            Self::EraseUser(op) => (None, Some(&op.app), Write),
            Self::SetDefaultTtl(_) => (None, None, Write),
            Self::Get(op) => (Some(&op.key), None, Read),
            Self::Watch(op) => (Some(&op.key), None, Read),
            Self::List(op) => (None, Some(&op.app), Read),
            Self::SharedState(op) => (None, Some(&op.app), Read),
            Self::Users(op) => (None, Some(&op.app), Read),
            Self::Apps(_)
            | Self::Find(_)
            | Self::Expired(_)
            | Self::Verify(_)
            | Self::Ready(_)
            | Self::GetStats(_)
            | Self::ReadBackup(_) => (None, None, Read),
            Self::Flush(_) | Self::Compact(_) | Self::Purge(_) | Self::Close(_) => {
                (None, None, Upkeep)
            }
        };
        Access { app: key.map(SessionKey::app).or(app.map(String::as_str)), key, effect }
    }
}
