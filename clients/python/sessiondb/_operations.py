"""The store's operations. No other module builds a request.

Each function returns a `Request`, which a `Connection` sends to the store. The sessions and events in
its result are raw, which means that their JSON has not been decoded. `Store` and `AsyncStore` have a
method for each operation, with its parameters and docstring, and decode the result with `_decoding`.
The adapters call the same functions, and decode the result into their framework's types.
"""

import uuid
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ._encoding import EncodedEvent, NewEvent, encode_event, encode_time, encode_ttl, list_of_names, to_json
from ._native import RawEvent, RawHit, RawPage, RawSession, Request
from .errors import InvalidInputError
from .values import Point, Session, Time, Ttl

type State = Mapping[str, Any]

_ANY_VERSION = "0.0"


def _request(name: str, events: Sequence[EncodedEvent] | None = None, /, **fields: object) -> Request[Any]:
    """Builds a request from the fields that the HTTP API takes. Those that are `None` are left out."""
    given = {field: value for field, value in fields.items() if value is not None}
    return Request(name, to_json(given), events)


def _key(app: str, user: str, id: str) -> dict[str, str]:
    return {"app": app, "user": user, "id": id}


def create(
    app: str, user: str, id: str | None = None, *, state: State | None = None, ttl: Ttl | None = None
) -> Request[RawSession]:
    """Creates a session. A missing id becomes a UUID."""
    if id is None:
        id = str(uuid.uuid4())
    return _request("create", key=_key(app, user, id), state=state, ttl=encode_ttl(ttl))


def append(
    app: str,
    user: str,
    id: str,
    *events: NewEvent,
    if_version: str | None = None,
    create_if_missing: bool = False,
) -> Request[str]:
    """Appends events and applies their state deltas, all or none. Returns the new version.

    An event is a dict in ADK's JSON, or bytes that the store does not look into. Appending an
    event again stores nothing.
    """
    encoded = [encode_event(event) for event in events]
    return append_encoded(app, user, id, encoded, if_version=if_version, create_if_missing=create_if_missing)


def append_encoded(
    app: str,
    user: str,
    id: str,
    events: Sequence[EncodedEvent],
    *,
    if_version: str | None = None,
    create_if_missing: bool = False,
) -> Request[str]:
    """Does the work of `append`, for events that are encoded already."""
    try:
        return Request.append(app, user, id, events, if_version, create_if_missing)
    except TypeError, ValueError:
        pass  # An argument is wrong. The general way is slower, but its error names the field.
    key = _key(app, user, id)
    return _request(
        "append", events, key=key, events=(), expected=if_version, create_if_missing=create_if_missing
    )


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
) -> Request[RawSession | None]:
    """Reads a session with its merged state, now or `at` a point.

    `since` is a timestamp, and `after` and `before` are positions. `last` or `first` counts the
    events that pass the other filters.
    """
    # This is the most frequent read, so it adds only the fields that were given, and skips `_request`.
    fields: dict[str, object] = {"key": _key(app, user, id)}
    if first is not None and last is not None:
        raise InvalidInputError("give first or last, not both")
    if last is not None:
        fields["limit"] = {"last": last}
    if first is not None:
        fields["limit"] = {"first": first}
    if since is not None:
        fields["since"] = since
    if after is not None:
        fields["after"] = after
    if before is not None:
        fields["before"] = before
    if ids is not None:
        fields["ids"] = list_of_names(ids)
    if invocation_id is not None:
        fields["invocation_id"] = invocation_id
    if at is not None:
        fields["at"] = at
    return Request("get", to_json(fields), None)


def list_sessions(
    app: str,
    user: str | None = None,
    *,
    limit: int | None = None,
    cursor: str | None = None,
    newest_first: bool = False,
    since: Time | None = None,
    until: Time | None = None,
    state: State | None = None,
) -> Request[RawPage]:
    """Lists sessions by update time, with state and no events.

    `since` and `until` are update times. With `state`, each of its keys must have that value in the session,
    or be a list that has it as an item.
    """
    return _request(
        "list",
        app=app,
        user=user,
        limit=limit,
        after=cursor,
        newest_first=newest_first,
        since=encode_time(since),
        until=encode_time(until),
        state=state,
    )


def set_indexed_keys(app: str, keys: Iterable[str]) -> Request[None]:
    """Chooses the keys of an app's sessions by whose values lists are fast. The setting is stored."""
    return _request("set_indexed_keys", app=app, keys=list_of_names(keys))


def search(
    words: str,
    *,
    app: str | None = None,
    user: str | None = None,
    author: str | None = None,
    tool: str | None = None,
    since: Time | None = None,
    until: Time | None = None,
    limit: int = 20,
    cursor: str | None = None,
) -> Request[tuple[list[RawHit], int | None]]:
    """Finds what was said, and tool calls and their results, the best match first.

    A hit has all of the words. Words between double quotes are a phrase.
    """
    if not isinstance(words, str):
        raise InvalidInputError(f"the words to search for are a string, not {type(words).__name__}")
    if not str(cursor or 0).isdecimal():
        raise InvalidInputError("the cursor is not one that a search returned")
    return _request(
        "search",
        # Half of a surrogate pair is no letter, and so only separates words.
        words=words.encode(errors="replace").decode(),
        app=app,
        user=user,
        author=author,
        tool=tool,
        since=encode_time(since),
        until=encode_time(until),
        limit=limit,
        offset=int(cursor or 0),
    )


