"""The OpenAI Agents SDK on sessiondb.

session = Session("conversation-1", "./sessions")
await Runner.run(agent, "Hello", session=session)
"""

from __future__ import annotations

import itertools
import json
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from agents.items import TResponseInputItem as Item
from agents.memory import SessionABC, SessionSettings, coerce_session_settings, resolve_session_limit
from agents.memory import session as sdk_session
from pydantic_core import from_json

from . import _wire
from ._connection import Connection, Location, Steps
from ._ids import fitted
from .errors import ConflictError, InvalidInputError, NotFoundError
from .store import AsyncStore

_STORAGE_METHODS = "get_items", "add_items", "pop_item", "clear_session"


class Session(SessionABC):
    """A conversation's items, each a binary event of one stored session.

    The SDK's Runner and wrappers look for private hooks on a session, and are less safe without them.
    They are the names here that start with an underscore and that the SDK's own sessions have too.
    """

    # The compaction wrapper need not read the history back after each append.
    _preserves_history_on_append = True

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
        self._app, self._user = fitted(app), fitted(user)
        self._is_owner = not isinstance(store, AsyncStore)
        self._connection = store._connection if isinstance(store, AsyncStore) else Connection(store)

    @property
    def _key(self) -> _wire.Key:
        # SQLiteSession takes a number, such as a chat's id, for its digits.
        if not isinstance(self.session_id, str | int):
            raise InvalidInputError(f"a session id must be a string, not {type(self.session_id).__name__}")
        id = self.session_id if isinstance(self.session_id, str) else str(self.session_id)
        return self._app, self._user, fitted(id)

    async def get_items(self, limit: int | None = None) -> list[Item]:
        window = self._take_history_window()
        limit = resolve_session_limit(limit, self.session_settings)
        if window is not None:
            window.limit = limit
        # A negative limit means none, as in the SDK's own sessions.
        wanted = last = None if limit is None or limit < 0 else limit
        while True:
            payloads = await self._connection.call(_wire.get(self._key, last=last).for_payloads())
            items = _decode_all(payloads)
            if not wanted or not last:
                return items
            if len(items) >= wanted or len(payloads) < last:
                return items[-wanted:]
            last *= 2  # Some of the events were not items.

    # The Runner learns the limit of a read, and drops a tool's output whose call the limit cut off.
    _windowed_get_items = get_items

    async def add_items(self, items: list[Item]) -> None:
        """Stores all of the items or none."""
        if items:
            await self._connection.call(_wire.append(self._key, _encode_all(items), create_if_missing=True))

    async def pop_item(self) -> Item | None:
        return await self._connection.arun(_pop(self._key))

    # EncryptedSession checks its key against an item before that item is removed.
    _validatable_pop = pop_item

    async def _pop_item_with_validation(self, validate: Callable[[Item], None] | None = None) -> Item | None:
        return await self._connection.arun(_pop(self._key, validate))

    async def clear_session(self) -> None:
        await self._connection.call(_wire.request("delete", key=_wire.key(self._key)))

    def _is_stored_plainly(self) -> bool:
        """Compaction must not go around a subclass that transforms or indexes items."""
        return all(getattr(type(self), name) is getattr(Session, name) for name in _STORAGE_METHODS)

    async def _get_compaction_snapshot(
        self, limit: int, *, prune_prefix: Callable[[Item], bool] | None = None
    ) -> sdk_session._CompactionSnapshot | None:
        """For automatic compaction: the last items, and a way to replace some of them in one write."""
        if not self._is_stored_plainly():
            return None
        key = self._key
        raw: _wire.RawSession | None = await self._connection.call(_wire.get(key, last=limit))
        events, omitted_count = (raw[6], raw[7]) if raw else ([], 0)
        items = _decode_all([payload or b"" for *_, payload in events])
        if len(items) < len(events):
            return None
        ids = [id for _, id, *_ in events]

        async def replace_suffix(start: int, output: list[Item]) -> bool:
            return await self._connection.arun(_replace_suffix(key, ids[start:], output, prune_prefix))

        return sdk_session._CompactionSnapshot(items, omitted_count == 0, replace_suffix)

    async def _atomic_replace_items(self, items: list[Item]) -> bool:
        """For manual compaction: replaces the whole history in one write."""
        if not self._is_stored_plainly():
            return False
        await self._connection.call(_wire.put(self._key, {}, _encode_all(items), time.time()))
        return True

    def close(self) -> None:
        """Releases the store, unless it was given open."""
        if self._is_owner:
            self._connection.close()


def _encode_all(items: Sequence[Item]) -> list[_wire.EventParts]:
    return [_wire.event_parts(_wire.dumps(item).encode()) for item in items]


def _decode(payload: bytes | None) -> Item | None:
    """Gives `None` for what is not an item. The SDK's own sessions pass over such rows."""
    item: Item | None = None
    with suppress(ValueError):
        item = json.loads(payload or b"")
    return item


def _decode_all(payloads: list[bytes]) -> list[Item]:
    """Leaves out what is not an item. One parse of them all is much faster than one for each."""
    with suppress(ValueError):
        items: list[Item] = from_json(b"[%b]" % b",".join(payloads))
        if len(items) == len(payloads) and all(items):
            return items
    return [item for item in map(_decode, payloads) if item is not None]


def _pop(key: _wire.Key, validate: Callable[[Item], None] | None = None) -> Steps[Item | None]:
    """Removes the last item, unless `validate` raises for it."""
    while True:
        version = None
        if validate is not None:
            raw = yield _wire.get(key, last=1)
            if raw is None or not raw[6]:
                return None
            version, (*_, payload) = raw[3], raw[6][0]
            if (item := _decode(payload)) is not None:
                validate(item)
        try:
            event = yield _wire.request("pop", key=_wire.key(key), expected=version)
        except ConflictError:
            continue
        except NotFoundError:
            return None
        if event is None:
            return None
        if (item := _decode(event[3])) is not None:
            return item


def _replace_suffix(
    key: _wire.Key, ids: list[str], output: list[Item], is_expired: Callable[[Item], bool] | None
) -> Steps[bool]:
    """Replaces the events with these ids, if they are still the last, and drops expired first items."""

    def has_expired(event: _wire.RawEvent) -> bool:
        return is_expired is not None and (item := _decode(event[3])) is not None and is_expired(item)

    while ids and (raw := (yield _wire.get(key))) is not None:
        version, state, events = raw[3], json.loads(raw[5]), raw[6]
        if [id for _, id, *_ in events[-len(ids) :]] != ids:
            break
        kept = itertools.dropwhile(has_expired, events[: -len(ids)])
        parts: list[_wire.EventParts] = [(fields, None, payload) for *_, fields, payload in kept]
        try:
            yield _wire.put(key, state, parts + _encode_all(output), time.time(), expected=version)
        except (ConflictError, NotFoundError):
            continue
        return True
    return False
