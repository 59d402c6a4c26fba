"""The OpenAI Agents SDK on sessiondb.

session = Session("conversation-1", "./sessions")
await Runner.run(agent, "Hello", session=session)
"""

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

from . import _decoding, _operations
from ._connection import Connection, Steps
from ._encoding import EncodedEvent, encode_event, to_json
from ._ids import Key, fit_id
from ._location import Location
from ._native import RawEvent, RawSession
from .errors import ConflictError, InvalidInputError, NotFoundError
from .store import AsyncStore

_STORAGE_METHODS = "get_items", "add_items", "pop_item", "clear_session"


class Session(SessionABC):
    """A conversation's items, each a binary event of one stored session.

    The SDK's Runner and its wrappers look for private hooks on a session, and skip some safeguards if
    they find none. So this class has those hooks, under the names that the SDK's own sessions use.
    """

    # This tells the SDK's compaction wrapper that it need not read the history back after each append.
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
        """`store` is a directory, a server's URL or an open store.

        If you make many sessions, pass an open store, so that the directory is opened only once.
        """
        self.session_id = session_id
        self.session_settings = coerce_session_settings(session_settings or SessionSettings())
        self._app, self._user = fit_id(app), fit_id(user)
        self._owns_connection = not isinstance(store, AsyncStore)
        self._connection = store._connection if isinstance(store, AsyncStore) else Connection(store)

    @property
    def _key(self) -> Key:
        # The SDK's SQLiteSession accepts a number, such as a chat's id, and stores it as text.
        if not isinstance(self.session_id, str | int):
            raise InvalidInputError(f"a session id must be a string, not {type(self.session_id).__name__}")
        id = self.session_id if isinstance(self.session_id, str) else str(self.session_id)
        return Key(self._app, self._user, fit_id(id))

    async def get_items(self, limit: int | None = None) -> list[Item]:
        window = self._take_history_window()
        limit = resolve_session_limit(limit, self.session_settings)
        if window is not None:
            window.limit = limit
        # A negative limit means no limit, as in the SDK's own sessions.
        if limit is not None and limit < 0:
            limit = None
        event_count = limit
        while True:
            read = _operations.get(*self._key, last=event_count)
            payloads = await self._connection.acall(read.only_payloads())
            items = _decode_all(payloads)
            if not limit or not event_count:
                return items
            if len(items) >= limit or len(payloads) < event_count:
                return items[-limit:]
            event_count *= 2  # Some of the events were not items, so read further back.

    # Through this hook the Runner learns a read's limit. It then drops any tool's output whose call lies
    # before the items that were read.
    _windowed_get_items = get_items

    async def add_items(self, items: list[Item]) -> None:
        """Stores all of the items or none."""
        if items:
            append = _operations.append_encoded(*self._key, _encode_all(items), create_if_missing=True)
            await self._connection.acall(append)

    async def pop_item(self) -> Item | None:
        return await self._connection.arun(_pop(self._key))

    # Through these hooks EncryptedSession checks its key against an item before that item is removed.
    _validatable_pop = pop_item

    async def _pop_item_with_validation(self, validate: Callable[[Item], None] | None = None) -> Item | None:
        return await self._connection.arun(_pop(self._key, validate))

    async def clear_session(self) -> None:
        await self._connection.acall(_operations.delete(*self._key))

    def _uses_base_storage_methods(self) -> bool:
        """Returns false for a subclass that overrides how items are stored, say to transform them.

        The compaction hooks write to the store directly, and must not bypass such a subclass.
        """
        return all(getattr(type(self), name) is getattr(Session, name) for name in _STORAGE_METHODS)

    async def _get_compaction_snapshot(
        self, limit: int, *, prune_prefix: Callable[[Item], bool] | None = None
    ) -> sdk_session._CompactionSnapshot | None:
        """The hook for automatic compaction. Returns the last items, and a function that replaces some."""
        if not self._uses_base_storage_methods():
            return None
        key = self._key
        session = await self._connection.acall(_operations.get(*key, last=limit))
        events = session.events if session else []
        is_whole_history = session is None or session.omitted_events == 0
        items = _decode_all([event.payload or b"" for event in events])
        if len(items) < len(events):
            return None
        ids = [event.id for event in events]

        async def replace_suffix(start: int, output: list[Item]) -> bool:
            return await self._connection.arun(_replace_suffix(key, ids[start:], output, prune_prefix))

        return sdk_session._CompactionSnapshot(items, is_whole_history, replace_suffix)

    async def _atomic_replace_items(self, items: list[Item]) -> bool:
        """The hook for manual compaction. It replaces the whole history in one write."""
        if not self._uses_base_storage_methods():
            return False
        put = _operations.put_encoded(*self._key, state={}, events=_encode_all(items), updated=time.time())
        await self._connection.acall(put)
        return True

    def close(self) -> None:
        """Releases the store, unless the caller passed one that was already open."""
        if self._owns_connection:
            self._connection.close()


def _encode_all(items: Sequence[Item]) -> list[EncodedEvent]:
    return [encode_event(to_json(item).encode()) for item in items]


def _decode(payload: bytes | None) -> Item | None:
    """Returns `None` if the payload is not an item. The SDK's own sessions skip such rows too."""
    item: Item | None = None
    with suppress(ValueError):
        item = json.loads(payload or b"")
    return item


def _decode_all(payloads: list[bytes]) -> list[Item]:
    """Decodes the payloads that are items. Parsing them as one array is much faster than one by one."""
    with suppress(ValueError):
        items: list[Item] = from_json(b"[%b]" % b",".join(payloads))
        if len(items) == len(payloads) and all(items):
            return items
    return [item for item in map(_decode, payloads) if item is not None]


def _pop(key: Key, validate: Callable[[Item], None] | None = None) -> Steps[Item | None]:
    """Removes and returns the last item, unless `validate` raises for it.

    Any events after that item, which are not items themselves, are removed too.
    """
    while True:
        validated_version = None
        if validate is not None:
            session: RawSession | None = yield _operations.get(*key, last=1)
            if session is None or not session.events:
                return None
            if (item := _decode(session.events[-1].payload)) is not None:
                validate(item)
            validated_version = session.version
        try:
            event: RawEvent | None = yield _operations.pop(*key, if_version=validated_version)
        except ConflictError:
            continue
        except NotFoundError:
            return None
        if event is None:
            return None
        if (item := _decode(event.payload)) is not None:
            return item


def _replace_suffix(
    key: Key, ids: list[str], output: list[Item], is_expired: Callable[[Item], bool] | None
) -> Steps[bool]:
    """Replaces the events that have these ids with `output`, and drops expired items from the start.

    Returns false, and changes nothing, if those events are not the session's last ones any more.
    """

    def has_expired(event: RawEvent) -> bool:
        return is_expired is not None and (item := _decode(event.payload)) is not None and is_expired(item)

    if not ids:
        return False
    while True:
        session: RawSession | None = yield _operations.get(*key)
        if session is None or [event.id for event in session.events[-len(ids) :]] != ids:
            return False
        kept = itertools.dropwhile(has_expired, session.events[: -len(ids)])
        events = [_decoding.for_storing_again(event) for event in kept] + _encode_all(output)
        state = _decoding.state(session.state_json)
        try:
            yield _operations.put_encoded(
                *key, state=state, events=events, updated=time.time(), if_version=session.version
            )
        except ConflictError, NotFoundError:
            continue
        return True
