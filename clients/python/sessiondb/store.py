"""`Store` and `AsyncStore`, which use the store directly, with no agent framework."""

import inspect
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from typing import Any, Concatenate, Self

from . import _decoding, _operations
from ._connection import Connection
from ._ids import Key
from ._location import Location
from ._native import Request
from ._waiting import WaitMode, block_for_result, wait_until_done
from .values import Change, Deleted, Event, Rewound


class _BaseStore:
    def __init__(
        self,
        location: Location,
        *,
        buffered: bool = False,
        memory_bytes: int | None = None,
        token: str | None = None,
        ca_file: Location | None = None,
    ) -> None:
        """Opens a directory, which other processes may have open too, a server's URL, or ":memory:".

        With `buffered`, a write is acknowledged before it is synced: a crash of the process loses
        nothing, but a power loss can take the last quarter of a second. `memory_bytes` is about
        the most memory that a directory's store keeps while this process holds it, and defaults to
        256 MiB. `token` and `ca_file` are for a server, and default to $SESSIONDB_TOKEN and
        $SESSIONDB_CA_FILE. A setting that cannot take effect at the location is refused.
        """
        self._connection = Connection(
            location, buffered=buffered, memory_bytes=memory_bytes, token=token, ca_file=ca_file
        )


def _blocking[**P, Raw, T](
    operation: Callable[P, Request[Raw]], decode: Callable[[Raw], T]
) -> Callable[Concatenate[Store, P], T]:
    """Makes the method of `Store` that sends an operation's request and decodes its result."""

    def method(self: Store, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return decode(self._connection.call(operation(*args, **kwargs)))

    _copy_documentation(operation, method)
    return method


def _async[**P, Raw, T](
    operation: Callable[P, Request[Raw]], decode: Callable[[Raw], T]
) -> Callable[Concatenate[AsyncStore, P], Coroutine[Any, Any, T]]:
    """Makes the method of `AsyncStore` that sends an operation's request and decodes its result."""

    async def method(self: AsyncStore, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return decode(await self._connection.acall(operation(*args, **kwargs)))

    _copy_documentation(operation, method)
    return method


def _copy_documentation(operation: Callable[..., Any], method: Any) -> None:
    """Gives a method the operation's name, docstring and parameters, so that `help` shows them."""
    self_parameter = inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)
    parameters = inspect.signature(operation).parameters.values()
    method.__name__ = operation.__name__
    method.__doc__ = operation.__doc__
    method.__signature__ = inspect.Signature([self_parameter, *parameters])


class Store(_BaseStore):
    """A store of sessions whose calls block. It is safe to share between threads."""

    create = _blocking(_operations.create, _decoding.session)
    append = _blocking(_operations.append, _decoding.unchanged)
    get = _blocking(_operations.get, _decoding.session_or_none)
    list_sessions = _blocking(_operations.list_sessions, _decoding.page)
    set_indexed_keys = _blocking(_operations.set_indexed_keys, _decoding.unchanged)
    search = _blocking(_operations.search, _decoding.hits)
    save_cursor = _blocking(_operations.save_cursor, _decoding.unchanged)
    put = _blocking(_operations.put, _decoding.session)
    delete = _blocking(_operations.delete, _decoding.unchanged)
    patch = _blocking(_operations.patch, _decoding.session)
    patch_shared = _blocking(_operations.patch_shared, _decoding.unchanged)
    rewind = _blocking(_operations.rewind, _decoding.session)
    pop = _blocking(_operations.pop, _decoding.event_or_none)
    fork = _blocking(_operations.fork, _decoding.session)
    set_ttl = _blocking(_operations.set_ttl, _decoding.session)
    set_default_ttl = _blocking(_operations.set_default_ttl, _decoding.unchanged)
    set_retention = _blocking(_operations.set_retention, _decoding.unchanged)
    erase_user = _blocking(_operations.erase_user, _decoding.unchanged)
    shared_state = _blocking(_operations.shared_state, _decoding.state)
    apps = _blocking(_operations.apps, _decoding.unchanged)
    users = _blocking(_operations.users, _decoding.unchanged)
    flush = _blocking(_operations.flush, _decoding.unchanged)
    compact = _blocking(_operations.compact, _decoding.unchanged)
    purge = _blocking(_operations.purge, _decoding.unchanged)
    verify = _blocking(_operations.verify, _decoding.problems)
    stats = _blocking(_operations.stats, _decoding.unchanged)

    def follow(
        self, app: str, user: str, id: str, *, after: int = 0, version: str | None = None
    ) -> Iterator[Event | Rewound | Deleted]:
        """Yields a session's events after a position, and then each update as it happens.

        Give the `version` that the position was read at, to get `Rewound` if the session has been replaced.
        """
        for update in self._connection.follow(Key(app, user, id), after, version):
            yield _decoding.update(update)

    def changes(
        self,
        *,
        app: str | None = None,
        after: str | None = None,
        consumer: str | None = None,
        follow: bool = False,
    ) -> Iterator[Change]:
        """Yields each change after a cursor once, those of one session in their order.

        With `follow`, it waits for more at the end. With `consumer`, it goes on from the place that the store
        keeps under that name, and moves it after each page. So a loop that is left early gets its last page
        again, unless it calls `save_cursor`.
        """
        feed = self._connection.native.changes(app, after, consumer, follow)
        while page := block_for_result(feed.next_page(), WaitMode.FOLLOW):
            yield from map(_decoding.change, page)

    def backup(self, directory: Location) -> None:
        """Copies the store, as it is now, into a new directory. Writes go on meanwhile."""
        copying = self._connection.native.backup(directory)
        try:
            block_for_result(copying)
        finally:
            copying.abandon()

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class AsyncStore(_BaseStore):
    """A store of sessions for asyncio. It works from any thread and any event loop."""

    create = _async(_operations.create, _decoding.session)
    append = _async(_operations.append, _decoding.unchanged)
    get = _async(_operations.get, _decoding.session_or_none)
    list_sessions = _async(_operations.list_sessions, _decoding.page)
    set_indexed_keys = _async(_operations.set_indexed_keys, _decoding.unchanged)
    search = _async(_operations.search, _decoding.hits)
    save_cursor = _async(_operations.save_cursor, _decoding.unchanged)
    put = _async(_operations.put, _decoding.session)
    delete = _async(_operations.delete, _decoding.unchanged)
    patch = _async(_operations.patch, _decoding.session)
    patch_shared = _async(_operations.patch_shared, _decoding.unchanged)
    rewind = _async(_operations.rewind, _decoding.session)
    pop = _async(_operations.pop, _decoding.event_or_none)
    fork = _async(_operations.fork, _decoding.session)
    set_ttl = _async(_operations.set_ttl, _decoding.session)
    set_default_ttl = _async(_operations.set_default_ttl, _decoding.unchanged)
    set_retention = _async(_operations.set_retention, _decoding.unchanged)
    erase_user = _async(_operations.erase_user, _decoding.unchanged)
    shared_state = _async(_operations.shared_state, _decoding.state)
    apps = _async(_operations.apps, _decoding.unchanged)
    users = _async(_operations.users, _decoding.unchanged)
    flush = _async(_operations.flush, _decoding.unchanged)
    compact = _async(_operations.compact, _decoding.unchanged)
    purge = _async(_operations.purge, _decoding.unchanged)
    verify = _async(_operations.verify, _decoding.problems)
    stats = _async(_operations.stats, _decoding.unchanged)

    async def follow(
        self, app: str, user: str, id: str, *, after: int = 0, version: str | None = None
    ) -> AsyncIterator[Event | Rewound | Deleted]:
        """Yields a session's events after a position, and then each update as it happens.

        Give the `version` that the position was read at, to get `Rewound` if the session has been replaced.
        """
        async for update in self._connection.afollow(Key(app, user, id), after, version):
            yield _decoding.update(update)

    async def changes(
        self,
        *,
        app: str | None = None,
        after: str | None = None,
        consumer: str | None = None,
        follow: bool = False,
    ) -> AsyncIterator[Change]:
        """Yields each change after a cursor once, those of one session in their order.

        With `follow`, it waits for more at the end. With `consumer`, it goes on from the place that the store
        keeps under that name, and moves it after each page. So a loop that is left early gets its last page
        again, unless it calls `save_cursor`.
        """
        feed = self._connection.native.changes(app, after, consumer, follow)
        while True:
            pending = feed.next_page()
            await wait_until_done(pending, WaitMode.FOLLOW)
            if not (page := pending.result()):
                return
            for raw in page:
                yield _decoding.change(raw)

    async def backup(self, directory: Location) -> None:
        """Copies the store, as it is now, into a new directory. Writes go on meanwhile."""
        copying = self._connection.native.backup(directory)
        try:
            await wait_until_done(copying, WaitMode.CANCELLABLE)
            copying.result()
        finally:
            copying.abandon()

    async def close(self) -> None:
        await self._connection.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()
