"""Turns ADK's events and sessions into what the store takes, and back."""

import json
from collections.abc import Mapping
from functools import cache
from typing import Any

from google.adk.events import Event
from google.adk.sessions import Session, State
from google.adk.sessions._session_util import make_json_safe_state
from pydantic import ValidationError
from pydantic_core import PydanticSerializationError, from_json

from .. import _decoding
from .._encoding import EncodedEvent, to_json
from .._ids import Key, fit_id
from .._log import logger
from .._native import Plan, RawEvent, RawPage, RawSession, build_events
from ..errors import InvalidInputError
from ..values import Page
from ._garbage_collector import collector_paused
from ._markers import MARKER_ATTRIBUTE, PARTIAL, WHOLE, marker_text
from ._plan import plan_for

_FULL_IDS = "sessiondb_full_ids"
"""The state key, and the field of an event, that holds the ids which `fit_id` has shortened."""
_FULL_IDS_IN_JSON = f'"{_FULL_IDS}":'.encode()

_STATE_DELTA_FIELD = {"actions": {"state_delta"}}
_BLANK_SESSION = Session(id="", app_name="", user_id="")
_set_attribute = object.__setattr__


def storable(state: Mapping[str, Any]) -> dict[str, Any]:
    """Converts state to JSON values as ADK does. It leaves out `temp:` keys, whose values may be anything."""
    if not isinstance(state, Mapping) or not all(isinstance(key, str) for key in state):
        raise InvalidInputError("state must be a dict whose keys are strings")
    kept = {key: value for key, value in state.items() if not key.startswith(State.TEMP_PREFIX)}
    try:
        return make_json_safe_state(kept)
    except (ValueError, RecursionError) as error:
        raise InvalidInputError(f"cannot store the state: {error}") from error


def stored_key(app_name: str, user_id: str, session_id: str) -> Key:
    return Key(fit_id(app_name), fit_id(user_id), fit_id(session_id))


def key_of(session: Session) -> Key:
    return stored_key(session.app_name, session.user_id, session.id)


def with_full_ids(state: dict[str, Any], *ids: str) -> dict[str, Any]:
    """Adds to a new session's state the ids that do not fit in its key. Reads take them out again."""
    full_ids = {fit_id(id): id for id in ids if fit_id(id) is not id}
    return {**state, _FULL_IDS: full_ids} if full_ids else state


def encode_event(event: Event) -> EncodedEvent:
    """The state delta is encoded separately, so that its values have the same form as in the state."""
    delta = event.actions.state_delta if event.actions else None
    exclude = _STATE_DELTA_FIELD if delta else None
    delta_json = to_json(storable(delta)) if delta else None
    id, invocation_id = fit_id(event.id), fit_id(event.invocation_id)
    ids_fit = id is event.id and invocation_id is event.invocation_id
    if ids_fit:
        try:
            text = event.__pydantic_serializer__.to_json(event, exclude_none=True, exclude=exclude)
            return EncodedEvent(text, delta_json)
        except PydanticSerializationError:
            pass  # Pydantic's JSON writer refuses half of a surrogate pair, and Python's does not.
    try:
        fields = event.model_dump(mode="json", exclude_none=True, exclude=exclude)
    except ValueError as error:
        raise InvalidInputError(f"cannot store event {event.id!r}: {error}") from error
    if not ids_fit:
        fields[_FULL_IDS] = {"id": event.id, "invocation_id": event.invocation_id}
        fields.update(id=id, invocation_id=invocation_id)
    return EncodedEvent(to_json(fields).encode(), delta_json)


def decode_event(raw: RawEvent) -> Event:
    """Leaves out the fields that the installed ADK rejects, such as those of a newer release."""
    if _FULL_IDS_IN_JSON not in raw.json:
        try:
            return Event.model_validate_json(raw.json)
        except ValidationError:
            pass
    fields = json.loads(raw.json)
    fields.update(fields.pop(_FULL_IDS, {}))
    while True:
        try:
            # Unlike pydantic's JSON reader, this accepts half of a surrogate pair.
            return Event.model_validate(fields)
        except ValidationError as error:
            path = _remove_field(fields, error.errors()[0]["loc"])
            if not path:
                raise
            logger.debug("left %s out of event %r, since this ADK rejects it", path, raw.id)


def _remove_field(fields: Any, location: tuple[int | str, ...]) -> list[int | str]:
    """Removes the innermost value that exists on the way to `location`, and returns its path."""
    parent, path = None, []
    for step in location:
        is_key = isinstance(fields, dict) and step in fields
        is_index = isinstance(fields, list) and isinstance(step, int)
        if not (is_key or is_index):
            break
        parent, fields = fields, fields[step]
        path.append(step)
    if parent is not None:
        del parent[path[-1]]
    return path


def decode_state(state_json: str) -> dict[str, Any]:
    try:
        state: dict[str, Any] = from_json(state_json)
    except ValueError:
        # Pydantic's faster reader refuses very deep JSON, and half of a surrogate pair.
        state = _decoding.state(state_json)
    return state


@cache
def event_plan() -> Plan:
    # An event that Go has written has its exact time in this field too.
    return plan_for(Event, ignored_keys=["sessiondb_nanos"])


def decode_session(raw: RawSession) -> Session:
    """Returns a handle with the events that the read returned."""
    with collector_paused():
        return _session_with_events(raw, build_events(event_plan(), raw, decode_event))


def _session_with_events(raw: RawSession, events: list[Event]) -> Session:
    app, user, id = raw.app, raw.user, raw.id
    state = decode_state(raw.state_json)
    if _FULL_IDS in state:
        full_ids = state.pop(_FULL_IDS)
        app, user, id = (full_ids.get(part, part) for part in (app, user, id))
    fields: dict[str, Any] = {
        "id": id,
        "app_name": app,
        "user_id": user,
        "state": state,
        "events": events,
        "last_update_time": raw.updated,
    }
    marker = marker_text(PARTIAL if raw.omitted_events else WHOLE, raw.version)
    if len(_BLANK_SESSION.__dict__) != len(fields):
        # The installed ADK gives a session more fields than these, and pydantic knows their defaults.
        session = Session.model_construct(None, **fields)
        setattr(session, MARKER_ATTRIBUTE, marker)
        return session
    # This fills in the object directly. Pydantic's constructor would validate every event again, and
    # would take most of the time of listing sessions.
    session = object.__new__(Session)
    private_attributes = {**(_BLANK_SESSION.__pydantic_private__ or {}), MARKER_ATTRIBUTE: marker}
    _set_attribute(session, "__dict__", fields)
    _set_attribute(session, "__pydantic_fields_set__", set(fields))
    _set_attribute(session, "__pydantic_extra__", None)
    _set_attribute(session, "__pydantic_private__", private_attributes)
    return session


def decode_page(raw: RawPage) -> Page[Session]:
    return Page([_session_with_events(listed, []) for listed in raw.sessions], raw.next)
