//! Lists sessions by update time, from the overlay and the catalog together.

use std::ops::Range;

use itertools::{Either, Itertools};

use super::{Lookup, overlay::Place};
use crate::{
    Cursor, Result, SessionKey, State, Timestamp,
    files::tree::Direction,
    model::Malformed,
    storage::{
        keys,
        stored::{Owner, OwnerRef, SessionView, ValueTag, value_tag},
    },
};

/// Which sessions to list, and in which direction.
#[derive(Clone, Copy)]
pub(crate) struct ListRange<'a> {
    /// An app for all of its users' sessions, or one user.
    pub owner: OwnerRef<'a>,
    pub newest_first: bool,
    pub after: Option<&'a Cursor>,
    /// The first and the last update time to list.
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    /// What the sessions' keys have to [match](value_tag::matches).
    pub state: &'a State,
}

impl ListRange<'_> {
    /// Where the previous page ended.
    fn place(&self) -> Option<Place> {
        self.after.map(|at| (at.updated, SessionKey::new(self.owner.app, &at.user, &at.id)))
    }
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

    /// The sessions in a range, by update time, user and id.
    pub fn list(self, range: ListRange<'a>) -> impl Iterator<Item = Result<SessionView>> {
        let has_wanted_state = move |view: &SessionView| {
            let mut wanted = range.state.iter();
            wanted.all(|(key, wanted)| {
                view.value(key).is_some_and(|value| value_tag::matches(value, wanted))
            })
        };
        let views = self.views(self.candidates(range));
        views.filter(move |view| view.as_ref().map_or(true, has_wanted_state))
    }

    /// The keys of the sessions in a range, and of others that have another state than it asks for.
    fn candidates(self, range: ListRange<'a>) -> impl Iterator<Item = Result<SessionKey>> {
        let comes_first = move |a: &Result<Place>, b: &Result<Place>| match (a, b) {
            (Ok(a), Ok(b)) => (a < b) != range.newest_first,
            (a, _) => a.is_err(),
        };
        let with_tag = move |tag| {
            self.saved_places(range, tag)
                .merge_by(self.recent_places(range, tag).map(Ok), comes_first)
        };
        let places = match self.tags_to_find(range) {
            Some([first, second]) => {
                Either::Left(with_tag(Some(first)).merge_by(with_tag(Some(second)), comes_first))
            }
            None => Either::Right(with_tag(None)),
        };
        places.map(|place| Ok(place?.1))
    }

    /// The tags for the first wanted key that the overlay and the catalog both have an index of.
    fn tags_to_find(&self, range: ListRange<'_>) -> Option<[ValueTag; 2]> {
        let is_indexed = |key: &str| {
            [&self.overlay.indexed_keys, &self.catalog.files.coverage.indexed_keys]
                .map(|by_app| by_app.get(range.owner.app))
                .iter()
                .all(|keys| keys.is_some_and(|keys| keys.iter().any(|indexed| indexed == key)))
        };
        let indexed = range.state.iter().filter(|(key, _)| is_indexed(key));
        indexed.filter_map(|(key, wanted)| ValueTag::to_find(key, wanted)).next()
    }

    fn saved_places(
        self,
        range: ListRange<'a>,
        tag: Option<ValueTag>,
    ) -> impl Iterator<Item = Result<Place>> {
        let ListRange { owner, newest_first, since, until, .. } = range;
        let Range { mut start, mut end } = keys::list(owner, tag).all();
        let at_time = |updated| keys::time_in_list(owner, tag, updated).all();
        start = since.map_or(start, |since| at_time(since).start);
        end = until.map_or(end, |until| at_time(until).end);
        if let Some((updated, key)) = range.place() {
            let at_place = keys::place_in_list(owner, tag, updated, key.parts()).all();
            if newest_first {
                end = end.min(at_place.start)
            } else {
                start = start.max(at_place.end)
            }
        }
        self.mentions(
            start..end,
            if newest_first { Direction::Backwards } else { Direction::Forwards },
        )
    }

    fn recent_places(
        self,
        range: ListRange<'a>,
        tag: Option<ValueTag>,
    ) -> impl Iterator<Item = Place> {
        let start_of = |time| (time, SessionKey::empty());
        let mut start = start_of(range.since.unwrap_or(Timestamp::MIN));
        let mut end = start_of(range.until.map_or(Timestamp::MAX, Timestamp::next));
        match range.place() {
            Some(place) if range.newest_first => end = end.min(place),
            Some(place) => start = start.max(place),
            None => {}
        }
        let places = self.overlay.list(range.owner, tag, start.clone()..end.max(start));
        let places =
            if range.newest_first { Either::Left(places.rev()) } else { Either::Right(places) };
        let last_listed = range.place();
        places.filter(move |place| Some(place) != last_listed.as_ref())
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
