"""Keeps decoded events, so that each is decoded only once.

The Runner reads the whole session at every turn, and most of that time goes into building pydantic
objects. So decoded events are kept as templates, and callers get copies. Every read still asks the store
for the state and for the events that were appended since, so nothing stale is ever returned.
"""

from dataclasses import dataclass, field

from google.adk.events import Event
from google.adk.sessions import Session

from .. import _operations
from .._connection import Connection
from .._ids import Key
from .._native import RawEvent, RawSession, Template
from .._versions import incarnation_of
from ._codec import decode_event, decode_session, session_with_events
from ._garbage_collector import collector_paused

# Estimates of the memory that the cache uses: for a session, for an event's objects, and for its text.
_SESSION_BYTES = 500
_EVENT_BYTES = 6000
_BYTES_PER_JSON_BYTE = 3

_EVICTIONS_PER_BUDGET = 8
"""An eviction leaves an eighth of the budget free. The next one runs when that much has been added."""


@dataclass(frozen=True, slots=True)
class _Tail:
    """A session's last events. It is never changed, so threads can share it."""

    incarnation: str
    earlier_event_count: int
    """How many of the session's events come before these."""
    templates: list[Template[Event]] = field(default_factory=list)
    last_position: int = 0
    last_id: str = ""
    size_bytes: int = _SESSION_BYTES

    def extended(self, raw_events: list[RawEvent], decoded: list[Event]) -> _Tail:
        """Returns this tail with more events, which are given both raw and decoded."""
        if not raw_events:
            return self
        return _Tail(
            self.incarnation,
            self.earlier_event_count,
            templates=self.templates + list(map(Template, decoded)),
            last_position=raw_events[-1].position,
            last_id=raw_events[-1].id,
            size_bytes=self.size_bytes + _size_bytes(raw_events),
        )

    def reaches_back(self, last: int | None) -> bool:
        """Whether this goes back far enough for a read of the last so many events, or of all."""
        if not self.templates:
            return False
        return self.earlier_event_count == 0 or (last is not None and last <= len(self.templates))

    def is_continued_by(self, raw: RawSession) -> bool:
        """Whether a read starts with this tail's last event.

        Positions are never reused, so if that event is still stored, then so are those before it.
        """
        if not raw.events:
            return False
        first = raw.events[0]
        is_same_event = first.position == self.last_position and first.id == self.last_id
        return is_same_event and incarnation_of(raw.version) == self.incarnation


def _size_bytes(events: list[RawEvent]) -> int:
    return sum(_EVENT_BYTES + _BYTES_PER_JSON_BYTE * len(event.json) for event in events)


class EventCache:
    """Keeps the events of the most recently read sessions, up to a size."""

    def __init__(self, budget_bytes: int) -> None:
        self._budget_bytes = budget_bytes
        self._headroom_bytes = budget_bytes // _EVICTIONS_PER_BUDGET
        # The most recently read session comes last. There is no lock, because one would not survive a
        # fork, and each operation on a dict is atomic.
        self._tails: dict[Key, _Tail] = {}
        self._bytes_added_since_eviction = 0

    async def read(self, connection: Connection, key: Key, last: int | None) -> Session | None:
        """Reads a session with its `last` events, or with all of them."""
        cached = self._tails.get(key)
        if cached and cached.reaches_back(last):
            # The read includes the last cached event, to show that the cached events are still stored.
            count = None if last is None else last + 1
            raw = await connection.acall(_operations.get(*key, last=count, after=cached.last_position - 1))
            if raw is not None and cached.is_continued_by(raw):
                return self._decode_and_keep(key, raw, cached, raw.events[1:], last)
        raw = await connection.acall(_operations.get(*key, last=last))
        if raw is None:
            self.forget(key)
            return None
        if _size_bytes(raw.events) > self._budget_bytes:
            with collector_paused():
                return decode_session(raw)
        empty = _Tail(incarnation_of(raw.version), earlier_event_count=raw.omitted_events)
        return self._decode_and_keep(key, raw, empty, raw.events, last)

    def _decode_and_keep(
        self, key: Key, raw: RawSession, cached: _Tail, new_events: list[RawEvent], last: int | None
    ) -> Session:
        """Makes a session from copies of the cached events and from the new ones, which it also caches."""
        with collector_paused():
            decoded = list(map(decode_event, new_events))
            tail = cached.extended(new_events, decoded)
            copy_count = len(cached.templates) if last is None else last - len(decoded)
            templates = cached.templates[-copy_count:] if copy_count else []
            events = [template.copy() for template in templates] + decoded
            session = session_with_events(raw, events, tail.earlier_event_count + len(tail.templates))
        # Removing the key first moves it to the end.
        self.forget(key)
        self._tails[key] = tail
        self._bytes_added_since_eviction += tail.size_bytes - (cached.size_bytes if cached.templates else 0)
        if self._bytes_added_since_eviction > self._headroom_bytes:
            self._evict()
        return session

    def _evict(self) -> None:
        """Keeps the most recently read sessions that fit, and leaves some room so that this runs seldom."""
        self._bytes_added_since_eviction = 0
        free_bytes = self._budget_bytes - self._headroom_bytes
        for key, tail in reversed(self._tails.copy().items()):
            if tail.size_bytes > free_bytes:
                self.forget(key)
            else:
                free_bytes -= tail.size_bytes

    def forget(self, key: Key) -> None:
        self._tails.pop(key, None)

    def clear(self) -> None:
        self._tails.clear()
