"""The service, with what an event log can do beyond ADK's interface."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterable, Mapping
from datetime import timedelta
from typing import Any

from google.adk.errors.already_exists_error import AlreadyExistsError
from google.adk.errors.session_not_found_error import SessionNotFoundError
from google.adk.events import Event
from google.adk.events._internal_metadata import is_unstored_event
from google.adk.sessions import Session

from .. import _wire, errors
from .._ids import fitted
from ..values import Deleted, Page, Point, Rewound
from ._codec import (
    PARTIAL,
    decode_event,
    decode_window,
    key_of,
    marker_of,
    storable,
    with_full_ids,
)
from ._core import CoreService, parse_ttl
from ._times import encoder_for


class SessionService(CoreService):
    """A durable session service for Google ADK, with no database to run.

    It works from any thread, event loop or process. What it returns belongs to the caller.
    """

    async def _change(self, name: str, key: _wire.Key, **fields: object) -> Any:
        try:
            return await self._connection.call(_wire.request(name, key=_wire.key(key), **fields))
        except errors.NotFoundError:
            await self._read(key, last=0)
            raise

    async def _read(self, key: _wire.Key, **filters: Any) -> _wire.RawSession:
        raw: _wire.RawSession | None = await self._connection.call(_wire.get(key, **filters))
        if raw is None:
            raise SessionNotFoundError(f"Session {key[2]} not found.") from None
        return raw

    async def _whole(self, key: _wire.Key) -> Session:
        return await self._cache.read(self._connection, key, None) or decode_window(await self._read(key))

    async def get_session_at(self, *, app_name: str, user_id: str, session_id: str, at: Point) -> Session:
        """The session as it was at a point: its events and own state then, and the shared state now."""
        return decode_window(await self._read(await self._key(app_name, user_id, session_id), at=at))

    async def rewind_session(self, *, app_name: str, user_id: str, session_id: str, to: Point) -> Session:
        """Cuts the history back, and restores the session's own state exactly. `Point.start()` clears it."""
        key = await self._key(app_name, user_id, session_id)
        await self._change("rewind", key, to=to)
        return await self._whole(key)

    async def pop_event(self, *, app_name: str, user_id: str, session_id: str) -> Event | None:
        """Rewinds to just before the last event, and returns that event."""
        raw = await self._change("pop", await self._key(app_name, user_id, session_id))
        return raw and decode_event(raw)

    async def restore_session(self, session: Session) -> Session:
        """Puts back a Session that `get_session` returned, and returns a current handle on it."""
        if (marker := marker_of(session)) and marker[0] == PARTIAL:
            raise errors.InvalidInputError(
                f"session {session.id!r} was read without all its events, and restoring it would drop them"
            )
        # The stored form of an event that is unchanged may have fields that this ADK leaves out.
        raw = await self._connection.call(
            _wire.get(key_of(session), ids=[fitted(event.id) for event in session.events])
        )
        stored = {event[1]: event for event in (raw[6] if raw else ())}
        encode = encoder_for(session)

        def parts(event: Event) -> _wire.EventParts:
            old = stored.get(fitted(event.id))
            return (old[2], None, old[3]) if old and decode_event(old) == event else encode(event)

        await self._put(session, [parts(event) for event in session.events if not is_unstored_event(event)])
        return await self._whole(key_of(session))

    async def _put(self, session: Session, events: list[_wire.EventParts], **options: object) -> None:
        state = with_full_ids(storable(session.state), session.app_name, session.user_id, session.id)
        updated, is_ours = session.last_update_time, marker_of(session) is not None
        put = _wire.put(key_of(session), state, events, updated, is_from_a_store=is_ours, **options)
        await self._connection.call(put)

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
        try:
            await self._change("fork", await self._key(app_name, user_id, session_id), new_id=new_id, at=at)
        except errors.AlreadyExistsError:
            raise AlreadyExistsError(f"Session with id {new_id} already exists.") from None
        return await self._whole(await self._key(app_name, user_id, new_id))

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
        await self._change("patch", key, set=storable(set or {}), remove=_wire.keys(remove))

    async def set_ttl(
        self, *, app_name: str, user_id: str, session_id: str, ttl: str | float | timedelta
    ) -> None:
        """Sets how long a session may go without a write: seconds, "never" or "default"."""
        await self._change("set_ttl", await self._key(app_name, user_id, session_id), ttl=parse_ttl(ttl))

    async def set_default_ttl(self, ttl: str | float | timedelta) -> None:
        """Sets that for every session in the store that has none of its own. The setting is stored."""
        await self._connection.call(_wire.request("set_default_ttl", ttl=parse_ttl(ttl)))

    async def erase_user(self, *, app_name: str, user_id: str) -> int:
        """Deletes a user's sessions and user state in one step, and counts the sessions."""
        erase = _wire.request("erase_user", app=fitted(app_name), user=fitted(user_id))
        try:
            return int(await self._connection.call(erase))
        finally:
            self._cache.clear()

    async def purge(self) -> None:
        """Removes all that was deleted, rewound or expired from every file now."""
        await self._connection.call(_wire.request("purge"))

    async def list_sessions_page(
        self,
        *,
        app_name: str,
        user_id: str | None = None,
        limit: int = 20,
        cursor: str | None = None,
        newest_first: bool = True,
    ) -> Page[Session]:
        """A page of sessions, with state and no events."""
        return Page(
            *await self._list(
                app=app_name, user=user_id, limit=limit, after=cursor, newest_first=newest_first
            )
        )

    async def list_events_page(
        self, *, app_name: str, user_id: str, session_id: str, limit: int = 20, cursor: str | None = None
    ) -> Page[Event]:
        """The newest events, in order. Each next page has the ones before, as a chat scrolls up."""
        if limit < 1 or not (cursor or "0").isdecimal():
            raise errors.InvalidInputError("limit must be at least 1, and cursor must come from a page")
        key = await self._key(app_name, user_id, session_id)
        events = (await self._read(key, last=limit + 1, before=int(cursor) if cursor else None))[6]
        following = str(events[1][0]) if len(events) > limit else None
        return Page([decode_event(event) for event in events[-limit:]], following)

    async def follow_session(
        self, *, app_name: str, user_id: str, session_id: str, after_event_id: str | None = None
    ) -> AsyncIterator[Event | Rewound | Deleted]:
        """Yields the events after one that was seen, or all of them, and then each update as it happens.

        After `Rewound`, which has position 0 here, the events that the session still has come again.
        """
        key = await self._key(app_name, user_id, session_id)
        start = await self._read(key, ids=[fitted(after_event_id)] if after_event_id else [])
        seen = start[6]
        position = seen[0][0] if seen else 0
        if after_event_id and not seen:
            yield Rewound(0)
        while True:
            async for raw in self._connection.follow(key, position, start[3] if position else None):
                update = _wire.update(raw, decode_event)
                # ADK's events have no positions, so a caller could not tell which ones to drop.
                if isinstance(update, Rewound):
                    yield Rewound(0)
                    break
                yield update
            else:
                return
            position = 0

    async def __aenter__(self) -> SessionService:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()
