"""Turns ADK's events and sessions into what the store takes, and back."""

from __future__ import annotations

import json
import logging
from collections.abc import Mapping
from typing import Any

from google.adk.events import Event
from google.adk.sessions import Session, State
from google.adk.sessions._session_util import make_json_safe_state
from pydantic import ValidationError
from pydantic_core import PydanticSerializationError, from_json

from .. import _wire
from .._ids import fitted
from ..errors import InvalidInputError

logger = logging.getLogger("sessiondb")

MARKER = "_storage_update_marker"
WHOLE, PARTIAL = "sessiondb", "sessiondb-partial"
"""A marker is one of these, a colon and the version. A partial handle lacks some of the events."""

_FULL_IDS = "sessiondb_full_ids"
"""A state key, and a field of an event. It has the ids that the store knows by a shorter form."""
_FULL_IDS_IN_JSON = f'"{_FULL_IDS}":'.encode()

_WITHOUT_DELTA = {"actions": {"state_delta"}}
_BLANK = Session(id="", app_name="", user_id="")
_set = object.__setattr__


def storable(state: Mapping[str, Any]) -> dict[str, Any]:
    """State in ADK's JSON form, without its `temp:` keys, whose values may be anything."""
    if not isinstance(state, Mapping) or not all(isinstance(key, str) for key in state):
        raise InvalidInputError("state must be a dict whose keys are strings")
    kept = {key: value for key, value in state.items() if not key.startswith(State.TEMP_PREFIX)}
    try:
        return make_json_safe_state(kept)
    except (ValueError, RecursionError) as error:
        raise InvalidInputError(f"cannot store the state: {error}") from error


def stored_key(app_name: str, user_id: str, session_id: str) -> _wire.Key:
    return fitted(app_name), fitted(user_id), fitted(session_id)


def with_full_ids(state: dict[str, Any], *ids: str) -> dict[str, Any]:
    """A new session's state, with the ids that do not fit in its key. Reads take them out again."""
    full_ids = {fitted(id): id for id in ids if fitted(id) is not id}
    return {**state, _FULL_IDS: full_ids} if full_ids else state


def encode_event(event: Event) -> _wire.EventParts:
    """The delta goes apart, so that it has the same form in the event as in the state."""
    delta = event.actions.state_delta if event.actions else None
    exclude = _WITHOUT_DELTA if delta else None
    delta_text = _wire.dumps(storable(delta)) if delta else None
    id, invocation_id = fitted(event.id), fitted(event.invocation_id)
    ids_fit = id is event.id and invocation_id is event.invocation_id
    if ids_fit:
        try:
            text = event.__pydantic_serializer__.to_json(event, exclude_none=True, exclude=exclude)
            return text, delta_text, None
        except PydanticSerializationError:
            pass  # Pydantic's JSON writer refuses half a surrogate pair, and Python's does not.
    try:
        fields = event.model_dump(mode="json", exclude_none=True, exclude=exclude)
    except ValueError as error:
        raise InvalidInputError(f"cannot store event {event.id!r}: {error}") from error
    if not ids_fit:
        fields[_FULL_IDS] = {"id": event.id, "invocation_id": event.invocation_id}
        fields.update(id=id, invocation_id=invocation_id)
    return _wire.dumps(fields).encode(), delta_text, None


def decode_event(raw: _wire.RawEvent) -> Event:
    """Leaves out the fields that the installed ADK rejects, such as those of a newer release."""
    if _FULL_IDS_IN_JSON not in raw[2]:
        try:
            return Event.model_validate_json(raw[2])
        except ValidationError:
            pass
    fields = json.loads(raw[2])
    fields.update(fields.pop(_FULL_IDS, {}))
    while True:
        try:
            # Python's own values can hold half a surrogate pair, which pydantic's JSON reader refuses.
            return Event.model_validate(fields)
        except ValidationError as error:
            path = _drop(fields, error.errors()[0]["loc"])
            if not path:
                raise
            logger.debug("left %s out of event %r, since this ADK rejects it", path, raw[1])


def _drop(fields: Any, location: tuple[int | str, ...]) -> list[int | str]:
    """Removes the innermost value that exists on the way to `location`, and returns its path."""
    parent, path = None, []
    for step in location:
        is_there = (
            step in fields if isinstance(fields, dict) else isinstance(fields, list) and isinstance(step, int)
        )
        if not is_there:
            break
        parent, fields = fields, fields[step]
        path.append(step)
    if parent is not None:
        del parent[path[-1]]
    return path


def decode_state(text: str) -> dict[str, Any]:
    state: dict[str, Any] = _wire.loads(text, from_json)
    return state


def decode_session(raw: _wire.RawSession, events: list[Event], event_count: int) -> Session:
    """`event_count` is how many events the stored session has."""
    app, user, id, version, updated, state_text = raw[:6]
    state = decode_state(state_text)
    if _FULL_IDS in state:
        full_ids = state.pop(_FULL_IDS)
        app, user, id = (full_ids.get(part, part) for part in (app, user, id))
    fields = {
        "id": id,
        "app_name": app,
        "user_id": user,
        "state": state,
        "events": events,
        "last_update_time": updated,
    }
    marker = f"{WHOLE if len(events) == event_count else PARTIAL}:{version}"
    if len(_BLANK.__dict__) != len(fields):
        # This ADK's sessions have more fields, and pydantic knows their defaults.
        session = Session.model_construct(None, **fields)
        setattr(session, MARKER, marker)
        return session
    # Validating would visit every event again, and take most of a list's time.
    session = object.__new__(Session)
    _set(session, "__dict__", fields)
    _set(session, "__pydantic_fields_set__", set(fields))
    _set(session, "__pydantic_extra__", None)
    _set(session, "__pydantic_private__", {**(_BLANK.__pydantic_private__ or {}), MARKER: marker})
    return session


def decode_window(raw: _wire.RawSession) -> Session:
    """A session with just the events that the read returned."""
    return decode_session(raw, [decode_event(event) for event in raw[6]], len(raw[6]) + raw[7])


def marker_of(session: Session) -> tuple[str, str] | None:
    """A handle's kind and version, if this store gave it."""
    kind, _, version = ((session.__pydantic_private__ or {}).get(MARKER) or "").partition(":")
    return (kind, version) if kind in (WHOLE, PARTIAL) else None


def key_of(session: Session) -> _wire.Key:
    return stored_key(session.app_name, session.user_id, session.id)
