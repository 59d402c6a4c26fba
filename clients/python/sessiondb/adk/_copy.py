"""Copies sessions from one ADK session service to another."""

import asyncio
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from google.adk.sessions import BaseSessionService, Session, State

from .._encoding import list_of_names
from ..errors import InvalidInputError
from ._codec import storable
from ._copy_targets import AdkTarget, Outcome, SessiondbTarget, Target, shared_state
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

    Running it again finishes an interrupted copy. A session or a shared key that `target` has with other
    content is left alone and reported, unless `overwrite` is true. Events are stored in the order that
    `source` gives them. Pass `user_ids` if `source` cannot list the sessions of all users.
    """
    writer: Target = SessiondbTarget(target) if isinstance(target, SessionService) else AdkTarget(target)
    copied = Copied()
    seen_users: set[str] = set()
    listed: list[Session] = []
    for user_id in [None] if user_ids is None else list_of_names(user_ids):
        listed += (await source.list_sessions(app_name=app_name, user_id=user_id)).sessions

    async def copy_each(remaining: Iterator[Session]) -> None:
        for next_session in remaining:
            session = await source.get_session(
                app_name=app_name, user_id=next_session.user_id, session_id=next_session.id
            )
            if session is None:
                continue
            if session.user_id not in seen_users:
                seen_users.add(session.user_id)
                copied.left.extend(await _copy_shared(session, writer, overwrite=overwrite))
            try:
                _count(session, await writer.store(session, overwrite=overwrite), copied)
            except InvalidInputError as error:
                raise type(error)(f"cannot copy {_describe(session)}: {error}") from error

    # The workers share one iterator, so each session goes to one of them.
    remaining = iter(listed)
    workers = [asyncio.create_task(copy_each(remaining)) for _ in range(writer.sessions_at_once)]
    try:
        await asyncio.gather(*workers)
    finally:
        await _stop(workers)
    await target.flush()
    copied.left = sorted(set(copied.left))
    return copied


async def _stop(workers: list[asyncio.Task[None]]) -> None:
    """Cancels the workers and waits for them, even if cancelled itself, so that none writes later."""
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


async def _copy_shared(session: Session, target: Target, *, overwrite: bool) -> list[str]:
    """Copies the session's `app:` and `user:` keys. Describes those that the target has with other values."""
    stored = await target.read_shared(session.app_name, session.user_id)
    to_write, left = {}, []
    for key, value in storable(shared_state(session.state)).items():
        if overwrite or key not in stored:
            to_write[key] = value
        elif value != stored[key]:
            owner = f" of user {session.user_id!r}" if key.startswith(State.USER_PREFIX) else ""
            left.append(f"key {key!r}{owner}")
    if to_write:
        await target.write_shared(session.app_name, session.user_id, to_write)
    return left


def _describe(session: Session) -> str:
    return f"session {session.id!r} of user {session.user_id!r}"


def _count(session: Session, outcome: Outcome, copied: Copied) -> None:
    match outcome:
        case Outcome.COPIED:
            copied.sessions += 1
            copied.events += len(session.events)
        case Outcome.UNCHANGED:
            copied.unchanged += 1
        case Outcome.LEFT:
            copied.left.append(_describe(session))
