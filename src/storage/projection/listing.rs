//! Lists sessions by update time, from the overlay and the catalog together.

use std::ops::Range;

use super::Lookup;
use crate::{
    Cursor, Result, SessionKey, State, Timestamp,
    files::tree::Direction,
    model::Malformed,
    storage::{
        keys,
        stored::{Owner, OwnerRef, SessionView},
    },
};

/// Which sessions to list, and in which direction.
#[derive(Clone, Copy)]
pub(crate) struct ListRange<'a> {
    /// An app for all of its users' sessions, or one user.
    pub owner: OwnerRef<'a>,
    pub newest_first: bool,
    pub after: Option<&'a Cursor>,
}

impl<'a> Lookup<'a> {
    /// The sessions that some keys of the catalog point to, but for those that have changed since.
    pub(super) fn mentions(
        self,
        keys: Range<Vec<u8>>,
        direction: Direction,
    ) -> impl Iterator<Item = Result<(Timestamp, SessionKey)>> + use<'a> {
        self.catalog.mentions(keys, direction).filter(move |mention| {
            !mention.as_ref().is_ok_and(|(_, key)| self.overlay.hides(key.parts()))
        })
    }

    /// The keys of an owner's sessions, by update time, user and id.
    pub fn list(self, range: ListRange<'_>) -> impl Iterator<Item = Result<SessionKey>> + use<'a> {
        let ListRange { owner, newest_first, after } = range;
        let place = after.map(|at| (at.updated, SessionKey::new(owner.app, &at.user, &at.id)));
        let mut keys = keys::list(owner).all();
        if let Some((updated, key)) = &place {
            let at_place = keys::place_in_list(owner, *updated, key.parts()).all();
            keys = if newest_first { keys.start..at_place.start } else { at_place.end..keys.end };
        }
        let (direction, mut recent) = match newest_first {
            true => (Direction::Backwards, self.overlay.list(owner, None, place)),
            false => (Direction::Forwards, self.overlay.list(owner, place, None)),
        };
        let next_recent = move || if newest_first { recent.next_back() } else { recent.next() };
        let mut recent = std::iter::from_fn(next_recent).peekable();
        let mut saved = self.mentions(keys, direction).peekable();
        std::iter::from_fn(move || {
            let is_saved_first = match (saved.peek(), recent.peek()) {
                (Some(Ok((time, key))), Some(recent)) => ((*time, key) < *recent) != newest_first,
                (saved, _) => saved.is_some(),
            };
            match is_saved_first {
                true => Some(saved.next()?.map(|(_, key)| key)),
                false => Some(Ok(recent.next()?.1.clone())),
            }
        })
    }

    /// The sessions that a list of one app has named. It reads their app's state once.
    pub fn views(
        self,
        keys: impl Iterator<Item = Result<SessionKey>>,
    ) -> impl Iterator<Item = Result<SessionView>> {
        let mut previous: Option<(SessionKey, Owner, State)> = None;
        keys.map(move |key| {
            let key = key?;
            let unknown = Malformed("a list of the catalog names a session that it lacks");
            let stored =
                self.session(&key)?.ok_or_else(|| self.catalog.files.corrupt_value(unknown))?;
            let (app, same_user_state) = match previous.take() {
                Some((last, app, state)) => (app, (last.user() == key.user()).then_some(state)),
                None => (self.owner(OwnerRef::app_of(key.parts()))?, None),
            };
            let user_state = same_user_state.map_or_else(|| self.user_state(&app, &key), Ok)?;
            let view = self.view_of(stored, app.state.clone(), user_state.clone());
            previous = Some((key, app, user_state));
            Ok(view)
        })
    }
}
