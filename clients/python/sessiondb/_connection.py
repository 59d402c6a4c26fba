"""A hold on a store. All holds on one directory in a process share its engine."""

from __future__ import annotations

import asyncio
import atexit
import os
import re
import threading
from collections.abc import AsyncIterator, Generator
from contextlib import suppress
from typing import Any, TypeVar
from urllib.parse import unquote
from weakref import WeakValueDictionary

from . import _native, _wire
from ._waiting import settle
from .errors import ClosedError, InvalidInputError, SessiondbError

T = TypeVar("T")

Location = str | os.PathLike[str]
Steps = Generator[_native.Request, Any, T]
"""Logic that yields requests and is sent their results, so that it is written once for blocking
and for async callers."""


class _Engine:
    def __init__(self, native: _native.Store) -> None:
        self.native = native
        self.holds = 0

    def close(self) -> None:
        self.native.run(_wire.request("close"))


_lock = threading.Lock()
_by_directory: WeakValueDictionary[tuple[str, int, bool], _Engine] = WeakValueDictionary()


def _reset_lock() -> None:
    global _lock
    _lock = threading.Lock()


os.register_at_fork(after_in_child=_reset_lock)


@atexit.register
def _sync_all() -> None:
    """Leaves nothing buffered. The engines stay open for the exit handlers that run after this."""
    for (_, _, is_buffered), engine in list(_by_directory.items()):
        if is_buffered:
            with suppress(SessiondbError):
                engine.native.run(_wire.request("flush"))


def _resolve(location: Location) -> tuple[str, bool]:
    """The directory or URL that a location names, and whether it is a URL."""
    text = os.fspath(location)
    scheme = re.match(r"([a-zA-Z][\w+.-]*)://", text) if isinstance(location, str) else None
    if scheme and scheme[1].removeprefix("sessiondb+") in ("http", "https"):
        return text.removeprefix("sessiondb+"), True
    if scheme and scheme[1] != "sessiondb":
        raise InvalidInputError(
            f"a location is a directory, sessiondb://DIRECTORY or an http(s) URL, not {scheme[0]}…"
        )
    if scheme and re.search("[?#]", text):
        raise InvalidInputError("a sessiondb:// URI takes no options; write ? as %3F and # as %23")
    path = unquote(text[scheme.end() :]) if scheme else text
    if not path:
        raise InvalidInputError("the location is empty; name a directory, such as ./sessions")
    _native.check_directory(path)
    return os.path.realpath(os.path.expanduser(path)), False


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
        """With `reopens`, a call after `close` opens the store again."""
        self._target: str | None = None
        self._directory: str | None = None
        if location != ":memory:":
            self._target, is_url = _resolve(location)
            self._directory = None if is_url else self._target
        self._options = buffered, token, ca_file
        self._reopens = reopens and self._target is not None
        self._engine: _Engine | None = None
        self._open()

    def _open(self) -> _Engine:
        def identity(directory: str) -> tuple[str, int, bool]:
            return directory, os.stat(directory).st_ino, self._options[0]

        with _lock:
            if self._engine is None:
                engine = None
                if self._directory is not None and os.path.isdir(self._directory):
                    engine = _by_directory.get(identity(self._directory))
                if engine is None or engine.holds == 0:
                    engine = _Engine(_native.Store(self._target, *self._options))
                    if self._directory is not None:
                        _by_directory[identity(self._directory)] = engine
                engine.holds += 1
                self._engine = engine
            return self._engine

    @property
    def native(self) -> _native.Store:
        engine = self._engine
        if engine is None and not self._reopens:
            raise ClosedError("the store is closed")
        return (engine or self._open()).native

    async def reopen(self) -> None:
        """After a `close`, recovers off the event loop."""
        if self._engine is None and self._reopens:
            await asyncio.to_thread(self._open)

    async def call(self, request: _native.Request) -> Any:
        await self.reopen()
        pending = self.native.start(request)
        await settle(pending)
        return pending.result()

    def run(self, steps: Steps[T]) -> T:
        try:
            request = next(steps)
            while True:
                try:
                    result = self.native.run(request)
                except SessiondbError as error:
                    request = steps.throw(error)
                else:
                    request = steps.send(result)
        except StopIteration as done:
            value: T = done.value
            return value

    async def arun(self, steps: Steps[T]) -> T:
        try:
            request = next(steps)
            while True:
                try:
                    result = await self.call(request)
                except SessiondbError as error:
                    request = steps.throw(error)
                else:
                    request = steps.send(result)
        except StopIteration as done:
            value: T = done.value
            return value

    async def follow(
        self, key: _wire.Key, position: int, version: str | None
    ) -> AsyncIterator[tuple[str, Any]]:
        follow = self.native.follow(key, position, version)
        while True:
            pending = follow.next()
            await settle(pending)
            if (update := pending.result()) is None:
                return
            yield update

    async def flush(self) -> None:
        if self._options[0] and self._engine is not None:
            await self.call(_wire.request("flush"))

    def close(self) -> None:
        with _lock:
            engine, self._engine = self._engine, None
            if engine is None:
                return
            engine.holds -= 1
            if engine.holds == 0:
                engine.close()
            elif self._options[0]:
                engine.native.run(_wire.request("flush"))

    async def aclose(self) -> None:
        await asyncio.to_thread(self.close)
