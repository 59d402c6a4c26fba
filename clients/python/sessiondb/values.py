"""What the store takes and gives."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, Generic, Literal, TypeVar

from ._ids import fitted

T = TypeVar("T")

Ttl = float | timedelta | Literal["never", "default"]
"""How long a session may go without a write, in seconds."""


@dataclass(slots=True)
class Event:
    """A stored event."""

    position: int
    """Rises in the order of appending. Positions are never renumbered, and may have gaps."""
    fields: dict[str, Any]
    """The event in ADK's JSON, with `id`, `invocation_id`, `timestamp` and `actions.state_delta`."""
    payload: bytes | None = None
    """The bytes of a binary event."""


@dataclass(slots=True)
class Session:
    """A session at one version. Changing it changes nothing stored."""

    app: str
    user: str
    id: str
    version: str
    updated: float
    state: dict[str, Any]
    events: list[Event] = field(default_factory=list)
    omitted_events: int = 0
    """How many events the read left out."""
    expires: float | None = None


@dataclass(slots=True)
class Page(Generic[T]):
    """Part of a list. Pass `next` as `cursor` to go on; it is `None` at the end."""

    items: list[T]
    next: str | None


@dataclass(frozen=True, slots=True)
class Point:
    """A point in a session's history."""

    _json: str | dict[str, Any]

    @staticmethod
    def start() -> Point:
        """Before the first event."""
        return Point("start")

    @staticmethod
    def after_event(event_id: str) -> Point:
        return Point({"event": fitted(event_id)})

    @staticmethod
    def after_position(position: int) -> Point:
        return Point({"position": position})

    @staticmethod
    def before_invocation(invocation_id: str) -> Point:
        return Point({"before_invocation": fitted(invocation_id)})


@dataclass(frozen=True, slots=True)
class Rewound:
    """The followed events after `position` are gone. With 0, the session may have been replaced."""

    position: int


@dataclass(frozen=True, slots=True)
class Deleted:
    """The followed session is gone. This is the last update."""
