"""The OpenAI Agents SDK on sessiondb.

session = Session("conversation-1", "./sessions")
await Runner.run(agent, "Hello", session=session)
"""

from __future__ import annotations

import json
from contextlib import suppress
from typing import Any

from agents.items import TResponseInputItem
from agents.memory import SessionABC, SessionSettings, coerce_session_settings, resolve_session_limit
from pydantic_core import from_json

from . import _wire
from ._connection import Connection, Location
from .errors import NotFoundError
from .store import AsyncStore


class Session(SessionABC):
    """A conversation's items, each a binary event of one stored session."""

    def __init__(
        self,
        session_id: str,
        store: Location | AsyncStore,
        *,
        app: str = "openai-agents",
        user: str = "",
        session_settings: SessionSettings | dict[str, Any] | None = None,
    ) -> None:
        """`store` is a directory, a server's URL or an open store. Pass an open one if sessions come
        and go, so that the directory is not opened anew for each."""
        self.session_id = session_id
        self.session_settings = coerce_session_settings(session_settings or SessionSettings())
        self._is_owner = not isinstance(store, AsyncStore)
        self._connection = store._connection if isinstance(store, AsyncStore) else Connection(store)
        self._key = app, user, session_id

    async def get_items(self, limit: int | None = None) -> list[TResponseInputItem]:
        limit = resolve_session_limit(limit, self.session_settings)
        # A negative limit means none, as in the SDK's own sessions.
        last = None if limit is None or limit < 0 else limit
        payloads = await self._connection.call(_wire.get(self._key, last=last).for_payloads())
        items: list[TResponseInputItem] = _wire.loads(b"[%b]" % b",".join(payloads), from_json)
        return items

    async def add_items(self, items: list[TResponseInputItem]) -> None:
        """Stores all of the items or none."""
        if items:
            events = [_wire.event_parts(_wire.dumps(item).encode()) for item in items]
            await self._connection.call(_wire.append(self._key, events, create_if_missing=True))

    async def pop_item(self) -> TResponseInputItem | None:
        item: TResponseInputItem | None = None
        with suppress(NotFoundError):
            raw = await self._connection.call(_wire.request("pop", key=_wire.key(self._key)))
            item = raw and json.loads(raw[3])
        return item

    async def clear_session(self) -> None:
        await self._connection.call(_wire.request("delete", key=_wire.key(self._key)))

    def close(self) -> None:
        """Releases the store, unless it was given open."""
        if self._is_owner:
            self._connection.close()
