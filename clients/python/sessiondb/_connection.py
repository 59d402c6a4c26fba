"""Sends requests to a store, for `Store` and for every adapter.

A method whose name starts with `a` is the async form of the blocking method without it.

A read that is cancelled ends at once. A write that is cancelled goes on to its end first. So by the time
the caller sees the cancellation, the write has either been stored or never will be.
"""

import asyncio
from collections.abc import AsyncIterator, Generator, Iterator
from contextlib import contextmanager
from typing import Any

from . import _native, _open_stores, _operations
from ._ids import Key
from ._location import IN_MEMORY, Location, resolve
from ._log import log_engine_warnings
from ._native import Pending, RawEvent, Request
from ._open_stores import OpenStore
from ._waiting import WaitMode, block_for_result, wait_until_done
from .errors import ClosedError, SessiondbError
from .values import Deleted, Rewound

type Steps[T] = Generator[Request[Any], Any, T]
"""Work that takes several requests, written once for blocking and async callers.

It is a generator that yields each request. It is sent the request's result, or the request's error is
raised at the `yield`. `Connection.run` and `Connection.arun` drive it, and return what it returns.
"""


def _result_unless_cancelled[T](pending: Pending[T], cancellation: asyncio.CancelledError | None) -> T:
    """Raises the cancellation if there is one. If the call failed, its error is the `__context__`."""
    try:
        return pending.result()
    finally:
        if cancellation is not None:
            raise cancellation


class Connection:
    """One user of an open store. Several connections may share the store."""

    def __init__(
        self,
        location: Location,
        *,
        buffered: bool = False,
        memory_bytes: int | None = None,
        token: str | None = None,
        ca_file: Location | None = None,
        reopens: bool = False,
    ) -> None:
        """With `reopens`, an async call after `close` opens the store again."""
        self._settings = resolve(
            location, buffered=buffered, memory_bytes=memory_bytes, token=token, ca_file=ca_file
        )
        self._reopens = reopens and location != IN_MEMORY
        self._store: OpenStore | None = None
        store = _open_stores.acquire(self._settings)
        try:
            block_for_result(store.opening)
            self._attach(store)
        except BaseException:
            store.release()
            raise

    def _attach(self, store: OpenStore) -> bool:
        """Starts to use the store. Returns false if another caller has attached one meanwhile."""
        store.finish_opening()
        with _open_stores.lock():
            if self._store is not None:
                return False
            self._store = store
            return True

    async def reopen_if_closed(self) -> None:
        """After a `close`, opens the store that is at the location now, if this connection `reopens`."""
        if self._store is None and self._reopens:
            store = _open_stores.acquire(self._settings)
            is_attached = False
            try:
                await wait_until_done(store.opening, WaitMode.CANCELLABLE)
                is_attached = self._attach(store)
            finally:
                if not is_attached:
                    store.release()

    @property
    def native(self) -> _native.Store:
        store = self._store
        if store is None:
            raise ClosedError("the store is closed")
        return store.native

    def call[T](self, request: Request[T]) -> T:
        """Sends one request, and returns its result."""
        native = self.native
        if native.is_quick(request):
            log_engine_warnings()
            return native.run(request)
        return block_for_result(native.start(request))

    async def acall[T](self, request: Request[T]) -> T:
        if self._store is None:
            await self.reopen_if_closed()
        pending = self.native.start(request)
        mode = WaitMode.MUST_FINISH if pending.is_write else WaitMode.CANCELLABLE
        return _result_unless_cancelled(pending, await wait_until_done(pending, mode))

    def run[T](self, steps: Steps[T]) -> T:
        """Sends each request that the steps yield, and returns what they return."""
        try:
            request = next(steps)
            while True:
                try:
                    result = self.call(request)
                except SessiondbError as error:
                    request = steps.throw(error)
                else:
                    request = steps.send(result)
        except StopIteration as done:
            value: T = done.value
            return value

    async def arun[T](self, steps: Steps[T]) -> T:
        """Once the steps have begun to write, a cancellation waits for them all, so none is left out."""
        mode = WaitMode.CANCELLABLE
        cancellation = None
        try:
            request = next(steps)
            while True:
                try:
                    await self.reopen_if_closed()
                    pending = self.native.start(request)
                    if pending.is_write:
                        mode = WaitMode.MUST_FINISH
                    cancellation = await wait_until_done(pending, mode) or cancellation
                    result = pending.result()
                except SessiondbError as error:
                    request = steps.throw(error)
                else:
                    request = steps.send(result)
        except StopIteration as done:
            value: T = done.value
        finally:
            if cancellation is not None:
                raise cancellation
        return value

    def follow(self, key: Key, position: int, version: str | None) -> Iterator[RawEvent | Rewound | Deleted]:
        """Yields a session's events after a position, and then each update as it happens."""
        follow = self.native.follow(*key, position, version)
        while (update := block_for_result(follow.next(), WaitMode.FOLLOW)) is not None:
            yield update

    async def afollow(
        self, key: Key, position: int, version: str | None
    ) -> AsyncIterator[RawEvent | Rewound | Deleted]:
        await self.reopen_if_closed()
        follow = self.native.follow(*key, position, version)
        while True:
            pending = follow.next()
            await wait_until_done(pending, WaitMode.FOLLOW)
            if (update := pending.result()) is None:
                return
            yield update

    async def aflush_if_buffered(self) -> None:
        if self._store is not None and self._store.has_buffered_writes():
            await self.acall(_operations.flush())

    @contextmanager
    def _detached(self) -> Iterator[Pending[None] | None]:
        """Releases the store. Yields the flush or close that the caller must wait for, if any."""
        with _open_stores.lock():
            store, self._store = self._store, None
        if store is None:
            yield None
            return
        try:
            yield store.release()
        finally:
            store.leak_if_exiting()

    def close(self) -> None:
        with self._detached() as closing:
            if closing:
                block_for_result(closing)

    async def aclose(self) -> None:
        with self._detached() as closing:
            if closing:
                _result_unless_cancelled(closing, await wait_until_done(closing, WaitMode.MUST_FINISH))
