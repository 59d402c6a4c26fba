"""Moves in from any other ADK session service."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from google.adk.sessions import BaseSessionService, Session, State

from .. import _wire, errors
from ._codec import decode_state, decode_window, encode_event, key_of, storable
from ._service import SessionService

_AT_ONCE = 8
_SHARED = (State.APP_PREFIX, State.USER_PREFIX)


@dataclass
class Copied:
    """What `copy_sessions` did."""

    sessions: int = 0
    events: int = 0
    unchanged: int = 0
    """Sessions that the store had already, with the same content."""
    left: list[str] = field(default_factory=list)
    """The sessions and shared keys that the store has with other content."""


async def copy_sessions(
    source: BaseSessionService,
    target: SessionService,
    *,
    app_name: str,
    user_ids: Iterable[str] | None = None,
    overwrite: bool = False,
) -> Copied:
    """Copies an app's sessions, and the shared state that they show, without changing `source`.

    Running it again finishes an interrupted copy. What the store has with other content is left and
    reported, unless `overwrite`. Events come in the order that `source` gives them. Name
    `user_ids` if `source` cannot list all users' sessions.
    """
    copied, seen_users = Copied(), set[str]()
    listed: list[Session] = []
    for user_id in [None] if user_ids is None else _wire.keys(user_ids):
        listed += (await source.list_sessions(app_name=app_name, user_id=user_id)).sessions

    async def work(entries: Iterator[Session]) -> None:
        for entry in entries:
            session = await source.get_session(app_name=app_name, user_id=entry.user_id, session_id=entry.id)
            if session is None:
                continue
            if session.user_id not in seen_users:
                seen_users.add(session.user_id)
                await _copy_shared(session, target, overwrite, copied)
            await _copy_own(session, target, overwrite, copied)

    entries = iter(listed)
    workers = [asyncio.ensure_future(work(entries)) for _ in range(_AT_ONCE)]
    try:
        await asyncio.gather(*workers)
    finally:
        for worker in workers:
            worker.cancel()
    copied.left = sorted(set(copied.left))
    return copied


async def _copy_shared(session: Session, target: SessionService, overwrite: bool, copied: Copied) -> None:
    app, user, call = session.app_name, session.user_id, target._connection.call
    stored = decode_state(await call(_wire.request("shared_state", app=app)))
    stored |= decode_state(await call(_wire.request("shared_state", app=app, user=user)))
    shared = storable({key: value for key, value in session.state.items() if key.startswith(_SHARED)})
    for key in [key for key in shared if key in stored and not overwrite]:
        if shared.pop(key) != stored[key]:
            copied.left.append(
                f"key {key!r}" + (f" of user {user!r}" if key.startswith(State.USER_PREFIX) else "")
            )
    await call(_wire.request("patch_shared", app=app, user=user, set=shared))


async def _copy_own(session: Session, target: SessionService, overwrite: bool, copied: Copied) -> None:
    events = [encode_event(event) for event in session.events]
    try:
        await target._put(session, events, only_if_missing=True)
    except errors.AlreadyExistsError:
        stored = decode_window(await target._read(key_of(session)))
        if [encode_event(event) for event in stored.events] == events and _own(stored) == _own(session):
            copied.unchanged += 1
            return
        if not overwrite:
            copied.left.append(f"session {session.id!r} of user {session.user_id!r}")
            return
        await target._put(session, events)
    copied.sessions += 1
    copied.events += len(events)


def _own(session: Session) -> dict[str, object]:
    return storable({key: value for key, value in session.state.items() if not key.startswith(_SHARED)})
