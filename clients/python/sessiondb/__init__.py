"""A durable, fast store for AI-agent sessions.

For Google ADK, see `sessiondb.adk`. `Store` and `AsyncStore` are the store itself.
"""

from .errors import (
    AlreadyExistsError,
    ClosedError,
    ConflictError,
    CorruptError,
    DeniedError,
    EventIdReusedError,
    InvalidInputError,
    LockedError,
    NotFoundError,
    OutcomeUnknownError,
    SessiondbError,
    StaleCursorError,
    StorageError,
    UnavailableError,
    UnknownFormatError,
)
from .store import AsyncStore, Store
from .values import Change, Deleted, Event, Hit, Page, Point, Rewound, Session

__all__ = [
    "AlreadyExistsError",
    "AsyncStore",
    "Change",
    "ClosedError",
    "ConflictError",
    "CorruptError",
    "Deleted",
    "DeniedError",
    "Event",
    "EventIdReusedError",
    "Hit",
    "InvalidInputError",
    "LockedError",
    "NotFoundError",
    "OutcomeUnknownError",
    "Page",
    "Point",
    "Rewound",
    "Session",
    "SessiondbError",
    "StaleCursorError",
    "StorageError",
    "Store",
    "UnavailableError",
    "UnknownFormatError",
]
