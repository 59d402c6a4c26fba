"""How `copy_sessions` writes: into sessiondb, or through ADK's interface into any other service."""

import json
import uuid
from collections.abc import Mapping
from enum import Enum, auto
from typing import Any, Protocol

from google.adk.events import Event, EventActions
from google.adk.sessions import BaseSessionService, Session, State

from .. import _operations, errors
from .._ids import fit_id
from ._codec import decode_session, decode_state, key_of, storable
from ._service import SessionService
from ._times import encode_in_seconds, encoder_for

_SHARED_PREFIXES = State.APP_PREFIX, State.USER_PREFIX
_SCRATCH_ID = "sessiondb-copy-scratch"
_CLOSING_EVENT_DELAY_SECONDS = 0.001
"""Some services order events by timestamp, so a closing event is made later than all the others."""


class Outcome(Enum):
    """What became of one session."""

    COPIED = auto()
    UNCHANGED = auto()
    """The target had the session already, with the same content."""
    LEFT = auto()
    """The target has the session with other content, which was not overwritten."""


def shared_state(state: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in state.items() if key.startswith(_SHARED_PREFIXES)}


def _own_state(state: Mapping[str, Any]) -> dict[str, Any]:
    return storable({key: value for key, value in state.items() if not key.startswith(_SHARED_PREFIXES)})


def _is_same(one: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
    """Compares two states as JSON text, because NaN does not equal itself."""
    return json.dumps(one, sort_keys=True) == json.dumps(other, sort_keys=True)


def _has_same_content(one: Session, other: Session) -> bool:
    """Compares events and own state. Times are compared in seconds, because a copy that release 0.1.0
    made has them in the unit of its source."""
    if list(map(encode_in_seconds, one.events)) != list(map(encode_in_seconds, other.events)):
        return False
    return _is_same(_own_state(one.state), _own_state(other.state))


class Target(Protocol):
    """A service that sessions are copied into."""

    sessions_at_once: int
    """How many sessions may be copied at the same time."""

    async def read_shared(self, app_name: str, user_id: str) -> dict[str, Any]: ...

    async def write_shared(self, app_name: str, user_id: str, state: dict[str, Any]) -> None: ...

    async def store(self, session: Session, *, overwrite: bool) -> Outcome:
        """Stores a session's events and own state, and leaves shared state alone."""


class SessiondbTarget:
    """A sessiondb service. Each session is stored whole, in one write."""

    sessions_at_once = 8

    def __init__(self, service: SessionService) -> None:
        self._service = service
        self._connection = service._connection

    async def read_shared(self, app_name: str, user_id: str) -> dict[str, Any]:
        app, user = fit_id(app_name), fit_id(user_id)
        app_state = await self._connection.acall(_operations.shared_state(app))
        user_state = await self._connection.acall(_operations.shared_state(app, user))
        return decode_state(app_state) | decode_state(user_state)

    async def write_shared(self, app_name: str, user_id: str, state: dict[str, Any]) -> None:
        await self._connection.acall(_operations.patch_shared(fit_id(app_name), fit_id(user_id), set=state))

    async def store(self, session: Session, *, overwrite: bool) -> Outcome:
        events = list(map(encoder_for(session), session.events))
        try:
            await self._service._put(session, events, only_if_missing=True)
        except errors.AlreadyExistsError:
            stored = decode_session(await self._service._read(key_of(session)))
            if _has_same_content(stored, session):
                return Outcome.UNCHANGED
            if not overwrite:
                return Outcome.LEFT
            await self._service._put(session, events)
        return Outcome.COPIED


class AdkTarget:
    """Any other ADK service. Each session is created, and then its events are appended."""

    # Several writers to one SQLite file would wait for each other, or fail.
    sessions_at_once = 1

    def __init__(self, service: BaseSessionService) -> None:
        self._service = service

    async def _update_shared(self, app_name: str, user_id: str, state: dict[str, Any]) -> dict[str, Any]:
        """Writes shared keys, and returns all of them.

        ADK reaches `app:` keys only through a session, so this creates one and deletes it again.
        """
        key = {"app_name": app_name, "user_id": user_id, "session_id": _SCRATCH_ID}
        await self._service.delete_session(**key)  # An interrupted copy may have left it.
        scratch = await self._service.create_session(
            app_name=app_name, user_id=user_id, session_id=_SCRATCH_ID, state=state
        )
        await self._service.delete_session(**key)
        return scratch.state

    async def read_shared(self, app_name: str, user_id: str) -> dict[str, Any]:
        return await self._update_shared(app_name, user_id, {})

    async def write_shared(self, app_name: str, user_id: str, state: dict[str, Any]) -> None:
        await self._update_shared(app_name, user_id, state)

    async def store(self, session: Session, *, overwrite: bool) -> Outcome:
        key: dict[str, Any] = {
            "app_name": session.app_name,
            "user_id": session.user_id,
            "session_id": session.id,
        }
        state, events = _own_state(session.state), _events_to_replay(session)
        stored = await self._service.get_session(**key)
        if stored is not None and not _is_start_of(stored, state, events):
            if not overwrite:
                return Outcome.LEFT
            await self._service.delete_session(**key)
            stored = None
        if stored is None:
            stored = await self._service.create_session(**key, state=state)
        elif len(stored.events) == len(events):
            return Outcome.UNCHANGED
        await self._service.append_events(stored, events[len(stored.events) :])
        return Outcome.COPIED


def _state_after(state: dict[str, Any], events: list[Event]) -> dict[str, Any]:
    state = dict(state)
    for event in events:
        state.update(event.actions.state_delta)
    return state


def _events_to_replay(session: Session) -> list[Event]:
    """Returns the events to append to a copy that is created with the session's present own state.

    After the last of them, the copy has that state again. Their deltas have no shared keys, whose old
    values would overwrite the present ones. If state was changed without an event, a closing event makes
    up the difference. ADK cannot remove a key, so a removed key becomes null.
    """
    events = [event.model_copy(deep=True) for event in session.events]
    for event in events:
        event.actions.state_delta = _own_state(event.actions.state_delta)
    state = _own_state(session.state)
    difference = {
        key: state.get(key)
        for key, value in _state_after(state, events).items()
        if not _is_same({key: value}, {key: state.get(key)})
    }
    if difference:
        closing = Event(
            # Each run gives it the same id, so that a later run recognises it.
            id=str(uuid.uuid5(uuid.NAMESPACE_OID, ascii(events[-1].id))),
            author="user",
            timestamp=max(event.timestamp for event in events) + _CLOSING_EVENT_DELAY_SECONDS,
            actions=EventActions(state_delta=difference),
        )
        events.append(closing)
    return events


def _is_start_of(stored: Session, state: dict[str, Any], events: list[Event]) -> bool:
    """Whether `stored` is the result of an earlier copy of this session, finished or not."""
    start = events[: len(stored.events)]
    # The order is ignored, because some services order events by timestamp.
    if {event.id: event.content for event in stored.events} != {event.id: event.content for event in start}:
        return False
    return _is_same(_own_state(stored.state), _state_after(state, start))
