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
    StorageError,
    UnavailableError,
    UnknownFormatError,
)
from .store import AsyncStore, Store
from .values import Deleted, Event, Page, Point, Rewound, Session

__all__ = [
    "AlreadyExistsError",
    "AsyncStore",
    "ClosedError",
    "ConflictError",
    "CorruptError",
    "Deleted",
    "DeniedError",
    "Event",
    "EventIdReusedError",
    "InvalidInputError",
    "LockedError",
    "NotFoundError",
    "OutcomeUnknownError",
    "Page",
    "Point",
    "Rewound",
    "Session",
    "SessiondbError",
    "StorageError",
    "Store",
    "UnavailableError",
    "UnknownFormatError",
]
