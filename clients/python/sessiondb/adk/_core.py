"""The methods that ADK's `BaseSessionService` defines. `SessionService` adds sessiondb's own."""

import re
from datetime import timedelta
from typing import Any, cast

from google.adk.errors.already_exists_error import AlreadyExistsError
from google.adk.events import Event
from google.adk.platform import uuid as platform_uuid
from google.adk.sessions import BaseSessionService, Session, State
from google.adk.sessions.base_session_service import GetSessionConfig, ListSessionsResponse

from .. import _operations, errors
from .._connection import Connection
from .._ids import Key, fit_id
from .._location import Location
from ..values import Ttl
from . import _appends
from ._codec import decode_page, decode_session, decode_state, event_plan, storable, stored_key, with_full_ids


def parse_ttl(ttl: str | float | timedelta) -> Ttl:
    """Accepts what `Store` accepts, and also the form that Vertex AI uses, such as "7200s"."""
    if not isinstance(ttl, str):
        return ttl
    if ttl in ("never", "default"):
        return cast(Ttl, ttl)
    if not re.fullmatch(r"\d+(\.\d+)?s", ttl):
        raise errors.InvalidInputError(f"ttl is seconds, as a number or as text like '7200s', not {ttl!r}")
    return float(ttl.removesuffix("s"))


class CoreService(BaseSessionService):
    def __init__(
        self,
        uri: Location,
        *,
        buffered: bool = False,
        memory_bytes: int | None = None,
        token: str | None = None,
        ca_file: Location | None = None,
        agents_dir: str | None = None,
    ) -> None:
        """Opens a directory, a `sessiondb://` URI, a server's URL, or ":memory:".

        `buffered`, `memory_bytes`, `token` and `ca_file` are as for `sessiondb.Store`. ADK's command line
        passes the location as `uri`, and also passes `agents_dir`, which is ignored.
        """
        self._connection = Connection(
            uri, buffered=buffered, memory_bytes=memory_bytes, token=token, ca_file=ca_file, reopens=True
        )
        # This takes some milliseconds, which the first read is spared.
        event_plan()

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        # A subclass that overrides only `append_event` expects it to be called for every event. So it
        # gets ADK's own `append_events`, which does that.
        if (
            cls.append_event is not CoreService.append_event
            and cls.append_events is CoreService.append_events
        ):
            cls.append_events = BaseSessionService.append_events  # type: ignore[method-assign]

    async def _resolve_id(self, app_name: str, user_id: str, session_id: str) -> str:
        """Strips spaces from a session id, as ADK does, unless an imported session has the id with them."""
        if not isinstance(session_id, str):
            raise errors.InvalidInputError(f"a session id must be a string, not {type(session_id).__name__}")
        stripped = session_id.strip()
        if stripped == session_id:
            return session_id
        unstripped_key = stored_key(app_name, user_id, session_id)
        exists = await self._connection.acall(_operations.get(*unstripped_key, last=0))
        return session_id if exists else stripped

    async def _new_id(self, app_name: str, user_id: str, session_id: str | None) -> str:
        return await self._resolve_id(app_name, user_id, session_id or "") or platform_uuid.new_uuid()

    async def _key(self, app_name: str, user_id: str, session_id: str) -> Key:
        return stored_key(app_name, user_id, await self._resolve_id(app_name, user_id, session_id))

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
        key = stored_key(app_name, user_id, id)
        state = with_full_ids(storable(state or {}), app_name, user_id, id)
        create = _operations.create(*key, state=state, ttl=None if ttl is None else parse_ttl(ttl))
        try:
            return decode_session(await self._connection.acall(create))
        except errors.AlreadyExistsError:
            raise AlreadyExistsError(f"Session with id {id} already exists.") from None

    async def get_session(
        self, *, app_name: str, user_id: str, session_id: str, config: GetSessionConfig | None = None
    ) -> Session | None:
        key = await self._key(app_name, user_id, session_id)
        last = config.num_recent_events if config else None
        since = config.after_timestamp if config else None
        raw = await self._connection.acall(_operations.get(*key, last=last, since=since))
        return None if raw is None else decode_session(raw)

    async def list_sessions(self, *, app_name: str, user_id: str | None = None) -> ListSessionsResponse:
        raw = await self._connection.acall(
            _operations.list_sessions(fit_id(app_name), user_id and fit_id(user_id))
        )
        # Passing the sessions to the constructor would validate each of them.
        response = ListSessionsResponse()
        response.sessions = decode_page(raw).items
        return response

    async def delete_session(self, *, app_name: str, user_id: str, session_id: str) -> None:
        key = await self._key(app_name, user_id, session_id)
        await self._connection.acall(_operations.delete(*key))

    async def get_user_state(self, *, app_name: str, user_id: str) -> dict[str, Any]:
        if not isinstance(user_id, str):
            raise errors.InvalidInputError(f"a user id must be a string, not {type(user_id).__name__}")
        request = _operations.shared_state(fit_id(app_name), fit_id(user_id))
        state = decode_state(await self._connection.acall(request))
        return {key.removeprefix(State.USER_PREFIX): value for key, value in state.items()}

    async def append_event(self, session: Session, event: Event) -> Event:
        if not event.partial:
            await _appends.append(self._connection, session, [event], self._add_to_handle)
        return event

    async def append_events(self, session: Session, events: list[Event]) -> list[Event]:
        """Stores all of the events or none."""
        events = list(events)
        if stored := [event for event in events if not event.partial]:
            await _appends.append(self._connection, session, stored, self._add_to_handle)
        return events

    def _add_to_handle(self, session: Session, event: Event) -> None:
        self._apply_temp_state(session, event)
        self._commit_event_to_session(session, self._trim_temp_delta_state(event))

    async def flush(self) -> None:
        await self._connection.aflush_if_buffered()

    async def close(self) -> None:
        """Releases the store. A later call opens it again."""
        await self._connection.aclose()
