"""The store itself, blocking and async."""

from __future__ import annotations

import inspect
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from typing import Any, Concatenate, ParamSpec, TypeVar

from . import _operations, _wire
from ._connection import Connection, Location, Steps
from ._waiting import block, settle
from .values import Deleted, Event, Rewound

P = ParamSpec("P")
T = TypeVar("T")


class _Opened:
    def __init__(
        self,
        location: Location,
        *,
        buffered: bool = False,
        token: str | None = None,
        ca_file: Location | None = None,
    ) -> None:
        """Opens a directory, which other processes may have open too, a server's URL, or ":memory:".

        With `buffered`, a write is acknowledged before it is synced: a crash of the process loses
        nothing, but a power loss can take the last quarter of a second. `token` and `ca_file` are
        for a server, and default to $SESSIONDB_TOKEN and $SESSIONDB_CA_FILE. A setting that cannot
        take effect at the location is refused.
        """
        self._connection = Connection(location, buffered=buffered, token=token, ca_file=ca_file)


def _blocking(operation: Callable[P, Steps[T]]) -> Callable[Concatenate[Store, P], T]:
    def method(self: Store, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._connection.run(operation(*args, **kwargs))

    _describe(method, operation)
    return method


def _async(operation: Callable[P, Steps[T]]) -> Callable[Concatenate[AsyncStore, P], Coroutine[Any, Any, T]]:
    async def method(self: AsyncStore, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._connection.arun(operation(*args, **kwargs))

    _describe(method, operation)
    return method


def _describe(method: Any, operation: Callable[..., Any]) -> None:
    """Gives a method the operation's name, text and parameters, for `help`."""
    signature = inspect.signature(operation)
    own = inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)
    method.__name__, method.__doc__ = operation.__name__, operation.__doc__
    method.__signature__ = inspect.Signature([own, *signature.parameters.values()])


class Store(_Opened):
    """A store of sessions whose calls block. It is safe to share between threads."""

    create = _blocking(_operations.create)
    append = _blocking(_operations.append)
    get = _blocking(_operations.get)
    list_sessions = _blocking(_operations.list_sessions)
    put = _blocking(_operations.put)
    delete = _blocking(_operations.delete)
    patch = _blocking(_operations.patch)
    patch_shared = _blocking(_operations.patch_shared)
    rewind = _blocking(_operations.rewind)
    pop = _blocking(_operations.pop)
    fork = _blocking(_operations.fork)
    set_ttl = _blocking(_operations.set_ttl)
    set_default_ttl = _blocking(_operations.set_default_ttl)
    erase_user = _blocking(_operations.erase_user)
    shared_state = _blocking(_operations.shared_state)
    apps = _blocking(_operations.apps)
    users = _blocking(_operations.users)
    flush = _blocking(_operations.flush)
    compact = _blocking(_operations.compact)
    purge = _blocking(_operations.purge)
    verify = _blocking(_operations.verify)
    stats = _blocking(_operations.stats)

    def follow(
        self, app: str, user: str, id: str, *, after: int = 0, version: str | None = None
    ) -> Iterator[Event | Rewound | Deleted]:
        """Yields a session's events after a position, and then each update as it happens.

        Give the `version` that the position was read at, to hear if the session was replaced since.
        """
        follow = self._connection.native.follow((app, user, id), after, version)
        while update := block(follow.next(), is_follower=True):
            yield _wire.update(update, _wire.event)

    def backup(self, directory: Location) -> None:
        """Copies the store, as it is now, into a new directory. Writes go on meanwhile."""
        copying = self._connection.native.backup(directory)
        try:
            block(copying)
        finally:
            copying.abandon()

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> Store:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class AsyncStore(_Opened):
    """A store of sessions for asyncio. It works from any thread and any event loop."""

    create = _async(_operations.create)
    append = _async(_operations.append)
    get = _async(_operations.get)
    list_sessions = _async(_operations.list_sessions)
    put = _async(_operations.put)
    delete = _async(_operations.delete)
    patch = _async(_operations.patch)
    patch_shared = _async(_operations.patch_shared)
    rewind = _async(_operations.rewind)
    pop = _async(_operations.pop)
    fork = _async(_operations.fork)
    set_ttl = _async(_operations.set_ttl)
    set_default_ttl = _async(_operations.set_default_ttl)
    erase_user = _async(_operations.erase_user)
    shared_state = _async(_operations.shared_state)
    apps = _async(_operations.apps)
    users = _async(_operations.users)
    flush = _async(_operations.flush)
    compact = _async(_operations.compact)
    purge = _async(_operations.purge)
    verify = _async(_operations.verify)
    stats = _async(_operations.stats)

    async def follow(
        self, app: str, user: str, id: str, *, after: int = 0, version: str | None = None
    ) -> AsyncIterator[Event | Rewound | Deleted]:
        """Yields a session's events after a position, and then each update as it happens.

        Give the `version` that the position was read at, to hear if the session was replaced since.
        """
        async for update in self._connection.follow((app, user, id), after, version):
            yield _wire.update(update, _wire.event)

    async def backup(self, directory: Location) -> None:
        """Copies the store, as it is now, into a new directory. Writes go on meanwhile."""
        copying = self._connection.native.backup(directory)
        try:
            await settle(copying)
            copying.result()
        finally:
            copying.abandon()

    async def close(self) -> None:
        await self._connection.aclose()

    async def __aenter__(self) -> AsyncStore:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()
