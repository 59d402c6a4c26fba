"""Decodes each event once.

The Runner reads the whole session at every turn, and most of that time goes into building pydantic
objects. So decoded events are kept, and callers get copies. Every read still asks the store, for
the state and for what was appended since, so nothing stale is ever served.
"""

from __future__ import annotations

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from google.adk.events import Event
from google.adk.sessions import Session

from .. import _native, _wire
from .._connection import Connection
from ._codec import decode_event, decode_session, decode_window

# About what a decoded event takes: its objects, and its text.
_EVENT_BYTES, _BYTES_PER_JSON_BYTE = 6000, 3


@dataclass(frozen=True, slots=True)
class _Tail:
    """A session's last events. It is never changed, so threads can share it."""

    incarnation: str
    skipped: int
    """How many events come before these."""
    last: tuple[int, str] = (0, "")
    """The position and id of the last of them."""
    templates: list[_native.Template[Event]] = field(default_factory=list)
    size_bytes: int = 500

    def extended(self, events: list[_wire.RawEvent], decoded: list[Event]) -> _Tail:
        if not events:
            return self
        templates = self.templates + list(map(_native.Template, decoded))
        size_bytes = self.size_bytes + _size_bytes(events)
        return _Tail(self.incarnation, self.skipped, events[-1][:2], templates, size_bytes)

    def is_continued_by(self, raw: _wire.RawSession) -> bool:
        """Positions are never reused, so if the last event is still there, so are those before it."""
        starts_with_last = bool(raw[6]) and raw[6][0][:2] == self.last
        return starts_with_last and _wire.incarnation(raw) == self.incarnation


def _size_bytes(events: list[_wire.RawEvent]) -> int:
    return sum(_EVENT_BYTES + _BYTES_PER_JSON_BYTE * len(event[2]) for event in events)


_collector_holds: list[None] = []
"""An item for each thread that has turned the garbage collector off. A list changes atomically."""


@contextmanager
def _collector_held_off() -> Iterator[None]:
    """None of the new objects is garbage, and scanning them again and again takes longer than making them.

    A thread that finds the collector off leaves it alone, so whoever turns it off also turns it on.
    """
    if not gc.isenabled():
        yield
        return
    _collector_holds.append(None)
    try:
        gc.disable()
        yield
    finally:
        gc.enable()
        _collector_holds.pop()


def _release_collector() -> None:
    """A forked child does not have the threads that would turn the collector on again."""
    if _collector_holds:
        _collector_holds.clear()
        gc.enable()


os.register_at_fork(after_in_child=_release_collector)


class EventCache:
    """Keeps the most recently read sessions, up to a size."""

    def __init__(self, budget_bytes: int) -> None:
        self._budget_bytes = budget_bytes
        # The most recently read comes last. Each operation on it is atomic. A lock would not survive a fork.
        self._tails: dict[_wire.Key, _Tail] = {}
        self._added_bytes = 0

    async def read(self, connection: Connection, key: _wire.Key, last: int | None) -> Session | None:
        known = self._tails.get(key)
        if known and known.templates and (known.skipped == 0 or (last and last <= len(known.templates))):
            raw = await connection.call(_wire.get(key, last=last and last + 1, after=known.last[0] - 1))
            if raw is not None and known.is_continued_by(raw):
                del raw[6][0]
                return self._session(key, raw, known, last)
        raw = await connection.call(_wire.get(key, last=last))
        if raw is None:
            self.forget(key)
            return None
        if _size_bytes(raw[6]) > self._budget_bytes:
            with _collector_held_off():
                return decode_window(raw)
        return self._session(key, raw, _Tail(_wire.incarnation(raw), raw[7]), last)

    def _session(self, key: _wire.Key, raw: _wire.RawSession, known: _Tail, last: int | None) -> Session:
        with _collector_held_off():
            fresh = list(map(decode_event, raw[6]))
            tail = known.extended(raw[6], fresh)
            older_count = len(known.templates) if last is None else last - len(fresh)
            older = known.templates[-older_count:] if older_count else []
            session = decode_session(
                raw, [template.copy() for template in older] + fresh, tail.skipped + len(tail.templates)
            )
        self.forget(key)
        self._tails[key] = tail
        self._added_bytes += tail.size_bytes - (known.size_bytes if known.templates else 0)
        if self._added_bytes > self._budget_bytes // 8:
            self._evict()
        return session

    def _evict(self) -> None:
        """Leaves an eighth of the budget free, so that it runs seldom."""
        self._added_bytes, size_bytes = 0, 0
        for key, tail in reversed(self._tails.copy().items()):
            if size_bytes + tail.size_bytes > self._budget_bytes * 7 // 8:
                self.forget(key)
            else:
                size_bytes += tail.size_bytes

    def forget(self, key: _wire.Key) -> None:
        self._tails.pop(key, None)

    def clear(self) -> None:
        self._tails.clear()
