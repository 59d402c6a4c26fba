"""Copies sessions from one ADK session service to another."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from google.adk.sessions import BaseSessionService, Session, State

from .. import _wire
from ..errors import InvalidInputError
from ._codec import storable
from ._copy_targets import AnyService, OurService, Outcome, Target, shared_state
from ._service import SessionService


@dataclass
class Copied:
    """What `copy_sessions` did."""

    sessions: int = 0
    events: int = 0
    unchanged: int = 0
    """Sessions that the target had already, with the same content."""
    left: list[str] = field(default_factory=list)
    """The sessions and shared keys that the target has with other content."""


async def copy_sessions(
    source: BaseSessionService,
    target: BaseSessionService,
    *,
    app_name: str,
    user_ids: Iterable[str] | None = None,
    overwrite: bool = False,
) -> Copied:
    """Copies an app's sessions, and the shared state that they show, without changing `source`.

    Running it again finishes an interrupted copy. What `target` has with other content is left and
    reported, unless `overwrite`. Events come in the order that `source` gives them. Name
    `user_ids` if `source` cannot list all users' sessions.
    """
    into: Target = OurService(target) if isinstance(target, SessionService) else AnyService(target)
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
                await _copy_shared(session, into, overwrite, copied)
            try:
                _count(session, await into.store(session, overwrite), copied)
            except InvalidInputError as error:
                raise type(error)(f"cannot copy {_name(session)}: {error}") from error

    entries = iter(listed)
    workers = [asyncio.ensure_future(work(entries)) for _ in range(into.sessions_at_once)]
    try:
        await asyncio.gather(*workers)
    finally:
        await _stop(workers)
    await target.flush()
    copied.left = sorted(set(copied.left))
    return copied


async def _stop(workers: list[asyncio.Task[None]]) -> None:
    """Returns or raises only once the workers have ended, so that none of them writes later."""
    cancellation = None
    while running := [worker for worker in workers if not worker.done()]:
        for worker in running:
            worker.cancel()
        try:
            await asyncio.wait(running)
        except asyncio.CancelledError as error:
            cancellation = error
    if cancellation is not None:
        raise cancellation


async def _copy_shared(session: Session, into: Target, overwrite: bool, copied: Copied) -> None:
    stored = await into.read_shared(session.app_name, session.user_id)
    shared = storable(shared_state(session.state))
    for key in [key for key in shared if key in stored and not overwrite]:
        if shared.pop(key) != stored[key]:
            owner = f" of user {session.user_id!r}" if key.startswith(State.USER_PREFIX) else ""
            copied.left.append(f"key {key!r}{owner}")
    if shared:
        await into.write_shared(session.app_name, session.user_id, shared)


def _name(session: Session) -> str:
    return f"session {session.id!r} of user {session.user_id!r}"


def _count(session: Session, outcome: Outcome, copied: Copied) -> None:
    if outcome == "unchanged":
        copied.unchanged += 1
    elif outcome == "left":
        copied.left.append(_name(session))
    else:
        copied.sessions += 1
        copied.events += len(session.events)
