"""Turns the arguments of operations into the JSON that the native module takes."""

import json
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from .errors import InvalidInputError
from .values import Event, Point, Time, Ttl

type NewEvent = Mapping[str, Any] | Event | bytes
"""An event as a caller of `Store` gives it."""


class EncodedEvent(NamedTuple):
    """An event as the native module takes it."""

    json: bytes
    state_delta_json: str | None = None
    """The state delta, if it is not part of `json`."""
    payload: bytes | None = None
    """The bytes of a binary event."""


def _as_json_value(value: object) -> object:
    """Converts a value that the `json` module does not know."""
    if isinstance(value, Point):
        return value._json
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"a value of type {type(value).__name__} is not JSON")


_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=_as_json_value).encode
_encode_as_ascii = json.JSONEncoder(separators=(",", ":"), default=_as_json_value).encode


def to_json(value: object) -> str:
    """Returns compact JSON that can be encoded as UTF-8."""
    try:
        text = _encode(value)
        if not text.isascii():
            text.encode()
    except UnicodeEncodeError:
        # UTF-8 cannot encode half of a surrogate pair, but JSON has an escape for it.
        return _encode_as_ascii(value)
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidInputError(f"cannot store this as JSON: {error}") from error
    return text


def encode_event(event: NewEvent) -> EncodedEvent:
    if isinstance(event, bytes):
        return EncodedEvent(b"{}", None, event)
    if isinstance(event, Event):
        return EncodedEvent(to_json(event.fields).encode(), None, event.payload)
    if not isinstance(event, Mapping):
        raise InvalidInputError(f"an event is a dict or bytes, not a {type(event).__name__}")
    return EncodedEvent(to_json(event).encode())


def encode_ttl(ttl: Ttl | None) -> float | str | None:
    return ttl.total_seconds() if isinstance(ttl, timedelta) else ttl


def encode_time(time: Time | None) -> float | None:
    return time.timestamp() if isinstance(time, datetime) else time


def list_of_names(names: Iterable[str]) -> list[str]:
    """Refuses a single string, which would otherwise be taken as a list of its characters."""
    if isinstance(names, str):
        raise InvalidInputError("give a list of keys, not one string")
    return list(names)
