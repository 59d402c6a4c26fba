"""A hold on a store, and the rules for calls that are cancelled.

A read that is cancelled ends at once. A write goes on to its end first, so that it has been stored or
never will be by the time that the caller sees the cancellation.
"""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Generator, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from . import _engines, _native, _wire
from ._location import Location as Location
from ._location import resolve
from ._waiting import block, settle
from .errors import ClosedError, SessiondbError

T = TypeVar("T")

Steps = Generator[_native.Request, Any, T]
"""Logic that yields requests and is sent their results, so that it is written once for blocking
and for async callers."""


def _result(pending: _native.Pending, cancellation: asyncio.CancelledError | None) -> Any:
    """A cancellation takes the place of the result. If the call failed, its error is the context."""
    try:
        return pending.result()
    finally:
        if cancellation is not None:
            raise cancellation


class Connection:
    def __init__(
        self,
        location: Location,
        *,
        buffered: bool = False,
        token: str | None = None,
        ca_file: Location | None = None,
        reopens: bool = False,
    ) -> None:
        """With `reopens`, an async call after `close` opens the store again."""
        self._settings = resolve(location, buffered, token, ca_file)
        self._reopens = reopens and location != ":memory:"
        self._engine: _engines.Engine | None = None
        engine = _engines.hold(self._settings)
        try:
            block(engine.opening)
            self._adopt(engine)
        except BaseException:
            engine.release()
            raise

    def _adopt(self, engine: _engines.Engine) -> bool:
        """Returns false if another caller has opened the store meanwhile."""
        engine.finish_opening()
        with _engines.lock():
            if self._engine is not None:
                return False
            self._engine = engine
            return True

    async def reopen(self) -> None:
        """After a `close`, opens the store that is at the location now."""
        if self._engine is None and self._reopens:
            engine, is_adopted = _engines.hold(self._settings), False
            try:
                await settle(engine.opening)
                is_adopted = self._adopt(engine)
            finally:
                if not is_adopted:
                    engine.release()

    @property
    def native(self) -> _native.Store:
        engine = self._engine
        if engine is None:
            raise ClosedError("the store is closed")
        return engine.native

    async def call(self, request: _native.Request) -> Any:
        await self.reopen()
        pending = self.native.start(request)
        return _result(pending, await settle(pending, must_finish=pending.is_write))

    def run(self, steps: Steps[T]) -> T:
        try:
            request = next(steps)
            while True:
                try:
                    native = self.native
                    result = native.run(request) if native.is_quick(request) else block(native.start(request))
                except SessiondbError as error:
                    request = steps.throw(error)
                else:
                    request = steps.send(result)
        except StopIteration as done:
            value: T = done.value
            return value

    async def arun(self, steps: Steps[T]) -> T:
        """Once the steps have begun to write, a cancellation waits for them all, so none is left out."""
        has_written, cancellation = False, None
        try:
            request = next(steps)
            while True:
                try:
                    await self.reopen()
                    pending = self.native.start(request)
                    has_written = has_written or pending.is_write
                    cancellation = await settle(pending, must_finish=has_written) or cancellation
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

    async def follow(
        self, key: _wire.Key, position: int, version: str | None
    ) -> AsyncIterator[tuple[str, Any]]:
        await self.reopen()
        follow = self.native.follow(key, position, version)
        while True:
            pending = follow.next()
            await settle(pending, is_follower=True)
            if (update := pending.result()) is None:
                return
            yield update

    async def flush(self) -> None:
        if self._engine is not None and self._engine.has_buffered_writes():
            await self.call(_wire.request("flush"))

    @contextmanager
    def _released(self) -> Iterator[_native.Pending | None]:
        """Gives up the hold. Yields the call that the caller must wait for, if there is one."""
        with _engines.lock():
            engine, self._engine = self._engine, None
        try:
            yield engine.release() if engine else None
        finally:
            if engine:
                engine.keep_if_interrupted()

    def close(self) -> None:
        with self._released() as closing:
            if closing:
                block(closing)

    async def aclose(self) -> None:
        with self._released() as closing:
            if closing:
                _result(closing, await settle(closing, must_finish=True))
