"""The session service, with the methods that sessiondb adds to ADK's interface."""

from collections.abc import AsyncIterator, Iterable, Mapping
from datetime import timedelta
from typing import Any, Self

from google.adk.errors.already_exists_error import AlreadyExistsError
from google.adk.errors.session_not_found_error import SessionNotFoundError
from google.adk.events import Event
from google.adk.events._internal_metadata import is_unstored_event
from google.adk.sessions import Session

from .. import _decoding, _operations, errors
from .._encoding import EncodedEvent
from .._ids import Key, fit_id
from .._native import RawEvent, RawSession, Request
from ..values import Deleted, Hit, Page, Point, Rewound, Time
from ._codec import decode_event, decode_page, decode_session, key_of, storable, with_full_ids
from ._core import CoreService, parse_ttl
from ._markers import PARTIAL, marker_of
from ._times import encoder_for


class SessionService(CoreService):
    """A durable session service for Google ADK, with no database to run.

    It works from any thread, event loop or process. The caller may freely change the objects it returns.
    """

    async def _write[T](self, key: Key, request: Request[T]) -> T:
        """Sends a write on the session with this key. Raises ADK's error if the session does not exist."""
        try:
            return await self._connection.acall(request)
        except errors.NotFoundError:
            # This raises if the session is missing. If it does not, a point in the history was missing.
            await self._read(key, last=0)
            raise

    async def _read(self, key: Key, **filters: Any) -> RawSession:
        """Reads with the filters of `_operations.get`. Raises ADK's error if the session does not exist."""
        raw = await self._connection.acall(_operations.get(*key, **filters))
        if raw is None:
            raise SessionNotFoundError(f"Session {key.id} not found.") from None
        return raw

    async def get_session_at(self, *, app_name: str, user_id: str, session_id: str, at: Point) -> Session:
        """Reads the events and own state that it had at a point, and the present shared state."""
        return decode_session(await self._read(await self._key(app_name, user_id, session_id), at=at))

    async def rewind_session(self, *, app_name: str, user_id: str, session_id: str, to: Point) -> Session:
        """Cuts the history back, and restores the session's own state exactly. `Point.start()` clears it."""
        key = await self._key(app_name, user_id, session_id)
        await self._write(key, _operations.rewind(*key, to))
        return decode_session(await self._read(key))

    async def pop_event(self, *, app_name: str, user_id: str, session_id: str) -> Event | None:
        """Rewinds to just before the last event, and returns that event."""
        key = await self._key(app_name, user_id, session_id)
        raw = await self._write(key, _operations.pop(*key))
        return None if raw is None else decode_event(raw)

    async def restore_session(self, session: Session) -> Session:
        """Puts back a Session that `get_session` returned, and returns a current handle on it."""
        if (marker := marker_of(session)) and marker.kind == PARTIAL:
            raise errors.InvalidInputError(
                f"session {session.id!r} was read without all its events, and restoring it would drop them"
            )
        key = key_of(session)
        ids = [fit_id(event.id) for event in session.events]
        raw = await self._connection.acall(_operations.get(*key, ids=ids))
        stored_by_id = {event.id: event for event in raw.events} if raw else {}
        encode = encoder_for(session)

        def encode_unless_stored(event: Event) -> EncodedEvent:
            # An unchanged event keeps its stored form, which may have fields that this ADK leaves out.
            stored = stored_by_id.get(fit_id(event.id))
            if stored is not None and decode_event(stored) == event:
                return _decoding.for_storing_again(stored)
            return encode(event)

        events = [encode_unless_stored(event) for event in session.events if not is_unstored_event(event)]
        await self._put(session, events)
        return decode_session(await self._read(key))

    async def _put(
        self, session: Session, events: list[EncodedEvent], *, only_if_missing: bool = False
    ) -> None:
        """Stores a whole session, with `events` in place of its own."""
        request = _operations.put_encoded(
            *key_of(session),
            state=with_full_ids(storable(session.state), session.app_name, session.user_id, session.id),
            events=events,
            updated=session.last_update_time,
            is_from_a_store=marker_of(session) is not None,
            only_if_missing=only_if_missing,
        )
        await self._connection.acall(request)

    async def fork_session(
        self,
        *,
        app_name: str,
        user_id: str,
        session_id: str,
        new_session_id: str | None = None,
        at: Point | None = None,
    ) -> Session:
        """Branches a session, now or at a point, without copying its events."""
        new_id = await self._new_id(app_name, user_id, new_session_id)
        key = await self._key(app_name, user_id, session_id)
        try:
            await self._write(key, _operations.fork(*key, new_id, at=at))
        except errors.AlreadyExistsError:
            raise AlreadyExistsError(f"Session with id {new_id} already exists.") from None
        return decode_session(await self._read(await self._key(app_name, user_id, new_id)))

    async def patch_state(
        self,
        *,
        app_name: str,
        user_id: str,
        session_id: str,
        set: Mapping[str, Any] | None = None,
        remove: Iterable[str] = (),
    ) -> None:
        """Sets and removes keys in any scope. A turn that is running is not disturbed."""
        key = await self._key(app_name, user_id, session_id)
        await self._write(key, _operations.patch(*key, set=storable(set or {}), remove=remove))

    async def set_ttl(
        self, *, app_name: str, user_id: str, session_id: str, ttl: str | float | timedelta
    ) -> None:
        """Sets how long a session may go without a write: seconds, "never" or "default"."""
        key = await self._key(app_name, user_id, session_id)
        await self._write(key, _operations.set_ttl(*key, parse_ttl(ttl)))

    async def set_default_ttl(self, ttl: str | float | timedelta) -> None:
        """Sets the time to live of every session that has none of its own. The setting is stored."""
        await self._connection.acall(_operations.set_default_ttl(parse_ttl(ttl)))

    async def erase_user(self, *, app_name: str, user_id: str) -> int:
        """Deletes a user's sessions and user state in one step, and returns how many sessions there were."""
        return await self._connection.acall(_operations.erase_user(fit_id(app_name), fit_id(user_id)))

    async def purge(self) -> None:
        """Removes all that was deleted, rewound or expired from every file now."""
        await self._connection.acall(_operations.purge())

    async def list_sessions_page(
        self,
        *,
        app_name: str,
        user_id: str | None = None,
        limit: int = 20,
        cursor: str | None = None,
        newest_first: bool = True,
        since: Time | None = None,
        until: Time | None = None,
        state: Mapping[str, Any] | None = None,
    ) -> Page[Session]:
        """Returns a page of sessions, with state and no events.

        `since` and `until` are update times. With `state`, each of its keys must have that value in the
        session, or be a list that has it as an item.
        """
        request = _operations.list_sessions(
            fit_id(app_name),
            user_id and fit_id(user_id),
            limit=limit,
            cursor=cursor,
            newest_first=newest_first,
            since=since,
            until=until,
            state=state,
        )
        return decode_page(await self._connection.acall(request))

    async def set_indexed_keys(self, *, app_name: str, keys: Iterable[str]) -> None:
        """Chooses the keys of an app's sessions by whose values lists are fast. The setting is stored."""
        await self._connection.acall(_operations.set_indexed_keys(fit_id(app_name), keys))

    async def search(
        self,
        query: str,
        *,
        app_name: str,
        user_id: str | None = None,
        author: str | None = None,
        tool: str | None = None,
        since: Time | None = None,
        until: Time | None = None,
        limit: int = 20,
        cursor: str | None = None,
    ) -> Page[Hit[Event]]:
        """Finds what was said, and tool calls and their results, the best match first.

        A hit has all of the query's words. Words between double quotes are a phrase.
        """
        request = _operations.search(
            query,
            app=fit_id(app_name),
            user=user_id and fit_id(user_id),
            author=author,
            tool=tool,
            since=since,
            until=until,
            limit=limit,
            cursor=cursor,
        )
        return _decoding.hits_with(await self._connection.acall(request), decode_event)

    async def list_events_page(
        self, *, app_name: str, user_id: str, session_id: str, limit: int = 20, cursor: str | None = None
    ) -> Page[Event]:
        """Returns a page of the newest events, oldest first. The next page has the events before them."""
        if limit < 1 or not (cursor or "0").isdecimal():
            raise errors.InvalidInputError("limit must be at least 1, and cursor must come from a page")
        key = await self._key(app_name, user_id, session_id)
        # The cursor is the position of the oldest event of the page before. Reading one event more than
        # the limit shows whether there is another page.
        raw = await self._read(key, last=limit + 1, before=int(cursor) if cursor else None)
        events = raw.events[-limit:]
        next_cursor = str(events[0].position) if len(raw.events) > limit else None
        return Page([decode_event(event) for event in events], next_cursor)

    async def follow_session(
        self, *, app_name: str, user_id: str, session_id: str, after_event_id: str | None = None
    ) -> AsyncIterator[Event | Rewound | Deleted]:
        """Yields the events after `after_event_id`, or all of them, and then each update as it happens.

        A `Rewound` always has position 0 here. After it, all the session's remaining events come again.
        """
        key = await self._key(app_name, user_id, session_id)
        start = await self._read(key, ids=[fit_id(after_event_id)] if after_event_id else [])
        position = start.events[0].position if start.events else 0
        if after_event_id and not start.events:
            yield Rewound(0)
        while True:
            async for update in self._connection.afollow(key, position, start.version if position else None):
                if isinstance(update, Rewound):
                    break
                yield decode_event(update) if isinstance(update, RawEvent) else update
            else:
                return
            # ADK's events have no positions, so a caller could not tell which ones a rewind removed.
            # Instead it is told to drop them all, and is given the remaining ones again.
            yield Rewound(0)
            position = 0

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()
