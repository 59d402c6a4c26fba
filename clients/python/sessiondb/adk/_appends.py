"""Appends events through a handle, and then updates the handle to match the store.

A handle is a `Session` object that a caller holds. See `_markers`.
"""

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

from .. import _decoding, _operations
from .._connection import Connection
from .._ids import fit_id
from .._native import Pending
from .._versions import revision_of
from .._waiting import WaitMode, wait_until_done
from ..errors import ConflictError, NotFoundError, SessiondbError
from ._codec import encode_event, key_of
from ._markers import MARKER_ATTRIBUTE, PARTIAL, WHOLE, Marker, marker_of, marker_text

type AddToHandle = Callable[[Session, Event], None]
"""Adds a stored event, and its state delta, to a handle."""

_TIME_TOLERANCE_SECONDS = 1e-6
"""A caller may have kept a handle's time in a `datetime`, which rounds it to microseconds."""


def _stale_error(session: Session) -> StaleSessionError:
    """The message has the phrases of both of ADK's database services, because callers search for them."""
    return StaleSessionError(
        f"The session has been modified in storage since it was loaded, so this handle on {session.id!r} "
        "is a stale session. Please reload the session before appending more events."
    )


class _RunningAppend:
    """An append that has been given to the store.

    Several tasks may wait for it. The first to see it end updates the handle, so that happens only once.
    """

    def __init__(
        self,
        pending: Pending[str],
        session: Session,
        marker: Marker,
        events: list[Event],
        add_to_handle: AddToHandle,
    ) -> None:
        self.pending = pending
        self._session = session
        self._marker = marker
        self._events = events
        self._add_to_handle = add_to_handle
        self._is_handle_stale = False

    async def finish(self, connection: Connection, mode: WaitMode) -> asyncio.CancelledError | None:
        """Waits for the store, and updates the handle. Returns a cancellation as `wait_until_done` does."""
        cancellation = await wait_until_done(self.pending, mode)
        try:
            version = self.pending.result()
        except SessiondbError:
            # Nothing was stored. The task that started the append raises the error.
            self._end(None)
            return cancellation
        positions_taken = revision_of(version) - revision_of(self._marker.version)
        if positions_taken > len(self._events):
            cancellation = await self._check_for_missed_events(connection, version, mode) or cancellation
        # If the revision has not risen, the append was a retry of events that the handle has already.
        self._end(version if positions_taken > 0 else None)
        return cancellation

    async def _check_for_missed_events(
        self, connection: Connection, version: str, mode: WaitMode
    ) -> asyncio.CancelledError | None:
        """Finds out what took the positions between the handle's version and the appended events.

        State patches take positions, and do no harm. But if an event is there, the handle is stale, and
        its append succeeded only as a retry of what another handle had appended.
        """
        read_first_event = _operations.get(
            *key_of(self._session),
            after=revision_of(self._marker.version),
            before=revision_of(version) + 1,
            first=1,
        )
        cancellation = None
        with suppress(SessiondbError):
            reading = connection.native.start(read_first_event)
            cancellation = await wait_until_done(reading, mode)
            stored = reading.result()
            own_ids = {fit_id(event.id) for event in self._events}
            if stored and stored.events and stored.events[0].id not in own_ids:
                self._is_handle_stale = True
        return cancellation

    def _end(self, new_version: str | None) -> None:
        """Lets the handle's next append begin. With a version, it first moves the handle to that version."""
        with _lock:
            if _running_by_handle_id.get(id(self._session)) is not self:
                return  # Another task has ended this append.
            try:
                if new_version is not None and not self._is_handle_stale:
                    self._update_handle(new_version)
            finally:
                del _running_by_handle_id[id(self._session)]

    def _update_handle(self, version: str) -> None:
        session = self._session
        events = self._events
        if len(events) > 1:
            # The store keeps a repeated event once, so the handle must too.
            known_ids = {event.id for event in session.events}
            events = list({event.id: event for event in events if event.id not in known_ids}.values())
        for event in events:
            self._add_to_handle(session, event)
            session.__dict__["last_update_time"] = event.timestamp
        if session.__pydantic_private__ is not None:
            session.__pydantic_private__[MARKER_ATTRIBUTE] = marker_text(self._marker.kind, version)


_lock = threading.RLock()
_running_by_handle_id: dict[int, _RunningAppend] = {}
"""A handle has at most one running append. If Ctrl-C ends the wait for it, it stays here, and the
handle's next append finishes it."""


def _reset_after_fork() -> None:
    global _lock
    _lock = threading.RLock()
    _running_by_handle_id.clear()


os.register_at_fork(after_in_child=_reset_after_fork)


async def append(
    connection: Connection, session: Session, events: list[Event], add_to_handle: AddToHandle
) -> None:
    """Stores all of the events or none. Appends through one handle take turns."""
    encoded = [encode_event(event) for event in events]
    await connection.reopen_if_closed()
    inferred_marker = None
    while True:
        with _lock:
            earlier = _running_by_handle_id.get(id(session))
            marker = marker_of(session) or inferred_marker
            if earlier is None and marker is not None:
                app, user, session_id = key_of(session)
                request = _operations.append_encoded(
                    app, user, session_id, encoded, if_version=marker.version
                )
                running = _RunningAppend(
                    connection.native.start(request), session, marker, events, add_to_handle
                )
                _running_by_handle_id[id(session)] = running
                break
        if earlier is not None:
            await earlier.finish(connection, WaitMode.CANCELLABLE)
        else:
            inferred_marker = await _infer_marker(connection, session)
    cancellation = await running.finish(connection, WaitMode.MUST_FINISH)
    try:
        running.pending.result()
    except ConflictError as error:
        raise _stale_error(session) from error
    except NotFoundError as error:
        raise SessionNotFoundError(f"Session {session.id} not found.") from error
    finally:
        if cancellation is not None:
            raise cancellation


async def _infer_marker(connection: Connection, session: Session) -> Marker | None:
    """Works out the marker of a handle that has none, such as one that was rebuilt from JSON.

    Raises if the handle is stale. Returns `None` if another task has appended through it meanwhile.
    """
    stored = await connection.acall(_operations.get(*key_of(session), last=1))
    if stored is None:
        raise SessionNotFoundError(f"Session {session.id} not found.")
    events = [event for event in session.events if not event.partial and not is_unstored_event(event)]
    if not stored.events:
        is_current = not events
    elif events:
        # The last event's id decides, because times can be tied, go backwards or have been rounded.
        is_current = fit_id(events[-1].id) == stored.events[-1].id
    else:
        is_current = await _is_time_current(connection, session, stored.updated)
    if id(session) in _running_by_handle_id or marker_of(session):
        return None
    if not is_current:
        raise _stale_error(session)
    has_all_events = len(events) == len(stored.events) + stored.omitted_events
    return Marker(WHOLE if has_all_events else PARTIAL, stored.version)


async def _is_time_current(connection: Connection, session: Session, stored_time: float) -> bool:
    """Whether a handle with no events is current. As in ADK, its time must not be before the stored one."""
    earliest = session.last_update_time - _TIME_TOLERANCE_SECONDS
    latest = session.last_update_time + _TIME_TOLERANCE_SECONDS
    if stored_time >= earliest:
        return stored_time <= latest
    # The handle's time is later than the stored one. If some event has that time, the handle was read just
    # after that event, and is stale: events with older timestamps have been appended since.
    stored = await connection.acall(_operations.get(*key_of(session), since=earliest))
    if stored is None:
        return False
    return all(_decoding.event(event).fields["timestamp"] > latest for event in stored.events)
