"""The store's operations, each written once. `Store` and `AsyncStore` run them."""

from __future__ import annotations

import json
import uuid
from collections.abc import Iterable, Mapping
from typing import Any

from . import _wire
from ._connection import Steps
from ._wire import key, request
from .errors import InvalidInputError
from .values import Event, Page, Point, Session, Ttl

State = Mapping[str, Any]
NewEvent = Mapping[str, Any] | Event | bytes


def create(
    app: str, user: str, id: str | None = None, *, state: State | None = None, ttl: Ttl | None = None
) -> Steps[Session]:
    """Creates a session. A missing id becomes a UUID."""
    parts = app, user, str(uuid.uuid4()) if id is None else id
    return _wire.session((yield request("create", key=key(parts), state=state, ttl=_wire.ttl(ttl))))


def append(
    app: str,
    user: str,
    id: str,
    *events: NewEvent,
    if_version: str | None = None,
    create_if_missing: bool = False,
) -> Steps[str]:
    """Appends events and applies their state deltas, all or none. Returns the new version.

    An event is a dict in ADK's JSON, or bytes that the store does not look into. Appending an
    event again stores nothing.
    """
    parts = [_wire.event_parts(event) for event in events]
    version: str = yield _wire.append(
        (app, user, id), parts, expected=if_version, create_if_missing=create_if_missing
    )
    return version


def get(
    app: str,
    user: str,
    id: str,
    *,
    last: int | None = None,
    first: int | None = None,
    since: float | None = None,
    after: int | None = None,
    before: int | None = None,
    ids: Iterable[str] | None = None,
    invocation_id: str | None = None,
    at: Point | None = None,
) -> Steps[Session | None]:
    """Reads a session with its merged state, now or `at` a point.

    `since` is a timestamp, and `after` and `before` are positions. `last` or `first` counts the
    events that pass the other filters.
    """
    raw = yield _wire.get(
        (app, user, id),
        first=first,
        last=last,
        since=since,
        after=after,
        before=before,
        ids=None if ids is None else _wire.keys(ids),
        invocation_id=invocation_id,
        at=at,
    )
    return raw and _wire.session(raw)


def list_sessions(
    app: str,
    user: str | None = None,
    *,
    limit: int | None = None,
    cursor: str | None = None,
    newest_first: bool = False,
) -> Steps[Page[Session]]:
    """Lists sessions by update time, with state and no events."""
    raws, following = yield request(
        "list", app=app, user=user, limit=limit, after=cursor, newest_first=newest_first
    )
    return Page([_wire.session(raw) for raw in raws], following)


def put(session: Session, *, if_version: str | None = None, only_if_missing: bool = False) -> Steps[Session]:
    """Stores a whole session as given, such as one that `get` returned. Shared state is left alone."""
    if session.omitted_events:
        raise InvalidInputError("the session was read without all its events, and storing it would drop them")
    parts, events = (session.app, session.user, session.id), [_wire.event_parts(e) for e in session.events]
    raw = yield _wire.put(
        parts,
        session.state,
        events,
        session.updated,
        is_from_a_store=bool(session.version),
        expected=if_version,
        only_if_missing=only_if_missing,
    )
    return _wire.session(raw)


def delete(app: str, user: str, id: str) -> Steps[bool]:
    """Deletes a session, and returns whether it existed."""
    return bool(json.loads((yield request("delete", key=key((app, user, id))))))


def patch(
    app: str, user: str, id: str, *, set: State | None = None, remove: Iterable[str] = ()
) -> Steps[Session]:
    """Sets and removes keys in any scope, without changing the session's version."""
    return _wire.session(
        (yield request("patch", key=key((app, user, id)), set=set, remove=_wire.keys(remove)))
    )


def patch_shared(app: str, user: str, *, set: State | None = None, remove: Iterable[str] = ()) -> Steps[None]:
    """Sets and removes `app:` and `user:` keys, with no session."""
    yield request("patch_shared", app=app, user=user, set=set, remove=_wire.keys(remove))


def rewind(app: str, user: str, id: str, to: Point, *, if_version: str | None = None) -> Steps[Session]:
    """Cuts the history back to a point, and restores the session's own state to what it was there."""
    return _wire.session((yield request("rewind", key=key((app, user, id)), to=to, expected=if_version)))


def pop(app: str, user: str, id: str, *, if_version: str | None = None) -> Steps[Event | None]:
    """Rewinds to just before the last event, and returns that event."""
    raw = yield request("pop", key=key((app, user, id)), expected=if_version)
    return raw and _wire.event(raw)


def fork(app: str, user: str, id: str, new_id: str, *, at: Point | None = None) -> Steps[Session]:
    """Branches a session into a new id, without copying its events."""
    return _wire.session((yield request("fork", key=key((app, user, id)), new_id=new_id, at=at)))


def set_ttl(app: str, user: str, id: str, ttl: Ttl) -> Steps[Session]:
    """Sets how long a session may go without a write before it is deleted."""
    return _wire.session((yield request("set_ttl", key=key((app, user, id)), ttl=_wire.ttl(ttl))))


def set_default_ttl(ttl: Ttl) -> Steps[None]:
    """Sets that for every session with none of its own. The setting is stored."""
    yield request("set_default_ttl", ttl=_wire.ttl(ttl))


def erase_user(app: str, user: str) -> Steps[int]:
    """Deletes a user's sessions and user state, and returns how many sessions there were."""
    return int((yield request("erase_user", app=app, user=user)))


def shared_state(app: str, user: str | None = None) -> Steps[dict[str, Any]]:
    """Reads an app's `app:` keys, or a user's `user:` keys."""
    return dict(json.loads((yield request("shared_state", app=app, user=user))))


def apps() -> Steps[list[str]]:
    """Lists the apps that have sessions or state."""
    return list(json.loads((yield request("apps"))))


def users(app: str) -> Steps[list[str]]:
    """Lists the users who have sessions or state in an app."""
    return list(json.loads((yield request("users", app=app))))


def flush() -> Steps[None]:
    """Waits until every write is durable. Only a buffered store needs it."""
    yield request("flush")


def compact() -> Steps[None]:
    """Folds the log into compressed packs now. The store also does so by itself."""
    yield request("compact")


def purge() -> Steps[None]:
    """Compacts so that nothing deleted, rewound or expired remains in any file."""
    yield request("purge")


def verify() -> Steps[list[str]]:
    """Reads everything, and returns what is damaged."""
    return list(json.loads((yield request("verify")))["problems"])


def stats() -> Steps[dict[str, Any]]:
    """Counts and sizes."""
    return dict(json.loads((yield request("stats"))))