def save_cursor(consumer: str, cursor: str | None, *, app: str | None = None) -> Request[None]:
    """Keeps a named consumer's place in the change feed. With `None`, it starts from the beginning."""
    return _request("save_cursor", app=app, consumer=consumer, cursor=cursor)


def put(
    session: Session, *, if_version: str | None = None, only_if_missing: bool = False
) -> Request[RawSession]:
    """Stores a whole session as given, such as one that `get` returned. Shared state is left alone."""
    if session.omitted_events:
        raise InvalidInputError("the session was read without all its events, and storing it would drop them")
    return put_encoded(
        session.app,
        session.user,
        session.id,
        state=session.state,
        events=[encode_event(event) for event in session.events],
        updated=session.updated,
        is_from_a_store=bool(session.version),
        if_version=if_version,
        only_if_missing=only_if_missing,
    )


def put_encoded(
    app: str,
    user: str,
    id: str,
    *,
    state: State,
    events: Sequence[EncodedEvent],
    updated: float,
    is_from_a_store: bool = False,
    if_version: str | None = None,
    only_if_missing: bool = False,
) -> Request[RawSession]:
    """Does the work of `put`, for events that are encoded already.

    If `updated` looks like milliseconds, the store converts it to seconds, unless `is_from_a_store`.
    """
    session = {"key": _key(app, user, id), "state": state, "events": (), "updated": updated}
    if is_from_a_store:
        # The store knows its own sessions by their having a version. It ignores the value.
        session["version"] = _ANY_VERSION
    return _request("put", events, session=session, expected=if_version, only_if_missing=only_if_missing)


def delete(app: str, user: str, id: str) -> Request[bool]:
    """Deletes a session, and returns whether it existed."""
    return _request("delete", key=_key(app, user, id))


def patch(
    app: str, user: str, id: str, *, set: State | None = None, remove: Iterable[str] = ()
) -> Request[RawSession]:
    """Sets and removes keys in any scope, without changing the session's version."""
    return _request("patch", key=_key(app, user, id), set=set, remove=list_of_names(remove))


def patch_shared(
    app: str, user: str, *, set: State | None = None, remove: Iterable[str] = ()
) -> Request[None]:
    """Sets and removes `app:` and `user:` keys, without naming a session."""
    return _request("patch_shared", app=app, user=user, set=set, remove=list_of_names(remove))


def rewind(app: str, user: str, id: str, to: Point, *, if_version: str | None = None) -> Request[RawSession]:
    """Cuts the history back to a point, and restores the session's own state to what it was there."""
    return _request("rewind", key=_key(app, user, id), to=to, expected=if_version)


def pop(app: str, user: str, id: str, *, if_version: str | None = None) -> Request[RawEvent | None]:
    """Rewinds to just before the last event, and returns that event."""
    return _request("pop", key=_key(app, user, id), expected=if_version)


def fork(
    app: str, user: str, id: str, new_id: str, *, at: Point | None = None, to_user: str | None = None
) -> Request[RawSession]:
    """Branches a session into a new id. Its events are copied only if it goes to another user."""
    return _request("fork", key=_key(app, user, id), new_id=new_id, at=at, new_user=to_user)


def set_ttl(app: str, user: str, id: str, ttl: Ttl) -> Request[RawSession]:
    """Sets how long a session may go without a write before it is deleted."""
    return _request("set_ttl", key=_key(app, user, id), ttl=encode_ttl(ttl))


def set_default_ttl(ttl: Ttl) -> Request[None]:
    """Sets the time to live of every session that has none of its own. The setting is stored."""
    return _request("set_default_ttl", ttl=encode_ttl(ttl))


def set_retention(app: str, ttl: Ttl, *, from_update: bool = False, user_keys: bool = False) -> Request[None]:
    """Sets the time to live of one app's sessions that have none of their own. The setting is stored.

    With `from_update`, it counts from each session's own last update, even if that was before an import or
    before now. With `user_keys`, a user who has no sessions and has been idle as long loses
    their `user:` keys.
    """
    retention = {"ttl": encode_ttl(ttl), "from_update": from_update, "user_keys": user_keys}
    return _request("set_retention", app=app, retention=retention)


def erase_user(app: str, user: str) -> Request[int]:
    """Deletes a user's sessions and user state, and returns how many sessions there were."""
    return _request("erase_user", app=app, user=user)


def shared_state(app: str, user: str | None = None) -> Request[str]:
    """Reads an app's `app:` keys, or a user's `user:` keys."""
    return _request("shared_state", app=app, user=user)


def apps() -> Request[list[str]]:
    """Lists the apps that have sessions or state."""
    return _request("apps")


def users(app: str) -> Request[list[str]]:
    """Lists the users who have sessions or state in an app."""
    return _request("users", app=app)


def flush() -> Request[None]:
    """Waits until every write is durable. Only a buffered store needs it."""
    return _request("flush")


def compact() -> Request[None]:
    """Moves the log's events into compressed packs now. The store also does so by itself."""
    return _request("compact")


def purge() -> Request[None]:
    """Compacts so that nothing deleted, rewound or expired remains in any file."""
    return _request("purge")


def verify() -> Request[dict[str, list[str]]]:
    """Reads everything, and returns a description of each thing that is damaged."""
    return _request("verify")


def stats() -> Request[dict[str, Any]]:
    """Returns the store's counts and sizes."""
    return _request("stats")


def close() -> Request[None]:
    """Closes the native store, for all the connections that share it."""
    return _request("close")
