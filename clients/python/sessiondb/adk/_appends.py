"""Appends through a caller's Session, and keeps that handle in step with the store."""

from __future__ import annotations

import asyncio
import os
import threading
from collections.abc import Callable
from contextlib import suppress

from google.adk.errors import StaleSessionError
from google.adk.errors.session_not_found_error import SessionNotFoundError
from google.adk.events import Event
from google.adk.events._internal_metadata import is_unstored_event
from google.adk.sessions import Session

from .. import _native, _wire
from .._connection import Connection
from .._ids import fitted
from .._waiting import settle
from ..errors import ConflictError, NotFoundError, SessiondbError
from ._codec import MARKER, PARTIAL, WHOLE, encode_event, key_of, marker_of

Commit = Callable[[Session, Event], None]
"""Adds a stored event to a handle."""

_TIME_TOLERANCE_SECONDS = 1e-6
"""A `datetime`, in which a caller may have kept a handle's time, counts in microseconds."""


def _stale(session: Session) -> StaleSessionError:
    """It has the phrases of both of ADK's database services, since callers look for them."""
    return StaleSessionError(
        f"The session has been modified in storage since it was loaded, so this handle on {session.id!r} "
        "is a stale session. Please reload the session before appending more events."
    )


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

    async def finish(self, connection: Connection, must_finish: bool) -> asyncio.CancelledError | None:
        """Waits for the store, and updates the handle. `must_finish` and the result are as for `settle`."""
        cancellation = await settle(self.pending, must_finish=must_finish)
        if self._has_gap():
            # Patches do no harm. Events mean that a stale handle has repeated another's append.
            after, end = _revision(self.marker[1]), _revision(self.pending.result()) + 1
            get = _wire.get(key_of(self.session), after=after, before=end, first=1)
            with suppress(SessiondbError):
                reading = connection.native.start(get)
                cancellation = await settle(reading, must_finish=must_finish) or cancellation
                raw = reading.result()
                if raw and raw[6] and all(fitted(event.id) != raw[6][0][1] for event in self.events):
                    self.is_stale = True
        self._land()
        return cancellation

    def _has_gap(self) -> bool:
        """Whether something took positions between the handle's version and the append's events."""
        try:
            return _revision(self.pending.result()) - _revision(self.marker[1]) > len(self.events)
        except SessiondbError:
            return False

    def _land(self) -> None:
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
"""By the `id` of their handle. One handle has one append under way at a time. If Ctrl-C ends the wait
for one, it stays here until the handle's next append."""


def _forget_flights() -> None:
    global _lock
    _lock = threading.RLock()
    _flights.clear()


os.register_at_fork(after_in_child=_forget_flights)


async def append(connection: Connection, session: Session, events: list[Event], commit: Commit) -> None:
    parts = [encode_event(event) for event in events]
    await connection.reopen()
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
            await earlier.finish(connection, must_finish=False)
        else:
            found = await _find_marker(connection, session)
    cancellation = await flight.finish(connection, must_finish=True)
    try:
        flight.pending.result()
    except ConflictError as error:
        raise _stale(session) from error
    except NotFoundError as error:
        raise SessionNotFoundError(f"Session {session.id} not found.") from error
    finally:
        if cancellation is not None:
            raise cancellation


async def _find_marker(connection: Connection, session: Session) -> tuple[str, str] | None:
    """The marker of a handle that has none, such as one rebuilt from JSON, if it is current."""
    raw: _wire.RawSession | None = await connection.call(_wire.get(key_of(session), last=1))
    if raw is None:
        raise SessionNotFoundError(f"Session {session.id} not found.")
    events = [event for event in session.events if not event.partial and not is_unstored_event(event)]
    last_ids = [event[1] for event in raw[6]]
    if events:
        # The last event decides. Times can be tied, go backwards or be rounded on their way.
        is_current = [fitted(events[-1].id)] == last_ids
    else:
        is_current = not last_ids or await _is_time_current(connection, session, raw[4])
    if id(session) in _flights or marker_of(session):
        return None  # Another task has appended through it meanwhile.
    if not is_current:
        raise _stale(session)
    return WHOLE if len(events) == len(last_ids) + raw[7] else PARTIAL, raw[3]


async def _is_time_current(connection: Connection, session: Session, stored_time: float) -> bool:
    """Judges a handle that shows no events. As in ADK, its time must not be before the stored one."""
    earliest = session.last_update_time - _TIME_TOLERANCE_SECONDS
    latest = session.last_update_time + _TIME_TOLERANCE_SECONDS
    if stored_time >= earliest:
        return stored_time <= latest
    # If an event has the handle's time, the handle was read before later ones with older timestamps.
    raw: _wire.RawSession | None = await connection.call(_wire.get(key_of(session), since=earliest))
    return raw is not None and all(_wire.event(event).fields["timestamp"] > latest for event in raw[6])
