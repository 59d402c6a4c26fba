"""The values that the store takes and returns."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, Literal

from ._ids import fit_id

type Ttl = float | timedelta | Literal["never", "default"]
"""A time to live: how long a session may go without a write. A number counts seconds."""

type Time = float | datetime
"""A moment. A number counts seconds since 1970."""


@dataclass(slots=True)
class Event:
    """A stored event."""

    position: int
    """A later event has a higher position. Positions are never renumbered, and may have gaps."""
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
    """When the session will be deleted unless it is written to, in seconds since 1970."""


@dataclass(slots=True)
class Page[T]:
    """Part of a list. Pass `next` as `cursor` to get the next page. On the last page it is `None`."""

    items: list[T]
    next: str | None


@dataclass(slots=True)
class Hit[E]:
    """One message, tool call or result that matches a search."""

    app_name: str
    user_id: str
    id: str
    """The session's id."""
    event: E
    author: str
    snippet: str
    """The text around the match, with each match between « and ». It is plain text, and not markup."""
    snippet_parts: list[str]
    """The same text in parts, of which the second, the fourth and so on are matches."""


@dataclass(slots=True)
class Change:
    """One change of a session, of a user or of an app. Which fields it has depends on its type."""

    cursor: str
    """The place just after this change."""
    type: Literal[
        "create",
        "fork",
        "append",
        "patch",
        "rewind",
        "delete",
        "expire",
        "erase_user",
        "app_state",
        "user_state",
    ]
    time: float
    """When the store took the write, in seconds since 1970."""
    app_name: str
    user_id: str | None
    id: str | None
    """The session's id."""
    incarnation: int | None
    """Tells a session from another that had its id before."""
    position: int | None = None
    """The position of the event or the patch, or the last one that a rewind keeps."""
    event: Event | None = None
    is_inherited: bool = False
    """Whether a fork has the event from its source."""
    source_id: str | None = None
    """The session that a fork was made from."""
    is_initial: bool = False
    """Whether the patch is the state that the session began with."""
    removed: list[str] | None = None
    """The keys that a patch removed first."""
    set: dict[str, Any] | None = None
    """The keys that a patch set."""
    state: dict[str, Any] | None = None
    """All the keys that the app or the user has now."""


@dataclass(frozen=True, slots=True)
class Point:
    """A point in a session's history."""

    _json: str | dict[str, Any]

    @staticmethod
    def start() -> Point:
        """The point before the first event."""
        return Point("start")

    @staticmethod
    def after_event(event_id: str) -> Point:
        """The point just after the event with this id."""
        return Point({"event": fit_id(event_id)})

    @staticmethod
    def after_position(position: int) -> Point:
        """The point just after this position."""
        return Point({"position": position})

    @staticmethod
    def at_time(time: float | datetime) -> Point:
        """The point just before the first event or patch that is later than this. A number counts seconds."""
        return Point({"time": time.timestamp() if isinstance(time, datetime) else time})

    @staticmethod
    def before_invocation(invocation_id: str) -> Point:
        """The point just before the first event of this invocation."""
        return Point({"before_invocation": fit_id(invocation_id)})


@dataclass(frozen=True, slots=True)
class Rewound:
    """The followed events after `position` are gone. If it is 0, the session may have been replaced."""

    position: int


@dataclass(frozen=True, slots=True)
class Deleted:
    """The followed session is gone. This is the last update."""
