"""All of ADK's `BaseSessionService`."""

from __future__ import annotations

import re
from datetime import timedelta
from typing import Any

from google.adk.errors.already_exists_error import AlreadyExistsError
from google.adk.events import Event
from google.adk.platform import uuid as platform_uuid
from google.adk.sessions import BaseSessionService, Session, State
from google.adk.sessions.base_session_service import GetSessionConfig, ListSessionsResponse

from .. import _wire, errors
from .._connection import Connection, Location
from .._ids import fitted
from . import _appends
from ._cache import EventCache
from ._codec import decode_session, decode_state, decode_window, storable, stored_key, with_full_ids


def parse_ttl(ttl: str | float | timedelta | None) -> object:
    """Takes Vertex's form, "7200s", too."""
    if not isinstance(ttl, str) or ttl in ("never", "default"):
        return _wire.ttl(ttl)
    if not re.fullmatch(r"\d+(\.\d+)?s", ttl):
        raise errors.InvalidInputError(f"ttl is seconds, as a number or as text like '7200s', not {ttl!r}")
    return float(ttl[:-1])


class CoreService(BaseSessionService):
    def __init__(
        self,
        uri: Location,
        *,
        buffered: bool = False,
        token: str | None = None,
        ca_file: Location | None = None,
        cache_bytes: int = 256 << 20,
        agents_dir: str | None = None,
    ) -> None:
        """Opens a directory, a `sessiondb://` URI, a server's URL, or ":memory:".

        `buffered`, `token` and `ca_file` are as for `sessiondb.Store`. `cache_bytes` bounds the
        memory for decoded events. ADK's command line passes `agents_dir`, which is not needed,
        and names the location `uri`.
        """
        self._connection = Connection(uri, buffered=buffered, token=token, ca_file=ca_file, reopens=True)
        self._cache = EventCache(cache_bytes)

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        # A subclass that overrides just `append_event` expects to see every event.
        if (
            cls.append_event is not CoreService.append_event
            and cls.append_events is CoreService.append_events
        ):
            cls.append_events = BaseSessionService.append_events  # type: ignore[method-assign]

    async def _id(self, app_name: str, user_id: str, session_id: str) -> str:
        """ADK strips session ids. A padded one that was imported stays reachable."""
        if not isinstance(session_id, str):
            raise errors.InvalidInputError(f"a session id must be a string, not {type(session_id).__name__}")
        stripped = session_id.strip()
        if stripped == session_id:
            return session_id
        padded = _wire.get(stored_key(app_name, user_id, session_id), last=0)
        return session_id if await self._connection.call(padded) else stripped

    async def _new_id(self, app_name: str, user_id: str, session_id: str | None) -> str:
        return await self._id(app_name, user_id, session_id or "") or platform_uuid.new_uuid()

    async def _key(self, app_name: str, user_id: str, session_id: str) -> _wire.Key:
        return stored_key(app_name, user_id, await self._id(app_name, user_id, session_id))

    async def create_session(
        self,
        *,
        app_name: str,
        user_id: str,
        state: dict[str, Any] | None = None,
        session_id: str | None = None,
        ttl: str | float | timedelta | None = None,
    ) -> Session:
        """With `ttl`, such as "7200s", the session is deleted once it has had no write for that long."""
        id = await self._new_id(app_name, user_id, session_id)
        key = _wire.key(stored_key(app_name, user_id, id))
        state = with_full_ids(storable(state or {}), app_name, user_id, id)
        create = _wire.request("create", key=key, state=state, ttl=parse_ttl(ttl))
        try:
            return decode_window(await self._connection.call(create))
        except errors.AlreadyExistsError:
            raise AlreadyExistsError(f"Session with id {id} already exists.") from None

    async def get_session(
        self, *, app_name: str, user_id: str, session_id: str, config: GetSessionConfig | None = None
    ) -> Session | None:
        key = await self._key(app_name, user_id, session_id)
        last, since = (config.num_recent_events, config.after_timestamp) if config else (None, None)
        if since is None and last != 0:
            return await self._cache.read(self._connection, key, last)
        raw = await self._connection.call(_wire.get(key, last=last, since=since))
        return raw and decode_window(raw)

    async def _list(self, app: str, user: str | None, **options: object) -> tuple[list[Session], str | None]:
        request = _wire.request("list", app=fitted(app), user=user and fitted(user), **options)
        raws, following = await self._connection.call(request)
        return [decode_session(raw, [], raw[7]) for raw in raws], following

    async def list_sessions(self, *, app_name: str, user_id: str | None = None) -> ListSessionsResponse:
        response = ListSessionsResponse()
        response.sessions, _ = await self._list(app=app_name, user=user_id)
        return response

    async def delete_session(self, *, app_name: str, user_id: str, session_id: str) -> None:
        key = await self._key(app_name, user_id, session_id)
        await self._connection.call(_wire.request("delete", key=_wire.key(key)))
        self._cache.forget(key)

    async def get_user_state(self, *, app_name: str, user_id: str) -> dict[str, Any]:
        if not isinstance(user_id, str):
            raise errors.InvalidInputError(f"a user id must be a string, not {type(user_id).__name__}")
        request = _wire.request("shared_state", app=fitted(app_name), user=fitted(user_id))
        state = decode_state(await self._connection.call(request))
        return {key.removeprefix(State.USER_PREFIX): value for key, value in state.items()}

    async def append_event(self, session: Session, event: Event) -> Event:
        if not event.partial:
            await _appends.append(self._connection, session, [event], self._commit)
        return event

    async def append_events(self, session: Session, events: list[Event]) -> list[Event]:
        """Stores all of the events or none."""
        events = list(events)
        if stored := [event for event in events if not event.partial]:
            await _appends.append(self._connection, session, stored, self._commit)
        return events

    def _commit(self, session: Session, event: Event) -> None:
        self._apply_temp_state(session, event)
        self._commit_event_to_session(session, self._trim_temp_delta_state(event))

    async def flush(self) -> None:
        await self._connection.flush()

    async def close(self) -> None:
        """Releases the store. A later call opens it again."""
        self._cache.clear()
        await self._connection.aclose()
