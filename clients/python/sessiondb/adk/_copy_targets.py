"""How `copy_sessions` writes: into sessiondb, or through ADK's interface into any other service."""

from __future__ import annotations

import json
import uuid
from collections.abc import Mapping
from typing import Any, Literal, Protocol

from google.adk.events import Event, EventActions
from google.adk.sessions import BaseSessionService, Session, State

from .. import _wire, errors
from .._ids import fitted
from ._codec import decode_state, decode_window, key_of, storable
from ._service import SessionService
from ._times import encode_in_seconds, encoder_for

Outcome = Literal["copied", "unchanged", "left"]

_SHARED = State.APP_PREFIX, State.USER_PREFIX
_SCRATCH_ID = "sessiondb-copy-scratch"


def shared_state(state: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in state.items() if key.startswith(_SHARED)}


def _own_state(state: Mapping[str, Any]) -> dict[str, Any]:
    return storable({key: value for key, value in state.items() if not key.startswith(_SHARED)})


def _is_same(one: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
    """Compares text, since NaN does not equal itself."""
    return json.dumps(one, sort_keys=True) == json.dumps(other, sort_keys=True)


def _has_same_events(one: Session, other: Session) -> bool:
    """A copy that release 0.1.0 made has its times in the source's unit."""
    return list(map(encode_in_seconds, one.events)) == list(map(encode_in_seconds, other.events))


class Target(Protocol):
    sessions_at_once: int

    async def read_shared(self, app_name: str, user_id: str) -> dict[str, Any]: ...

    async def write_shared(self, app_name: str, user_id: str, state: dict[str, Any]) -> None: ...

    async def store(self, session: Session, overwrite: bool) -> Outcome:
        """Stores a session's events and own state, and leaves shared state alone."""


class OurService:
    """Each session is stored whole, in one write."""

    sessions_at_once = 8

    def __init__(self, service: SessionService) -> None:
        self._service, self._call = service, service._connection.call

    async def read_shared(self, app_name: str, user_id: str) -> dict[str, Any]:
        of_app = await self._call(_wire.request("shared_state", app=fitted(app_name)))
        of_user = await self._call(_wire.request("shared_state", app=fitted(app_name), user=fitted(user_id)))
        return decode_state(of_app) | decode_state(of_user)

    async def write_shared(self, app_name: str, user_id: str, state: dict[str, Any]) -> None:
        await self._call(_wire.request("patch_shared", app=fitted(app_name), user=fitted(user_id), set=state))

    async def store(self, session: Session, overwrite: bool) -> Outcome:
        events = list(map(encoder_for(session), session.events))
        try:
            await self._service._put(session, events, only_if_missing=True)
        except errors.AlreadyExistsError:
            stored = decode_window(await self._service._read(key_of(session)))
            if _has_same_events(stored, session) and _is_same(
                _own_state(stored.state), _own_state(session.state)
            ):
                return "unchanged"
            if not overwrite:
                return "left"
            await self._service._put(session, events)
        return "copied"


class AnyService:
    """Each session is created, and its events are appended again."""

    # Several writers to one SQLite file would wait for each other, or fail.
    sessions_at_once = 1

    def __init__(self, service: BaseSessionService) -> None:
        self._service = service

    async def _through_scratch(self, app_name: str, user_id: str, state: dict[str, Any]) -> dict[str, Any]:
        """ADK reaches `app:` keys only through a session, so one is made and deleted again."""
        key = {"app_name": app_name, "user_id": user_id, "session_id": _SCRATCH_ID}
        await self._service.delete_session(**key)  # An interrupted copy may have left it.
        scratch = await self._service.create_session(
            app_name=app_name, user_id=user_id, session_id=_SCRATCH_ID, state=state
        )
        await self._service.delete_session(**key)
        return scratch.state

    async def read_shared(self, app_name: str, user_id: str) -> dict[str, Any]:
        return await self._through_scratch(app_name, user_id, {})

    async def write_shared(self, app_name: str, user_id: str, state: dict[str, Any]) -> None:
        await self._through_scratch(app_name, user_id, state)

    async def store(self, session: Session, overwrite: bool) -> Outcome:
        key: dict[str, Any] = {
            "app_name": session.app_name,
            "user_id": session.user_id,
            "session_id": session.id,
        }
        state, events = _own_state(session.state), _events_to_replay(session)
        stored = await self._service.get_session(**key)
        if stored is not None and not _is_start_of(stored, state, events):
            if not overwrite:
                return "left"
            await self._service.delete_session(**key)
            stored = None
        if stored is None:
            stored = await self._service.create_session(**key, state=state)
        elif len(stored.events) == len(events):
            return "unchanged"
        await self._service.append_events(stored, events[len(stored.events) :])
        return "copied"


def _replayed(state: dict[str, Any], events: list[Event]) -> dict[str, Any]:
    state = dict(state)
    for event in events:
        state.update(event.actions.state_delta)
    return state


def _events_to_replay(session: Session) -> list[Event]:
    """The events that take a session which was created with its present state back to that state.

    Their deltas have no shared keys, whose old values would overwrite the present ones. If state was
    changed without an event, a closing event makes up the difference. ADK cannot remove a key, so a
    removed key becomes null.
    """
    events = [event.model_copy(deep=True) for event in session.events]
    for event in events:
        event.actions.state_delta = _own_state(event.actions.state_delta)
    state = _own_state(session.state)
    difference = {
        key: state.get(key)
        for key, value in _replayed(state, events).items()
        if not _is_same({key: value}, {key: state.get(key)})
    }
    if difference:
        closing = Event(
            # Each run gives it the same id, so that a later run recognises it.
            id=str(uuid.uuid5(uuid.NAMESPACE_OID, ascii(events[-1].id))),
            author="user",
            timestamp=max(event.timestamp for event in events) + 0.001,
            actions=EventActions(state_delta=difference),
        )
        events.append(closing)
    return events


def _is_start_of(stored: Session, state: dict[str, Any], events: list[Event]) -> bool:
    """Whether a copy has left `stored`, finished or not. Some services order events by timestamp."""
    start = events[: len(stored.events)]
    if {event.id: event.content for event in stored.events} != {event.id: event.content for event in start}:
        return False
    return _is_same(_own_state(stored.state), _replayed(state, start))
