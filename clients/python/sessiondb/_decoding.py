"""Turns the raw results of operations into the values that `Store` and `AsyncStore` return."""

import json
from collections.abc import Callable
from typing import Any

from ._encoding import EncodedEvent
from ._native import RawEvent, RawHit, RawPage, RawSession
from .values import Change, Deleted, Event, Hit, Page, Rewound, Session


def unchanged[T](result: T) -> T:
    """For a result that needs no decoding."""
    return result


def state(state_json: str) -> dict[str, Any]:
    decoded: dict[str, Any] = json.loads(state_json)
    return decoded


def event(raw: RawEvent) -> Event:
    return Event(raw.position, json.loads(raw.json), raw.payload)


def for_storing_again(raw: RawEvent) -> EncodedEvent:
    """Returns an event that was read in the form that a put takes, with its content unchanged."""
    return EncodedEvent(raw.json, None, raw.payload)


def event_or_none(raw: RawEvent | None) -> Event | None:
    return None if raw is None else event(raw)


def session(raw: RawSession) -> Session:
    events = [event(raw_event) for raw_event in raw.events]
    return Session(
        raw.app,
        raw.user,
        raw.id,
        raw.version,
        raw.updated,
        state(raw.state_json),
        events,
        raw.omitted_events,
        raw.expires,
    )


def session_or_none(raw: RawSession | None) -> Session | None:
    return None if raw is None else session(raw)


def page(raw: RawPage) -> Page[Session]:
    return Page([session(raw_session) for raw_session in raw.sessions], raw.next)


def hits_with[E](raw: tuple[list[RawHit], int | None], decode_event: Callable[[RawEvent], E]) -> Page[Hit[E]]:
    raw_hits, next_offset = raw
    items = [
        Hit(hit.app, hit.user, hit.id, decode_event(hit.event), hit.author, hit.snippet, hit.snippet_parts)
        for hit in raw_hits
    ]
    return Page(items, None if next_offset is None else str(next_offset))


def hits(raw: tuple[list[RawHit], int | None]) -> Page[Hit[Event]]:
    return hits_with(raw, event)


def change(raw: tuple[str, RawEvent | None]) -> Change:
    fields_json, raw_event = raw
    return Change(**json.loads(fields_json), event=event_or_none(raw_event))


def problems(verified: dict[str, list[str]]) -> list[str]:
    return verified["problems"]


def update(raw: RawEvent | Rewound | Deleted) -> Event | Rewound | Deleted:
    return event(raw) if isinstance(raw, RawEvent) else raw
