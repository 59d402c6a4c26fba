"""Requests as the native module takes them, and its results as it gives them."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import timedelta
from typing import Any, TypeVar

from . import _native
from .errors import InvalidInputError
from .values import Deleted, Event, Point, Rewound, Session

T = TypeVar("T")

Key = tuple[str, str, str]
EventParts = tuple[bytes, str | None, bytes | None]
"""An event's JSON, its state delta if that comes apart, and its payload if it is binary."""
RawEvent = tuple[int, str, bytes, bytes | None]
"""An event's position, id, JSON and binary payload."""
RawSession = tuple[str, str, str, str, float, str, list[RawEvent], int, float | None]
"""A session's fields in the order of `Session`, with its state as JSON."""


def _plain(value: object) -> object:
    if isinstance(value, Point):
        return value._json
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"a value of type {type(value).__name__} is not JSON")


_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=_plain).encode
_encode_as_ascii = json.JSONEncoder(separators=(",", ":"), default=_plain).encode


def dumps(value: object) -> str:
    try:
        text = _encode(value)
        if not text.isascii():
            text.encode()
    except UnicodeEncodeError:
        # Half a surrogate pair has no UTF-8, but JSON has an escape for it.
        return _encode_as_ascii(value)
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidInputError(f"cannot store this as JSON: {error}") from error
    return text


def loads(text: str | bytes, fast: Callable[[str | bytes], Any]) -> Any:
    """Reads JSON with pydantic's reader, unless it is too deep for that or has half a surrogate pair."""
    try:
        return fast(text)
    except ValueError:
        return json.loads(text)


def request(name: str, events: Sequence[EventParts] | None = None, /, **fields: object) -> _native.Request:
    """Fields that are `None` are left out."""
    given = {field: value for field, value in fields.items() if value is not None}
    return _native.Request(name, dumps(given), events)


def key(parts: Key) -> dict[str, str]:
    return {"app": parts[0], "user": parts[1], "id": parts[2]}


def get(
    parts: Key, *, first: int | None = None, last: int | None = None, **filters: object
) -> _native.Request:
    if first is not None and last is not None:
        raise InvalidInputError("give first or last, not both")
    limit = {"last": last} if last is not None else {"first": first} if first is not None else None
    return request("get", key=key(parts), limit=limit, **filters)


def append(parts: Key, events: Sequence[EventParts], **options: object) -> _native.Request:
    return request("append", events, key=key(parts), events=(), **options)


def put(
    parts: Key,
    state: object,
    events: Sequence[EventParts],
    updated: float,
    *,
    is_from_a_store: bool = False,
    **options: object,
) -> _native.Request:
    """The store converts an `updated` that looks like milliseconds, unless the session came from a store."""
    session = {"key": key(parts), "state": state, "events": (), "updated": updated}
    if is_from_a_store:
        session["version"] = "0.0"  # Any version shows that.
    return request("put", events, session=session, **options)


def ttl(value: object) -> object:
    return value.total_seconds() if isinstance(value, timedelta) else value


def keys(names: Iterable[str]) -> list[str]:
    if isinstance(names, str):
        raise InvalidInputError("give a list of keys, not one string")
    return list(names)


def event_parts(event: Mapping[str, Any] | Event | bytes) -> EventParts:
    if isinstance(event, bytes):
        return b"{}", None, event
    if isinstance(event, Event):
        return dumps(event.fields).encode(), None, event.payload
    if not isinstance(event, Mapping):
        raise InvalidInputError(f"an event is a dict or bytes, not a {type(event).__name__}")
    return dumps(event).encode(), None, None


def event(raw: RawEvent) -> Event:
    return Event(raw[0], json.loads(raw[2]), raw[3])


def incarnation(raw: RawSession) -> str:
    return raw[3].partition(".")[0]


def session(raw: RawSession) -> Session:
    return Session(*raw[:5], json.loads(raw[5]), [event(one) for one in raw[6]], *raw[7:])


def update(raw: tuple[str, Any], decode: Callable[[RawEvent], T]) -> T | Rewound | Deleted:
    kind, value = raw
    return decode(value) if kind == "event" else Rewound(value) if kind == "rewound" else Deleted()
