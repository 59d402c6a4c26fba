"""The store's errors. A write that raises has stored nothing, unless the error is `OutcomeUnknownError`."""


class SessiondbError(Exception):
    """Any error of the store."""


class NotFoundError(SessiondbError, LookupError):
    """The session, or the point in its history, does not exist."""


class AlreadyExistsError(SessiondbError):
    """A session with this key exists."""


class ConflictError(SessiondbError):
    """The session has changed since it was read. Read it again."""


class InvalidInputError(SessiondbError, ValueError):
    """The input is malformed or past a limit."""


class EventIdReusedError(InvalidInputError):
    """The session holds another event with this id."""


class LockedError(SessiondbError):
    """Another process holds the directory, and does not share it."""


class CorruptError(SessiondbError):
    """Stored data is damaged."""


class UnknownFormatError(SessiondbError):
    """A later release of sessiondb wrote the store. Upgrade to open it."""


class OutcomeUnknownError(SessiondbError):
    """The write may or may not have been stored. Retrying an append is safe."""


class UnavailableError(SessiondbError, ConnectionError):
    """The store cannot be reached or is overloaded. Try again later."""


class DeniedError(SessiondbError, PermissionError):
    """The server does not accept the token for this request."""


class StaleCursorError(SessiondbError):
    """The change feed cannot go on from this cursor without missing something. Read it from its beginning."""


class StorageError(SessiondbError, OSError):
    """The disk failed."""


class ClosedError(SessiondbError, RuntimeError):
    """The store has been closed."""


_CLASS_BY_KIND: dict[str, type[SessiondbError]] = {
    "not_found": NotFoundError,
    "already_exists": AlreadyExistsError,
    "conflict": ConflictError,
    "invalid_input": InvalidInputError,
    "event_id_reused": EventIdReusedError,
    "locked": LockedError,
    "corrupt": CorruptError,
    "unknown_format": UnknownFormatError,
    "outcome_unknown": OutcomeUnknownError,
    "unavailable": UnavailableError,
    "denied": DeniedError,
    "stale_cursor": StaleCursorError,
    "io": StorageError,
    "closed": ClosedError,
}


def _from_kind(kind: str, message: str) -> SessiondbError:
    """The native module calls this to turn one of the store's errors into an exception."""
    return _CLASS_BY_KIND[kind](message)
