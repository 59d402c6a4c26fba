"""Appends through a caller's Session, and keeps that handle in step with the store."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from contextlib import suppress

from google.adk.errors import StaleSessionError
from google.adk.errors.session_not_found_error import SessionNotFoundError
from google.adk.events import Event
from google.adk.sessions import Session

from .. import _native, _wire
from .._connection import Connection
from .._waiting import settle
from ..errors import ConflictError, NotFoundError, SessiondbError
from ._codec import MARKER, PARTIAL, WHOLE, encode_event, key_of, marker_of

Commit = Callable[[Session, Event], None]
"""Adds a stored event to a handle."""


def _revision(version: str) -> int:
    return int(version.partition(".")[2])


class _Flight:
    """An append that the store has been given. It lands on its handle once, whoever sees it end."""

    def __init__(
        self, session: Session, marker: tuple[str, str], events: list[Event], commit: Commit
    ) -> None:
        self.session, self.marker, self.events, self.commit = session, marker, events, commit
        self.pending: _native.Pending
        self.is_stale = False

    def has_gap(self) -> bool:
        """Whether something took positions between the handle's version and the append's events."""
        try:
            return _revision(self.pending.result()) - _revision(self.marker[1]) > len(self.events)
        except SessiondbError:
            return False

    async def check_gap(self, connection: Connection) -> None:
        """Patches do no harm. Events mean that a stale handle has repeated another's append."""
        after, end = _revision(self.marker[1]), _revision(self.pending.result()) + 1
        with suppress(SessiondbError):
            raw = await connection.call(_wire.get(key_of(self.session), after=after, before=end, first=1))
            if raw and raw[6] and all(event.id != raw[6][0][1] for event in self.events):
                self.is_stale = True

    def land(self) -> None:
        with _lock:
            if _flights.get(id(self.session)) is self:
                try:
                    self._update_handle(self.pending.result())
                except SessiondbError:
                    pass  # Nothing was stored, and the flight's own task raises.
                finally:
                    del _flights[id(self.session)]

    def _update_handle(self, version: str) -> None:
        (kind, before), session, events = self.marker, self.session, self.events
        if self.is_stale or _revision(version) <= _revision(before):
            return  # A retry, which leaves the handle where it was.
        if len(events) > 1:
            known = {event.id for event in session.events}
            events = list({event.id: event for event in events if event.id not in known}.values())
        for event in events:
            self.commit(session, event)
            session.__dict__["last_update_time"] = event.timestamp
        if session.__pydantic_private__ is not None:
            session.__pydantic_private__[MARKER] = f"{kind}:{version}"


_lock = threading.RLock()
_flights: dict[int, _Flight] = {}
"""By the `id` of their handle. One handle has one append under way at a time."""
_abandoned: list[_Flight] = []
"""Those whose task was cancelled."""


def _forget_flights() -> None:
    global _lock
    _lock = threading.RLock()
    _flights.clear()
    _abandoned.clear()


os.register_at_fork(after_in_child=_forget_flights)


async def append(connection: Connection, session: Session, events: list[Event], commit: Commit) -> None:
    parts = [encode_event(event) for event in events]
    await connection.reopen()
    if _abandoned:
        _land_abandoned()
    found = None
    while True:
        with _lock:
            earlier, marker = _flights.get(id(session)), marker_of(session) or found
            if earlier is None and marker is not None:
                flight = _Flight(session, marker, events, commit)
                flight.pending = connection.native.start(
                    _native.Request.append(key_of(session), parts, marker[1])
                )
                _flights[id(session)] = flight
                break
        if earlier is not None:
            await settle(earlier.pending)
            earlier.land()
        else:
            found = await _find_marker(connection, session)
    try:
        await settle(flight.pending)
        if flight.has_gap():
            await flight.check_gap(connection)
    except BaseException:
        _abandoned.append(flight)
        raise
    flight.land()
    try:
        flight.pending.result()
    except ConflictError as error:
        raise StaleSessionError(f"{error}. Get the session again.") from None
    except NotFoundError as error:
        raise SessionNotFoundError(f"Session {session.id} not found.") from error


def _land_abandoned() -> None:
    with _lock:
        flights, _abandoned[:] = _abandoned[:], []
    for flight in flights:
        if flight.pending.poll():
            flight.land()
        else:
            _abandoned.append(flight)


async def _find_marker(connection: Connection, session: Session) -> tuple[str, str] | None:
    """The marker of a handle that has none, such as one rebuilt from JSON, if it is current."""
    raw: _wire.RawSession | None = await connection.call(_wire.get(key_of(session), last=1))
    if raw is None:
        raise SessionNotFoundError(f"Session {session.id} not found.")
    if id(session) in _flights or marker_of(session):
        return None  # Another task has appended through it meanwhile.
    stored_ids = [event[1] for event in raw[6]]
    is_handmade = session.last_update_time == 0 and not stored_ids
    is_same_end = not session.events or [session.events[-1].id] == stored_ids
    if not (is_same_end and (session.last_update_time == raw[4] or is_handmade)):
        raise StaleSessionError(f"Session {session.id} has changed since it was read. Get it again.")
    return WHOLE if len(session.events) == len(stored_ids) + raw[7] else PARTIAL, raw[3]
